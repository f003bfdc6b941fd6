"""Which words of a CMake command end up on a link line, through the tree's own functions too."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tutti_qual.portcheck.cmake_source import Command, Variables


@dataclass
class _Function:
    parameters: list[str]
    body: list[Command]
    linked: set[str] | None = None  # the variables whose values it links, once worked out


class Linker:
    def __init__(self, files: Iterable[list[Command]]) -> None:
        # A name may be defined more than once, and any definition may be the one in force.
        self._functions: dict[str, list[_Function]] = {}
        for commands in files:
            for head in commands:
                if head.name in ("function", "macro") and head.words:
                    name = head.words[0].lower()
                    body = [each for each in commands if each.within == name]
                    self._functions.setdefault(name, []).append(_Function(head.words[1:], body))

    def linked(self, command: Command) -> set[int]:
        """The positions of those words."""
        if command.name.endswith(("link_libraries", "link_options")):
            return set(range(command.name.startswith("target_"), len(command.words)))
        return {
            at
            for function in self._functions.get(command.name, [])
            for at, holders in enumerate(_holders(command.words, function))
            if holders & self._names(function)
        }

    def _names(self, function: _Function) -> set[str]:
        if function.linked is None:
            function.linked = set()  # first, so that a function which calls itself ends the search
            variables = Variables(function.body)
            for command in function.body:
                for at in self.linked(command):
                    function.linked.update(variables.names_behind(command.words[at]))
        return function.linked


def _holders(words: list[str], function: _Function) -> Iterator[set[str]]:
    """For each argument of a call, the variables that hold it inside the function."""
    parameters, parsers = function.parameters, list(_argument_parsers(function.body))
    parsed = {prefix: "UNPARSED_ARGUMENTS" for prefix, _ in parsers}
    for at, word in enumerate(words):
        names = {"ARGV", f"ARGV{at}"}
        if at < len(parameters):
            yield names | {parameters[at]}
            continue
        yield names | {"ARGN"} | {f"{prefix}_{keyword}" for prefix, keyword in parsed.items()}
        for prefix, (options, single, multiple) in parsers:
            if word in single or word in multiple:
                parsed[prefix] = word
            elif word in options or parsed[prefix] in single:
                parsed[prefix] = "UNPARSED_ARGUMENTS"


def _argument_parsers(body: list[Command]) -> Iterator[tuple[str, list[list[str]]]]:
    """The prefix of each `cmake_parse_arguments`, and its three lists of keywords."""
    variables = Variables(body)
    for command in body:
        words = command.words[2:] if command.words[:1] == ["PARSE_ARGV"] else command.words
        if command.name == "cmake_parse_arguments" and len(words) >= 4:
            lists = [";".join([word, *variables.behind(word)]).split(";") for word in words[1:4]]
            yield words[0], lists
