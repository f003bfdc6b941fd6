"""Parses a profile's sources with clang, each with the flags that CMake gives it."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from tutti_native.cache import digest
from tutti_qual.portcheck.checkout import (
    INLINE_PROFILES,
    KERNEL_MODULES,
    Checkout,
    Place,
    in_library,
    on_every_core,
)
from tutti_qual.portcheck.clang import Error, Result
from tutti_qual.portcheck.configure import Unit
from tutti_qual.portcheck.cuda_api import runtime_api
from tutti_qual.portcheck.dependence import dependent_files, relies_on
from tutti_qual.portcheck.preamble import Preamble, preamble
from tutti_qual.portcheck.profile import STANDARD, Profile
from tutti_qual.portcheck.sdk import counterpart
from tutti_qual.portcheck.store import kept, scratch
from tutti_qual.portcheck.supply import (
    KNOWN,
    absent_names,
    in_vendor_layer,
    primitives,
    reference,
)

_MOST_ABSENT_HEADERS = 30
_STOP = "tutti-qual-stops-here"
# g++ and nvcc accept the first two. The third depends on the vendor's own instruction set.
_NOT_THE_SOURCES = re.compile(
    f"reference to local binding|not support variadic|invalid (in|out)put constraint|{_STOP}"
)


@dataclass(frozen=True)
class Parsed:
    unit: Unit
    listed: bool  # by CMake, which leaves out what needs an absent package
    errors: tuple[Error, ...]  # those that remain once the mended ones are out of the way
    mended: tuple[Error, ...]  # absent headers, which were then taken as empty, and `cuda::`
    includes: tuple[tuple[str, str], ...]
    files: frozenset[str]  # of the checkout


def lent(profile: Profile, marked: bool = True) -> str:
    """Definitions of what the profile lacks, so that one gap neither hides nor causes others.

    If they are `marked`, clang reports each use.
    """

    def find() -> dict[str, str]:
        tree, vendor, found = profile.tree, profile.sdk.vendor, {}
        if profile.name not in INLINE_PROFILES:
            names = sorted(absent_names(profile) & {*runtime_api()})
            found = {name: f" {counterpart(vendor, name)}" for name in names}
        for name in sorted({*reference(tree)} - {*primitives(profile)}):
            model = KNOWN.get(name) or reference(tree)[name]
            head = "" if model.parameters is None else f"({', '.join(model.parameters)})"
            found[name] = f"{head} {model.body if name in KNOWN or '(' not in model.body else 0}"
        local = tree.once(_defined_elsewhere, partial(_defined_elsewhere, tree))
        return {name: text for name, text in found.items() if name not in local}

    return "".join(
        f"#define {name}{text}\n" + f"#pragma clang deprecated({name})\n" * marked
        for name, text in profile.once(lent, find).items()
    )


def _defined_elsewhere(tree: Checkout) -> set[str]:
    """Names that a source may supply for itself. The compiler is left to miss those."""
    code = (
        tree.code(x)
        for x in tree.sources()
        if not (in_vendor_layer(x) or x.startswith(KERNEL_MODULES))
    )
    own = re.compile(r"(?:define|ifn?def|defined|using)[\s(]+(\w+)|_t\s+(cuda\w+)\s*\([^;{]*\{")
    return {name for text in code for pair in own.findall(text) for name in pair}


def command(profile: Profile, unit: Unit, mended: Iterable[Error] = ()) -> list[str]:
    """The flags that compile `unit` past the errors in `mended`."""
    words = [*profile.words_for(unit.language, unit.flags), unit.standard, *profile.settled]
    for error in mended:
        if name := error.absent_header:
            folder = (
                scratch(profile.tree) / f"empty-{digest(name)}" / "/".join("d" * name.count(".."))
            )
            profile.tree.once(folder, partial(_make_empty, folder, name))
            words.append(f"-idirafter{folder}")
        else:
            words += ["-include", "cuda/atomic"]
    return words


def _make_empty(folder: Path, name: str) -> None:
    file = folder / name.lstrip("/")
    folder.mkdir(parents=True, exist_ok=True)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch()


def _parse(profile: Profile, unit: Unit, listed: bool) -> Parsed:
    """A source that cannot be whole here is only preprocessed, which still finds the lent names."""
    tree, text = profile.tree, lent(profile) + profile.including([unit.path])
    # A fatal error at the end spares clang from instantiating templates, a third of its time.
    thorough = in_library(unit.path) and profile.name not in INLINE_PROFILES
    text += f'#include "{_STOP}"\n' * (unit.language == "c++" and not thorough)
    mended: list[Error] = []
    while True:
        whole = listed and not any(each.absent_header for each in mended)
        words = command(profile, unit, mended)
        ready = preamble(profile, unit, lent(profile)) if whole else Preamble()
        words += [*ready.flags, "-fsyntax-only"] if whole else ["-E", "-o", os.devnull]
        done: Result = kept(
            tree,
            f"{profile.name} {unit.path} {unit.language} {len(mended)}",
            f"{words} {text} {[*tree.inputs()]}",
            partial(_run, profile, words, text, ready),
            lambda result: (file for _, file in result.includes),
        )
        errors = tuple(each for each in done.errors if not _NOT_THE_SOURCES.search(each.message))
        files = frozenset(filter(None, (tree.named(file) for _, file in done.includes)))
        tried = {each.absent_header or each.undeclared for each in mended}
        curable = (x for x in errors if x.absent_header or x.undeclared == "cuda")
        first = next((x for x in curable if (x.absent_header or "cuda") not in tried), None)
        mended += [first] if first else []
        if not first or len(mended) > _MOST_ABSENT_HEADERS or not dependent_files(profile, files):
            return Parsed(unit, listed, errors, tuple(mended), done.includes, files)


def _run(profile: Profile, words: list[str], text: str, ready: Preamble) -> Result:
    done = profile.run(words, text)
    return Result(done.output, ready.errors + done.errors, ready.includes + done.includes)


def _units(profile: Profile) -> Iterator[tuple[Unit, bool]]:
    """CMake's, and the sources that it lists for no profile."""
    tree = profile.tree
    yield from ((unit, True) for unit in profile.project.units if tree.has(unit.path))
    every = (Profile(tree, name).project.units for name in tree.all_profiles())
    own = {unit.path for unit in profile.project.units}
    stray = [
        path
        for path in tree.sources()
        if re.fullmatch(r"tutti/.*\.(cc|cpp|cxx|cu)", path)
        and not (path in own or path.startswith(KERNEL_MODULES) or profile.name == "host")
        and dependent_files(profile, [path])
    ]
    taken = {unit.path for units in every for unit in units} if stray and own else set()
    for path in (each for each in stray if each not in taken):
        language = "device" if path.endswith(".cu") else "c++"
        yield Unit(path, language, STANDARD, profile.usual_flags), False


def _is_settled(profile: Profile, unit: Unit, before: Parsed | None) -> bool:
    """Whether its parse for another profile stands for this one, its headers apart."""
    if not before or unit.language == "device" or dependent_files(profile, [unit.path], False):
        return False
    dependent = dependent_files(profile, before.files, False)
    faulty = {profile.tree.named(error.file) for error in before.errors if not error.lent}
    now, then = ({flag[2:].partition("=")[0] for flag in x.flags} for x in (unit, before.unit))
    lost = {name for name in now ^ then if not name.startswith("TUTTI_USE_")}
    return (faulty <= dependent or not dependent) and not relies_on(
        profile.tree, before.files, lost
    )


def _parse_profile(profile: Profile, earlier: dict[str, Parsed]) -> list[Parsed]:
    """A source with nothing of a profile's in it is not parsed again for each, provided that every
    header which does have something is parsed by way of another source."""
    tree, units = profile.tree, list(_units(profile))
    settled = {x.path for x, _ in units if _is_settled(profile, x, earlier.get(x.path))}
    chosen = [each for each in units if each[0].path not in settled]
    before = (earlier[x.path] for x, _ in chosen if x.path in earlier and x.language != "device")
    covered, shared = {path for each in before for path in each.files}, []
    for unit, listed in (each for each in units if each[0].path in settled):
        old = earlier[unit.path]
        if not (dependent := dependent_files(profile, old.files, False)):
            shared.append(old)
        elif not dependent <= covered:
            covered |= dependent
            chosen.append((unit, listed))
        else:
            absent = tuple(x for x in old.mended if tree.named(x.file) not in dependent)
            own = frozenset(x for x in old.files if not in_vendor_layer(x))
            shared.append(Parsed(unit, listed, (), absent, (), own))
    done = on_every_core(lambda each: _parse(profile, *each), chosen)
    earlier |= {each.unit.path: each for each in done if each.unit.path not in earlier}
    return [
        *done,
        *on_every_core(lambda x: _parse(profile, x, True), _host_passes(tree, done)),
        *shared,
    ]


def _host_passes(tree: Checkout, done: list[Parsed]) -> Iterator[Unit]:
    """A device source is compiled twice. The passes differ only in files that ask which it is."""
    covered: set[str] = set()
    for each in sorted(done, key=lambda each: -len(each.files)):
        asking = {x for x in each.files if any(word.endswith("_ARCH__") for word in tree.words(x))}
        if each.listed and each.unit.language == "device" and not asking <= covered:
            covered |= asking
            yield replace(each.unit, language="launcher")


def parsed(profile: Profile) -> list[Parsed]:
    def every() -> dict[str, list[Parsed]]:
        tree, earlier = profile.tree, dict[str, Parsed]()
        names = sorted(tree.profiles(), key=lambda name: name in INLINE_PROFILES)
        on_every_core(lambda name: lent(Profile(tree, name)), names)
        return {name: _parse_profile(Profile(tree, name), earlier) for name in names}

    found = profile.tree.once(parsed, every).get(profile.name)
    return profile.once(parsed, lambda: _parse_profile(profile, {})) if found is None else found


def needs(profile: Profile, name: str) -> tuple[Place, ...]:
    """Where the profile's sources use `name` and do not find it. The library's come first."""
    places = {
        profile.blame(error, each.unit.path)[0]
        for each in parsed(profile)
        for error in each.errors
        if error.undeclared == name
    }
    return in_order(places)


def mentions(profile: Profile, name: str) -> tuple[Place, ...]:
    """The lines with `name`, in the files that the profile compiles."""
    tree = profile.tree
    files = {path for each in parsed(profile) for path in each.files if not in_vendor_layer(path)}
    return in_order(
        (path, number)
        for path in files
        if name in tree.words(path)
        for number, line in enumerate(tree.code(path).split("\n"), 1)
        if re.search(rf'(?<!")\b{name}\b', line)
    )


def in_order(places: Iterable[Place]) -> tuple[Place, ...]:
    return tuple(sorted({*places}, key=lambda place: (not in_library(place[0]), place)))
