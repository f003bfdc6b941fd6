"""Reads LLVM's textual IR, and lists what a small function does on each of its paths."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import PurePosixPath

_LOCAL = r'%(?:[\w.$-]+|"[^"]*")'
_GLOBAL = r'@([\w.$]+|"[^"]*")'
SAME_VALUE = ("bitcast", "addrspacecast", "zext", "sext", "ptrtoint", "inttoptr", "freeze")
_NOISE = re.compile(r"llvm\.(dbg|lifetime|assume|experimental|invariant)")
_MOST_PATHS, _DEEPEST = 512, 12


@dataclass(frozen=True)
class Instruction:
    result: str
    op: str  # a call to inline assembly is "asm"
    operands: tuple[str, ...]  # a call's arguments; else each value, without its type
    callee: str  # or the assembly's text
    text: str
    location: str  # its debug node


@dataclass
class Function:
    parameters: list[str]
    exported: bool  # a kernel, or another function that is neither inline nor static
    blocks: dict[str, list[Instruction]] = field(default_factory=dict)


@dataclass(frozen=True)
class Effect:
    """A call, by its plain name; assembly, a fence, an atomic or a store, by its kind."""

    name: str
    arguments: tuple[str, ...]
    text: str = ""


@dataclass(frozen=True)
class Path:
    """Values are text: a parameter's name, a number, `<N>` for effect N's, or `op(x, y)`."""

    effects: tuple[Effect, ...] = ()
    conditions: tuple[tuple[str, bool], ...] = ()
    result: str = ""

    def assuming(self, condition: str, truth: bool) -> list["Path"]:
        """This path with one more condition, or none if that cannot hold."""
        if condition in ("true", "false"):
            return [self] * ((condition == "true") == truth)
        possible = (condition, not truth) not in self.conditions
        return [replace(self, conditions=(*self.conditions, (condition, truth)))] * possible

    def same(self, one: str, other: str) -> bool:
        """Whether two values are equal on this path."""
        pairs = (f"({one}, {other})", f"({other}, {one})")
        facts = [(f"icmp {how}{pair}", how == "eq") for how in ("eq", "ne") for pair in pairs]
        return one == other or any(fact in self.conditions for fact in facts)


class Module:
    def __init__(self, text: str) -> None:
        self._nodes = dict(re.findall(r"^(!\d+) = (.*)", text, re.MULTILINE))
        pointers = re.findall(r"^(@\S+) = .* global .* @(\w+),", text, re.MULTILINE)
        self._pointers = {f"load({name})": function for name, function in pointers}
        found = re.findall(rf"^define ([^@]*){_GLOBAL}(\(.*)\n((?s:.*?))^}}", text, re.MULTILINE)
        self.functions = {name: _function(kind, head, body) for kind, name, head, body in found}

    def place(self, instruction: Instruction) -> tuple[str, int]:
        node = self._nodes.get(instruction.location, "")
        line = re.search(r"line: (\d+)", node)
        while "filename:" not in node:
            above = re.search(r"file: (!\d+)", node) or re.search(r"scope: (!\d+)", node)
            if not above:
                return "", 0
            node = self._nodes[above[1]]
        name, folder = map(unescaped, re.findall(r'(?:filename|directory): "([^"]*)"', node))
        return str(PurePosixPath(folder, name)), int(line[1]) if line else 0

    def paths(self, name: str) -> list[Path]:
        """Those that return. A loop is gone round at most twice."""
        function = self.functions[name]
        values = {each: each[1:] for each in function.parameters}
        return list(islice(self._walk(function, values, Path(), ("",), 0, 0), _MOST_PATHS))

    def _walk(
        self,
        function: Function,
        values: Mapping[str, str],
        path: Path,
        route: tuple[str, ...],
        start: int,
        depth: int,
    ) -> Iterator[Path]:
        label = route[-1] or next(iter(function.blocks))
        route, values = (*route[:-1], label), dict(values)
        for at, step in enumerate(function.blocks[label][start:], start + 1):
            given = tuple(values.get(each, each) for each in step.operands)
            if step.callee.startswith("%"):
                step = replace(step, callee=self._pointers.get(values.get(step.callee, ""), ""))
            if step.callee in self.functions and depth < _DEEPEST:
                inner = self.functions[step.callee]
                passed = dict(zip(inner.parameters, given, strict=False))
                for done in self._walk(inner, passed, path, ("",), 0, depth + 1):
                    after = {**values, step.result: done.result}
                    yield from self._walk(function, after, done, route, at, depth)
                return
            if step.op == "ret":
                yield replace(path, result=given[0])
            elif step.op in ("br", "switch"):
                for target, onward in _branches(step, given, path):
                    if route.count(target) < 2:
                        yield from self._walk(function, values, onward, (*route, target), 0, depth)
            elif choice := _choice(step, given):
                for truth, value in zip((True, False), choice[1:], strict=True):
                    for onward in path.assuming(choice[0], truth):
                        after = {**values, step.result: value}
                        yield from self._walk(function, after, onward, route, at, depth)
                return
            else:
                values[step.result], path = _evaluate(step, given, values, path, route)


def _branches(step: Instruction, given: Sequence[str], path: Path) -> Iterator[tuple[str, Path]]:
    targets = successors(step)
    if step.op == "switch":
        yield targets[0], path
        for number, target in re.findall(r"i\d+ (-?\d+), label %([^\s,\]]+)", step.text):
            yield from ((target, x) for x in path.assuming(f"icmp eq({given[0]}, {number})", True))
    elif len(targets) == 1:
        yield targets[0], path
    else:
        for target, truth in zip(targets, (True, False), strict=True):
            yield from ((target, onward) for onward in path.assuming(given[0], truth))


def _choice(step: Instruction, given: Sequence[str]) -> Sequence[str]:
    """A branch that the optimiser flattened: its condition, and the value either way."""
    if step.text.startswith("or i1 "):
        return given[0], "true", given[1]
    if step.text.startswith("and i1 "):
        return given[0], given[1], "false"
    return given if step.op == "select" else ()


def _evaluate(
    step: Instruction,
    given: tuple[str, ...],
    values: Mapping[str, str],
    path: Path,
    route: Sequence[str],
) -> tuple[str, Path]:
    if step.op == "phi":
        sources = {by: value for value, by in re.findall(r"\[ (.*?), %(\S+) \]", step.text)}
        return values.get(sources[route[-2]], sources[route[-2]]), path
    if step.op in SAME_VALUE or (step.op == "extractvalue" and given[-1] == "0"):
        return given[0], path
    if step.op == "alloca":
        return f"&{step.result}", path
    if effect := effect_of(step, given):
        return f"<{len(path.effects)}>", replace(path, effects=(*path.effects, effect))
    relation = re.match(r"icmp (?:samesign )?(\w+)", step.text)
    kind = f"icmp {relation[1]}" if relation else step.op
    return f"{kind}({', '.join(given[step.op == 'load' :])})", path


def effect_of(step: Instruction, arguments: tuple[str, ...]) -> Effect | None:
    if step.op == "call" and not _NOISE.match(step.callee):
        return Effect(plain_name(step.callee), arguments)
    if step.op in ("asm", "fence", "atomicrmw", "cmpxchg", "store"):
        return Effect(step.op, arguments, step.callee or step.text)
    return None


def successors(step: Instruction) -> list[str]:
    return re.findall(r"label %([^\s,\]]+)", step.text)


def plain_name(symbol: str) -> str:
    """A C++ function's own name, without its namespace, class and types."""
    rest, name = re.sub(r"^_Z(L|N[VKR]*)?", "", symbol), symbol
    while rest != symbol and (length := re.match(r"L?(\d+)", rest)):
        end = length.end() + int(length[1])
        name, rest = rest[length.end() : end], rest[end:] * symbol.startswith("_ZN")
    return name


def unescaped(text: str) -> str:
    raw = re.sub(rb"\\([0-9A-F]{2})", lambda m: bytes([int(m[1], 16)]), text.encode())
    return raw.decode(errors="replace")


def _function(linkage: str, head: str, body: str) -> Function:
    parameters = [_value(each) for each in _split(head[1:]) if "%" in each]
    function = Function(parameters, not re.search("internal|linkonce", linkage))
    block: list[Instruction] = []
    # A switch, an invoke and a landing pad go on over more lines.
    for line in re.sub(r"\n(    +|  (?=\]))", " ", body).splitlines():
        if label := re.match(r"([^\s:;]+):", line):
            block = function.blocks[label[1]] = []
        elif line.strip():
            block += _instructions(line.strip())
    return function


def _instructions(line: str) -> list[Instruction]:
    assigned = re.match(rf"({_LOCAL}) = ", line)
    result, text = (assigned[1], line[assigned.end() :]) if assigned else ("", line)
    location = "".join(re.findall(r"!dbg (!\d+)", text)[-1:])
    text = re.sub(r"^(tail|musttail|notail) |, (align \d+|![\w.]+ !\d+)", "", text)
    op = text.partition(" ")[0]
    if op == "phi":
        return [Instruction(result, op, (), "", text, location)]
    if op not in ("call", "invoke"):
        pieces = _split(text.partition(" ")[2])
        return [Instruction(result, op, tuple(map(_value, pieces)), "", text, location)]
    target = re.search(rf' asm [a-z ]*"([^"]*)", "[^"]*"\(|{_GLOBAL}\(|({_LOCAL})\(', text)
    arguments = tuple(map(_value, _split(text[target.end() :]))) if target else ()
    assembly = target[1] if target else None
    callee = unescaped(assembly or target[2] or target[3] or "") if target else ""
    kind = "call" if assembly is None else "asm"
    steps = [Instruction(result, kind, arguments, callee, text, location)]
    if onward := re.search(r"to (label \S+) unwind", text):
        steps.append(Instruction("", "br", ("",), "", onward[1], location))
    return steps


def _split(text: str) -> list[str]:
    """At the commas outside brackets, up to the first bracket that was not opened."""
    pieces, depth = [""], 0
    for token in re.findall(r'"[^"]*"|[^"()\[\]{}<>,]+|.', text):
        depth += (token in "([{<") - (token in ")]}>")
        if depth < 0:
            break
        if token == "," and not depth:
            pieces.append("")
        else:
            pieces[-1] += token
    return [each.strip() for each in pieces if each.strip()]


def _value(operand: str) -> str:
    """The value in `TYPE ATTRIBUTES VALUE`, which a cast's type or an ordering may follow."""
    operand = re.sub(
        r" to [^()]*(\(\d+\)\**)?$| (syncscope\(|monotonic|acq|rele|seq_).*", "", operand
    )
    last = re.search(rf"(?:{_LOCAL}|\S+)$", operand)
    return last[0] if last and not operand.endswith(")") else operand
