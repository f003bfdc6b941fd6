"""Whether each `cuda*` name of a shim means what its counterpart does, judged on the IR."""

import re
from collections.abc import Iterator, Sequence

from tutti_native.accel.vendors import Vendor
from tutti_qual.portcheck.checkout import BREAKS, HARMS, SELECTOR, Fault
from tutti_qual.portcheck.clang import Error
from tutti_qual.portcheck.cuda_api import CONSTANT, FUNCTION, NAME, runtime_api
from tutti_qual.portcheck.expansion import Preprocessed, Variant, described
from tutti_qual.portcheck.ir import Effect, Module, Path
from tutti_qual.portcheck.profile import Profile
from tutti_qual.portcheck.sdk import counterpart
from tutti_qual.portcheck.supply import runtime_names, shim_view

# Each of these is the other with further arguments of zero.
_SAME_CALL = {
    "EventCreate": "EventCreateWithFlags",
    "EventRecord": "EventRecordWithFlags",
    "StreamCreate": "StreamCreateWithPriority",
    "StreamCreateWithFlags": "StreamCreateWithPriority",
    "MallocHost": "HostAlloc",
    "HostMalloc": "HostAlloc",
    "HostFree": "FreeHost",
}
_ZERO = ("0", "null")


def faults(profile: Profile) -> list[Fault]:
    """One for each name, on whichever side of the shim's conditions it is found."""

    def find() -> list[Fault]:
        files = shim_view(profile).files - {SELECTOR}
        words = {word for path in files for word in profile.tree.words(path)}
        languages = ["c++", *["launcher"] * any(word.endswith("CC__") for word in words)]
        found: dict[str, Fault] = {}
        for language in languages:
            for variant in profile.variants(files):
                for fault in _faults(profile, language, variant):
                    found.setdefault(fault.name, fault)
        return list(found.values())

    return profile.once(faults, find)


def _faults(profile: Profile, language: str, variant: Variant) -> Iterator[Fault]:
    paths, vendor = [SELECTOR, *profile.shim], profile.sdk.vendor
    seen, usual = profile.preprocess(language, paths, variant), variant == profile.settled
    names = [name for name in runtime_names(profile) if name in runtime_api()]
    if not (names := [name for name in names if usual or seen.place(name)]):
        return
    models = {"sdk": f"#include <{vendor.header}>"}
    models |= {f"model_{name}": _probe(vendor, name, "model") for name in names}
    probes = {f"own_{name}": _probe(vendor, name, "own") for name in names}
    probed = profile.probe(language, paths, probes, variant, models)
    if not probed.module:
        blamed = profile.blame(probed.errors[""], profile.shim[0])
        yield from [Fault("", "compiles", *blamed, BREAKS)] * usual
        return
    when = described(variant) * (not usual)
    for name in names:
        place = seen.place(name) or runtime_names(profile)[name]
        error, unlike = probed.errors.get(f"own_{name}"), probed.errors.get(f"model_{name}")
        if error and not (unlike and unlike.message == error.message and _ours(seen, name, error)):
            kind = "mapping" if error.undeclared else "signature"
            yield Fault(name, kind, place, f"does not compile{when}: {error.message}", BREAKS)
        elif not error and (problem := _problem(profile, probed.module, seen, name)):
            yield Fault(name, "mapping", place, problem + when, HARMS)


def _ours(seen: Preprocessed, name: str, error: Error) -> bool:
    """Whether the probe is at fault, having guessed a type's name that the SDK does not have."""
    return error.undeclared not in seen.behind(name)


def _probe(vendor: Vendor, name: str, side: str) -> str:
    """The shim's `own` name, or its counterpart as the `model`, each used in the same way."""
    declared, other = runtime_api()[name], counterpart(vendor, name)
    head, word = f'extern "C" auto {side}_{name}', name if side == "own" else other
    if declared.kind == CONSTANT:
        return f"{head}() {{ return (long long)({word}); }}"
    if declared.kind != FUNCTION:
        return f"{head}() {{ return (int)__is_same({word}, {other}); }}"
    types = [re.sub(NAME, lambda m: counterpart(vendor, m[0]), x) for x in declared.parameters]
    parameters = ", ".join(f"__typeof__({each}) a{at}" for at, each in enumerate(types))
    arguments = ", ".join(f"a{at}" for at in range(len(types)))
    return f"{head}({parameters}) {{ return {word}({arguments}); }}"


def _problem(profile: Profile, module: Module, seen: Preprocessed, name: str) -> str:
    vendor, kind = profile.sdk.vendor, runtime_api()[name].kind
    other, paths = counterpart(vendor, name), module.paths(f"own_{name}")
    models = module.paths(f"model_{name}") if f"model_{name}" in module.functions else []
    if kind == FUNCTION:
        count = len(runtime_api()[name].parameters)
        wanted = Effect(other, tuple(f"a{at}" for at in range(count)))
        wanted = models[0].effects[-1] if len(models) == 1 and models[0].effects else wanted
        problems = [_call_problem(vendor, name, path, wanted, bool(models)) for path in paths]
        problem = next(filter(None, problems), "" if paths else "never returns")
        return problem + " on one of its paths" * (any(problems) and not all(problems))
    # Two flags that are equal in CUDA need not be in an SDK that is not here.
    behind = seen.behind(name)
    originals = profile.once(
        counterpart, lambda: {counterpart(vendor, x): x for x in runtime_api()}
    )
    rivals = [originals[each] for each in sorted(behind) if each in originals]
    same = not models or {path.result for path in paths} == {models[0].result}
    unproven = kind == CONSTANT and not profile.sdk.installed
    if rivals and other not in behind and (unproven or not same):
        return f"is {counterpart(vendor, rivals[0])}, the counterpart of {rivals[0]}"
    return "" if same else f"is not the same {'value' if kind == CONSTANT else 'type'} as {other}"


def _sense(vendor: Vendor, call: str) -> str:
    stem = re.sub(r"(_v\d|R\d{4}|_pt[sd][sz])+$", "", call).removeprefix(vendor.prefix)
    return _SAME_CALL.get(stem, stem)


def _call_problem(vendor: Vendor, name: str, path: Path, wanted: Effect, known: bool) -> str:
    """If the counterpart is not `known` to the SDK, any call that is no other's will do."""
    calls = [(at, x) for at, x in enumerate(path.effects) if x.name.startswith(vendor.prefix)]
    fitting = [
        (at, call)
        for at, call in calls
        if _sense(vendor, call.name) == _sense(vendor, wanted.name)
        or not (known or f"cuda{_sense(vendor, call.name)}" in runtime_api())
    ]
    waits = [
        at for at, call in calls if call.name.endswith(("DeviceSynchronize", "StreamSynchronize"))
    ]
    if not fitting and waits:  # the asynchronous form and then a wait is the same call
        fitting = [x for x in calls if x[1].name == f"{wanted.name}Async" and x[0] < waits[-1]]
    if not fitting:
        if _may_leave_early(name, path):
            return ""
        return (
            f"calls {calls[0][1].name}, not {wanted.name}"
            if calls
            else f"never calls {wanted.name}"
        )
    for at, call in fitting:
        failed = (f"icmp eq(<{at}>, 0)", False) in path.conditions
        if problem := _argument_problem(path, call, wanted.arguments, failed):
            return problem
    at, call = fitting[-1]
    # Once the call has failed, a wrapper may name the error as it likes.
    renamed = failed and path.result not in _ZERO
    checked = any(f"<{later}>" == path.result for later, _ in calls) and path.same(f"<{at}>", "0")
    fallback = path.same(f"<{at}>", "null")
    if not (path.same(path.result, f"<{at}>") or renamed or checked or fallback):
        return f"does not return what {call.name} does"
    return ""


def _argument_problem(path: Path, call: Effect, wanted: Sequence[str], failed: bool) -> str:
    for at in range(max(len(wanted), len(call.arguments))):
        given, needed = (each[at] if at < len(each) else "0" for each in (call.arguments, wanted))
        copied = any(  # through a local variable, in either direction
            each.arguments[:2] == (f"load({given})", needed)
            if each.name == "store"
            else each.name.startswith("llvm.memcpy") and {*each.arguments[:2]} == {given, needed}
            for each in path.effects
        )
        unused = failed and given.startswith("&")  # a call that fails leaves nothing to copy
        if not (path.same(given, needed) or {given, needed} <= {*_ZERO} or copied or unused):
            if at >= len(wanted):
                return f"gives {call.name} a further argument that is not zero"
            return f"does not pass argument {at + 1} on to {call.name} in its place"
    return ""


def _may_leave_early(name: str, path: Path) -> bool:
    """With nothing to do, with a null pointer, or with the failure of an earlier call."""
    for at, kind in enumerate(runtime_api()[name].parameters):
        # A null stream is the default stream, and its type has no star.
        harmless = path.result not in _ZERO or "Free" in name
        if "*" in kind and path.same(f"a{at}", "null") and harmless:
            return True
        if kind == "size_t" and path.same(f"a{at}", "0"):
            return True
        if kind == "int" and (f"icmp slt(a{at}, 0)", True) in path.conditions:
            return path.result not in _ZERO
    return (f"icmp eq({path.result}, 0)", False) in path.conditions
