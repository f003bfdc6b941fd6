"""Reads what clang's preprocessor leaves, and chooses macros that reach its other branches."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import combinations, islice, product

from tutti_qual.portcheck.checkout import Checkout, Place
from tutti_qual.portcheck.clang import ARCHITECTURE, Error, Result

Variant = tuple[str, ...]  # -D and -U flags
_MOST_VARIANTS = 24
_CONDITION = re.compile(r"^[ \t]*#[ \t]*(?:el)?if(?:n?def)?\b((?:\\\n|.)*)", re.MULTILINE)
_SETTLED = re.compile(r"defined|true|false|TUTTI_USE_\w+|__(cplusplus|\w+CC__|has_\w+|CUDA__)")


@dataclass(frozen=True)
class Macro:
    path: str
    line: int
    parameters: tuple[str, ...] | None
    body: str


@dataclass
class Preprocessed:
    errors: tuple[Error, ...]
    includes: tuple[tuple[str, str], ...]
    macros: dict[str, Macro] = field(default_factory=dict)  # the checkout's own
    code: list[tuple[Place, str]] = field(default_factory=list)  # its lines, with macros expanded
    words: dict[str, Place] = field(default_factory=dict)  # where that code first has each
    files: set[str] = field(default_factory=set)

    def place(self, name: str) -> Place | None:
        macro = self.macros.get(name)
        return (macro.path, macro.line) if macro else self.words.get(name)

    def behind(self, name: str) -> set[str]:
        """It, and the words that the checkout's macros lead to from it."""
        found, waiting = set(), [name]
        while waiting:
            found.add(word := waiting.pop())
            if macro := self.macros.get(word):
                waiting += set(re.findall(r"\w+", macro.body)) - found
        return found


def variants(tree: Checkout, paths: Iterable[str], given: Iterable[str] = ()) -> list[Variant]:
    """Macros that take the compiler down the other sides of these files' conditions."""
    code = "\n".join(map(tree.code, sorted(paths)))
    defined = set(re.findall(r"#\s*define\s+(\w+)", code))
    values: dict[str, set[int]] = {}
    for line in _CONDITION.findall(code):
        for term in re.split(r"&&|\|\|", re.sub(r"__has_\w+\s*\([^)]*\)", "", line)):
            numbers = [int(each) for each in re.findall(r"\b\d+(?=[uUlL]*\b)", term)]
            steps = (0, 1) if re.search("[=!]=", term) else (-1, 1)
            near = {number + step for number in numbers for step in steps}
            for name in re.findall(r"\b[A-Za-z_]\w*", term):
                if name.endswith("_ARCH__"):  # it is set and above 0 in every device pass
                    others = {
                        x for x in near if x > 1 and not (steps[0] and _like_usual(x, numbers))
                    }
                    values.setdefault(name, set()).update(others)
                elif name not in defined and not _SETTLED.fullmatch(name):
                    values.setdefault(name, set()).update(near or {1})
    options = [[f"-D{name}={value}" for value in sorted(each)] for name, each in values.items()]
    removable = {flag[2:].partition("=")[0] for flag in given if flag.startswith("-D")}
    options += [[f"-U{name}"] for name in sorted(removable & {*values})]
    return list(islice(_simplest_first([each for each in options if each]), _MOST_VARIANTS))


def _like_usual(value: int, limits: list[int]) -> bool:
    return all(
        (value < limit) == (limit > ARCHITECTURE) and limit != ARCHITECTURE for limit in limits
    )


def _simplest_first(options: list[list[str]]) -> Iterator[Variant]:
    for count in range(len(options) + 1):
        for chosen in combinations(options, count):
            yield from product(*chosen)


def described(variant: Variant) -> str:
    words = (flag[2:] + " is not defined" * flag.startswith("-U") for flag in variant)
    return f" when {' and '.join(words)}"


def read_preprocessed(tree: Checkout, done: Result) -> Preprocessed:
    """The output of `-E -dD`: line markers, definitions, and the code that is left."""
    seen = Preprocessed(done.errors, done.includes)
    pieces = re.split(r'(?m)^# (\d+) "(.*)".*\n', done.output)
    for first, file, text in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        name = file.encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")
        if not (path := tree.named(name)):
            continue
        seen.files.add(path)
        for number, line in enumerate(text.split("\n"), int(first)):
            if made := re.match(r"#define (\w+)(?:\((.*?)\))? ?(.*)", line):
                listed = None if made[2] is None else tuple(filter(None, made[2].split(",")))
                seen.macros[made[1]] = Macro(path, number, listed, made[3].strip())
            elif line.startswith("#undef "):
                seen.macros.pop(line.split()[1], None)
            elif line.strip():
                seen.code.append(((path, number), line))
                for word in re.findall(r"\w+", re.sub(r'"(\\.|[^"\\])*"', "", line)):
                    seen.words.setdefault(word, (path, number))
    return seen
