"""Which words of a CMake command end up on a link line, through the tree's own functions too."""

from collections.abc import Iterable, Iterator

from .cmake_source import Command, Variables


class Linker:
    def __init__(self, files: Iterable[list[Command]]) -> None:
        # A name may be defined more than once, and any definition may be the one in force.
        self._functions: dict[str, list[tuple[list[str], list[Command]]]] = {}
        self._linked: dict[str, list[set[str]]] = {}
        for commands in files:
            for head in commands:
                if head.name in ("function", "macro") and head.words:
                    name = head.words[0].lower()
                    body = [each for each in commands if each.within == name]
                    self._functions.setdefault(name, []).append((head.words[1:], body))

    def linked(self, command: Command) -> set[int]:
        """The positions of those words."""
        if command.name.endswith(("link_libraries", "link_options")):
            return set(range(command.name.startswith("target_"), len(command.words)))
        if command.name in self._functions:
            definitions = zip(self._functions[command.name], self._names(command.name), strict=True)
            return {
                at
                for (parameters, body), names in definitions
                for at, holders in enumerate(_holders(command.words, parameters, body))
                if holders & names
            }
        return set()

    def _names(self, function: str) -> list[set[str]]:
        """For each definition, the variables whose values it links."""
        if function not in self._linked:
            # Set first, so that a function which calls itself ends the search.
            self._linked[function] = [set() for _ in self._functions[function]]
            definitions = zip(self._functions[function], self._linked[function], strict=True)
            for (_, body), names in definitions:
                variables = Variables(body)
                for command in body:
                    for at in self.linked(command):
                        names.update(variables.names_behind(command.words[at]))
        return self._linked[function]


def _holders(words: list[str], parameters: list[str], body: list[Command]) -> Iterator[set[str]]:
    """For each argument of a call, the variables that hold it inside the function."""
    parsers = list(_argument_parsers(body))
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
