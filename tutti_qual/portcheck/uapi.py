"""Holds a checkout's UAPI header against our layouts and numbers, by compiling against it."""

import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from tutti_native.errors import SetupError
from tutti_native.process import run
from tutti_native.snvme import abi
from tutti_native.snvme._snvme import ffi
from tutti_qual.portcheck.cases import Request, checkout_of
from tutti_qual.portcheck.checkout import (
    HARMS,
    INCLUDE,
    UAPI,
    UNCHECKED,
    Checkout,
    Finding,
    missing,
)

_OLD = "_v1"  # how our bindings name the ABI 1 forms
_PRELUDE = [f"#include <{name}.h>" for name in ("stddef", "stdint", "stdio", "sys/ioctl")]
# The ABI fixes these values but not their names, so the header's own are found by their endings.
_CONSTANTS = {
    **{f"KIND_{kind.name}": kind.value for kind in abi.MapKind},
    **{
        rf"CAP_\w*?{name.removesuffix('S')}S?": bit
        for name, bit in abi.Capability.__members__.items()
    },
    "MAX_GROUPS_PER_FD": 1,
}


@dataclass(frozen=True)
class Fact:
    subject: str
    what: str
    expression: str
    expected: int
    near: str  # a pattern for its place in the header
    form: str = "d"


def subjects(request: Request) -> dict[str, str]:
    """Every struct and ioctl is a test of its own."""
    tree = checkout_of(request)
    names = [fact.subject for fact in _facts(tree)] if tree and tree.has(UAPI) else []
    return {name: name for name in ["header", *names]} if tree else {}


def header_gaps(tree: Checkout) -> Iterator[Finding]:
    with tempfile.TemporaryDirectory(prefix="tutti-uapi-") as folder:
        yield from uapi_gaps(tree, Path(folder))


def uapi_gaps(tree: Checkout, scratch: Path) -> Iterator[Finding]:
    if not tree.has(UAPI):
        yield replace(missing(UAPI, "declare the snvme ABI"), subject="header")
        return
    facts = list(_facts(tree))
    if (version := _version(tree)) not in abi.PAIRS_PER_GROUP:
        text = f"declares ABI {version}, and only 1 and 2 are known. Update tutti-qual."
        yield Finding("header", UAPI, tree.line_of(UAPI, "ABI_VERSION"), text, UNCHECKED)
    if errors := _compile(tree, [], scratch):
        place = re.search(
            rf"{re.escape(tree.actual(UAPI))}:(\d+):\d+: (?:fatal )?error: (.*)", errors
        )
        line, cause = (int(place[1]), place[2]) if place else (1, errors.strip())
        yield Finding("header", UAPI, line, f"does not compile as C: {cause}. Mend it.")
        # The header's own assertions are what a changed layout trips first.
        if _compile(tree, [], scratch, asserting=False):
            text = "cannot be checked, as the header does not compile."
            names = dict.fromkeys(fact.subject for fact in facts)
            yield from (Finding(name, UAPI, line, text, UNCHECKED) for name in names)
            return
    values = _evaluate(tree, facts, scratch)
    for fact in facts:
        if (value := values.get(fact)) != fact.expected:
            found = "is missing" if value is None else f"is {value:{fact.form}}"
            text = f"{fact.what} {found}; the ABI has {fact.expected:{fact.form}}. Restore it."
            yield Finding(fact.subject, UAPI, tree.line_of(UAPI, fact.near), text, HARMS)


def _version(tree: Checkout) -> int:
    stated = re.search(
        r"(?:define\s+\w*ABI_VERSION[\s(]+|ABI_VERSION\s*=\s*)(\d+)", tree.code(UAPI)
    )
    return int(stated[1]) if stated else 2


def _facts(tree: Checkout) -> Iterator[Fact]:
    version = 1 if _version(tree) == 1 else 2
    structs = [name for name in ffi.list_types()[1] if name.startswith(("nvm_", "pci_"))]
    for name in (name for name in structs if not name.endswith(_OLD)):
        ours = name + _OLD if version == 1 and name + _OLD in structs else name
        yield from _layout(name, f"struct {ours}")
    numbers = abi.Ioctl.__members__
    for name in (name for name in numbers if not name.endswith(_OLD.upper())):
        number = numbers.get(name + _OLD.upper() * (version == 1), numbers[name])
        macro = ("SNVM_" if number >> 8 & 0xFF == abi.CONTROL_TYPE else "NVM_") + name
        yield Fact(macro, macro, f"(uint32_t)({macro})", number, rf"\b{macro}\b", "#010x")
    constants = {**_CONSTANTS, "MAX_QUEUES_PER_GROUP": abi.PAIRS_PER_GROUP[version]}
    for ending, value in constants.items():
        for name in sorted(set(re.findall(rf"\b[A-Z_]*{ending}\b", tree.code(UAPI)))):
            yield Fact(name, name, name, int(value), rf"\b{name}\b")


def _layout(name: str, ours: str) -> Iterator[Fact]:
    struct = f"struct {name}"
    opening = rf"\bstruct\s+{name}\s*\{{"
    yield Fact(name, f"the size of {struct}", f"sizeof({struct})", ffi.sizeof(ours), opening)
    for field, member in ffi.typeof(ours).fields:
        near = rf"{opening}[^}}]*?\b({field})\b|{opening}"
        offset, size = f"offsetof({struct}, {field})", f"sizeof((({struct} *)0)->{field})"
        yield Fact(name, f"the offset of {name}.{field}", offset, member.offset, near)
        yield Fact(name, f"the size of {name}.{field}", size, ffi.sizeof(member.type), near)


def _evaluate(tree: Checkout, facts: list[Fact], scratch: Path) -> dict[Fact, int]:
    """The header's value for each fact. One that does not compile is left out."""
    while errors := _compile(tree, facts, scratch, asserting=False):
        blamed = {int(line) - 1 for line in re.findall(r"\bfacts:(\d+):", errors)}
        if blamed.isdisjoint(range(len(facts))):
            raise SetupError(f"cannot compile against {UAPI}. Mend this:\n{errors}")
        facts = [fact for index, fact in enumerate(facts) if index not in blamed]
    printed = run([scratch / "probe"], timeout=60).stdout.split()
    return dict(zip(facts, map(int, printed), strict=True))


def _compile(tree: Checkout, facts: list[Fact], scratch: Path, asserting: bool = True) -> str:
    """Build a program that prints the facts, one from each line of it. Returns the errors."""
    silence = [f"#define {name}(...)" for name in ("_Static_assert", "static_assert")]
    prints = [f'printf("%llu\\n", (unsigned long long)({fact.expression}));' for fact in facts]
    lines = [*_PRELUDE, *(silence * (not asserting)), f"#include <{tree.actual(UAPI)}>"]
    lines += ["int main(void) {", '#line 1 "facts"', *prints, "return 0; }"]
    program = "\n".join(lines)
    folders = [f"-I{tree.file(top)}" for top in (".", INCLUDE)]
    command = ["cc", "-w", *folders, "-x", "c", "-", "-o", str(scratch / "probe")]
    done = run(command, timeout=120, check=False, stdin=program, env={"LC_ALL": "C"})
    return (done.stderr or "the compiler failed") if done.returncode else ""
