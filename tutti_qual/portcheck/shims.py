"""The host-side rules: what each shim supplies, leftover `#error`s, and direct CUDA includes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tutti_qual.portcheck.checkout import (
    INLINE_PROFILES,
    LIBNVM,
    PRIMITIVES,
    SELECTOR,
    Checkout,
    Finding,
    missing,
    primitives_of,
    shim_of,
)
from tutti_qual.portcheck.csource import Source, arity
from tutti_qual.portcheck.preprocess import Macro, Unit

_NAME = r"cuda[A-Z]\w*"
_DECLARATIONS = (
    rf"\b(?:struct|class|union|enum)\s+({_NAME})\s*[{{:]",
    rf"\btypedef\b[^;{{]*\b({_NAME})\s*;",
    rf"\btypedef\b[^;{{(]*\([\w\s]*\*\s*({_NAME})\s*\)",
    rf"\bconst(?:expr)?\b[^;{{}}()=-]*\b({_NAME})\s*\{{",
    rf"\}}[\s*]*({_NAME})\s*;",
    rf"\b({_NAME})\s*=(?!=)",
)
_SOURCES = r".*\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|hxx|inl|inc|ipp|tpp|mu|muh|maca|hip)(\.in)?"
_SYNONYMS = {"cudaHostAlloc": "cudaMallocHost"}  # MACA has one call for both
_CUDA_HEADER = re.compile(r'[<"](cuda\.h|cuda_runtime\.h|cuda_runtime_api\.h)[>"]')


@dataclass(frozen=True)
class Supplied:
    path: str
    line: int
    arguments: frozenset[int] = frozenset()  # the counts that it can be called with, if known
    alias: str = ""


def supplied(tree: Checkout, profile: str) -> dict[str, Supplied]:
    """The `cuda*` names that a shim defines or declares. Using a name does not supply it."""
    unit = Unit(tree, profile, shim_of(profile))
    names: dict[str, Supplied] = {}
    for path, whole in unit.files.items():
        source = whole.outside_functions()
        for name, offset in _declared(source):
            names.setdefault(name, Supplied(path, source.line_of(offset)))
        for offset, parameters, _ in source.functions(_NAME):
            name = re.split(r"\W", source.bare[offset:], maxsplit=1)[0]
            overloads = names[name].arguments if name in names else frozenset()
            names[name] = Supplied(path, source.line_of(offset), overloads.union(arity(parameters)))
    for name, (*_, macro) in unit.macros.items():
        if not macro.body:
            names.pop(name, None)  # its calls may still compile, and then do nothing
        elif re.fullmatch(_NAME, name) and macro.body != name:
            counts = () if macro.parameters is None else arity(macro.parameters)
            names[name] = Supplied(macro.path, macro.line, frozenset(counts), _alias(macro))
    return names


def _alias(macro: Macro) -> str:
    """The name that it only stands for. One that changes the arguments is a wrapper."""
    if macro.parameters is None:
        return macro.body
    name, _, arguments = macro.body.partition("(")
    same = re.findall(r"[^\s()]", arguments) == re.findall(r"\S", macro.parameters)
    return name.strip() if same else ""


def _declared(source: Source) -> Iterator[tuple[str, int]]:
    for pattern in _DECLARATIONS:
        yield from ((match[1], match.start(1)) for match in re.finditer(pattern, source.bare))
    enumerator = re.compile(rf"[{{,]\s*({_NAME})")
    for enum in re.finditer(r"\benum\b[^;{()]*(\{[^}]*)", source.bare):
        matches = enumerator.finditer(source.bare, *enum.span(1))
        yield from ((match[1], match.start(1)) for match in matches)


def shim_gaps(tree: Checkout, profile: str) -> Iterator[Finding]:
    path, reference = shim_of(profile), shim_of("host")
    wanted = supplied(tree, "host")
    if not tree.has(path):
        yield missing(path, "supply the cuda* names")
    elif not wanted:
        text = "no cuda* name is supplied here, so no shim can be checked. Restore the file."
        yield Finding("reference", reference, 1, text)
    else:
        found = supplied(tree, profile)
        for name, model in wanted.items():
            origin = f"{model.path}:{model.line}"
            if name not in found:
                hint = ", or waive it if cu-bridge supplies it" * (profile == "maca")
                yield Finding(name, path, 1, f"lacks {name}, which {origin} has. Map it{hint}.")
            elif problem := _signature_problem(name, found[name], wanted):
                text = f"{name} {problem}, unlike {origin}. Give it the same signature."
                yield Finding(f"{name}-signature", found[name].path, found[name].line, text)
            elif (other := _namesake(found[name])) in wanted and _sense(other) != _sense(name):
                text = f"{name} is {found[name].alias}, the counterpart of {other}. Map its own."
                yield Finding(f"{name}-mapping", found[name].path, found[name].line, text)


def _namesake(own: Supplied) -> str:
    return re.sub("^[a-z]+", "cuda", own.alias)


def _sense(name: str) -> str:
    """Names with one sense may stand for each other."""
    return _SYNONYMS.get(name, name).removesuffix("_t")


def _signature_problem(name: str, own: Supplied, wanted: dict[str, Supplied]) -> str:
    """Only the count of arguments can be checked without the vendor's SDK."""
    needed = wanted[name].arguments
    if own.arguments and not needed <= own.arguments:
        return f"does not take {max(needed - own.arguments)} arguments"
    namesake = wanted.get(_namesake(own))
    if needed and namesake and namesake.arguments and not needed <= namesake.arguments:
        return f"is {own.alias}, which takes {max(namesake.arguments)} arguments"
    return ""


def leftover_errors(tree: Checkout, profile: str) -> Iterator[Finding]:
    """Each `#error` that fires although the profile is chosen properly."""
    own = [shim_of(profile)] + [primitives_of(profile)] * (profile not in INLINE_PROFILES)
    for path, directive in Unit(tree, profile, SELECTOR, *own).errors:
        if path not in (SELECTOR, PRIMITIVES):  # theirs are permanent guards
            words = "_".join(re.findall("[A-Za-z0-9]+", directive.text)[:6])
            subject = "-".join(filter(None, [path.rpartition("/")[2], words]))
            text = f"#error {directive.text} is left. Finish the file, then remove it."
            yield Finding(subject, path, directive.line, text)


def direct_includes(tree: Checkout) -> Iterator[Finding]:
    for path in tree.files("tutti", _SOURCES):
        exempt = path in (SELECTOR, shim_of("cuda")) or path.startswith(f"{LIBNVM}/")
        if exempt or not _CUDA_HEADER.search(tree.text(path)):
            continue
        for _, directive in Unit(tree, "", path).includes:
            if header := _CUDA_HEADER.match(directive.text):
                text = f"includes {header[1]} directly. Include <tutti/cuda_like.h>."
                yield Finding(f"{path}-{header[1]}", path, directive.line, text)
