"""What a run that the user starts becomes: a supervised qualification, or plain pytest."""

import difflib
import os
import re
import sys
from pathlib import Path

import pytest

from tutti_native.accel.vendors import VENDORS
from tutti_native.errors import QualError
from tutti_qual.host.doctor.checks import lab_checks
from tutti_qual.paths import SUITES_DIR
from tutti_qual.runner import internals
from tutti_qual.runner.ids import lab_tests
from tutti_qual.runner.plugin import Supervisor
from tutti_qual.runner.resume import folder_of
from tutti_qual.runner.sites import sites_for
from tutti_qual.runner.state import NO_ASSERTS, OPTIONS, PARALLEL_TARGETS, SITE, TEST_SECONDS
from tutti_qual.runner.user_setup import options_of

_QUALIFYING = pytest.StashKey[bool]()
_OTHER_TEST_SECONDS = 1800


def load_extensions(early_config: pytest.Config) -> None:
    """Load what labs' packages add, and let their conftest files declare options."""
    try:
        folders, _, _ = lab_tests(), lab_checks(), list(VENDORS)
    except QualError as error:
        raise pytest.UsageError(str(error)) from None
    paths = internals.initial_paths(early_config)
    if folders and not any(os.path.exists(each.partition("::")[0]) for each in paths):
        paths.append(os.curdir)  # where pytest would have looked
    paths += map(str, folders)


def read_command_line(config: pytest.Config) -> None:
    """Call it before xdist reads its options: the supervisor alone decides where a test runs."""
    given = config.option
    for option, plugin in (("dist", "pytest-xdist"), ("timeout", "pytest-timeout")):
        if not hasattr(given, option):
            raise pytest.UsageError(f"tutti-qual needs the {plugin} plugin. Do not disable it.")
    if config.args_source != pytest.Config.ArgsSource.ARGS:
        config.args = [str(path) for path in _default_paths(config)]
    if given.resume:
        given.resume = folder_of(given.resume)
        if given.report_dir and given.report_dir.resolve() != given.resume:
            raise pytest.UsageError("a resumed run stays in its own folder. Drop --report-dir.")
        given.report_dir = given.resume
    config.stash[_QUALIFYING] = _is_qualifying(config)
    if config.stash[_QUALIFYING]:
        if given.tx or given.distload or given.dist != "no" or getattr(given, "looponfail", False):
            raise pytest.UsageError(
                "--tx, --dist and -f could aim a test at the wrong machine. "
                "Choose hosts with --host, and run drives in parallel with -n."
            )
        many = given.numprocesses in ("auto", "logical")
        if not many and (given.numprocesses or 0) < 0:
            raise pytest.UsageError(f"-n cannot be {given.numprocesses}. Give 1 or more.")
        cores = len(os.sched_getaffinity(0))
        usual = min(2, cores) if given.vm and not given.inventory else 0
        config.stash[PARALLEL_TARGETS] = (cores if many else given.numprocesses) or usual
        given.numprocesses = None
        config.stash[OPTIONS] = options_of(config)


def configure(config: pytest.Config) -> None:
    qualifying = config.stash.get(_QUALIFYING, False) and not config.option.help
    if config.option.timeout is None and "PYTEST_TIMEOUT" not in os.environ:
        config.option.timeout = TEST_SECONDS if qualifying else _OTHER_TEST_SECONDS
    if config.option.showfixtures:
        internals.make_fixtures_sortable()
    try:
        sites = sites_for(config.option)
    except QualError as error:
        raise pytest.UsageError(str(error)) from None
    config.stash[SITE] = sites[0]
    if any(site.host.vm for site in sites):
        # A guest forgets the tests that it compiles, so this collection must leave them for it.
        sys.dont_write_bytecode = False
    if qualifying:
        if sys.flags.optimize:
            raise pytest.UsageError(NO_ASSERTS)
        _refuse_foreign_ini(config)
        config.pluginmanager.register(Supervisor(config, sites), "tutti-supervisor")


def check_marker_names(config: pytest.Config) -> None:
    """Refuse a misspelt marker, with which `-m "not destructve"` would select everything."""
    known = [re.split(r"[:(]", line)[0].strip() for line in config.getini("markers")]
    for word in re.findall(
        r"[^\s()]+", re.sub(r"(?<=\w)\([^()]*=[^()]*\)", "", config.option.markexpr)
    ):
        if word not in (*known, "and", "or", "not"):
            near = difflib.get_close_matches(word, known, 1)
            advice = f"Did you mean {near[0]}?" if near else "`pytest --markers` lists them."
            raise pytest.UsageError(f"-m names no such marker: {word}. {advice}")


def _default_paths(config: pytest.Config) -> list[Path]:
    here = config.invocation_params.dir.resolve()
    checkout = SUITES_DIR.parent
    inside = any(here.is_relative_to(checkout / name) for name in ("suites", "tests"))
    return [here] if inside and not config.option.level else [SUITES_DIR, *lab_tests()]


def _is_qualifying(config: pytest.Config) -> bool:
    given = config.option
    if given.qualify or given.level or given.tgt or given.vm or given.inventory or given.report_dir:
        return True
    ours = SUITES_DIR, *lab_tests()
    paths = [Path(argument.partition("::")[0]).resolve() for argument in config.args]
    return any(SUITES_DIR.is_relative_to(p) or any(map(p.is_relative_to, ours)) for p in paths)


def _refuse_foreign_ini(config: pytest.Config) -> None:
    """pytest takes `--inventory ../lab/lab.yaml` for a test path, and obeys an ini file there."""
    found = config.inipath
    if found and not config.option.inifilename and found.resolve().parent != SUITES_DIR.parent:
        raise pytest.UsageError(
            f"pytest picked up {found}, which could change what is tested. Join each path to its "
            "option with `=`, as in --inventory=FILE, or use `tutti-qual run`."
        )
