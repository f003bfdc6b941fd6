"""The compiler that a kernel was built with, which its modules need too."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tutti_native.cache import cache_dir, cached
from tutti_native.errors import SetupError
from tutti_native.process import run, which
from tutti_qual.toolchain.archive import archive

OVERRIDE = "TUTTI_QUAL_KERNEL_CC"


@dataclass(frozen=True)
class Compiler:
    setting: str  # for make
    programs: Path | None = None  # its folder, with the linker that goes with it

    @property
    def path(self) -> str:
        return f"{self.programs}:" * bool(self.programs) + os.environ.get("PATH", os.defpath)


def built_with(headers: Path) -> str:
    """`gcc-N` or `clang-N`, which is also the name of its package."""
    config = headers / "include/generated/autoconf.h"
    text = config.read_text(errors="replace") if config.exists() else ""
    if found := re.search(r"#define CONFIG_(GCC|CLANG)_VERSION ([1-9]\d*)\d{4}\n", text):
        return f"{found[1].lower()}-{found[2]}"
    raise SetupError(
        f"{config} does not say which compiler built that kernel. Install its headers again, "
        f"or name a compiler in {OVERRIDE}."
    )


def find_compiler(headers: Path) -> Compiler | None:
    """The one that the user named, else this machine's, else the one that set-up unpacked."""
    if chosen := os.environ.get(OVERRIDE):
        return Compiler(f"CC={chosen}")
    name = built_with(headers)
    family, _, major = name.partition("-")
    if which(name):
        return Compiler(f"CC={name}" if family == "gcc" else f"LLVM=-{major}")
    if which(family) and _major_version(family) == major:
        return Compiler("CC=gcc" if family == "gcc" else "LLVM=1")
    root = cache_dir() / "compilers" / name
    return Compiler(f"CC={name}", root / "usr/bin") if (root / ".complete").exists() else None


def require_compiler(headers: Path) -> Compiler:
    if compiler := find_compiler(headers):
        return compiler
    name = built_with(headers)
    raise SetupError(
        f"the kernel of {headers} was built with {name}, which its modules need too, and this "
        f"machine lacks it. Install it (apt-get install {name}), or try another compiler by "
        f"naming it in {OVERRIDE}."
    )


def fetch_compiler(headers: Path, suites: Sequence[str]) -> None:
    """Unless it is here already, unpack the kernel's compiler from the release that has both."""
    if find_compiler(headers):
        return
    name = built_with(headers)

    def unpack(root: Path) -> None:
        with archive(suites) as packages:
            packages.unpack_with_libraries(name, root)

    cached(f"compilers/{name}", unpack)


def _major_version(program: str) -> str:
    return run([program, "-dumpversion"], timeout=60).stdout.strip().partition(".")[0]
