"""The user's tests, plugins and data, for a host that does not have them."""

import hashlib
import importlib.metadata
import os
import pickle
import sys
import tarfile
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import IO

import pytest

from tutti_native.cache import digest
from tutti_native.errors import SetupError
from tutti_native.extensions import declared
from tutti_qual.reports import layout
from tutti_qual.runner.remote.bundle import as_any_user, files_of, needed_by
from tutti_qual.runner.user_setup import UserSetup, foreign_modules, is_ours

_MOST_MIB = 64  # beside the user's tests; installed packages are not counted
_NOT_SOURCES = (layout.VERDICT, "pyvenv.cfg")  # each marks a folder that stays behind


class UserFiles:
    """Make it after collection: what has been imported by then is what the tests need."""

    def __init__(self, config: pytest.Config, setup: UserSetup, tests: Iterable[Path]) -> None:
        self._start = config.invocation_params.dir.resolve()
        own = [*setup.conftests, *(each for each in tests if not is_ours(each))]
        self._folders = {each.parent for each in own}
        named = [*own, *filter(None, [setup.ini]), *self._named_in_options(setup)]

        bundled = needed_by(["tutti-qual"])
        in_bundle = {file.parts[0] for each in bundled.values() for file in each.files or ()}
        modules = {name: x for name, x in foreign_modules().items() if x.name not in in_bundle}
        owners = importlib.metadata.packages_distributions()
        names = [owner for name in modules for owner in owners.get(name, ())]
        names += [each.name for _, each in config.pluginmanager.list_plugin_distinfo()]
        names += [x.dist.name for x in declared() if x.dist]
        self._installed = [x for name, x in needed_by(names).items() if name not in bundled]

        self._modules = [*modules.values()]
        homes = [Path(str(each.locate_file(""))).resolve() for each in self._installed]
        self.import_paths = [*dict.fromkeys([*(each.parent for each in self._modules), *homes])]
        loaded = (x for name, x in list(sys.modules.items()) if name.partition(".")[0] in modules)
        sources = filter(None, (getattr(each, "__dict__", {}).get("__file__") for each in loaded))
        listed = (path for each in self._installed for _, path in files_of(each))
        named += [path.resolve() for path in listed if path.name == "entry_points.txt"]
        self._read = sorted({*named, *(Path(each).resolve() for each in sources)})

    def _named_in_options(self, setup: UserSetup) -> Iterator[Path]:
        """A relative path is the user's file. An absolute one may mean the host's own."""
        for name, value in setup.options.items():
            if name in ("inventory", "ssh_config", "waivers", "baseline", "xmlpath"):
                continue  # the supervisor reads these itself
            given = pickle.loads(value)
            for each in given if isinstance(given, list) else [given]:
                if isinstance(each, str | Path) and not os.path.isabs(each):
                    yield from filter(os.path.isfile, [Path(os.path.normpath(self._start / each))])

    @cached_property
    def checksums(self) -> bytes:
        """For `sha256sum --check`: a host that has these very files needs no copy."""
        lines = (f"{hashlib.sha256(x.read_bytes()).hexdigest()}  {x}\n" for x in self._read)
        return os.fsencode("".join(lines))

    def includes(self, path: Path) -> bool:
        return path in self._read or any(map(path.is_relative_to, self._folders))

    def write(self, file: IO[bytes]) -> str:
        """Archive them under their own paths, and return a key that changes when they do."""
        paths = {*self._read, *self._beside_tests()}
        paths.update(x for each in self._modules for x in _files_under(each))
        paths.update(path.resolve() for each in self._installed for _, path in files_of(each))
        ordered = sorted(filter(os.path.isfile, paths))
        with tarfile.open(fileobj=file, mode="w", dereference=True) as archive:
            archive.add(self._start, recursive=False, filter=as_any_user)
            for path in ordered:
                archive.add(path, filter=as_any_user)
        contents = (digest(str(path), path.read_bytes()) for path in ordered)
        return digest(str(self._start), *contents)

    def _beside_tests(self) -> Sequence[Path]:
        found, size = [], 0
        for folder in self._folders:
            for path in _files_under(folder):
                found.append(path)
                size += path.stat().st_size
                if size > _MOST_MIB << 20:
                    raise SetupError(
                        f"{folder} holds a test or a conftest.py, so it would be copied to the "
                        f"host, and it is over {_MOST_MIB} MiB. Give them a folder of their own."
                    )
        return found


def _files_under(top: Path) -> Iterator[Path]:
    """Hidden files, virtual environments and runs are left out."""
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = [
            name
            for name in subfolders
            if not name.startswith((".", "__pycache__"))
            and not any(os.path.exists(Path(folder, name, sign)) for sign in _NOT_SOURCES)
        ]
        yield from filter(os.path.isfile, (Path(folder, x) for x in names if x[0] != "."))
