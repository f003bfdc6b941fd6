"""The CMake rules: each profile's toolchain file, its kernel backend, and direct CUDA links."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .checkout import (
    KERNEL_MODULES,
    PEER_BACKENDS,
    Checkout,
    Finding,
    missing,
    switch,
    toolchain_of,
)

FUNCTION = "tutti_configure_cuda_like"
RUNTIME_LIBS, DRIVER_LIBS = "TUTTI_ACCEL_RUNTIME_LIBS", "TUTTI_ACCEL_DRIVER_LIBS"
BACKEND = "TUTTI_P2P_BACKEND"
_BACKEND_LINE = "line of the backend"

_TOKEN = re.compile(
    r"""(?P<comment> \#\[(?P<a>=*)\[.*?\](?P=a)\] | \#[^\n]* )
      | \[(?P<b>=*)\[(?P<bracketed>.*?)\](?P=b)\] | "(?P<quoted>(?:\\.|[^"\\])*)"
      | (?P<paren>[()]) | (?P<plain>(?:\\.|[^\s()\#"\\])+)""",
    re.DOTALL | re.VERBOSE,
)
_IMPORTED = r"CUDA::(?:cudart(?:_static)?|cuda_driver)\b"
_BY_NAME = (
    r"(?<![^;:])(?<!::)(?:-l)?(?:cudart(?:_static)?|cuda)(?![^;>])"
    r"|\blibcuda(?:rt(?:_static)?)?\.(?:so|a)\b"
    r"|\$\{CUDA_(?:LIBRARIES|CUDART_LIBRARY|CUDA_LIBRARY)\}"
)


@dataclass
class Command:
    name: str
    line: int
    words: list[str]
    lines: list[int]  # of each word

    def assigns(self, variable: str) -> list[str] | None:
        """The non-empty values that this gives to `variable`, if it sets it."""
        words = self.words[1:] if self.name == "list" and self.words[:1] == ["APPEND"] else None
        words = self.words if self.name in ("set", "find_library") else words
        if not words or words[0] != variable:
            return None
        ends = (at for at, word in enumerate(words) if word in ("CACHE", "PARENT_SCOPE"))
        return [word for word in words[1 : next(ends, len(words))] if word]


def parse(text: str) -> list[Command]:
    commands: list[Command] = []
    depth, name, line, offset = 0, "", 1, 0
    for token in _TOKEN.finditer(text):
        line += text.count("\n", offset, token.start())
        offset = token.start()
        word = token["plain"] or token["quoted"] or token["bracketed"] or ""
        if token["paren"] == "(" and not depth:
            commands.append(Command(name.lower(), line, [], []))
        if token["paren"]:
            depth = max(depth + (1 if token["paren"] == "(" else -1), 0)
        elif not token["comment"] and depth:
            commands[-1].words.append(word)
            commands[-1].lines.append(line)
        elif not token["comment"]:
            name = word
    inert = ("message", "if", "elseif", "else", "endif")
    return [command for command in commands if command.name not in inert]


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
    line = line or 1
    for other in tree.all_profiles():
        name, setter = switch(other), _sets_switch(commands, switch(other))
        if other == profile and not setter:
            yield Finding(name, path, line, f"{name}=1 is not set. Set it in {FUNCTION}.")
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


def _sets_switch(commands: list[Command], name: str) -> int:
    """The line on which it is set to 1, or 0."""
    for command in commands:
        # The compiler takes a definition without a value as 1.
        value = "(=1)?" if "definitions" in command.name else "=1"
        defines = re.compile(rf"(?:\b|-D){name}{value}(?![\w=])")
        if command.assigns(name) == ["1"] or any(map(defines.search, command.words)):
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
    for path in tree.files(".", r"CMakeLists\.txt|.*\.cmake"):
        for command in parse(tree.text(path)) if path != toolchain_of("cuda") else []:
            links = command.name.endswith(("link_libraries", "link_options"))
            pattern = f"{_IMPORTED}|{_BY_NAME}" if links else _IMPORTED
            for word, line in zip(command.words, command.lines, strict=True):
                for library in re.findall(pattern, word):
                    # pytest reads `::` in an id as a separator.
                    subject = f"{path}-{library.replace('::', '.')}"
                    yield Finding(subject, path, line, f"links {library} directly. {advice}")
