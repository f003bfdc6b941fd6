"""The CMake rules: each profile's toolchain file, its kernel backend, and direct CUDA links."""

import json
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from tutti_qual.portcheck.checkout import (
    ACCELERATORS,
    KERNEL_MODULES,
    PEER_BACKENDS,
    Checkout,
    Finding,
    missing,
    switch,
    toolchain_of,
)
from tutti_qual.portcheck.cmake_links import Linker
from tutti_qual.portcheck.cmake_source import Command, Variables, parse, run_by

FUNCTION = "tutti_configure_cuda_like"
RUNTIME_LIBS, DRIVER_LIBS = "TUTTI_ACCEL_RUNTIME_LIBS", "TUTTI_ACCEL_DRIVER_LIBS"
BACKEND = "TUTTI_P2P_BACKEND"
_BACKEND_LINE = "line of the backend"

_CMAKE_FILES = r"CMakeLists\.txt|.*\.cmake"
_TRUE = ("1", "ON", "YES", "TRUE", "Y")
_IMPORTED = r"CUDA::(?:cudart(?:_static)?|cuda_driver)\b"
_BY_NAME = (
    r"(?<![^;:])(?<!::)(?:-l)?(?:cudart(?:_static)?|cuda)(?![^;>])"
    r"|\blibcuda(?:rt(?:_static)?)?\.(?:so|a)\b"
    r"|\$\{CUDA_(?:LIBRARIES|CUDART_LIBRARY|CUDA_LIBRARY)\}"
)


def toolchain_gaps(tree: Checkout, profile: str) -> Iterator[Finding]:
    path = toolchain_of(profile)
    if not tree.has(path):
        yield missing(path, f"define the function {FUNCTION}")
        return
    commands = parse(tree.text(path))
    definitions = (each for each in commands if each.name in ("function", "macro"))
    line = next((each.line for each in definitions if each.words[:1] == [FUNCTION]), 0)
    if not line:
        yield Finding(FUNCTION, path, 1, f"the function {FUNCTION} is not defined. Define it.")
    body, variables = run_by(commands, FUNCTION) if line else commands, Variables(commands)
    line = line or 1
    for other in tree.all_profiles():
        name = switch(other)
        setter = _sets_switch(body if other == profile else commands, variables, name)
        if other == profile and not setter:
            yield Finding(name, path, line, f"{FUNCTION} does not set {name}=1. Set it there.")
        elif other != profile and setter:
            yield Finding(
                name, path, setter, f"sets {name}, which is another profile's. Remove it."
            )
    for variable in (RUNTIME_LIBS, DRIVER_LIBS) if profile != "host" else ():
        values = [value for each in commands if (value := each.assigns(variable)) is not None]
        # Some vendors have no separate driver library, so that list may be empty.
        if not (any(values) if variable == RUNTIME_LIBS else values):
            yield Finding(
                variable, path, line, f"{variable} is not set. List the vendor's libraries."
            )


def _sets_switch(commands: list[Command], variables: Variables, name: str) -> int:
    """The line on which it is set to 1, or 0."""
    for command in commands:
        # The compiler takes a definition without a value as 1.
        value = "(=1)?" if "definitions" in command.name else "=1"
        defines = re.compile(rf"(?:\b|-D){name}{value}(?![\w=])")
        words = (each for word in command.words for each in (word, *variables.behind(word)))
        if " ".join(command.assigns(name) or ()).upper() in _TRUE or any(
            map(defines.search, words)
        ):
            return command.line
    return 0


def backend_gaps(tree: Checkout, profile: str) -> Iterator[Finding]:
    chosen = list(dict.fromkeys(_chosen_backends(tree, profile)))
    # A new vendor names its own backend.
    wanted = PEER_BACKENDS.get(profile) or next((backend for backend, *_ in chosen), None)
    if not wanted:
        text = f"{BACKEND} is not set for this profile. Name its peer-memory backend."
        yield Finding(BACKEND, toolchain_of(profile), 1, text)
        return
    for backend, path, line in chosen:
        if backend != wanted:
            yield Finding(BACKEND, path, line, f"{BACKEND} is {backend}. Make it {wanted}.")
    sources = tree.files(KERNEL_MODULES, re.escape(f"{wanted}.c"))
    if not any(path.endswith(f"/peer_memory/{wanted}.c") for path in sources):
        yield missing(f"{KERNEL_MODULES}/peer_memory/{wanted}.c", "pin this vendor's GPU memory")


def _chosen_backends(tree: Checkout, profile: str) -> Iterator[tuple[str, str, int]]:
    if tree.has(path := toolchain_of(profile)):
        for command in parse(tree.text(path)):
            if (values := command.assigns(BACKEND)) and "$" not in values[0]:
                yield values[0], path, command.line
    if tree.has(path := "CMakePresets.json"):
        presets = _presets(tree.text(path))
        for preset in (each for each in presets if not each.get("hidden")):
            variables = _variables(preset, presets)
            chosen, backend = variables.get("TUTTI_ACCELERATOR"), variables.get(BACKEND)
            if chosen == profile.upper() and isinstance(backend, str) and "$" not in backend:
                yield backend, path, variables.get(_BACKEND_LINE, 1)


def _presets(text: str) -> list[dict[str, Any]]:
    # JSON keeps no positions, so the backend's line goes in beside it, and is inherited with it.
    def with_line(key: re.Match[str]) -> str:
        line = text.count("\n", 0, key.start()) + 1
        return f'"{_BACKEND_LINE}": {line}, {key[0]}'

    try:
        presets = json.loads(re.sub(rf'"{BACKEND}"\s*:', with_line, text))["configurePresets"]
        return [each for each in presets if isinstance(each, dict)]
    except (ValueError, KeyError, TypeError):
        return []  # CMake refuses such a file itself


def _variables(preset: dict[str, Any], presets: list[dict[str, Any]]) -> dict[str, Any]:
    """Its cache variables, with those that it inherits. The first parent wins, as in CMake."""
    others = [each for each in presets if each is not preset]  # so that a cycle ends
    parents, own = preset.get("inherits"), preset.get("cacheVariables")
    variables: dict[str, Any] = {}
    for name in reversed(parents) if isinstance(parents, list) else [parents]:
        for parent in (each for each in others if name and each.get("name") == name):
            variables |= _variables(parent, others)
    for name, value in own.items() if isinstance(own, dict) else ():
        variables[name] = value.get("value") if isinstance(value, dict) else value
    return variables


def direct_links(tree: Checkout) -> Iterator[Finding]:
    advice = f"Link through ${{{RUNTIME_LIBS}}} and ${{{DRIVER_LIBS}}}."
    files = {path: parse(tree.text(path)) for path in tree.files(".", _CMAKE_FILES)}
    files.pop(toolchain_of("cuda"), None)
    linker = Linker(files.values())
    for path, commands in files.items():
        variables = _visible_from(path, files)
        for command in commands:
            linked = linker.linked(command)
            for at, (word, line) in enumerate(zip(command.words, command.lines, strict=True)):
                pattern = f"{_IMPORTED}|{_BY_NAME}" if at in linked else _IMPORTED
                # An imported target is reported where it is named, so not again here.
                hidden = ";".join(variables.behind(word)) if at in linked else ""
                for library in re.findall(pattern, word) + re.findall(_BY_NAME, hidden):
                    # pytest reads `::` in an id as a separator.
                    subject = f"{path}-{library.replace('::', '.')}"
                    yield Finding(subject, path, line, f"links {library} directly. {advice}")


def _visible_from(path: str, files: dict[str, list[Command]]) -> Variables:
    """Its own variables, and those of the folders above it and of any file it may include."""
    above = {(folder / "CMakeLists.txt").as_posix() for folder in PurePosixPath(path).parents}
    return Variables(
        command
        for other, commands in files.items()
        if other == path or other in above or _is_shared(other)
        for command in commands
    )


def _is_shared(path: str) -> bool:
    """What a toolchain file sets holds for its own profile alone."""
    return path.endswith(".cmake") and not path.startswith(f"{ACCELERATORS}/")
