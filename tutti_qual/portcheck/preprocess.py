"""What one profile's compiler would see of some headers, with their lines kept.

A real preprocessor needs the vendor's SDK, and takes a condition on an SDK macro as false. Here
such a branch may or may not be compiled, and each rule decides what that means for it.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass

from tutti_qual.portcheck.checkout import Checkout, switch
from tutti_qual.portcheck.conditions import both, evaluate, negate
from tutti_qual.portcheck.csource import Directive, Source, blank

_MOST_VARIANTS = 128
_GUARD = re.compile(
    r"\s*#\s*(?:ifndef\s+|if\s*!\s*defined[\s(]+)(\w+)[\s)]*#\s*define\s+\1(?:[ \t]+1)?[ \t]*\n"
)
_ARCH = r"__\w+_ARCH__"
_ARCH_IS_SET = re.compile(rf"((?:^|[!&|])[\s(]*)({_ARCH})(?:\s*>\s*0\b|(?=\s*(?:[&|)]|$)))")
_OPPOSITES = {"<": ">=", "<=": ">", "!=": "=="}


@dataclass(frozen=True)
class Macro:
    parameters: str | None  # None: object-like
    body: str
    path: str
    line: int


@dataclass
class _Branch:
    active: bool | None
    none_yet: bool | None  # whether every earlier branch of this #if was passed over


class Unit:
    """With an empty profile, every branch but an `#if 0` counts, and no include is followed."""

    def __init__(
        self, tree: Checkout, profile: str, *paths: str, assumed: dict[str, bool] | None = None
    ) -> None:
        self._tree, self.profile, self._paths = tree, profile, paths
        self._assumed = assumed  # a variant's answers to what only the SDK could say
        self.macros: dict[str, list[Macro]] = defaultdict(list)  # every definition that may hold
        self.files: dict[str, Source] = {}  # the code that may be compiled, less directives
        self.errors: list[tuple[str, Directive]] = []  # the #errors that are sure to fire
        self.includes: list[tuple[str, Directive]] = []
        for path in paths:
            self.read(path)

    def variants(self) -> Iterator["Unit"]:
        """This unit under each way in which the SDK's conditions may fall and still compile."""
        waiting: deque[dict[str, bool]] = deque([{}])
        compiled = False
        for _ in range(_MOST_VARIANTS):
            if not waiting:
                break
            assumed = waiting.popleft()
            given = len(assumed)
            variant = Unit(self._tree, self.profile, *self._paths, assumed=assumed)
            answers = list(assumed.items())
            for at in range(given, len(answers)):
                waiting.append(dict(answers[:at]) | {answers[at][0]: True})
            if all(error in self.errors for error in variant.errors):
                compiled = True
                yield variant
        if not compiled:
            yield self

    @property
    def maybe_host_pass(self) -> bool:
        """Whether this variant takes some `__*_ARCH__` as undefined."""
        answers = (self._assumed or {}).items()
        return any(not truth and re.fullmatch(f"defined {_ARCH}", key) for key, truth in answers)

    def read(self, path: str, reached: bool | None = True) -> None:
        if path in self.files or not self._tree.has(path):
            return
        source = self.files[path] = self._tree.source(path)
        stack, kept, offset = [_Branch(reached, False)], [], 0
        for directive in source.directives():
            active = both(*(branch.active for branch in stack))
            before = source.code[offset : directive.start]
            kept += [blank(before) if active is False else before]
            kept += [blank(source.code[directive.start : directive.end])]
            offset = directive.end
            guard = bool(_GUARD.match(source.code, directive.start))
            if not self._branch(stack, directive, guard) and active is not False:
                self._obey(path, directive, active)
        self.files[path] = Source("".join(kept) + source.code[offset:])

    def expand(self, text: str, seen: frozenset[str] = frozenset()) -> str:
        """`text` with macros, and the functions of these files, replaced by their bodies."""

        def replacement(match: re.Match[str]) -> str:
            name = match[1]
            if not name or name in seen:
                return match[0]
            if macros := self.macros.get(name):
                return self.expand(macros[-1].body, seen | {name})
            called = text[match.end() :].lstrip().startswith("(")
            body = self._body_of(name) if called else ""
            return self.expand(body, seen | {name}) if body else name

        return re.sub(r'"(?:\\.|[^"\\])*"|\b([A-Za-z_]\w*)', replacement, text)

    def _body_of(self, name: str) -> str:
        if name in ("if", "for", "while", "switch", "asm", "volatile", "__volatile__"):
            return ""
        holders = (source for source in self.files.values() if name in source.code)
        return next((body for each in holders for *_, body in each.functions(name) if body), "")

    def _branch(self, stack: list[_Branch], directive: Directive, guard: bool) -> bool:
        """Follow a conditional directive, or say that this is not one."""
        name, text = directive.name, directive.text
        if name in ("if", "ifdef", "ifndef"):
            stack.append(_Branch(True, True))
        elif name not in ("elif", "else", "endif") or len(stack) == 1:
            return False
        if name == "endif":
            stack.pop()
            return True
        forms = {"ifdef": f"defined {text}", "ifndef": f"!defined {text}", "else": "1"}
        condition = _ARCH_IS_SET.sub(r"\1defined \2", forms.get(name, text))
        top = stack[-1]
        truth = evaluate(condition, self._defined, self._value)
        if truth is None and guard:
            truth = True
        elif truth is None and both(top.none_yet, *(each.active for each in stack[:-1])):
            truth = self._assume(condition)
        top.active, top.none_yet = both(top.none_yet, truth), both(top.none_yet, negate(truth))
        return True

    def _assume(self, condition: str) -> bool | None:
        """A variant's answer: false unless given, and the same wherever the question recurs."""
        if (assumed := self._assumed) is None:
            return None

        def defined(name: str) -> bool:
            known = self._defined(name)
            return assumed.setdefault(f"defined {name}", False) if known is None else known

        if (truth := evaluate(condition, defined, self._value)) is not None:
            return truth
        key = "".join(condition.split())
        if simple := re.fullmatch(r"(\w+)(<=?|!=)(\w+)", key):
            return not assumed.setdefault(simple[1] + _OPPOSITES[simple[2]] + simple[3], False)
        return assumed.setdefault(key, False)

    def _obey(self, path: str, directive: Directive, active: bool | None) -> None:
        definition = re.match(r"(\w+)(?:\(([^)]*)\))?(.*)", directive.text, re.DOTALL)
        if directive.name in ("define", "undef") and definition:
            if active:
                self.macros.pop(definition[1], None)
            if directive.name == "define":
                macro = Macro(definition[2], definition[3].strip(), path, directive.line)
                self.macros[definition[1]].append(macro)
        elif directive.name == "error" and active:
            self.errors.append((path, directive))
        elif directive.name in ("include", "include_next"):
            self.includes.append((path, directive))
            if self.profile and (included := self._tree.resolve(path, directive.text)):
                self.read(included, active)

    def _defined(self, name: str) -> bool | None:
        """As in the device pass of the profile's own compiler."""
        own = re.fullmatch(rf"__{self.profile.upper()}(CC|_ARCH)?__", name)
        if not self.profile:
            return None
        if own or name in ("__cplusplus", switch(self.profile)) or self.macros.get(name):
            return True
        if self.profile == "host" and re.fullmatch(r"__\w+(CC|_ARCH)__", name):
            return False
        return None if re.fullmatch(r"__\w+|\w+VERSION\w*", name) else False

    def _value(self, name: str) -> int | None:
        if name == switch(self.profile):
            return 1
        bodies = [macro.body for macro in self.macros.get(name, [])]
        if len(bodies) == 1 and bodies[0].isdecimal():
            return int(bodies[0])
        return 0 if name.startswith("TUTTI_") and self._defined(name) is False else None
