"""The device-side rules: the primitives, the system fence, and the doorbell."""

import re
from collections.abc import Iterator
from pathlib import Path

import tutti_native
from tutti_qual.portcheck.checkout import (
    PRIMITIVES,
    QUEUE,
    SELECTOR,
    Checkout,
    Finding,
    missing,
    primitives_of,
)
from tutti_qual.portcheck.csource import CAST, Source, arity
from tutti_qual.portcheck.preprocess import Macro, Unit
from tutti_qual.portcheck.ring import command_stores, store_through

FENCE = "TUTTI_THREADFENCE_SYSTEM"
# Only a reserved name can be the compiler's own. Any other must be defined in the tree.
_SYSTEM_FENCE = re.compile(
    r"\b__\w*(?:fence|membar)\w*_sys(?:tem)?\s*\("
    r"|fence\s*\([^;]*(?:seq_cst|acq_rel|release)[^;]*scope_system"
    r"|amdgcn_fence\s*\(\s*__ATOMIC_(?:SEQ_CST|ACQ_REL|RELEASE)\s*,\s*\"\""
)
_PTX_FENCE = re.compile(r"\b(?:fence|membar)[.\w]*\.sys\b")
_DEVICE_FENCE = re.compile(r"threadfence|membar|syncthreads|\bfence\.|amdgcn_fence")
_PTX_STORE = re.compile(r'"[^"]*\bst\.(?:mmio|relaxed|release|volatile|global)\b[.\w]*')
_DOORBELL = r"\bsq\s*->\s*db\b"
_ALIAS = re.compile(
    rf"(?:&\s*(?P<reference>\w+)\s*=\s*\*|\b(?P<pointer>\w+)\s*=(?!\s*\*))"
    rf"(?:\s*(?:{CAST}))?[\s(]*{_DOORBELL}[\s)]*;"
)
# A statement under an `if` may not run, and a prototype is no call.
_NOT_SURE_CALL = re.compile(r"\s*(if\b|else\b|(?!asm|__asm)(\w+[\s*&]+)+\w+\s*\()")
_HARM = "The controller may then read a command that is not yet written."


def required_macros() -> dict[str, Macro]:
    """The 18 primitives and their shapes, as our own header has them."""
    ours = Unit(Checkout(Path(tutti_native.__file__).parent), "cuda", "device/primitives.cuh")
    return {name: each[-1] for name, each in ours.macros.items() if name.startswith("TUTTI_")}


def _device_units(tree: Checkout, profile: str) -> list[Unit]:
    """What the device code sees, and then the profile's own header if that is not part of it."""
    seen, own = Unit(tree, profile, SELECTOR, PRIMITIVES), primitives_of(profile)
    return [seen] if own in seen.files else [seen, Unit(tree, profile, SELECTOR, own)]


def primitive_gaps(tree: Checkout, profile: str) -> Iterator[Finding]:
    path = primitives_of(profile)
    if not tree.has(path):
        yield missing(path, "define the TUTTI_* device primitives")
        return
    units = _device_units(tree, profile)
    inline = any(macro.path == PRIMITIVES for macro in units[0].macros.get(FENCE, []))
    if len(units) > 1 and not inline:
        text = f"does not include {path} for this profile. Add a branch for it."
        yield Finding("included", PRIMITIVES, 1, text)
    defined = units[-1].macros
    for name, model in required_macros().items():
        if not defined.get(name):
            yield Finding(name, path, 1, f"{name} is not defined for this profile. Define it.")
        for macro in defined.get(name, []):
            if problem := _shape_problem(macro, model):
                yield Finding(f"{name}-shape", macro.path, macro.line, f"{name} {problem}.")


def _shape_problem(macro: Macro, model: Macro) -> str:
    if model.parameters is None:
        return "" if macro.parameters is None else "is used without parentheses. Remove them"
    count = arity(model.parameters)[0]
    # An object-like macro may stand for a function's name.
    fits = macro.parameters is None or count in arity(macro.parameters)
    return "" if fits else f"is used with {count} arguments. Make it take them"


def weak_fences(tree: Checkout, profile: str) -> Iterator[Finding]:
    units = [unit for unit in _device_units(tree, profile) if unit.macros.get(FENCE)]
    if not units:
        text = f"{FENCE} is not defined, so its scope cannot be checked. Define it."
        yield Finding("undefined", primitives_of(profile), 1, text)
    for unit in units:
        variants = [each for each in unit.variants() if each.macros.get(FENCE)]
        yield from dict.fromkeys(gap for each in variants for gap in _weak_definitions(each))


def _weak_definitions(unit: Unit) -> Iterator[Finding]:
    for macro in unit.macros[FENCE]:
        if _unfenced(unit, body := unit.expand(macro.body)):
            shown = f"`{' '.join(body.split())}`" if body else "empty"
            what = "NVIDIA's PTX" if _PTX_FENCE.search(body) else "not a known system fence"
            text = f"{FENCE} is {shown}, which is {what}. {_HARM} Use __threadfence_system()."
            yield Finding(FENCE, macro.path, macro.line, text)


def _unfenced(unit: Unit, code: str) -> bool:
    # The compiler's host pass needs no fence, but code with a device's fence is not for that pass.
    exempt = unit.maybe_host_pass and not _DEVICE_FENCE.search(code)
    in_ptx = unit.profile == "cuda" and _PTX_FENCE.search(code)
    return not (exempt or in_ptx or _SYSTEM_FENCE.search(code))


def doorbell_gaps(tree: Checkout, profile: str) -> Iterator[Finding]:
    if not tree.has(QUEUE):
        yield missing(QUEUE, "ring the submission doorbell")
        return
    unit = Unit(tree, profile, SELECTOR, PRIMITIVES, QUEUE)
    if not any(_doorbell_writes(unit.files[QUEUE])):
        text = "this profile compiles no write to sq->db, so the order cannot be checked."
        yield Finding("no-write", QUEUE, 1, f"{text} Ring the doorbell here, after a system fence.")
    yield from dict.fromkeys(gap for each in unit.variants() for gap in _unordered(each, profile))


def _unordered(unit: Unit, profile: str) -> Iterator[Finding]:
    source = unit.files[QUEUE]
    for start, at, end in _doorbell_writes(source):
        line, statement = source.line_of(at), unit.expand(source.code[start:end])
        ptx = _PTX_STORE.search(statement)
        if ptx and profile != "cuda":
            text = "the doorbell is rung by NVIDIA's PTX. Give this profile a branch of its own"
            yield Finding("ptx", QUEUE, line, f"{text}: a system fence, then a plain store.")
        elif not (ptx and ".mmio" in ptx[0] and ".sys" in ptx[0]):
            # Expanded, the code also shows the stores that macros and helpers make.
            *stores, since = store_through().split(unit.expand(_dominating(source, start)))
            unfenced = _unfenced(unit, since + statement)
            late = not unfenced and _unfenced(unit, statement) and _stores_late(unit, start)
            if unfenced or late:
                place = "between the command and" if stores or late else "before"
                text = f"no system fence comes {place} the doorbell. {_HARM} Add {FENCE}."
                yield Finding("fence", QUEUE, line, text)


def _stores_late(unit: Unit, doorbell: int) -> bool:
    """Whether a command may be stored with no fence between it and the doorbell."""
    source = unit.files[QUEUE]
    for store in (at for at in command_stores(source) if at < doorbell):
        # A store in a branch or loop may be fenced there, or in any block around that.
        code, end = _dominating(source, doorbell, store), store - 1
        while (end := source.block_end(end + 1)) < doorbell:
            code += _dominating(source, end, store)
        if _unfenced(unit, unit.expand(code)):
            return True
    return False


def _doorbell_writes(source: Source) -> Iterator[tuple[int, int, int]]:
    """Where each statement that stores through sq->db starts, names it, and ends."""
    for match, is_reference in _doorbell_names(source):
        start = max(source.bare.rfind(mark, 0, match.start()) for mark in ";{}") + 1
        before = source.bare[start : match.start()]
        after = re.split("[;{]", source.bare[match.end() :], maxsplit=1)[0]
        assigned = re.match(r"[\s)]*(\[[^]]*\])?[\s)]*=(?!=)", after)
        stored = assigned and ("*" in before or assigned[1] or is_reference)
        passed_on = re.match(r"[\s)]*,", after) or re.search(r"\b(asm|__asm__)\b", before)
        if stored or (passed_on and "printf" not in before):
            yield start, match.start(), match.end() + len(after)


def _doorbell_names(source: Source) -> Iterator[tuple[re.Match[str], bool]]:
    """Each mention of sq->db or of a local copy of it, and whether that is a C++ reference."""
    yield from ((match, False) for match in re.finditer(_DOORBELL, source.bare))
    for alias in _ALIAS.finditer(source.bare):
        name = re.compile(rf"(?<![\w.>]){alias['reference'] or alias['pointer']}\b")
        for match in name.finditer(source.bare, alias.end(), source.block_end(alias.end())):
            yield match, bool(alias["reference"])


def _dominating(source: Source, offset: int, since: int = 0) -> str:
    """The code before `offset` in the blocks around it, less the blocks that are closed by then."""
    kept, depth = [], 0
    for at in reversed(range(since, offset)):
        if not depth:
            kept.append(source.code[at])
        depth += source.bare[at] == "}"
        depth -= bool(depth) and source.bare[at] == "{"
    statements = re.findall(r'(?:"[^"]*"|[^;{}"])*[;{}]', "".join(reversed(kept)))
    return "".join(
        each for each in statements if each[-1] == ";" and not _NOT_SURE_CALL.match(each)
    )
