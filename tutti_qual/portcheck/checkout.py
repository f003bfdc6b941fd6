"""Where things are in a Tutti checkout, and what a check says about them."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Protocol

from tutti_native.errors import SetupError
from tutti_qual.portcheck.csource import Source

ACCELERATORS = "tutti/cmake/accelerators"
INCLUDE = "tutti/include"
SELECTOR = f"{INCLUDE}/tutti/cuda_like.h"
SHIMS = f"{INCLUDE}/tutti/gpu_vendor"
UAPI = f"{INCLUDE}/uapi/tutti_snvme.h"
PRIMITIVES = "tutti/data_paths/local_nvme/io/tutti_gpu_primitives.cuh"
LIBNVM = "tutti/device_manager/nvme/libnvm"
QUEUE = f"{LIBNVM}/include/nvm_parallel_queue.h"
KERNEL_MODULES = "tutti/device_manager/nvme/kernel_modules"
DEVICE_CODE = (
    "tutti/data_paths/local_nvme/io/submit_one.cu",
    "tutti/data_paths/striped_local_nvme/fused_submit_kernel.cu",
)
INLINE_PROFILES = ("cuda", "host")  # the two that every port must keep working
PEER_BACKENDS = {"cuda": "nvidia", "musa": "metax", "maca": "metax"}


class Request(Protocol):
    """What the user asked for: the part of the `site` fixture that these checks read."""

    accel: str | None
    allow_destructive: bool
    tutti_src: Path | None
    tutti_build: Path | None
    tutti_tests: tuple[str, ...]


@dataclass(frozen=True)
class Finding:
    subject: str  # goes into the test id, so it must outlive edits that move the line
    path: str
    line: int
    text: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.text}"


def missing(path: str, role: str) -> Finding:
    return Finding("file", path, 1, f"this file is missing. It should {role}.")


def switch(profile: str) -> str:
    return f"TUTTI_USE_{profile.upper()}"


def toolchain_of(profile: str) -> str:
    return f"{ACCELERATORS}/{profile.upper()}.cmake"


def shim_of(profile: str) -> str:
    return f"{SHIMS}/{profile}.h"


def primitives_of(profile: str) -> str:
    return PRIMITIVES if profile in INLINE_PROFILES else f"{SHIMS}/{profile}_primitives.h"


@dataclass
class Checkout:
    root: Path
    accel: str | None = None
    _sources: dict[str, Source] = field(default_factory=dict)

    def has(self, path: str) -> bool:
        return (self.root / path).is_file()

    def text(self, path: str) -> str:
        try:
            return (self.root / path).read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise SetupError(
                f"cannot read {self.root / path}: {error.strerror}. Make the checkout readable."
            ) from None

    def source(self, path: str) -> Source:
        if path not in self._sources:
            self._sources[path] = Source.parse(self.text(path))
        return self._sources[path]

    def all_profiles(self) -> list[str]:
        """CUDA, HOST, and each vendor of which the tree has any part, a new one included."""
        stems = sorted(path.stem.lower() for path in (self.root / ACCELERATORS).glob("*.cmake"))
        selector = self.source(SELECTOR).bare if self.has(SELECTOR) else ""
        known = [
            name
            for name in PEER_BACKENDS
            if name in stems or self.has(shim_of(name)) or switch(name) in selector
        ]
        added = [name for name in stems if self.has(shim_of(name)) or switch(name) in selector]
        return list(dict.fromkeys([*INLINE_PROFILES, *known, *added, *filter(None, [self.accel])]))

    def profiles(self) -> list[str]:
        return [self.accel] if self.accel else self.all_profiles()

    def files(self, top: str, pattern: str) -> Iterator[str]:
        """Files whose names match, less builds, third parties and unselected profiles' files."""
        others = set(self.all_profiles()).difference(self.profiles(), INLINE_PROFILES)
        left_out = {of(name) for name in others for of in (toolchain_of, shim_of, primitives_of)}
        for folder, folders, names in os.walk(self.root / top, onerror=_unreadable):
            folders[:] = sorted(name for name in folders if _is_own(Path(folder, name)))
            for name in sorted(filter(re.compile(pattern).fullmatch, names)):
                path = Path(folder, name).relative_to(self.root).as_posix()
                if path not in left_out and self.has(path):
                    yield path

    def resolve(self, including: str, name: str) -> str | None:
        """The file of the checkout that an `#include` means, given with its quotes or brackets."""
        beside = [str(PurePosixPath(including).parent)] if name.startswith('"') else []
        for folder in (*beside, INCLUDE, "tutti", ".", f"{LIBNVM}/include"):
            if self.has(path := os.path.normpath(f"{folder}/{name[1:-1]}")):
                return path
        return None


def _is_own(folder: Path) -> bool:
    foreign = re.fullmatch(r"\..*|third[-_]?party|3rdparty|_deps", folder.name)
    return not foreign and not any(
        os.path.exists(folder / sign) for sign in ("CMakeCache.txt", "pyvenv.cfg")
    )


def _unreadable(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise SetupError(f"cannot read {error.filename}: {error.strerror}. Make it readable.")


Cases = dict[str, list[Finding]]


def by_id(scope: str, findings: Iterable[Finding]) -> Cases:
    """One failing case for each subject, or one passing case for the scope."""
    cases: Cases = {}
    for finding in findings:
        cases.setdefault("-".join(filter(None, [scope, finding.subject])), []).append(finding)
    return cases or {scope or "tree": []}


def for_tree(rule: Callable[[Checkout], Iterable[Finding]]) -> Callable[[Request], Cases]:
    def cases(request: Request) -> Cases:
        tree = checkout_of(request)
        return by_id("", rule(tree)) if tree else {}

    return cases


def for_profiles(
    rule: Callable[[Checkout, str], Iterable[Finding]], but: tuple[str, ...] = ()
) -> Callable[[Request], Cases]:
    def cases(request: Request) -> Cases:
        found: Cases = {}
        if tree := checkout_of(request):
            for profile in tree.profiles():
                found |= {} if profile in but else by_id(profile, rule(tree, profile))
        return found

    return cases


def checkout_of(request: Request) -> Checkout | None:
    return Checkout(request.tutti_src, request.accel) if request.tutti_src else None
