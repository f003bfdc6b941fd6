"""Runs clang, and reads its errors and the headers that it opened."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from tutti_native.cache import cached, digest
from tutti_native.errors import SetupError
from tutti_native.process import run, which

VARIABLE = "TUTTI_QUAL_CLANG"
STANDIN = Path(__file__).resolve().with_name("standin")
# Every vendor's device code is read as CUDA for this target, with none of NVIDIA's own headers.
ARCHITECTURE = 800  # what that target puts in __CUDA_ARCH__
_CUDA = ("-x", "cuda", "-nocudainc", "-nocudalib", "--cuda-path=/nonexistent", "-D__CUDACC__")
LANGUAGES = {
    "c": ("-x", "c"),
    "c++": ("-x", "c++"),
    "device": (*_CUDA, "--cuda-gpu-arch=sm_80", "--cuda-device-only", "-fgpu-rdc"),
    "launcher": (*_CUDA, "--cuda-gpu-arch=sm_80", "--cuda-host-only", "-fgpu-rdc"),
}
EMIT_IR = ("-S", "-emit-llvm", "-fno-discard-value-names", "-gline-tables-only", "-o", "-")
_PLAIN: tuple[str, ...] = (
    "-Wno-everything",
    "-ferror-limit=0",
    "-fno-spell-checking",
    "-fno-caret-diagnostics",
)
_PLAIN += ("-fmacro-backtrace-limit=0", "-Wdeprecated-pragma", "-U_FORTIFY_SOURCE")
_VERSIONS = range(40, 13, -1)
_SECONDS = 600
_MESSAGE = re.compile(r"(.+?):(\d+):(?:\d+:)? (?:fatal )?(error|warning|note): (.*)")
_LENT = "has been marked as deprecated"  # how sources.py marks a name that it lends
_UNDECLARED = re.compile(
    r"(?:undeclared identifier|unknown type name|no template named) '(\w+)'"
    rf"|macro '(\w+)' {_LENT}"
    r"|no (?:member|type) named '(\w+)' in the global namespace"
)


@dataclass(frozen=True)
class Error:
    file: str
    line: int
    message: str
    # The macros and templates behind it, as (file, line, note).
    trail: tuple[tuple[str, int, str], ...] = ()

    @property
    def places(self) -> list[tuple[str, int]]:
        return [(self.file, self.line), *((file, line) for file, line, _ in self.trail)]

    @property
    def undeclared(self) -> str:
        match = _UNDECLARED.search(self.message)
        return match[match.lastindex or 0] if match else ""

    @property
    def lent(self) -> bool:
        """It is the use of a name that is lacking, and the parse went on as if it were not."""
        return _LENT in self.message

    @property
    def absent_header(self) -> str:
        match = re.match("'(.*)' file not found", self.message)
        return match[1] if match else ""

    @property
    def macros(self) -> list[str]:
        """Those that it was expanded from, outermost first."""
        notes = "\n".join(note for *_, note in self.trail)
        return re.findall(r"(?:expanded from macro|^macro) '(\w+)'", notes, re.MULTILINE)


@dataclass(frozen=True)
class Result:
    output: str
    errors: tuple[Error, ...]
    includes: tuple[tuple[str, str], ...]  # (includer, included); the source itself is ""


def find_clang() -> str:
    """The one that the environment names, or else the newest."""
    return _find(os.environ.get(VARIABLE), os.environ.get("PATH"))


@cache
def _find(named: str | None, _path: str | None) -> str:
    for name in [named] if named else [*(f"clang-{each}" for each in _VERSIONS), "clang"]:
        if found := which(name):
            return found
    raise SetupError(
        f"{named or 'clang'} was not found, so the checkout was not compiled. Install clang 14 or "
        f"newer, as `tutti-qual setup --port` does, or name one in {VARIABLE}."
    )


def stamp(*files: str | Path) -> str:
    """Changes when one of them is made, replaced or removed."""
    return " ".join(str(os.path.exists(each) and os.stat(each).st_mtime_ns) for each in files)


def identity() -> str:
    """Of the compiler, the system's headers and our own."""
    own = sorted(each for each in STANDIN.rglob("*") if each.is_file())
    system = stamp(find_clang(), "/usr/include", "/usr/include/c++", "/usr/local/include")
    return digest(find_clang(), system, str(STANDIN), *(each.read_bytes() for each in own))


def clang(program: str, words: Sequence[str], stdin: str | None = None) -> Result:
    done = run([program, *_PLAIN, "-H", *words], timeout=_SECONDS, check=False, stdin=stdin)
    errors = _errors(done.stderr)
    if done.returncode and not errors:
        said = [line for line in done.stderr.splitlines() if not line.startswith(".")]
        raise SetupError(f"{program} failed. Name another in {VARIABLE}.\n" + "\n".join(said[:9]))
    return Result(done.stdout, errors, _includes(done.stderr))


def _errors(text: str) -> tuple[Error, ...]:
    errors: list[Error] = []
    for line in text.splitlines():
        if (said := _MESSAGE.fullmatch(line)) and (said[3] == "error" or _LENT in said[4]):
            errors.append(Error(said[1], int(said[2]), said[4]))
        elif said and errors and re.search("macro '|requested here", said[4]):
            note = (said[1], int(said[2]), said[4])
            errors[-1] = replace(errors[-1], trail=(*errors[-1].trail, note))
    return tuple(errors)


def _includes(text: str) -> tuple[tuple[str, str], ...]:
    pairs, open_files = [], [""]
    for dots, file in re.findall(r"^(\.+) (.*)", text, re.MULTILINE):
        open_files[len(dots) :] = [file]
        pairs.append((open_files[-2], file))
    return tuple(pairs)


def precompiled(program: str, language: str, standard: str) -> list[str]:
    """The flags that load the C++ library ready parsed, which is most of a source's time."""

    def fill(folder: Path) -> None:
        words = [*LANGUAGES[language], standard, "-fpch-instantiate-templates", "-S"]
        # Copied, because clang refuses the result once its source has a new time stamp.
        for name in ("library.h", "builtins.h", "qualifiers.h"):
            (folder / name).write_bytes((STANDIN / name).read_bytes())
        words += ["-Xclang", "-emit-pch", str(folder / "library.h"), "-o", str(folder / "pch")]
        if errors := clang(program, words).errors:
            raise SetupError(
                f"{program} cannot parse the C++ library: {errors[0].file}: {errors[0].message}. "
                f"Install g++, or name a newer clang in {VARIABLE}."
            )

    folder = cached(f"port/library-{digest(identity(), language, standard)}", fill)
    return ["-Xclang", "-include-pch", "-Xclang", str(folder / "pch")]
