"""Where things are in a Tutti checkout, and what a check says about them.

Paths are written here as in the older layout, whose sources are under `tutti/`. A checkout maps
them to its own layout, so that test ids and waivers are the same under both.
"""

import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from tutti_native.cache import digest
from tutti_native.errors import SetupError

LAYOUTS = ("csrc", "tutti")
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
INCLUDE_FOLDERS = (INCLUDE, "tutti", ".", f"{LIBNVM}/include", f"{INCLUDE}/uapi")
INLINE_PROFILES = ("cuda", "host")  # the two that every port must keep working
PEER_BACKENDS = {"cuda": "nvidia", "musa": "metax", "maca": "metax"}
SOURCES = r".*\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|hxx|inl|inc|ipp|tpp|mu|muh|maca|hip)(\.in)?"
CMAKE_FILES = r"CMakeLists\.txt|.*\.cmake"
_INPUTS = rf"{SOURCES}|{CMAKE_FILES}|CMake\w*Presets\.json|.*\.in|\w+"

BREAKS, HARMS = "does not build", "builds, and corrupts or hangs"
DEPARTS, UNCHECKED = "departs from the guide", "could not be checked"
RANKS = (BREAKS, HARMS, DEPARTS, UNCHECKED)

_COMMENT = re.compile(r'"(?:\\.|[^"\\\n])*"|(//(?:\\\n|[^\n])*|/\*.*?\*/)', re.DOTALL)
T = TypeVar("T")
R = TypeVar("R")


Place = tuple[str, int]


@dataclass(frozen=True)
class Finding:
    subject: str  # goes into the test id, so it must outlive edits that move the line
    path: str
    line: int
    text: str  # the fault, then the cure
    rank: str = BREAKS
    uses: tuple[Place, ...] = ()

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.text}"


@dataclass(frozen=True)
class Fault:
    """What is wrong with one mapping or primitive."""

    name: str  # empty if its header does not compile
    kind: str
    place: Place
    text: str
    rank: str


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


def without_comments(text: str) -> str:
    """With every line where it was."""
    return _COMMENT.sub(lambda m: " " + "\n" * m[0].count("\n") if m[1] else m[0], text)


def in_library(path: str) -> bool:
    """As against a test or an example, which a port needs later."""
    top, *rest = path.split("/")
    return top in LAYOUTS and {"test", "tests", "examples"}.isdisjoint(rest)


def slug(text: str) -> str:
    """Its first words, fit for a test id."""
    return "_".join(re.findall("[A-Za-z0-9]+", text)[:6])


def on_every_core(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(work, items))


def layout_of(root: Path) -> str | None:
    """The folder that holds the C++ sources. Upstream's `tutti/` is a Python package."""
    for sign in (SELECTOR, SHIMS, ACCELERATORS):
        for top in LAYOUTS:
            if os.path.exists(root / top / sign.partition("/")[2]):
                return top
    return None


@dataclass
class Checkout:
    root: Path
    accel: str | None = None
    _sources: dict[Any, Any] = field(default_factory=dict)  # what has been worked out so far

    @cached_property
    def top(self) -> Path:
        return self.root.resolve()

    @cached_property
    def layout(self) -> str:
        return layout_of(self.root) or "tutti"

    def once(self, key: object, make: Callable[[], T]) -> T:
        """The first caller makes it, and other threads wait for that."""
        lock, made = self._sources.setdefault(key, (threading.Lock(), []))
        with lock:
            if not made:
                made.append(make())
        value: T = made[0]
        return value

    def inputs(self) -> dict[str, str]:
        """A digest of each file that CMake or a compiler may read."""

        def small(path: str) -> bool:  # a name with no suffix may be a program's
            return "." in path.rpartition("/")[2] or self.file(path).stat().st_size < 1 << 20

        paths = filter(small, self._walk(".", _INPUTS))
        return self.once(_INPUTS, lambda: {path: digest(self.text(path)) for path in paths})

    def sources(self) -> list[str]:
        return [path for path in self.inputs() if re.fullmatch(SOURCES, path)]

    def words(self, path: str) -> frozenset[str]:
        return self.once((path, set), lambda: frozenset(re.findall(r"\w+", self.code(path))))

    def actual(self, text: str) -> str:
        """With each path in it as this checkout's layout has it."""
        return re.sub(r"(?:^|(?<=[ (]))tutti(?=/|$)", self.layout, text)

    def file(self, path: str) -> Path:
        return self.top / self.actual(path)

    def named(self, file: str | Path) -> str | None:
        """Our name for a file that a tool reports, or None if it is outside the checkout."""
        full, top = os.path.normpath(file), os.path.join(self.top, "")
        if not full.startswith(top):
            return None
        return re.sub(f"^{self.layout}/", "tutti/", full.removeprefix(top))

    def located(self, finding: Finding) -> Finding:
        uses = tuple((self.actual(path), line) for path, line in finding.uses)
        path, text = self.actual(finding.path), self.actual(finding.text)
        return replace(finding, path=path, text=text, uses=uses)

    def has(self, path: str) -> bool:
        return self.file(path).is_file()

    def text(self, path: str) -> str:
        try:
            return self.file(path).read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise SetupError(
                f"cannot read {self.file(path)}: {error.strerror}. Make the checkout readable."
            ) from None

    def code(self, path: str) -> str:
        """For finding a line or a candidate, never for judging. A missing file has none."""
        return self.once(path, lambda: without_comments(self.text(path)) if self.has(path) else "")

    def line_of(self, path: str, pattern: str) -> int:
        """Of the first match, or of its group if that took part. 1 if there is none."""
        match = re.search(pattern, self.code(path))
        return self.code(path).count("\n", 0, match.start(match.lastindex or 0)) + 1 if match else 1

    def all_profiles(self) -> list[str]:
        """CUDA, HOST, and each vendor of which the tree has any part, a new one included."""
        stems = sorted(path.stem.lower() for path in self.file(ACCELERATORS).glob("*.cmake"))

        def present(name: str) -> bool:
            return self.has(shim_of(name)) or switch(name) in self.code(SELECTOR)

        known = [name for name in PEER_BACKENDS if name in stems or present(name)]
        added = filter(present, stems)
        return list(dict.fromkeys([*INLINE_PROFILES, *known, *added, *filter(None, [self.accel])]))

    def profiles(self) -> list[str]:
        return [self.accel] if self.accel else self.all_profiles()

    def files(self, top: str, pattern: str) -> Iterator[str]:
        """Files whose names match, less builds, third parties and unselected profiles' files."""
        others = set(self.all_profiles()).difference(self.profiles(), INLINE_PROFILES)
        left_out = {of(name) for name in others for of in (toolchain_of, shim_of, primitives_of)}
        return (path for path in self._walk(top, pattern) if path not in left_out)

    def _walk(self, top: str, pattern: str) -> Iterator[str]:
        python = self.top / "tutti" if self.layout != "tutti" else None
        for folder, folders, names in os.walk(self.file(top), onerror=_unreadable):
            below = (Path(folder, name) for name in folders)
            folders[:] = sorted(each.name for each in below if each != python and _is_own(each))
            for name in sorted(filter(re.compile(pattern).fullmatch, names)):
                path = self.named(Path(folder, name))
                if path and self.has(path):
                    yield path

    def includes(self, path: str) -> list[str]:
        """Every name that it might include, with its quotes or brackets."""
        return re.findall(r'#\s*include\s*([<"][^>"\n]+[>"])', self.code(path))

    def closure(self, path: str) -> frozenset[str]:
        """It and the files that it might include, whatever the profile."""

        def find() -> frozenset[str]:
            found, waiting = set(), {path}
            while waiting:
                found.add(each := waiting.pop())
                waiting |= self.once((each, "includes"), partial(direct, each)) - found
            return frozenset(found)

        def direct(each: str) -> set[str]:
            return {x for name in self.includes(each) if (x := self.resolve(each, name))}

        return self.once((path, "closure"), find)

    def resolve(self, including: str, name: str) -> str | None:
        """The file of the checkout that an `#include` means, given with its quotes or brackets."""
        beside = [str(PurePosixPath(including).parent)] if name.startswith('"') else []
        for folder in (*beside, *INCLUDE_FOLDERS):
            path = self.named(self.file(folder) / name[1:-1])
            if path and self.has(path):
                return path
        return None


def _is_own(folder: Path) -> bool:
    foreign = re.fullmatch(r"\..*|third[-_]?(party|pkgs)|3rdparty|_deps", folder.name)
    return not foreign and not any(
        os.path.exists(folder / sign) for sign in ("CMakeCache.txt", "pyvenv.cfg", "verdict.json")
    )


def _unreadable(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise SetupError(f"cannot read {error.filename}: {error.strerror}. Make it readable.")
