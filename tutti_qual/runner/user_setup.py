"""The user's options, plugins and conftest files, which every worker is given."""

import os
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import pytest

from tutti_native.extensions import declared
from tutti_qual.paths import PACKAGES_DIR, SUITES_DIR

_OUR_PACKAGES = ("tutti_qual", "tutti_native")
# A worker loads these by module. Under its own name, xdist would invite other plugins to open
# sockets to a controller.
_BASE_PLUGINS = ("xdist.plugin", "pytest_timeout", "allure_pytest.plugin")
# Options that say what to collect, where to report and how workers start.
_NOT_FOR_WORKERS = frozenset(
    """allure_report_dir basetemp cacheclear capture clean_alluredir confcutdir
    continue_on_collection_errors debug disable_plugin_autoload failedfirst file_or_dir inifilename
    lf log_file maxfail newfirst override_ini pastebin plugins pyargs rootdir stepwise
    stepwise_reset stepwise_skip timeout timeout_method""".split()  # noqa: SIM905
)
_NEED_THE_TESTS_PROCESS = {
    "setuponly": "--setup-only and --setup-plan give no verdict. Use --collect-only for a dry run.",
    "usepdb": "--pdb needs a terminal, and a worker has none. Use --showlocals and --tb=long.",
    "trace": "--trace needs a terminal, and a worker has none. Use --showlocals and --tb=long.",
}
_SHAPING_HOOKS = frozenset(
    f"pytest_{name}"
    for name in """fixture_setup generate_tests pyfunc_call runtest_call runtest_makereport
    runtest_protocol runtest_setup runtest_teardown""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class UserSetup:
    # Each is pickled alone: a value's class may come from a plugin that is loaded later.
    options: Mapping[str, bytes] = field(default_factory=dict)
    words: tuple[str, ...] = ()  # what pytest must know before it has loaded any plugin
    conftests: tuple[Path, ...] = ()
    ini: Path | None = None
    root: Path = PACKAGES_DIR
    conftest_limit: Path = PACKAGES_DIR
    import_paths: tuple[Path, ...] = ()
    worker_input: Mapping[str, Any] = field(default_factory=dict)  # from `pytest_configure_node`
    extensions: frozenset[str] = frozenset()  # a worker that lacks one of them must not run
    mirror: Path = Path("/")  # below it, a host has the user's files at their own paths

    def on_host(self, path: Path) -> Path:
        return self.mirror / path.relative_to("/")

    def arguments(self, locate: Callable[[Path], Path]) -> list[str]:
        """A worker's command line. `locate` turns a path here into the path there."""
        words = [
            "--disable-plugin-autoload",
            "-c",
            str(locate(self.ini) if self.ini else os.devnull),
        ]
        words += [f"--rootdir={locate(self.root)}", f"--confcutdir={locate(self.conftest_limit)}"]
        words += [f"-p{name}" for name in (*_BASE_PLUGINS, "tutti_qual.fixtures.plugin")]
        # The options in `addopts` arrive with the others.
        words += [*self.words, "-oaddopts=", "-orequired_plugins=", "--as-worker"]
        words.append("-Wignore::pytest.PytestAssertRewriteWarning")  # xdist is imported already
        return words + [str(locate(path)) for path in self.conftests]

    def mirrored(self, mirror: Path, copied: Callable[[Path], bool]) -> "UserSetup":
        """For a host that has a copy of the user's files, and none of the originals."""

        def moved(value: object) -> object:
            if isinstance(value, list):
                return [moved(each) for each in value]
            if isinstance(value, str | Path) and os.path.isabs(value) and copied(Path(value)):
                return type(value)(f"{mirror}{value}")
            return value

        options = {name: pickle.dumps(moved(pickle.loads(x))) for name, x in self.options.items()}
        return replace(self, options=options, mirror=mirror)


def options_of(config: pytest.Config) -> dict[str, bytes]:
    """Call it before plugins are configured, as they will be again on each worker."""
    options = {}
    for name, value in vars(config.option).items():
        try:
            if name not in _NOT_FOR_WORKERS:
                options[name] = pickle.dumps(value)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise pytest.UsageError(
                f"the option {name} cannot be sent to a worker: {error}. "
                "Let it hold plain data, such as a path, and convert that in a fixture."
            ) from None
    return options


def gather(config: pytest.Config, options: Mapping[str, bytes]) -> UserSetup:
    """Call it after collection. Raises UsageError for what could not reach a worker."""
    given = config.option
    for name, why in _NEED_THE_TESTS_PROCESS.items():
        if getattr(given, name, False):
            raise pytest.UsageError(why)
    words = [f"-p{name}" for name in _plugin_names(config)]
    words += [f"--assert={given.assertmode}", f"--import-mode={given.importmode}"]
    words += [f"-W{each}" for each in getattr(given, "pythonwarnings", None) or ()]
    words += [f"-o{each}" for each in given.override_ini or ()]
    words += ["--noconftest"] * given.noconftest
    if config.pluginmanager.has_plugin("cacheprovider"):
        words.append("-ocache_dir=~/.cache/tutti-qual/pytest")
    ini = config.inipath and config.inipath.resolve()
    limit = given.confcutdir or (ini.parent if ini else config.rootpath)
    registered = (Path(name) for name, _ in config.pluginmanager.list_name_plugin())
    conftests = (each.resolve() for each in registered if each.name == "conftest.py")
    return UserSetup(
        options,
        tuple(words),
        tuple(each for each in conftests if not is_ours(each)),
        ini if ini and ini.is_file() and not is_ours(ini) else None,
        config.rootpath.resolve(),
        Path(config.invocation_params.dir, limit).resolve(),
        tuple(dict.fromkeys(path.parent for path in foreign_modules().values())),
        _worker_input(config),
        frozenset(each.value for each in declared()),
    )


def is_ours(path: Path) -> bool:
    in_checkout = PACKAGES_DIR / "conftest.py", PACKAGES_DIR / "pyproject.toml"
    return path.is_relative_to(SUITES_DIR) or path in in_checkout


def foreign_modules() -> dict[str, Path]:
    """The file or folder of each loaded top-level module that is neither Python's nor ours."""
    found = {}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        known = name in (*_OUR_PACKAGES, "sitecustomize") or name in sys.stdlib_module_names
        if file and "." not in name and not name.startswith("_") and not known:
            path = Path(file).resolve()
            if not is_ours(path):
                found[name] = path.parent if path.stem == "__init__" else path
    return found


def _plugin_names(config: pytest.Config) -> Iterator[str]:
    manager = config.pluginmanager
    named = [*config.option.plugins, *os.environ.get("PYTEST_PLUGINS", "").split(",")]
    for plugin, _ in manager.list_plugin_distinfo():
        package = getattr(plugin, "__name__", "").partition(".")[0]
        if not any(each.partition(".")[0] == package for each in (*_BASE_PLUGINS, "tutti_qual")):
            named.append(manager.get_name(plugin))
    for plugin in config.invocation_params.plugins or ():
        if isinstance(plugin, str | ModuleType):
            named.append(plugin if isinstance(plugin, str) else plugin.__name__)
        elif hooks := _SHAPING_HOOKS & {x.name for x in manager.get_hookcallers(plugin) or ()}:
            raise pytest.UsageError(
                f"{plugin!r} implements {min(hooks)}, but an object cannot be sent to a worker. "
                "Put it in a module, and name that with -p."
            )
    already = ("", "xdist", "timeout", "allure_pytest")
    return (name for name in dict.fromkeys(map(str.strip, named)) if name not in already)


def _worker_input(config: pytest.Config) -> dict[str, Any]:
    """Plugins that know xdist hand their workers data through this hook."""
    node = SimpleNamespace(config=config, gateway=SimpleNamespace(id="gw0"), workerinput={})
    try:
        config.hook.pytest_configure_node(node=node)
    except AttributeError as error:
        raise pytest.UsageError(
            f"a plugin needs xdist's own workers ({error}), and these tests run on tutti-qual's. "
            "Drop its options, or disable it with `-p no:NAME`."
        ) from None
    return dict(node.workerinput)
