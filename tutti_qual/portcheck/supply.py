"""Which runtime names and primitives a profile's headers supply."""

import re
from collections.abc import Iterable

from tutti_qual.portcheck.checkout import (
    INLINE_PROFILES,
    PRIMITIVES,
    SELECTOR,
    SHIMS,
    Checkout,
    Place,
    primitives_of,
)
from tutti_qual.portcheck.cuda_api import NAME, runtime_api
from tutti_qual.portcheck.expansion import Macro, Preprocessed, Variant
from tutti_qual.portcheck.profile import Profile

FENCE = "TUTTI_THREADFENCE_SYSTEM"
# The primitives whose meaning we know, each with its parameters and its form in CUDA.
KNOWN = {
    f"TUTTI_{name}": Macro("", 0, tuple(parameters.split()) or None, body)
    for name, parameters, body in (
        ("DEVICE", "", "__device__"),
        ("HOST", "", "__host__"),
        ("GLOBAL", "", "__global__"),
        ("FORCEINLINE", "", "__forceinline__"),
        ("SHARED", "", "__shared__"),
        ("THREAD_IDX_X", "", "threadIdx.x"),
        ("BLOCK_IDX_X", "", "blockIdx.x"),
        ("BLOCK_DIM_X", "", "blockDim.x"),
        ("THREADFENCE_SYSTEM", "", "__threadfence_system()"),
        ("THREADFENCE", "", "__threadfence()"),
        ("SYNC_THREADS", "", "__syncthreads()"),
        ("ATOMIC_ADD", "pointer value", "atomicAdd(pointer, value)"),
        ("ATOMIC_CAS", "pointer expected desired", "atomicCAS(pointer, expected, desired)"),
        ("SHFL_SYNC", "mask value lane width", "__shfl_sync(mask, value, lane, width)"),
        ("BALLOT_SYNC", "mask predicate", "__ballot_sync(mask, predicate)"),
        ("NANOSLEEP", "ns", "__nanosleep(ns)"),
        ("CLOCK", "", "clock()"),
        ("CLOCK64", "", "clock64()"),
    )
}


def in_vendor_layer(path: str) -> bool:
    return path in (SELECTOR, PRIMITIVES) or path.startswith(f"{SHIMS}/")


def shim_view(profile: Profile, variant: Variant | None = None) -> Preprocessed:
    return profile.preprocess("c++", [SELECTOR, *profile.shim], variant)


def _mentioned(tree: Checkout) -> set[str]:
    """The `cuda*` words of the whole checkout."""

    def find() -> set[str]:
        code = (tree.code(path) for path in tree.sources() if "cuda" in tree.text(path))
        return {name for text in code for name in re.findall(NAME, text)}

    return tree.once(_mentioned, find)


def declared(profile: Profile, names: Iterable[str], variant: Variant) -> dict[str, Place]:
    """Those of `names` that exist at global scope after the shim, and where each comes from."""
    seen, own = shim_view(profile, variant), (profile.shim or [SELECTOR])[0]
    macros = {name: each for name, each in seen.macros.items() if each.body != name}
    asked = {name: f"namespace probe {{ using ::{name}; }}" for name in names if name not in macros}
    errors = profile.probe("c++", [SELECTOR, *profile.shim], asked, variant).errors
    # In a header that does not compile, a name that is written is taken to be there.
    found = [x for x in asked if x not in errors and ("" not in errors or x in seen.words)]
    found += [x for x in asked if "" in errors and x in seen.words]
    found += [name for name in names if name in macros and macros[name].body]
    return {name: seen.place(name) or (own, 1) for name in sorted(found)}


def runtime_names(profile: Profile) -> dict[str, Place]:
    def find() -> dict[str, Place]:
        seen = shim_view(profile)
        pasted = {name for name in (*seen.macros, *seen.words) if re.fullmatch(NAME, name)}
        return declared(profile, sorted(_mentioned(profile.tree) | pasted), profile.settled)

    return profile.once(runtime_names, find)


def absent_names(profile: Profile) -> set[str]:
    """The names of CUDA's runtime, or of host.h, that the checkout has and this shim lacks."""
    if profile.name == "cuda":
        return set()
    real = {*runtime_api(), *runtime_names(Profile(profile.tree, "host"))}
    return (_mentioned(profile.tree) & real) - set(runtime_names(profile))


def primitives(profile: Profile) -> dict[str, Macro]:
    """The `TUTTI_*` macros that the primitives header, and what it includes, give this profile."""
    return {
        name: macro
        for name, macro in profile.own_view().macros.items()
        if name.startswith("TUTTI_") and macro.path != SELECTOR
    }


def reference(tree: Checkout) -> dict[str, Macro]:
    """Every primitive that a source could use: CUDA's in this checkout, and the usual ones."""
    written = {word for name in tree.all_profiles() for word in tree.words(primitives_of(name))}
    usual = {name: macro for name, macro in KNOWN.items() if name in written} or KNOWN
    return usual | primitives(Profile(tree, "cuda"))


def contract(tree: Checkout) -> list[str]:
    """Those that every port is expected to have. One that CUDA alone has may be its helper."""
    cuda, host = (primitives(Profile(tree, name)) for name in INLINE_PROFILES)
    shared = [name for name in cuda if name in host and cuda[name].line != host[name].line]
    return [name for name in reference(tree) if name in KNOWN or name in shared]
