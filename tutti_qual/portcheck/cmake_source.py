"""CMake files as lists of commands, with their variables and functions."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

_TOKEN = re.compile(
    r"""(?P<comment> \#\[(?P<a>=*)\[.*?\](?P=a)\] | \#[^\n]* )
      | \[(?P<b>=*)\[(?P<bracketed>.*?)\](?P=b)\] | "(?P<quoted>(?:\\.|[^"\\])*)"
      | (?P<paren>[()]) | (?P<plain>(?:\\.|[^\s()\#"\\])+)""",
    re.DOTALL | re.VERBOSE,
)
# A reference that is a whole list element: `tutti_${name}` is not what `name` holds.
_REFERENCE = re.compile(r"(?<![^;:])(?<!::)(?:-[lD])?\$\{(\w+)\}(?![^;>])")
_AFTER_VALUES = ("CACHE", "PARENT_SCOPE", "HINTS", "PATHS", "PATH_SUFFIXES", "DOC")
_ADDING = (["APPEND"], ["PREPEND"])


@dataclass
class Command:
    name: str
    line: int
    words: list[str]
    lines: list[int]  # of each word
    within: str = ""  # the function or macro that it is part of, in lower case

    @property
    def assignment(self) -> tuple[str, list[str]] | None:
        """The variable that this sets, and the non-empty values that it gives."""
        words = self.words[1:] if self.name == "list" and self.words[:1] in _ADDING else None
        words = self.words if self.name in ("set", "find_library") else words
        words = _loop_values(self.words) if self.name == "foreach" else words
        if not words:
            return None
        ends = (at for at, word in enumerate(words) if word in _AFTER_VALUES)
        return words[0], [word for word in words[1 : next(ends, len(words))] if word]

    def assigns(self, variable: str) -> list[str] | None:
        assignment = self.assignment
        return assignment[1] if assignment and assignment[0] == variable else None


def _loop_values(words: list[str]) -> list[str]:
    """A `foreach` as the `set` that gives its variable every value."""
    if words[1:2] != ["IN"]:
        return words
    items = words.index("ITEMS") if "ITEMS" in words else len(words)
    return [words[0], *(f"${{{name}}}" for name in words[3:items]), *words[items + 1 :]]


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
    _note_functions(commands)
    inert = ("message", "if", "elseif", "else", "endif")
    return [command for command in commands if command.name not in inert]


def _note_functions(commands: list[Command]) -> None:
    within = [""]
    for command in commands:
        command.within = within[-1]
        if command.name in ("function", "macro"):
            within.append("".join(command.words[:1]).lower())
        elif command.name in ("endfunction", "endmacro") and len(within) > 1:
            within.pop()


class Variables:
    """Every value that some commands may give each variable, whatever their conditions."""

    def __init__(self, commands: Iterable[Command] = ()) -> None:
        self.values: dict[str, list[str]] = defaultdict(list)
        for command in commands:
            if assignment := command.assignment:
                self.values[assignment[0]] += assignment[1]

    def behind(self, word: str) -> Iterator[str]:
        """The values that `word` may stand for, through any number of variables."""
        for name in self.names_behind(word):
            yield from self.values[name]

    def names_behind(self, word: str) -> Iterator[str]:
        waiting, seen = [word], set()
        while waiting:
            for name in _REFERENCE.findall(waiting.pop()):
                if name not in seen:
                    seen.add(name)
                    waiting += self.values[name]
                    yield name


def run_by(commands: list[Command], function: str) -> list[Command]:
    """The commands of `function`, and of those among `commands` that it calls."""
    reached = [function.lower()]
    for name in reached:
        calls = (each.name for each in commands if each.within == name)
        reached += [call for call in dict.fromkeys(calls) if call not in reached]
    return [each for each in commands if each.within in reached]
