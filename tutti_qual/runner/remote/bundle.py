"""The suite and its dependencies as one archive, so that a host needs only Python."""

import importlib.metadata
import os
import sys
import tarfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tutti_native.cache import cached, digest
from tutti_native.errors import SetupError
from tutti_native.process import run
from tutti_qual.paths import PACKAGES_DIR

_PACKAGES = ("tutti_qual", "tutti_native")
# The two ends of the worker protocol must be the same release.
_PINNED = ("pytest", "pytest-xdist", "execnet")
# pip judges environment markers by this interpreter, not by the one it is asked to serve.
_FOR_PYTHON_3_10 = ("exceptiongroup", "tomli", "typing-extensions")


@dataclass(frozen=True)
class Bundle:
    key: str  # changes whenever the contents do
    python: tuple[int, int]

    @classmethod
    def for_python(cls, python: tuple[int, int]) -> "Bundle":
        ours = [part for name, path in own_files() for part in (name, path.read_bytes())]
        return cls(digest(_dependency_key(python), *ours), python)

    def archive(self) -> Path:
        return cached(f"bundles/{self.key}", self._write) / "suite.tar"

    def _write(self, folder: Path) -> None:
        with tarfile.open(folder / "suite.tar", "w", dereference=True) as archive:
            for name, path in (*own_files(), *_dependency_files(self.python)):
                archive.add(path, name, filter=as_any_user)


def own_files() -> Iterator[tuple[str, Path]]:
    """The compiled modules use Python's stable ABI, so one build serves every version."""
    for package in _PACKAGES:
        yield from _files_under(PACKAGES_DIR / package, PACKAGES_DIR)


def _files_under(top: Path, root: Path) -> Iterator[tuple[str, Path]]:
    for folder, subfolders, names in os.walk(top, followlinks=True):
        subfolders[:] = sorted(set(subfolders) - {"__pycache__", "runs"})
        for name in sorted(names):
            yield str(Path(folder, name).relative_to(root)), Path(folder, name)


def _requirements(distribution: str) -> list[Requirement]:
    parsed = map(Requirement, importlib.metadata.requires(distribution) or [])
    return [each for each in parsed if not each.marker or each.marker.evaluate({"extra": ""})]


def needed_by(names: Iterable[str]) -> dict[str, importlib.metadata.Distribution]:
    """These distributions, and those of their requirements that are installed."""
    found: dict[str, importlib.metadata.Distribution] = {}
    wanted = list(names)
    for name in map(canonicalize_name, wanted):
        with suppress(importlib.metadata.PackageNotFoundError):
            if name not in found:
                found[name] = importlib.metadata.distribution(name)
                wanted += [each.name for each in _requirements(name)]
    return found


def files_of(distribution: importlib.metadata.Distribution) -> Iterator[tuple[str, Path]]:
    for file in distribution.files or []:
        if ".." not in file.parts and file.suffix not in (".pyc", ".pth"):
            yield str(file), Path(str(file.locate()))


def as_any_user(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def _installed() -> dict[str, importlib.metadata.Distribution]:
    return needed_by(each.name for each in _requirements("tutti-qual"))


def _dependency_key(python: tuple[int, int]) -> str:
    return digest(str(python), *(f"{name}={d.version}" for name, d in sorted(_installed().items())))


def _dependency_files(python: tuple[int, int]) -> Iterator[tuple[str, Path]]:
    if python != sys.version_info[:2]:
        folder = cached(f"wheels/{_dependency_key(python)}", lambda into: _download(python, into))
        yield from _files_under(folder / "site", folder / "site")
        return
    for distribution in _installed().values():
        yield from files_of(distribution)


def _download(python: tuple[int, int], folder: Path) -> None:
    wanted = [str(requirement) for requirement in _requirements("tutti-qual")]
    wanted += [f"{name}=={importlib.metadata.version(name)}" for name in _PINNED]
    wanted += _FOR_PYTHON_3_10 if python == (3, 10) else ()
    version = f"{python[0]}.{python[1]}"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--only-binary=:all:"]
    pip += [f"--python-version={version}", f"--target={folder / 'site'}"]
    pip += [
        f"--platform={name}_{os.uname().machine}" for name in ("manylinux2014", "manylinux_2_28")
    ]
    try:
        run([*pip, *wanted], timeout=900)
    except SetupError as error:
        raise SetupError(
            f"the host has Python {version}, and its wheels could not be fetched here. Give this "
            f"machine a package index, or set PIP_FIND_LINKS to a folder of wheels.\n{error}"
        ) from None
