"""The host-side rules: what each shim supplies, leftover `#error`s, and direct CUDA includes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tutti_qual.portcheck.checkout import (
    BREAKS,
    DEPARTS,
    LIBNVM,
    PRIMITIVES,
    SELECTOR,
    SOURCES,
    UNCHECKED,
    Checkout,
    Finding,
    in_library,
    missing,
    shim_of,
    slug,
    switch,
)
from tutti_qual.portcheck.clang import clang, find_clang
from tutti_qual.portcheck.expansion import variants
from tutti_qual.portcheck.mappings import faults
from tutti_qual.portcheck.profile import Profile
from tutti_qual.portcheck.sdk import counterpart
from tutti_qual.portcheck.sources import mentions, needs
from tutti_qual.portcheck.supply import absent_names, runtime_names, shim_view

_INCLUDE = re.compile(r"(?m)#[ \t]*include\b.*")
_CUDA_HEADER = re.compile(r'[<"](cuda\.h|cuda_runtime\.h|cuda_runtime_api\.h)[>"]')


@dataclass(frozen=True)
class Supplied:
    path: str
    line: int
    arguments: frozenset[int] = frozenset()  # the count that it takes, if it is such a macro
    alias: str = ""


def supplied(tree: Checkout, profile: str) -> dict[str, Supplied]:
    """The `cuda*` names that a shim defines or declares. Using a name does not supply it."""
    found, macros = {}, shim_view(Profile(tree, profile)).macros
    for name, place in runtime_names(Profile(tree, profile)).items():
        if not (macro := macros.get(name)):
            found[name] = Supplied(*place)
        elif macro.parameters is None:
            found[name] = Supplied(*place, alias=macro.body)
        else:
            found[name] = Supplied(*place, frozenset([len(macro.parameters)]))
    return found


def shim_gaps(tree: Checkout, profile: str) -> Iterator[Finding]:
    """The names that the profile's sources use and its shim lacks, then those of host.h."""
    path, own = shim_of(profile), Profile(tree, profile)
    if not tree.has(path):
        yield missing(path, "supply the cuda* names")
        return
    if not (model := runtime_names(Profile(tree, "host"))):
        text = "no cuda* name is supplied here, so no shim can be held against it. Restore it."
        yield Finding("reference", shim_of("host"), 1, text, UNCHECKED)
    hint = ", or waive it if cu-bridge supplies it" * (profile == "maca")
    uses_of = {name: needs(own, name) for name in absent_names(own)}
    for name in sorted(uses_of, key=lambda x: (-sum(in_library(p) for p, _ in uses_of[x]), x)):
        mapped = f"Map it to {counterpart(own.sdk.vendor, name)}{hint}."
        cure = "Add it, or keep that code from HOST." if profile == "host" else mapped
        if uses := uses_of[name]:
            text = f"lacks {name}, which the {profile.upper()} sources use. {cure}"
            yield Finding(name, path, 1, text, BREAKS, uses)
        elif name in model:
            text = f"lacks {name}, which {model[name][0]}:{model[name][1]} has. {cure}"
            yield Finding(name, path, 1, text, DEPARTS)
    if profile != "host":
        yield from _wrong_meanings(own)


def _wrong_meanings(profile: Profile) -> Iterator[Finding]:
    for fault in faults(profile):
        if not fault.name:
            text = f"{fault.text}. Mend this first, as no mapping can be checked until then."
            yield Finding(fault.kind, *fault.place, text)
            continue
        cure = f"Map it to {counterpart(profile.sdk.vendor, fault.name)}"
        if fault.rank == BREAKS and fault.kind == "mapping" and not profile.sdk.installed:
            cure += ", or install the SDK if that does have the name"
        uses = mentions(profile, fault.name)
        rank = fault.rank if uses or fault.rank != BREAKS else DEPARTS
        text = f"{fault.name} {fault.text}. {cure}."
        yield Finding(f"{fault.name}-{fault.kind}", *fault.place, text, rank, uses)


def leftover_errors(tree: Checkout, profile: str) -> Iterator[Finding]:
    """Each `#error` that fires although the profile is chosen properly."""
    own = Profile(tree, profile)
    if not any(map(tree.has, own.own_headers or [SELECTOR])):
        yield missing((own.own_headers or [SELECTOR])[0], "be there to be read")
    for (path, line), message in own.leftovers().items():
        if path not in (SELECTOR, PRIMITIVES):  # theirs are permanent guards
            subject = "-".join(filter(None, [path.rpartition("/")[2], slug(message)]))
            text = f"#error {message} is left. Finish the file, then remove it."
            yield Finding(subject, path, line, text)


def may_include_cuda(path: str) -> bool:
    return path in (SELECTOR, shim_of("cuda")) or path.startswith(f"{LIBNVM}/")


def direct_includes(tree: Checkout) -> Iterator[Finding]:
    paths = [path for path in tree.files("tutti", SOURCES) if not may_include_cuda(path)]
    if not paths:
        yield missing("tutti/include", "hold the sources that this rule reads")
    for path in (each for each in paths if _CUDA_HEADER.search(tree.text(each))):
        for header, line in _reachable_includes(tree, path):
            text = f"includes {header} directly. Include <tutti/cuda_like.h>."
            yield Finding(f"{path}-{header}", path, line, text, DEPARTS)


def _reachable_includes(tree: Checkout, path: str) -> list[tuple[str, int]]:
    """The file is preprocessed alone, with an `#error` in place of each of CUDA's headers."""

    def marked(include: re.Match[str]) -> str:
        header = _CUDA_HEADER.search(include[0].partition("//")[0])
        rest = "/*" * (include[0].rfind("/*") > include[0].rfind("*/"))
        return f"#error <{header[1]}> {rest}" if header else f"#pragma {include[0][1:]}"

    text, found = _INCLUDE.sub(marked, tree.text(path)), set()
    choices = [[f"-D{switch(name)}=1", "-D__CUDACC__"] for name in tree.all_profiles()]
    for flags in (*choices, *variants(tree, [path])):
        for error in clang(find_clang(), ["-x", "c++", *flags, "-E", "-"], text).errors:
            if header := _CUDA_HEADER.match(error.message):
                found.add((header[1], error.line))
    return sorted(found)
