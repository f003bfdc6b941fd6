"""C, C++ and CUDA source as text, with comments gone and every offset kept."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

_LEXEME = re.compile(
    r"""(?P<comment> //(?:\\\n|[^\n])* | /\*.*?(?:\*/|\Z) )
      | (?P<string> \b(?:u8|[uUL])?R"(?P<tag>[^\s()\\]{0,16})\(.*?\)(?P=tag)"
                  | "(?:\\.|[^"\\\n])*" | '(?:\\[^\n][^'\n]{0,8}|[^'\\\n])' )
      | \b\d[\w']*  # a digit separator does not open a character""",
    re.DOTALL | re.VERBOSE,
)
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w+)((?:\\\n|[^\n])*)", re.MULTILINE)
_BRACE = re.compile("[{}]")
_CLOSERS = {"(": ")", "{": "}"}
CAST = r"\([\w\s*:]+\)|\w+_cast\s*<[^;>]*>"


def blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


@dataclass(frozen=True)
class Directive:
    name: str
    text: str
    line: int
    start: int
    end: int


@dataclass(frozen=True)
class Source:
    code: str  # comments blanked

    @classmethod
    def parse(cls, text: str) -> "Source":
        return cls(_LEXEME.sub(lambda m: blank(m[0]) if m["comment"] else m[0], text))

    @cached_property
    def bare(self) -> str:
        """`code` with string literals blanked as well."""
        return _LEXEME.sub(lambda m: blank(m[0]) if m["string"] else m[0], self.code)

    def line_of(self, offset: int) -> int:
        return self.code.count("\n", 0, offset) + 1

    def first_line(self, pattern: str) -> int:
        """Where `pattern`, or its last group, first matches; 1 for what is missing."""
        match = re.search(pattern, self.bare)
        return self.line_of(match.start(match.lastindex or 0)) if match else 1

    def directives(self) -> Iterator[Directive]:
        for match in _DIRECTIVE.finditer(self.bare):
            text = self.code[match.start(2) : match.end(2)].replace("\\\n", " ").rstrip()
            yield Directive(match[1], text.lstrip(), self.line_of(match.start()), *match.span())

    def closing(self, opening: int) -> int:
        """The offset of the bracket that closes the one at `opening`."""
        opener, depth = self.bare[opening], 0
        for offset in range(opening, len(self.bare)):
            depth += (self.bare[offset] == opener) - (self.bare[offset] == _CLOSERS[opener])
            if not depth:
                return offset
        return len(self.bare)

    def block_end(self, offset: int) -> int:
        """The offset of the brace that closes the block around `offset`."""
        while (brace := _BRACE.search(self.bare, offset)) and brace[0] == "{":
            offset = self.closing(brace.start()) + 1
        return brace.start() if brace else len(self.bare)

    def outside_functions(self) -> "Source":
        """With each function's body blanked, so that a local is not taken for a declaration."""
        code, end = self.code, 0
        for head in re.finditer(r"\)(?:\s|const\b|noexcept\b)*(?:->[\w\s:*&<>]+)?\{", self.bare):
            if head.start() >= end:
                start, end = head.end(), self.closing(head.end() - 1)
                code = code[:start] + blank(code[start:end]) + code[end:]
        return Source(code)

    def functions(self, name: str) -> Iterator[tuple[int, str, str]]:
        """Offset, parameters and body of each declaration of `name`. Calls are passed over."""
        for match in re.finditer(rf"(\w+|[*&>])[\s*&]*(?<!\w)({name})\s*\(", self.bare):
            end = self.closing(match.end() - 1)
            after = re.compile(r"[\w\s]*([{;])").match(self.bare, end + 1)
            if after and match[1] not in ("return", "else", "do"):
                brace = after.start(1)
                body = self.code[brace : self.closing(brace) + 1] if after[1] == "{" else ""
                yield match.start(2), self.bare[match.end() : end], body


def arity(parameters: str) -> range:
    """How many arguments a parameter list accepts."""
    while (flat := re.sub(r"\([^()]*\)|<[^<>]*>", "", parameters)) != parameters:
        parameters = flat
    each = [part for part in map(str.strip, parameters.split(",")) if part not in ("", "void")]
    needed = sum("=" not in part and "..." not in part for part in each)
    return range(needed, 64 if "..." in parameters else len(each) + 1)
