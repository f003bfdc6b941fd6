"""Follows a queue's doorbell and ring through unoptimised IR, into each function that is called.

Unoptimised IR still names each variable and field. A value is known by its tags: a constant, a
local variable that it points to (`&`), or one of the words below.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from tutti_qual.portcheck.ir import SAME_VALUE, Instruction, Module, effect_of, successors
from tutti_qual.portcheck.operations import SYSTEM, operation, owner

Tags = frozenset[str]
_SQ, _CQ, _BELL, _RING, _ANY = "sq", "cq", "doorbell", "ring", "?"
_FIELDS = {"db": _BELL, "vaddr": _RING, "cmds": _RING}
_RELEASING = ("release", "acq_rel", "seq_cst")
_READING = re.compile(r"v?printf|__ld\w+|__assert_fail|load")
_DEEPEST = 16
_UNKNOWN = frozenset([_ANY])


@dataclass(frozen=True)
class Ring:
    """One write to a submission doorbell."""

    step: Instruction
    fenced: bool
    maker: str  # the one profile that can compile it, if there is only one


@dataclass
class _Call:
    function: str
    values: dict[str, Tags] = field(default_factory=dict)
    inner: dict[int, "_Call"] = field(default_factory=dict)

    def tags(self, operand: str) -> Tags:
        return self.values.get(operand, frozenset() if operand[:1] == "%" else frozenset([operand]))


def _queue_named(name: str) -> Tags:
    words = re.findall("[a-z]+", re.sub("([A-Z])", r"_\1", name).lower())
    completes = {"cq", "cpl", "completion"}.intersection(words)
    return frozenset([_SQ] if "sq" in words else [_CQ] if completes else [])


class Flow:
    """The doorbell writes that `root` makes."""

    def __init__(self, module: Module, root: str, name: str) -> None:
        self._module, self._memory = module, defaultdict[str, Tags](frozenset)
        self._rings: dict[Instruction, Ring] = {}
        self._after: dict[tuple[int, bool], bool] = {}
        call = _Call(root)
        given = [
            _queue_named(each) or _queue_named(name) for each in module.functions[root].parameters
        ]
        self._changed = True
        while self._changed:
            self._changed = False
            self._spread(call, [each | _UNKNOWN for each in given], (root,))
        self._follow(call, False)

    @property
    def rings(self) -> list[Ring]:
        return list(self._rings.values())

    def _add(self, table: dict[str, Tags], key: str, tags: Tags) -> None:
        if not tags <= (old := table.get(key, frozenset())):
            table[key], self._changed = old | tags, True

    def _spread(self, call: _Call, arguments: Sequence[Tags], stack: tuple[str, ...]) -> Tags:
        """Gives each value its tags, whatever the path. Returns the result's."""
        function = self._module.functions[call.function]
        for name, tags in zip(function.parameters, arguments, strict=False):
            self._add(call.values, name, tags)
        for step in (each for block in function.blocks.values() for each in block):
            given = [call.tags(each) for each in step.operands]
            if step.callee in self._module.functions and step.callee not in stack[-_DEEPEST:]:
                inner = call.inner.setdefault(id(step), _Call(step.callee))
                tags = self._spread(inner, given, (*stack, step.callee))
            else:
                tags = self._evaluate(call, step, given)
            self._add(call.values, "result" if step.op == "ret" else step.result, tags)
        return call.values.get("result", frozenset())

    def _evaluate(self, call: _Call, step: Instruction, given: list[Tags]) -> Tags:
        if step.op == "alloca":
            return frozenset([f"&{id(call)}{step.result}"])
        if step.op == "store" or step.callee.startswith("llvm.memcpy"):
            stored, target = given[:2] if step.op == "store" else (self._load(given[1]), given[0])
            for local in (each for each in target if each[0] == "&"):
                self._add(self._memory, local, stored)
        elif step.op == "load":
            return self._load(given[1])
        elif step.op == "getelementptr":
            return self._member(step.result, given[1])
        elif step.op in (*SAME_VALUE, "trunc", "ret", "extractvalue"):
            return given[0]
        elif step.op == "phi":
            sources = re.findall(r"\[ (.*?), %", step.text)
            return frozenset[str]().union(*map(call.tags, sources))
        elif step.op == "icmp" and re.match("icmp (eq|ne)", step.text):
            if not all(given):
                return frozenset()
            if None not in (numbers := [_number(each) for each in given]):
                return frozenset([str(int((numbers[0] == numbers[1]) == ("icmp eq" in step.text)))])
        elif step.op in ("select", "add", "sub"):
            return frozenset[str]().union(*given, _UNKNOWN)
        return _UNKNOWN

    def _load(self, pointer: Tags) -> Tags:
        found: set[str] = set()
        for tag in pointer:
            if tag[0] == "&":
                found |= self._memory[tag] | _queue_named(tag)
            else:
                found |= {_ANY, tag.removeprefix("field ")} if tag.startswith("field ") else {_ANY}
                found |= {tag} & {_SQ, _CQ}
        return frozenset(found)

    @staticmethod
    def _member(name: str, base: Tags) -> Tags:
        if not (role := _FIELDS.get(name.strip("%0123456789"))):
            queue = _queue_named(name)
            return base - {_SQ, _CQ} | queue if queue else base
        return frozenset([f"field {role}", *base & {_SQ, _CQ}]) if base else base

    def _follow(self, call: _Call, fenced: bool) -> bool:
        """Whether a system fence has come since the last command, on every way out of `call`."""
        if (id(call), fenced) in self._after:
            return self._after[id(call), fenced]
        blocks = self._module.functions[call.function].blocks
        waiting, seen, after = [(next(iter(blocks)), fenced)], set(), True
        while waiting:
            seen.add(visit := waiting.pop())
            label, now = visit
            for step in blocks[label]:
                now = self._step(call, step, now)
                after &= now or step.op != "ret"
            targets = successors(last := blocks[label][-1])
            if last.op == "br" and len(targets) == 2:
                truth = _number(call.tags(last.operands[0]))
                targets = targets if truth is None else [targets[not truth]]
            waiting += [(each, now) for each in targets if (each, now) not in seen]
        self._after[id(call), fenced] = after
        return after

    def _step(self, call: _Call, step: Instruction, fenced: bool) -> bool:
        if id(step) in call.inner:
            return self._follow(call.inner[id(step)], fenced)
        numbers = (_number(call.tags(each)) for each in step.operands)
        given = tuple(
            x if n is None else str(n) for x, n in zip(step.operands, numbers, strict=True)
        )
        if not (effect := effect_of(step, given)) or _READING.fullmatch(effect.name):
            return fenced
        done = operation(effect)
        if done.fences(SYSTEM, _RELEASING):
            return True
        operands = done.operands or effect.arguments
        targets = operands[:1] if done.kind != "asm" else operands
        tags = frozenset[str]().union(*map(call.tags, targets))
        if _CQ in tags and _SQ not in tags:
            return fenced
        if _BELL in tags:
            ordered = done.kind == "store" and done.scope == SYSTEM and done.order in _RELEASING
            ordered |= step.op == "asm" and bool(
                re.search(r"(fence|membar)\S*\.sys.*st\.", step.callee, re.S)
            )
            sound = (fenced or ordered) and self._rings.get(step, Ring(step, True, "")).fenced
            self._rings[step] = Ring(step, sound, owner(effect)[0])
        return fenced and _RING not in tags


def _number(tags: Tags) -> int | None:
    """The value, if it can only be one."""
    values = {{"true": "1", "false": "0"}.get(each, each) for each in tags}
    return int(min(values)) if len(values) == 1 and min(values).isdecimal() else None
