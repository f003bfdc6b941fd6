"""Whether each device primitive has its scope, atomicity and operands on every path."""

import re
from collections.abc import Iterator, Sequence

from tutti_qual.portcheck.checkout import BREAKS, DEPARTS, HARMS, PRIMITIVES, SELECTOR, Fault
from tutti_qual.portcheck.expansion import Macro, Variant, described
from tutti_qual.portcheck.ir import Module, Path
from tutti_qual.portcheck.operations import SCOPES, Operation, operation, owner
from tutti_qual.portcheck.profile import Probed, Profile
from tutti_qual.portcheck.supply import KNOWN, reference

_HEAD = 'extern "C" __device__ auto @'
# A qualifier is tried on a declaration. `@` is the probe's name, and `%` the primitive.
_QUALIFIERS = {
    "TUTTI_DEVICE": f"% int @_() {{ return 1; }} {_HEAD}() {{ return @_(); }}",
    "TUTTI_HOST": "% __device__ int @_() { return 1; } int @() { return @_(); }",
    "TUTTI_GLOBAL": "% void @_() {} void @() { @_<<<1, 1>>>(); }",
    "TUTTI_FORCEINLINE": 'extern "C" { % __device__ int @() { return 1; } }',
    "TUTTI_SHARED": f"{_HEAD}() {{ % int each; return &each; }}",
}
_TYPES = {"pointer": "T *", "mask": "unsigned", "ns": "unsigned"}
_TYPES |= dict.fromkeys(("lane", "width", "predicate"), "int")
_WIDTHS = ("unsigned", "unsigned long long")
_WORDS = {"cas": "compare-and-swap", "add": "atomic add", "clock64": "64-bit clock"}


def faults(profile: Profile) -> list[Fault]:
    """One for each primitive, on whichever side of the headers' conditions it is found."""

    def find() -> list[Fault]:
        files = profile.own_view().files - {SELECTOR, *profile.shim}
        found: dict[str, Fault] = {}
        for variant in profile.variants(files):
            for fault in _faults(profile, variant):
                found.setdefault(fault.name, fault)
        return list(found.values())

    return profile.once(faults, find)


def _forms(name: str, model: Macro) -> list[str]:
    """Ways to use it. For one that we do not know, those that compile for CUDA count."""
    if name in _QUALIFIERS:
        return [_QUALIFIERS[name]]
    names = [f"a{at}" for at in range(len(model.parameters or ()))]
    call = "%" if model.parameters is None else f"%({', '.join(names)})"
    if name in KNOWN:
        kinds = [_TYPES.get(each, "T") for each in model.parameters or ()]
        signatures = [[each.replace("T", width) for each in kinds] for width in _WIDTHS]
        bodies = [call if re.search("FENCE|SYNC_THREADS|SLEEP", name) else f"return {call}"]
    else:
        signatures = [[first, *["unsigned"] * len(names)] for first in ("unsigned", "unsigned *")]
        bodies = [f"return {call}", call]
    lists = [", ".join(map(" ".join, zip(each, names, strict=False))) for each in signatures]
    return [f"{_HEAD}({each}) {{ {body}; }}" for each in dict.fromkeys(lists) for body in bodies]


def _probe(profile: Profile, variant: Variant) -> Probed:
    def make() -> Probed:
        probes, models, defined = {}, {}, profile.own_view(variant).macros
        for name, model in reference(profile.tree).items():
            model = KNOWN.get(name, model)
            for at, form in enumerate(_forms(name, model) if name in defined else ()):
                own, usual = f"own{at}{name}", f"model{at}{name}"
                probes[own] = form.replace("@", own).replace("%", name)
                if name in KNOWN and name not in _QUALIFIERS:
                    models[usual] = _in_cuda(form.replace("@", usual), model)
        paths = [SELECTOR, *profile.shim, PRIMITIVES, *profile.own_headers[1:]]
        return profile.probe("device", paths, probes, variant, models)

    return profile.once((_probe, variant), make)


def _in_cuda(form: str, model: Macro) -> str:
    body = model.body
    for at, parameter in enumerate(model.parameters or ()):
        body = re.sub(rf"\b{parameter}\b", f"a{at}", body)
    return re.sub(r"%(\([^)]*\))?", body, form)


def _faults(profile: Profile, variant: Variant) -> Iterator[Fault]:
    probed, usual = _probe(profile, variant), variant == profile.settled
    if not probed.module:
        blamed = profile.blame(probed.errors[""], PRIMITIVES)
        yield from [Fault("", "compiles", *blamed, BREAKS)] * usual
        return
    when = described(variant) * (not usual)
    defined = profile.own_view(variant).macros
    for name in (each for each in reference(profile.tree) if each in defined):
        macro = defined[name]
        if found := _judge(profile, probed, probed.module, name):
            kind, text, rank = found
            yield Fault(name, kind, (macro.path, macro.line), text + when, rank)


def _judge(
    profile: Profile, probed: Probed, module: Module, name: str
) -> tuple[str, str, str] | None:
    models, prefix = probed, "model"
    if name not in KNOWN:
        cuda = Profile(profile.tree, "cuda")
        models, prefix = _probe(cuda, cuda.settled), "own"
    forms = [*range(len(_forms(name, KNOWN.get(name) or reference(profile.tree)[name])))]
    if name not in KNOWN:
        compiled = models.module.functions if models.module else {}
        forms = [at for at in forms if f"own{at}{name}" in compiled][:1]
    for at in forms:
        key = f"own{at}{name}"
        if error := probed.errors.get(key):
            if any(f"own{x}{name}" not in probed.errors for x in forms):
                continue  # this type is needed only if a source uses it
            shape = error.undeclared == name or re.search("arguments|called object", error.message)
            text = f"does not compile as it is used: {error.message}"
            return "shape" if shape else "meaning", text, BREAKS
        if name in _QUALIFIERS:
            return _qualifier_problem(module, name, key)
        paths = module.paths(key)
        for maker, what in (owner(effect) for path in paths for effect in path.effects):
            if maker not in ("", profile.name):
                return "meaning", f"uses {what}, which only {maker.upper()} has", BREAKS
        assert models.module
        if problem := _problem(paths, models.module.paths(f"{prefix}{at}{name}")):
            return "meaning", problem, DEPARTS if name == "TUTTI_NANOSLEEP" else HARMS
    return None


def _qualifier_problem(module: Module, name: str, key: str) -> tuple[str, str, str] | None:
    if name == "TUTTI_FORCEINLINE" and key in module.functions:
        return "meaning", "does not make a function inline, so it is defined twice", BREAKS
    if name == "TUTTI_SHARED" and not all("addrspace(3)" in x.result for x in module.paths(key)):
        return "meaning", "does not give a block one shared copy", HARMS
    return None


def _problem(paths: Sequence[Path], models: Sequence[Path]) -> str:
    if not paths:
        return "never returns" if models else ""
    if len(models) != 1:  # the reference has branches of its own, so there is no one thing to ask
        return ""
    wanted = [(at, operation(effect)) for at, effect in enumerate(models[0].effects)]
    if any(each.kind == "sleep" for _, each in wanted):
        return _sleep_problem(paths)
    problems = [
        next(filter(None, (_lacks(path, x, models[0].result == f"<{at}>") for at, x in wanted)), "")
        for path in paths
    ]
    problem = next(filter(None, problems), "")
    return problem + " on one of its paths" * (bool(problem) and not all(problems))


def _sleep_problem(paths: Sequence[Path]) -> str:
    """It is best-effort, so any pause will do that is not a fixed `__nanosleep`."""
    done = [operation(effect) for path in paths for effect in path.effects]
    if not done:
        return "does not pause"
    timed = "a0" in str([(path.conditions, path.effects) for path in paths])
    return (
        ""
        if timed or not any(x.name == "__nanosleep" for p in paths for x in p.effects)
        else "ignores its argument"
    )


def _lacks(path: Path, wanted: Operation, returned: bool) -> str:
    done = [(f"<{at}>", operation(effect)) for at, effect in enumerate(path.effects)]
    what = _WORDS.get(wanted.kind, wanted.kind.replace("_", " ").strip())
    if wanted.kind == "fence":
        if any(each.fences(wanted.scope) for _, each in done):
            return ""
        fences = [f"{x.order} fence of {SCOPES[x.scope]}" for _, x in done if x.kind == "fence"]
        found = f"only a {fences[0].removeprefix('seq_cst ')}" if fences else "no fence of"
        return f"has {found} scope" if fences else f"has no fence of {SCOPES[wanted.scope]} scope"
    if wanted.kind in ("asm", "nothing") or wanted.kind.startswith("llvm."):
        constant = returned and "<" not in path.result  # what it does is unknown, but not that
        return "is a constant, where CUDA reads the hardware" if constant else ""
    if wanted.kind == "add" and _adds_by_swapping(path, done, wanted):
        return ""
    kinds = (wanted.kind, "clock64") if wanted.kind == "clock" else (wanted.kind,)
    if not (found_ones := [(value, each) for value, each in done if each.kind in kinds]):
        if re.fullmatch(r"\w+(Idx|Dim)_[xyz]", wanted.kind):
            read = [each.kind.replace("_", ".") for _, each in done]
            return f"is {read[0] if read else 'a constant'}, not {wanted.kind.replace('_', '.')}"
        return f"has no {what}"
    value, own = found_ones[-1]
    if len(found_ones) > 1 and wanted.kind == "add":
        return "adds more than once"
    if own.scope > wanted.scope:
        return f"is atomic only within a {SCOPES[own.scope]}"
    if wanted.kind != "barrier" and not _same_operands(path, own, wanted):
        return f"does not give the {what} its operands in order"
    return (
        ""
        if not returned or _returns(path, value, own, wanted)
        else f"does not return the {what}'s value"
    )


def _same_operands(path: Path, own: Operation, wanted: Operation) -> bool:
    def same(at: int, given: str, needed: str) -> bool:
        every_lane = at == 0 and given == "-1" and wanted.kind.endswith("_sync")
        as_truth = wanted.kind == "__ballot_sync" and at == 1 and given == f"icmp ne({needed}, 0)"
        return path.same(given, needed) or every_lane or as_truth

    pairs = zip(own.operands, wanted.operands, strict=False)
    count = len(own.operands) == len(wanted.operands)
    return count and all(same(at, *pair) for at, pair in enumerate(pairs))


def _returns(path: Path, value: str, own: Operation, wanted: Operation) -> bool:
    if wanted.kind == "clock":  # it is narrow, so it may be cut short
        return value in path.result
    swapped = own.kind == "cas" and (f"extractvalue({value}, 1)", True) in path.conditions
    return path.same(path.result, value) or (swapped and path.result == own.operands[1])


def _adds_by_swapping(path: Path, done: list[tuple[str, Operation]], wanted: Operation) -> bool:
    """A loop that ends when a compare-and-swap has put in the sum."""
    for value, each in [pair for pair in done if pair[1].kind == "cas"][-1:]:
        (pointer, old, new), (target, step) = each.operands, wanted.operands
        held = path.same(value, old) or (f"extractvalue({value}, 1)", True) in path.conditions
        summed = new in (f"add({old}, {step})", f"add({step}, {old})")
        sound = each.scope <= wanted.scope and pointer == target and path.result in (value, old)
        return held and summed and sound
    return False
