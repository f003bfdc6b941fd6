"""The device-side rules: the primitives, the system fence, and the doorbell."""

from collections.abc import Iterator
from dataclasses import replace

from tutti_qual.portcheck.checkout import (
    BREAKS,
    DEPARTS,
    HARMS,
    INLINE_PROFILES,
    PRIMITIVES,
    QUEUE,
    SELECTOR,
    UNCHECKED,
    Checkout,
    Fault,
    Finding,
    missing,
    primitives_of,
)
from tutti_qual.portcheck.clang import EMIT_IR, Result
from tutti_qual.portcheck.configure import Unit
from tutti_qual.portcheck.expansion import Macro, Variant, described
from tutti_qual.portcheck.flow import Flow
from tutti_qual.portcheck.ir import Module, plain_name
from tutti_qual.portcheck.meanings import faults
from tutti_qual.portcheck.preamble import library
from tutti_qual.portcheck.profile import STANDARD, Profile
from tutti_qual.portcheck.sources import Parsed, command, lent, mentions, needs, parsed
from tutti_qual.portcheck.supply import (
    FENCE,
    KNOWN,
    contract,
    in_vendor_layer,
    primitives,
    reference,
)

_HARM = "The controller may then read a command that is not yet written."


def required_macros() -> dict[str, Macro]:
    """The primitives whose meaning is known here. A checkout may add more."""
    return dict(KNOWN)


def primitive_gaps(tree: Checkout, profile: str) -> Iterator[Finding]:
    path, own = primitives_of(profile), Profile(tree, profile)
    for needed in dict.fromkeys([path, PRIMITIVES]):
        if not tree.has(needed):
            yield missing(needed, "define the TUTTI_* device primitives")
            return
    if profile not in INLINE_PROFILES:
        seen = own.preprocess("device", [SELECTOR, PRIMITIVES])
        if path not in seen.files and not any(
            x.path == PRIMITIVES for n, x in seen.macros.items() if n in KNOWN
        ):
            text = f"does not include {path} for this profile. Add a branch for it."
            yield Finding("included", PRIMITIVES, 1, text)
    for name, model in reference(tree).items():
        if name not in primitives(own) and ((uses := needs(own, name)) or name in contract(tree)):
            like = f", as {model.path}:{model.line} does for CUDA" * bool(model.path)
            text = f"{name} is not defined for {profile.upper()}. Define it{like}."
            yield Finding(name, path, 1, text, BREAKS if uses else DEPARTS, uses)
    for fault in faults(own) if profile != "host" else ():
        if fault.name != FENCE or fault.kind == "shape":
            yield _finding(own, fault)


def _finding(profile: Profile, fault: Fault) -> Finding:
    if not fault.name:
        text = f"{fault.text}. Mend this first, as no primitive can be checked until then."
        return Finding(fault.kind, *fault.place, text)
    model = KNOWN.get(fault.name) or reference(profile.tree)[fault.name]
    head = "" if model.parameters is None else f"({', '.join(model.parameters)})"
    cure = f"Give {fault.name}{head} the meaning of CUDA's `{model.body}`."
    harm = f" {_HARM}" * (fault.name == FENCE and fault.rank == HARMS)
    text, uses = f"{fault.name} {fault.text}.{harm} {cure}", mentions(profile, fault.name)
    return Finding(f"{fault.name}-{fault.kind}", *fault.place, text, fault.rank, uses)


def weak_fences(tree: Checkout, profile: str) -> Iterator[Finding]:
    own = Profile(tree, profile)
    if FENCE not in primitives(own):
        text = f"{FENCE} is not defined, so its scope cannot be checked. Define it."
        yield Finding("undefined", primitives_of(profile), 1, text, UNCHECKED)
        return
    for fault in (each for each in faults(own) if each.name in ("", FENCE)):
        yield replace(_finding(own, fault), subject=fault.name or fault.kind)


def doorbell_gaps(tree: Checkout, profile: str) -> Iterator[Finding]:
    """In each function of the queue header, and in the kernels of each source that has a `db`."""
    if not tree.has(QUEUE):
        yield missing(QUEUE, "ring the submission doorbell")
        return
    own, found = Profile(tree, profile), dict[tuple[str, str, int], Finding]()
    kernels = [each for each in parsed(own) if each.listed and each.unit.language == "device"]
    kernels = [each for each in kernels if any("db" in tree.words(path) for path in each.files)]
    users = [each for each in kernels if QUEUE in each.files]
    kernels = [each for each in kernels if _has_kernel(tree, each)]
    flags = users[0].unit.flags if users else own.usual_flags
    mended = users[0].mended if users else ()
    header = Parsed(Unit(QUEUE, "device", STANDARD, flags), True, (), mended, (), frozenset())
    branches = own.variants({QUEUE, *own.own_view().files} - {SELECTOR, *own.shim})
    rung = False
    for each, variant in [*((header, x) for x in branches), *((x, own.settled) for x in kernels)]:
        done = _compile(own, each, variant)
        if done.errors and each is header and variant == own.settled:
            place, message = own.blame(done.errors[0], QUEUE)
            text = f"{message}. Mend this first, as the doorbell cannot be checked."
            yield Finding("compiles", *place, text)
            return
        for gap in _rings(own, Module(done.output), variant):
            rung = True
            if gap:
                found.setdefault((gap.subject, gap.path, gap.line), gap)
    if not rung:
        text = "this profile compiles no write to sq->db, so the order cannot be checked."
        cure = "Ring the doorbell here, after a system fence."
        yield Finding("no-write", QUEUE, 1, f"{text} {cure}", HARMS)
    yield from found.values()


def _has_kernel(tree: Checkout, each: Parsed) -> bool:
    own = (tree.words(path) for path in each.files if not in_vendor_layer(path))
    return any({"__global__", "TUTTI_GLOBAL"} & words for words in own)


def _compile(profile: Profile, each: Parsed, variant: Variant) -> Result:
    whole = each.unit.path == QUEUE
    words = [*command(profile, each.unit, each.mended), *profile.past_leftovers(), *variant]
    words += [
        *library(profile, each.unit).flags,
        "-O0",
        "-Xclang",
        "-disable-llvm-passes",
        *EMIT_IR,
    ]
    paths = [SELECTOR, PRIMITIVES, QUEUE] if whole else [each.unit.path]
    words += ["-Xclang", "-femit-all-decls"] * whole  # or an unused inline function has no IR
    return profile.run(words, lent(profile, marked=False) + profile.including(paths))


def _rings(profile: Profile, module: Module, variant: Variant) -> Iterator[Finding | None]:
    """For each write to a submission doorbell, what is wrong with it."""
    tree = profile.tree
    when = described(variant) * (variant != profile.settled)
    steps = {
        name: [x for b in f.blocks.values() for x in b] for name, f in module.functions.items()
    }
    called = {step.callee for name, each in steps.items() for step in each if step.callee != name}
    for root in (name for name in steps if name not in called):
        home = tree.named(module.place(steps[root][-1])[0])
        # libnvm's other headers have functions for the CPU, which a GPU could call and does not.
        if home != QUEUE and not module.functions[root].exported:
            continue
        for ring in Flow(module, root, plain_name(root)).rings:
            file, line = module.place(ring.step)
            place = tree.named(file) or QUEUE, line
            if ring.maker not in ("", profile.name):
                text = f"the doorbell is rung by {ring.maker.upper()}'s assembly{when}. Give "
                text += (
                    f"{profile.name.upper()} its own branch: a system fence, then a plain store."
                )
                yield Finding("ptx", *place, text)
            elif not ring.fenced:
                text = f"no system fence comes between the command and the doorbell{when}, on at "
                text += f"least one path. {_HARM} Put {FENCE} just before this write."
                yield Finding("fence", *place, text, HARMS)
            else:
                yield None
