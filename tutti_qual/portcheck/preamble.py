"""Precompiles what most of a large checkout's sources share, which is most of their time."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import partial

from tutti_qual.portcheck.clang import Error, clang, find_clang, precompiled
from tutti_qual.portcheck.configure import Unit
from tutti_qual.portcheck.profile import STANDARD, Profile
from tutti_qual.portcheck.store import opened, scratch

_WORTH_PRECOMPILING = 12  # sources


@dataclass(frozen=True)
class Preamble:
    flags: tuple[str, ...] = ()
    # clang reports neither of these again.
    includes: tuple[tuple[str, str], ...] = ()
    errors: tuple[Error, ...] = ()


def library(profile: Profile, unit: Unit) -> Preamble:
    """The C++ library."""
    if len(profile.project.units) < _WORTH_PRECOMPILING or unit.language == "c":
        return Preamble()
    return Preamble(tuple(precompiled(find_clang(), unit.language, unit.standard)))


def preamble(profile: Profile, unit: Unit, before: str) -> Preamble:
    """That, and the checkout's costliest header if `unit` would read it in the same way."""
    header, users = profile.once(_costliest, partial(_costliest, profile))
    own = unit in users and profile.once(preamble, partial(_build, profile, unit, header, before))
    return own or library(profile, unit)


def _costliest(profile: Profile) -> tuple[str, list[Unit]]:
    tree = profile.tree
    usual = {flag for flag in profile.usual_flags if flag.startswith("-D")}
    plain = [
        unit
        for unit in profile.project.units
        if (unit.language, unit.standard) == ("c++", STANDARD)
        and usual <= {*unit.flags}
        and not re.search(r"(?s)#\s*(define|undef|if).*#\s*include\s*.tutti", tree.code(unit.path))
    ]
    count = Counter(path for unit in plain for path in tree.closure(unit.path) - {unit.path})
    header = max(sorted(count), key=lambda x: count[x] * len(tree.code(x)), default="")
    words = {word for path in tree.closure(header) for word in tree.words(path)}
    users = [
        unit
        for unit in plain
        if header in tree.closure(unit.path)
        and words.isdisjoint(x[2:].partition("=")[0] for x in {*unit.flags} - usual)
    ]
    return header, users if len(users) >= _WORTH_PRECOMPILING // 2 else []


def _build(profile: Profile, unit: Unit, header: str, before: str) -> Preamble | None:
    source = scratch(profile.tree) / f"{profile.name}-preamble.h"
    source.write_text(before + profile.including([header]))
    words = [*profile.words_for("c++"), STANDARD, *profile.settled, *library(profile, unit).flags]
    words += ["-fpch-instantiate-templates", "-S", "-Xclang", "-emit-pch", "-o", f"{source}.pch"]
    done = clang(find_clang(), [*words, str(source)])
    opened(profile.tree).update(file for _, file in done.includes)
    flags = ("-Xclang", "-include-pch", "-Xclang", f"{source}.pch")
    return Preamble(flags, done.includes, done.errors) if all(x.lent for x in done.errors) else None
