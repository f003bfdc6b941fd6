"""A profile's sources must parse, and have nothing of another vendor's in them."""

import re
from collections.abc import Iterator
from dataclasses import replace

from tutti_native.accel.vendors import VENDORS
from tutti_qual.portcheck import mappings, meanings
from tutti_qual.portcheck.checkout import (
    DEVICE_CODE,
    INLINE_PROFILES,
    PRIMITIVES,
    SELECTOR,
    UNCHECKED,
    Checkout,
    Finding,
    Place,
    primitives_of,
    shim_of,
    slug,
    toolchain_of,
)
from tutti_qual.portcheck.clang import Error
from tutti_qual.portcheck.cuda_api import cuda_headers
from tutti_qual.portcheck.expansion import Preprocessed, read_preprocessed
from tutti_qual.portcheck.operations import dialect
from tutti_qual.portcheck.profile import Profile
from tutti_qual.portcheck.sdk import BRIDGED, CUDA_HEADERS, vendor_of
from tutti_qual.portcheck.shims import may_include_cuda
from tutti_qual.portcheck.sources import Parsed, command, in_order, lent, parsed
from tutti_qual.portcheck.supply import absent_names, in_vendor_layer, primitives, reference

_ASSEMBLY = re.compile(r'\b(?:__)?asm(?:__)?\b[\w\s]*\(((?:\s*"(?:\\.|[^"\\])*")+)')
_BUILTINS = {"cuda": r"\b__nvvm_\w+", "hip": r"\b__(?:builtin_)?amdgcn_\w+"}
_TOOLKIT = (
    r"cuda\w*\.h|cu(blas|file|rand)\w*\.h|nv(ml|ToolsExt|tx3/\w+)\.h|cub/.*|cuda/(?!atomic).*"
)


def _maker(tree: Checkout, header: str) -> str:
    """The profile whose SDK has a header of this name."""
    if re.search(rf"(^|/)({_TOOLKIT})$", header):
        return "cuda"
    for name in dict.fromkeys([*VENDORS, *tree.all_profiles()]):
        vendor = vendor_of(tree, name)
        folder = vendor.header.rpartition("/")[0] or "/"
        own = rf"(^|/)({name}\.h|({name}|{vendor.prefix})_\w+\.h|{folder}/[\w.]+)$"
        if name not in INLINE_PROFILES and re.search(own, header):
            return name
    return ""


def _is_foreign(profile: Profile, header: str) -> bool:
    maker = _maker(profile.tree, header)
    return maker not in ("", profile.name) and not (maker == "cuda" and profile.name in BRIDGED)


def _excused(profile: Profile, each: Parsed, error: Error) -> bool:
    """Whether an absent header is this machine's lack, and not the checkout's fault."""
    header, tree = error.absent_header, profile.tree
    if not header or _is_foreign(profile, header):
        return False
    if maker := _maker(tree, header):
        twin = re.sub(r"^[a-z]+", "cuda", header.rpartition("/")[2])
        return maker == "cuda" or (not profile.sdk.installed and (cuda_headers() / twin).exists())
    packages = [re.sub(r"\W", "", x.lower()) for x in profile.project.lines("absent-packages")]
    named = any(name in re.sub(r"\W", "", header.lower()) for name in packages)
    return named or not (each.listed or in_vendor_layer(profile.blame(error, each.unit.path)[0][0]))


def _partly_read(profile: Profile, each: Parsed) -> bool:
    return not each.listed or any(_excused(profile, each, error) for error in each.mended)


def source_errors(tree: Checkout, profile: str) -> Iterator[Finding]:
    """The compiler's errors, less those whose cause another rule names."""
    own, found = Profile(tree, profile), dict[str, Finding]()
    if failure := own.project.failure:
        text = f"{profile.upper()} does not configure: {failure[1].rstrip('.')}. Mend that first."
        yield Finding("configures", *failure[0], text)
    elif not any(SELECTOR in each.files for each in parsed(own)):
        text = f"CMake lists no {profile.upper()} source that includes the selector. Add them."
        yield Finding("sources", toolchain_of(profile), 1, text, UNCHECKED)
    elif profile != "host" and not any(
        x.listed and x.unit.language == "device" for x in parsed(own)
    ):
        text = f"CMake compiles no device code for {profile.upper()}. Add this to a target."
        yield Finding("device-code", DEVICE_CODE[0], 1, text)
    for each in parsed(own):
        for error in _unexplained(own, each):
            new = _finding(own, *own.blame(error, each.unit.path), error)
            old = found.setdefault(new.subject, new)
            places = in_order([*old.uses, (new.path, new.line)])
            found[new.subject] = replace(old, path=places[0][0], line=places[0][1], uses=places)
    yield from (replace(each, uses=each.uses[1:]) for each in found.values())


def _unexplained(profile: Profile, each: Parsed) -> Iterator[Error]:
    tree = profile.tree
    wrong = (
        {x.name for x in mappings.faults(profile)} if profile.name not in INLINE_PROFILES else set()
    )
    wrong |= {x.name for x in meanings.faults(profile)} if profile.name != "host" else set()
    lacking = absent_names(profile) | {*reference(tree)} - {*primitives(profile)}
    for error in each.mended:
        if not (_excused(profile, each, error) or _is_foreign(profile, error.absent_header)):
            yield error
    if any(x.absent_header for x in each.mended) or not each.listed:
        return  # what follows from an empty stand-in says nothing
    for error in (error for error in each.errors if not error.lent):
        place = profile.blame(error, each.unit.path)[0]
        if error.undeclared in lacking or not wrong.isdisjoint(error.macros):
            return  # the rest may only follow from it
        if place not in profile.leftovers():
            yield error
            if place[0] in profile.own_headers:
                return


def _finding(profile: Profile, place: Place, message: str, error: Error) -> Finding:
    name, home = profile.name.upper(), (profile.shim or [SELECTOR])[0]
    if error.undeclared == "cuda":
        text = f"uses cuda::, which nothing declares for {name}. Include <cuda/atomic> in {home}"
        return Finding(
            "cuda-atomic", *place, f"{text}, and supply that header if the SDK has none."
        )
    if error.undeclared:
        text = f"{error.undeclared} is not declared for {name}. {_cure(profile, error.undeclared)}."
        return Finding(error.undeclared, *place, text)
    message = message.replace(f"{profile.tree.top}/", "")
    text = f"does not compile for {name}: {message}. Mend it, or give {name} a branch here."
    return Finding(f"{place[0]}-{slug(message.replace('csrc/', 'tutti/'))}", *place, text)


def _cure(profile: Profile, name: str) -> str:
    if any(re.match(rf"-D{name}\b", flag) for flag in Profile(profile.tree, "cuda").usual_flags):
        return f"Define it in {toolchain_of(profile.name)}, as CUDA's toolchain file does"
    if profile.shim and re.match(rf"__|cu[A-Zd]|CU|{profile.sdk.vendor.prefix}[A-Z]", name):
        return f"Supply it in {profile.shim[0]}, or waive this if the vendor's SDK or compiler does"
    return f"Declare it, or keep this code from {profile.name.upper()}"


def limits(tree: Checkout) -> Iterator[str]:
    """What the parse cannot prove."""
    profiles = [Profile(tree, name) for name in tree.profiles()]
    for each in (x for x in profiles if x.name not in INLINE_PROFILES and not x.sdk.installed):
        yield (
            f"the {each.name.upper()} SDK is not installed, so CUDA's declarations stood in under "
            f"the prefix {each.sdk.vendor.prefix}. That cannot prove that the SDK has each name, "
            "with the same types and values, or that its compiler takes the device code"
        )
    if partly := {x.unit.path for each in profiles for x in parsed(each) if _partly_read(each, x)}:
        packages = sorted({x for each in profiles for x in each.project.lines("absent-packages")})
        yield (
            f"{len(partly)} sources were only preprocessed, as no target lists them here or they "
            "need a header that is not installed"
            + f". To have them parsed, install {' and '.join(packages)}"
            * bool(packages)
        )


def foreign_code(tree: Checkout, profile: str) -> Iterator[Finding]:
    own = Profile(tree, profile)
    if not parsed(own):
        text = f"no {profile.upper()} source was read, so none can be checked. Mend the configure."
        yield Finding("sources", toolchain_of(profile), 1, text, UNCHECKED)
    yield from _foreign_headers(own)
    views = [own.own_view()]
    suspect = re.compile(r"amdgcn|\b[sv]_[a-z]+.*\"" if profile == "cuda" else r"asm|nvvm|amdgcn")
    for each in (each for each in parsed(own) if each.unit.language == "device"):
        if any(suspect.search(tree.code(path)) for path in each.files):
            flags = [*command(own, each.unit, each.mended), "-E"]
            text = lent(own, marked=False) + own.including([each.unit.path])
            views.append(read_preprocessed(tree, own.run(flags, text)))
    for seen in views:
        for place, maker, what in _instructions(seen):
            if maker not in ("", profile):
                text = f"{what} is {maker.upper()}'s, and reaches {profile.upper()}."
                cure = f"Give {profile.upper()} a branch of its own."
                yield Finding(f"{place[0]}-{what.replace(':', '.')}", *place, f"{text} {cure}")


def _instructions(seen: Preprocessed) -> Iterator[tuple[Place, str, str]]:
    """In the preprocessor's output, which has the functions and templates that nothing uses too."""
    code = "\n".join(line for _, line in seen.code)
    found = [(x.start(), *dialect(x[1].replace("\\", " \\ "))) for x in _ASSEMBLY.finditer(code)]
    for maker, pattern in _BUILTINS.items():
        found += [(each.start(), maker, each[0]) for each in re.finditer(pattern, code)]
    return ((seen.code[code.count("\n", 0, at)][0], maker, what) for at, maker, what in found)


def _foreign_headers(profile: Profile) -> Iterator[Finding]:
    tree, view = profile.tree, profile.own_view()
    others = [name for name in tree.all_profiles() if name != profile.name]
    theirs = {of(name) for name in others for of in (shim_of, primitives_of)} - {PRIMITIVES}
    pairs = {*view.includes, *(pair for each in parsed(profile) for pair in each.includes)}
    absent = [*view.errors, *(error for each in parsed(profile) for error in each.mended)]
    pairs |= {(error.file, error.absent_header) for error in absent if error.absent_header}
    for includer, header in sorted(pairs):
        if not (path := tree.named(includer)):
            continue
        name, inside = header.rpartition("/")[2], tree.named(header)
        # The rule on direct includes reports these three, and libnvm's are forwarded.
        usual = name in CUDA_HEADERS and (may_include_cuda(path) or name in tree.code(path))
        if inside in theirs if inside else _is_foreign(profile, header) and not usual:
            text = f"includes {name}, which is another vendor's, for {profile.name.upper()}."
            line = tree.line_of(path, rf"include.*\b{re.escape(name)}")
            yield Finding(f"{path}-{name}", path, line, f"{text} Keep it to its own profile.")
