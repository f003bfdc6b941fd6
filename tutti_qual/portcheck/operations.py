"""What an intrinsic, an LLVM instruction or a line of PTX does, in one vocabulary."""

import re
from dataclasses import dataclass

from tutti_qual.portcheck.ir import Effect

SYSTEM, DEVICE, BLOCK = range(3)  # widest first, as libcu++ numbers them
SCOPES = ("system", "device", "block", "thread")
_SUFFIXES = {"system": SYSTEM, "sys": SYSTEM, "gl": DEVICE, "gpu": DEVICE, "": DEVICE}
_ORDERS = ("relaxed", "consume", "acquire", "release", "acq_rel", "seq_cst")
_REGISTERS = {"tid": "threadIdx", "ctaid": "blockIdx", "ntid": "blockDim", "nctaid": "gridDim"}
_PTX = re.compile(
    r"\b(?:ld|st|mov|atom|red|fence|membar|bar|barrier|shfl|vote|nanosleep|cvta?|add|sub|mul|mad"
    r"|setp|selp|and|or|xor|shl|shr|bfe|bfi|prmt|popc|activemask|match|cp|mbarrier|prefetch)"
    r"(?:\.[a-z][\w:]*)+|\b(?:trap|exit|brkpt);"
    r"|\b[a-z]+(?:\.[a-z]\w*)*\.[usbf](?:8|16|32|64)\b"
)
_AMD = re.compile(r"\b(?:[sv]|buffer|flat|global|ds)_[a-z0-9_]+")
_NAMES = {
    r"__syncthreads(_|_and|_or|_count)?|llvm\.nvvm\.bar(rier)?(0|\.sync|\.cta).*": "barrier",
    r"__builtin_amdgcn_s_barrier": "barrier",
    r"__nanosleep|llvm\.nvvm\.nanosleep|__builtin_amdgcn_s_sleep": "sleep",
    r"clock|llvm\.nvvm\.read\.ptx\.sreg\.clock": "clock",
    r"(wall_)?clock64|llvm\.nvvm\.read\.ptx\.sreg\.clock64|llvm\.readcyclecounter": "clock64",
    r"__builtin_amdgcn_s_memrealtime": "clock64",
}
_IN_PTX = {
    r"\bbar(rier)?\.(cta\.)?sync": "barrier",
    "nanosleep": "sleep",
    "%clock64": "clock64",
    r"%clock\b": "clock",
}


@dataclass(frozen=True)
class Operation:
    kind: str
    operands: tuple[str, ...] = ()
    scope: int = SYSTEM
    order: str = "seq_cst"

    def fences(self, scope: int, orders: tuple[str, ...] = ("acq_rel", "seq_cst")) -> bool:
        return self.kind == "fence" and self.scope <= scope and self.order in orders


def dialect(text: str) -> tuple[str, str]:
    """The profile whose assembly this is, if that is known, and its first instruction."""
    for profile, pattern in (("cuda", _PTX), ("hip", _AMD)):
        if match := pattern.search(text):
            return profile, match[0].rstrip(";")
    return "", ""


def owner(effect: Effect) -> tuple[str, str]:
    """The one profile that can compile it, if there is only one, and what it is called."""
    if effect.name == "asm":
        return dialect(effect.text)
    if effect.name.startswith(("llvm.nvvm.", "__nvvm_")):
        return "cuda", effect.name
    return ("hip", effect.name) if "amdgcn" in effect.name else ("", "")


def operation(effect: Effect) -> Operation:
    name, given = effect.name, effect.arguments
    if name == "asm":
        return _assembly(effect)
    if name in ("fence", "atomicrmw", "cmpxchg", "store"):
        return _instruction(effect)
    if fence := re.fullmatch(r"(?:__threadfence_?|llvm\.nvvm\.membar\.)(\w*)", name):
        return Operation("fence", (), _SUFFIXES.get(fence[1], BLOCK))
    if name in ("atomic_thread_fence", "__amdgcn_fence") and len(given) == 2:
        return Operation("fence", (), _scope(given[1]), _order(given[0]))
    if name == "__scoped_store":
        return Operation("store", given[:2], _scope(given[2]), _order(given[3]))
    if name in ("__scoped_add", "__scoped_cas"):
        return Operation(name.removeprefix("__scoped_"), given[:-1], _scope(given[-1]))
    if atomic := re.fullmatch(r"atomic([A-Z][A-Za-z]+)_?(\w*)", name):
        return Operation(atomic[1].lower(), given, _SUFFIXES.get(atomic[2], BLOCK))
    if name in ("__shfl", "__ballot"):  # these take every lane
        return Operation(f"{name}_sync", ("-1", *given))
    if name.startswith("llvm.nvvm.") and (register := _register(name)):
        return register
    return Operation(next((x for key, x in _NAMES.items() if re.fullmatch(key, name)), name), given)


def _scope(value: str) -> int:
    return min(int(value), len(SCOPES) - 1) if value.isdecimal() else len(SCOPES) - 1


def _order(value: str) -> str:
    return dict(enumerate(_ORDERS)).get(int(value) if value.isdecimal() else 0, "relaxed")


def _register(text: str) -> Operation | None:
    match = re.search(r"(?:%|sreg\.)(n?tid|n?ctaid)\.([xyz])", text)
    return Operation(f"{_REGISTERS[match[1]]}_{match[2]}") if match else None


def _instruction(effect: Effect) -> Operation:
    named = re.search(r'syncscope\("(\w*)', effect.text)
    scope = {"": SYSTEM, "device": DEVICE, "agent": DEVICE}.get(named[1] if named else "", BLOCK)
    order = next((each for each in _ORDERS if re.search(rf" {each}\b", effect.text)), "relaxed")
    if effect.name == "store":
        return Operation("store", effect.arguments[1::-1], scope, order)
    kind = effect.text.replace(" volatile", "").split()[1]
    kind = {"fence": "fence", "cmpxchg": "cas"}.get(effect.name, kind)
    return Operation(kind, effect.arguments * (kind != "fence"), scope, order)


def _assembly(effect: Effect) -> Operation:
    text, parts = effect.text, dialect(effect.text)[1].split(".")
    scope = next((_SUFFIXES[each] for each in parts[1:] if each in _SUFFIXES), BLOCK)
    order = next((each for each in parts if each in _ORDERS), "")
    # Its inputs as the instruction has them. Any output is numbered before them.
    numbers = [int(each) for each in re.findall(r"\$\{?(\d+)", text)]
    first = max(numbers, default=0) + 1 - len(effect.arguments)
    given = tuple(effect.arguments[each - first] for each in numbers if each >= max(first, 0))
    if parts[0] in ("fence", "membar"):
        return Operation("fence", (), scope, order or "seq_cst")
    if parts[0] == "st":  # NVIDIA orders a store to I/O memory after what came before it
        return Operation("store", given, scope, "release" if "mmio" in parts else order)
    if parts[0] == "atom" and (kind := {"add", "cas"}.intersection(parts)):
        return Operation(kind.pop(), given, scope if {"sys", "cta"} & {*parts} else DEVICE)
    kinds = (kind for pattern, kind in _IN_PTX.items() if re.search(pattern, text))
    return _register(text) or Operation(next(kinds, "asm" if text.strip() else "nothing"), given)
