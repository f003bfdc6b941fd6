"""The CMake rules: each profile's toolchain file, its kernel backend, and direct CUDA links."""

import re
from collections.abc import Iterator

from tutti_native.accel.vendors import VENDORS
from tutti_native.process import run
from tutti_qual.portcheck.checkout import (
    BREAKS,
    CMAKE_FILES,
    DEPARTS,
    HARMS,
    KERNEL_MODULES,
    PEER_BACKENDS,
    Checkout,
    Finding,
    Place,
    missing,
    on_every_core,
    switch,
    toolchain_of,
)
from tutti_qual.portcheck.configure import FUNCTION, Command, configure_project, find_cmake
from tutti_qual.portcheck.profile import Profile
from tutti_qual.portcheck.sdk import BRIDGED
from tutti_qual.portcheck.store import scratch

RUNTIME_LIBS, DRIVER_LIBS = "TUTTI_ACCEL_RUNTIME_LIBS", "TUTTI_ACCEL_DRIVER_LIBS"
BACKEND = "TUTTI_P2P_BACKEND"

_PRESETS = ("CMakePresets.json", "CMakeUserPresets.json")
_IMPORTED = r"CUDA::(?:cudart(?:_static)?|cuda_driver)\b"
_ADVICE = f"Link through ${{{RUNTIME_LIBS}}} and ${{{DRIVER_LIBS}}}."


def _assigned(command: Command, variable: str) -> list[str] | None:
    """The values that it gives the variable, if it does."""
    words = list(command.words[command.name == "list" :])
    if command.name not in ("set", "list", "find_library") or words[:1] != [variable]:
        return None
    ends = [at for at, word in enumerate(words) if word in ("CACHE", "PARENT_SCOPE")]
    return [word for word in words[1 : min(ends, default=None)] if word]


def toolchain_gaps(tree: Checkout, profile: str) -> Iterator[Finding]:
    path = toolchain_of(profile)
    if not tree.has(path):
        yield missing(path, f"define the function {FUNCTION}")
        return
    made = Profile(tree, profile).toolchain
    definitions = (each for each in made.commands if each.name in ("function", "macro"))
    place = next((each.place for each in definitions if each.words[0].lower() == FUNCTION), None)
    if made.failure and (place or made.failure[0][0] == path):
        text = f"CMake stops here: {made.failure[1].rstrip('.')}. Mend it."
        yield Finding("runs", *made.failure[0], text)
        return
    if not place:
        yield Finding(FUNCTION, path, 1, f"the function {FUNCTION} is not defined. Define it.")
        return
    flags = {flag for unit in made.units for flag in unit.flags}
    for other in tree.all_profiles():
        name = switch(other)
        if other == profile and not {f"-D{name}", f"-D{name}=1"} & flags:
            yield Finding(name, *place, f"{FUNCTION} does not set {name}=1. Set it there.")
        elif other != profile and any(re.match(rf"-D{name}\b", flag) for flag in flags):
            setters = (each.place for each in made.commands if name in str(each.words))
            text = f"sets {name}, which is another profile's. Remove it."
            yield Finding(name, *next(setters, place), text)
    for variable in (RUNTIME_LIBS, DRIVER_LIBS) if profile != "host" else ():
        values = [x for each in made.commands if (x := _assigned(each, variable)) is not None]
        # Some vendors have no separate driver library, so that list may be empty.
        if not (any(values) if variable == RUNTIME_LIBS else values):
            text = f"{variable} is not set. List the vendor's libraries."
            yield Finding(variable, *place, text, DEPARTS)


def backend_gaps(tree: Checkout, profile: str) -> Iterator[Finding]:
    chosen = list(dict.fromkeys([*_default_backend(tree, profile), *_presets(tree, profile)]))
    # A new vendor names its own backend.
    wanted = PEER_BACKENDS.get(profile) or next((backend for backend, _ in chosen), None)
    if not wanted:
        text = f"{BACKEND} is not set for this profile. Name its peer-memory backend."
        yield Finding(BACKEND, toolchain_of(profile), 1, text)
        return
    for backend, place in chosen:
        if backend != wanted:
            yield Finding(BACKEND, *place, f"{BACKEND} is {backend}. Make it {wanted}.", HARMS)
    sources = tree.files(KERNEL_MODULES, re.escape(f"{wanted}.c"))
    if not any(path.endswith(f"/peer_memory/{wanted}.c") for path in sources):
        yield missing(f"{KERNEL_MODULES}/peer_memory/{wanted}.c", "pin this vendor's GPU memory")


def _default_backend(tree: Checkout, profile: str) -> list[tuple[str, Place]]:
    """That configure may stop later, for want of this kernel's headers."""
    made = Profile(tree, profile).toolchain
    if any("TUTTI_BUILD_KERNEL_MODULE" in each.words for each in made.commands):
        folder, tests = scratch(tree) / f"{profile}-module", "-DBUILD_TESTING=OFF"
        made = configure_project(tree, profile, folder, "-DTUTTI_BUILD_KERNEL_MODULE=ON", tests)
    found = [
        (x[0].lower(), each.place) for each in made.commands if (x := _assigned(each, BACKEND))
    ]
    return [each for each in found if each[0] == found[-1][0]][:1]


def _presets(tree: Checkout, profile: str) -> Iterator[tuple[str, Place]]:
    def ask(*words: str) -> str:
        return run([find_cmake(), *words], timeout=120, check=False, cwd=tree.top).stdout

    files = [path for path in _PRESETS if tree.has(path)]
    if not any(BACKEND in tree.text(path) for path in files):
        return
    for name in re.findall(r'(?m)^\s+"([^"]+)"', ask("--list-presets")):
        shown = ask("--preset", name, "-N", "-B", str(scratch(tree) / "preset"))
        variables = dict(re.findall(r'(?m)^\s+(\w+)(?::\w+)?="(.*)"', shown))
        backend = variables.get(BACKEND)
        if backend and variables.get("TUTTI_ACCELERATOR", "CUDA").lower() == profile:
            path = next(each for each in files if BACKEND in tree.text(each))
            line = tree.line_of(path, rf'"{BACKEND}"[^,]*"{re.escape(backend)}"')
            yield backend.lower(), (path, line)


def direct_links(tree: Checkout) -> Iterator[Finding]:
    """As CMake runs for each profile, and by their text in the files that it never reaches."""
    files = list(tree.files(".", CMAKE_FILES))
    if not files:
        yield missing("CMakeLists.txt", "build the checkout")
    profiles = [Profile(tree, name) for name in dict.fromkeys([*tree.profiles(), "cuda"])]
    runs = on_every_core(lambda each: [*each.project.commands, *each.toolchain.commands], profiles)
    found: dict[tuple[str, Place], str] = {}
    for profile, commands in zip(profiles, runs, strict=True):
        for library, place in _links(profile, commands):
            if profile.name != "cuda":
                found[library, place] = BREAKS
            found.setdefault((library, place), DEPARTS)
    reached = {each.place[0] for commands in runs for each in commands}
    for path in (each for each in files if each not in reached and each != toolchain_of("cuda")):
        text = re.sub(
            r"(?s)#\[(=*)\[.*?\]\1\]|#[^\n]*", lambda m: "\n" * m[0].count("\n"), tree.text(path)
        )
        for match in re.finditer(_IMPORTED, text):
            found[match[0], (path, text.count("\n", 0, match.start()) + 1)] = DEPARTS
    for (library, place), rank in found.items():
        subject = f"{place[0]}-{library.replace('::', '.')}"  # pytest reads `::` as a separator
        yield Finding(subject, *place, f"links {library} directly. {_ADVICE}", rank)


def _library_pattern(profile: str) -> str:
    """CUDA's libraries, and those of the other vendors."""
    others = [each for name, each in VENDORS.items() if name not in (profile, "cuda")]
    files = [name for each in others for name in (*each.libraries, *each.driver_libraries)]
    names = "|".join(["cudart(?:_static)?", "cuda", *(x[3:].partition(".")[0] for x in files)])
    return rf"{_IMPORTED}|(?<![^:])(?<!::)(?:-l)?(?:{names})(?![^>])|\blib(?:{names})\.(?:so|a)\b"


def _links(profile: Profile, commands: list[Command]) -> Iterator[tuple[str, Place]]:
    pattern = _library_pattern(profile.name)
    own = {x for each in commands for x in each.words[:1] if each.name == "add_library"}
    for at, command in enumerate(commands):
        words = command.words[command.name.startswith("target_") :]
        if not (
            re.search("link_(libraries|options)$", command.name) or "LINK_LIBRARIES" in str(words)
        ):
            continue
        for library in (x for word in words if word not in own for x in re.findall(pattern, word)):
            place = _written_at(profile.tree, library, commands[: at + 1])
            # CUDA's own toolchain file names them, and so may that of a vendor with a bridge.
            if not (profile.name in BRIDGED and place[0] == toolchain_of(profile.name)):
                yield library, place


def _written_at(tree: Checkout, library: str, commands: list[Command]) -> Place:
    """The last line that CMake ran with the name written in it, or else the link itself."""
    name = re.sub(r"^-l|^lib|\.(so|a)$", "", library)
    written = re.compile(rf"(?<![\w/])(-l|lib)?{re.escape(name)}(?![\w/])")
    for command in (each for each in reversed(commands) if name in str(each.words)):
        path, first = command.place
        lines = tree.text(path).split("\n")[first - 1 : command.last_line]
        for number, line in enumerate(lines, first):
            if written.search(line.partition("#")[0]):
                return path, number
    return commands[-1].place
