"""Which files may mean something else under another profile. Only those are parsed for each."""

import re
from collections.abc import Iterable
from functools import partial

from tutti_qual.portcheck.checkout import INLINE_PROFILES, Checkout
from tutti_qual.portcheck.cuda_api import runtime_api
from tutti_qual.portcheck.profile import Profile
from tutti_qual.portcheck.sdk import counterpart, vendor_of
from tutti_qual.portcheck.supply import absent_names, reference, shim_view


def dependent_files(profile: Profile, paths: Iterable[str], strictly: bool = True) -> set[str]:
    """Unless `strictly`, a name that every vendor merely renames does not count."""
    tree = profile.tree
    same = set() if strictly else profile.once(_renamed, partial(_renamed, profile))
    return {path for path in paths if tree.once((_words, path), partial(_words, tree, path)) - same}


def relies_on(tree: Checkout, paths: Iterable[str], macros: set[str]) -> bool:
    """Whether one of the files uses one of the macros, and has no definition to fall back on."""
    return any(
        not any(
            re.search(rf"define\s+{name}\b", tree.code(x))
            for x in tree.closure(path)
            if name in tree.words(x)
        )
        for path in paths
        for name in macros & tree.words(path)
    )


def _words(tree: Checkout, path: str) -> set[str]:
    code = re.sub(r'(?<!include )"[^"\n]*"', "", tree.code(path))
    found = set(
        filter(tree.once(_pattern, partial(_pattern, tree)).fullmatch, re.findall(r"\w+", code))
    )
    # A name such as CUDA_CHECK is the file's own affair, unless another file gives it its meaning.
    loose = {word for word in re.findall(r"(?i)\w*cuda\w*", code) if word != "cuda_like"}
    asked = " ".join(re.findall(r"(?m)^\s*#\s*(?:include|(?:el)?if).*", code))
    headers = [x for x in tree.closure(path) - {path} if loose]
    shared = {x for x in loose if x in asked or any(x in tree.words(each) for each in headers)}
    return found | shared


def _pattern(tree: Checkout) -> re.Pattern[str]:
    vendors = [vendor_of(tree, name) for name in tree.all_profiles() if name != "host"]
    names = "|".join(each.name for each in vendors if each.name != "cuda") or "(?!)"
    prefixes = "|".join(p for each in vendors for p in (each.prefix, each.driver_prefix) if p)
    macros = "|".join(["TUTTI_USE_.*", "_*asm_*", "cuda", *reference(tree)])
    return re.compile(rf"(?i:.*({names}).*)|({prefixes})[A-Z].*|CU([a-z]|_).*|{macros}")


def _renamed(profile: Profile) -> set[str]:
    """Against CUDA's declarations under a prefix, these parse just as they do for CUDA."""
    names = set(runtime_api()) if profile.name != "host" else set()
    for name in (each for each in profile.tree.profiles() if each not in INLINE_PROFILES):
        other = Profile(profile.tree, name)
        macros, vendor = shim_view(other).macros, other.sdk.vendor
        plain = {x for x in names if x in macros and macros[x].body == counterpart(vendor, x)}
        plain |= absent_names(other) if other != profile else set()  # there they are lent
        names &= set() if other.sdk.installed else plain
    return names
