"""Has CMake configure a profile, and reads its file API and its trace."""

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from tutti_native.errors import SetupError
from tutti_native.process import run, which
from tutti_qual.portcheck.checkout import Checkout, Place, toolchain_of
from tutti_qual.portcheck.clang import STANDIN

FUNCTION = "tutti_configure_cuda_like"
_MODULES = STANDIN / "cmake"
_LANGUAGES = {"C": "c", "CXX": "c++", "CUDA": "device"}
_DEVICE_SUFFIXES = (".cu", ".mu", ".maca", ".hip")
_USUAL_LINES = 9  # of a command, where a CMake before 3.24 does not say
_WITH_A_VALUE = ("-D", "-U", "-I", "-isystem", "-include")


@dataclass(frozen=True)
class Unit:
    """One source, as the build would compile it."""

    path: str
    language: str
    standard: str
    flags: tuple[str, ...]


@dataclass(frozen=True)
class Command:
    """One that CMake ran, with its variables expanded."""

    name: str
    words: tuple[str, ...]
    place: Place
    last_line: int


@dataclass
class Configured:
    folder: Path
    failure: tuple[Place, str] | None = None
    commands: list[Command] = field(default_factory=list)
    units: list[Unit] = field(default_factory=list)

    def lines(self, name: str) -> list[str]:
        """Of a file that CMake, or our modules, wrote into the build folder."""
        file = self.folder / name
        return file.read_text(errors="replace").splitlines() if file.is_file() else []


def find_cmake() -> str:
    if found := which("cmake"):
        return found
    raise SetupError(
        "cmake was not found, so the checkout was not configured. "
        "Install CMake 3.21 or newer, as `tutti-qual setup --port` does."
    )


def configure_project(tree: Checkout, profile: str, folder: Path, *settings: str) -> Configured:
    """The whole checkout with its tests and examples, since a port has to build those too."""
    if not tree.has("CMakeLists.txt"):
        return Configured(folder, (("CMakeLists.txt", 1), "there is no such file"))
    tests = ["-DBUILD_TESTING=ON", f"-DTUTTI_BUILD_HARDWARE_TESTS={int(profile != 'host')}"]
    return _configure(tree, profile, tree.top, folder, [*tests, *settings])


def configure_toolchain(tree: Checkout, profile: str, folder: Path) -> Configured:
    """The profile's toolchain file alone. Its one unit has the flags that the file hands out."""
    if not tree.has(toolchain_of(profile)):
        return Configured(folder, ((toolchain_of(profile), 1), "there is no such file"))
    places = [f"-DTUTTI_SOURCE_DIR={tree.file('tutti')}", f"-DTUTTI_REPOSITORY_ROOT={tree.top}"]
    return _configure(tree, profile, _MODULES, folder, places)


def _configure(
    tree: Checkout, profile: str, source: Path, folder: Path, settings: list[str]
) -> Configured:
    query = folder / ".cmake/api/v1/query"
    query.mkdir(parents=True, exist_ok=True)
    (query / "codemodel-v2").touch()
    words = [find_cmake(), "-S", str(source), "-B", str(folder), "-GUnix Makefiles", "-Wno-dev"]
    words += ["--trace-expand", "--trace-format=json-v1", f"--trace-redirect={folder}/trace"]
    words += [f"-DTUTTI_ACCELERATOR={profile.upper()}", f"-DCMAKE_MODULE_PATH={_MODULES}"]
    words += [f"-DCMAKE_PROJECT_INCLUDE_BEFORE={_MODULES}/Lenient.cmake"]
    words += [f"-DCMAKE_{each}_COMPILER_FORCED=1" for each in ("C", "CXX")]
    done = run([*words, *settings], timeout=600, check=False, env={"LC_ALL": "C"})
    made = Configured(folder)
    made.commands = list(_commands(tree, made.lines("trace")))
    if done.returncode and "target was not found" in " ".join(done.stderr.split()):
        wanted = f"-DTUTTI_QUAL_TARGETS={';'.join(_foreign_targets(made))}"
        if wanted not in settings:
            return _configure(tree, profile, source, folder, [*settings, wanted])
    if done.returncode:
        made.failure = _failure(tree, source, done.stderr)
    else:
        units = {unit.path: unit for unit in _units(tree, source, folder)}
        made.units = [units[path] for path in sorted(units)]
    return made


def _foreign_targets(made: Configured) -> list[str]:
    """Those that absent packages would have made. Linking CUDA's is another rule's finding."""
    spaces = "|".join(["CUDA", *(re.escape(name[:4]) for name in made.lines("absent-packages"))])
    words = (word for each in made.commands if "link" in each.name for word in each.words)
    named = (re.findall(rf"(?i)\b(?:{spaces})[\w-]*::[\w+-]+", word) for word in words)
    return sorted({name for each in named for name in each})


def _failure(tree: Checkout, source: Path, text: str) -> tuple[Place, str]:
    first = text.partition("CMake Error")[2].partition("\nCMake ")[0] or text
    head, _, rest = first.partition("\n")
    message = " ".join(rest.partition("Call Stack")[0].split()) or head.strip(": ")
    if re.search(r"No CMAKE_(C|CXX)_COMPILER|CMAKE_MAKE_PROGRAM is not set", text):
        raise SetupError(f"CMake cannot work here: {message} Install gcc, g++ and make.")
    for file, line in re.findall(
        r"^(?: at| in|  )\s*(.+?)(?::(\d+)(?: \(\w+\))?)?:?$", first, re.M
    ):
        if (path := tree.named(source / file)) and tree.has(path):
            return (path, int(line or 1)), message
    return ("CMakeLists.txt", 1), message


def _commands(tree: Checkout, trace: list[str]) -> Iterator[Command]:
    named = cache(tree.named)
    for step in (json.loads(line) for line in trace if line.startswith('{"args"')):
        if path := named(step["file"]):
            words = tuple(word for each in step["args"] for word in each.split(";"))
            last = step.get("line_end", step["line"] + _USUAL_LINES)
            yield Command(step["cmd"].lower(), words, (path, step["line"]), last)


def _units(tree: Checkout, source: Path, folder: Path) -> Iterator[Unit]:
    for reply in sorted(folder.glob(".cmake/api/v1/reply/target-*.json")):
        target = json.loads(reply.read_text(errors="replace"))
        for each in target.get("sources", []):
            if "compileGroupIndex" not in each or each.get("isGenerated"):
                continue
            group, file = target["compileGroups"][each["compileGroupIndex"]], source / each["path"]
            language = _LANGUAGES.get(group["language"], "device")
            language = "device" if file.suffix in _DEVICE_SUFFIXES else language
            year = group.get("languageStandard", {}).get("standard", "17")
            standard = f"-std=gnu{'++' * (language != 'c')}{year}"
            yield Unit(tree.named(file) or str(file), language, standard, tuple(_flags(group)))


def _is_toolkit(folder: Path) -> bool:
    """A CUDA toolkit that happens to be here must not take the place of the profile's headers."""
    return any((folder / name).exists() for name in ("crt/host_defines.h", "cuda/std/__cccl"))


def _flags(group: dict[str, Any]) -> Iterator[str]:
    """Only those that decide what is parsed. The rest may be for another compiler."""
    folders = (each["path"] for each in group.get("includes", []))
    yield from (f"-I{each}" for each in folders if not _is_toolkit(Path(each)))
    yield from (f"-D{each['define']}" for each in group.get("defines", []))
    fragments = " ".join(each["fragment"] for each in group.get("compileCommandFragments", []))
    words = iter(shlex.split(fragments))
    for word in words:
        if word.startswith(_WITH_A_VALUE):
            yield word + (next(words, "") if word in _WITH_A_VALUE else "")
