"""What a build folder says about itself. Nothing here configures or compiles."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tutti_native.errors import SetupError
from tutti_native.process import run
from tutti_qual.portcheck.cases import Request
from tutti_qual.portcheck.checkout import (
    DEVICE_CODE,
    PEER_BACKENDS,
    PRIMITIVES,
    SELECTOR,
    UNCHECKED,
    Checkout,
    Finding,
    layout_of,
    primitives_of,
    shim_of,
    switch,
)
from tutti_qual.portcheck.cmake import BACKEND

CACHE = "CMakeCache.txt"
# CMake saves its cache just after generating, but also after a configure that fails.
_GENERATED, _SAVED = "CMakeFiles/TargetDirectories.txt", "CMakeFiles/cmake.check_cache"
_SAVE_SECONDS = 10


@dataclass(frozen=True)
class Build:
    folder: Path
    profile: str
    settings: dict[str, tuple[str, int]]  # each cache entry's value and line
    source: Path | None

    def finding(self, setting: str, text: str) -> Finding:
        return Finding("", str(self.folder / CACHE), self.settings.get(setting, ("", 1))[1], text)

    def configure_gaps(self) -> Iterator[Finding]:
        if problem := self._configure_problem():
            text = f"the {self.profile.upper()} profile did not configure: {problem}."
            yield self.finding("TUTTI_ACCELERATOR", f"{text} Run cmake again and mend its errors.")

    def backend_gaps(self) -> Iterator[Finding]:
        chosen, wanted = self.settings.get(BACKEND, ("", 1))[0], PEER_BACKENDS.get(self.profile)
        if chosen and wanted and chosen != wanted:
            yield self.finding(BACKEND, f"{BACKEND} is {chosen}. Configure with {wanted}.")

    def device_code(self) -> list[str]:
        """The device sources that should be compiled. An older checkout lacks the striped one."""
        held = [path for path in DEVICE_CODE if self.source and Checkout(self.source).has(path)]
        return [] if self.profile == "host" else held if DEVICE_CODE[0] in held else [*DEVICE_CODE]

    def compile_gaps(self, path: str) -> Iterator[Finding]:
        """A failed rebuild leaves the old object, and so does a change of profile."""
        tree, name = Checkout(self.source or self.folder), Path(path).name
        if not (objects := self._objects(Path(path).stem)):
            text = f"{self.folder} holds no object for it. Build, and mend the compiler's errors."
            yield Finding("", tree.actual(path), 1, text)
        elif not (self.source and tree.has(path)):
            text = "is not at hand, so its object may be stale. Name its checkout in --tutti-src."
            yield Finding("", tree.actual(path), 1, text, UNCHECKED)
        else:
            for file in dict.fromkeys(x for each in objects for x in self._newer(tree, path, each)):
                shown = tree.actual(named) if (named := tree.named(file)) else str(file)
                text = f"has changed since {self.folder} compiled {name}. Build again."
                yield Finding("", shown, 1, text)

    def _objects(self, stem: str) -> list[Path]:
        """Those of today's targets, if any are in a target's folder."""
        named = re.compile(rf"(.*_generated_)?{stem}(\.\w+)?\.(o|obj)")
        files = (file for file in self.folder.rglob(f"*{stem}.*") if _is(named, file))
        found = [each for each in files if each.stat().st_size and self._home(each) == self.folder]
        listed = self.folder / _GENERATED
        lines = listed.read_text(errors="replace").splitlines() if listed.exists() else []
        targets = {Path(line).name for line in lines}
        folders = {each: {x for x in each.parts if x.endswith(".dir")} for each in found}
        current = [each for each in found if not folders[each] or folders[each] & targets]
        return [each for each in current if {*map(str, each.parents)} & {*lines}] or current

    def _home(self, file: Path) -> Path:
        return next(folder for folder in file.parents if (folder / CACHE).exists())

    def _newer(self, tree: Checkout, path: str, built: Path) -> Iterator[Path]:
        """What it is made from, by its includes and by the build's own records, that is newer."""
        own = {shim_of(self.profile), primitives_of(self.profile), PRIMITIVES, SELECTOR}
        theirs = {of(x) for x in tree.all_profiles() for of in (shim_of, primitives_of)} - own
        used = {x for each in (path, *own) for x in tree.closure(each) if tree.has(x)} - theirs
        files = [*map(tree.file, sorted(used)), *(x / "flags.make" for x in built.parents)]
        if (record := built.with_name(f"{built.name}.d")).exists():
            words = re.findall(r"(?:\\ |[^\s\\])+", record.read_text(errors="replace"))
            files += [Path(word.replace("\\ ", " ")) for word in words if word.startswith("/")]
        newer = [x for x in files if x.is_file() and x.stat().st_mtime > built.stat().st_mtime]
        if not newer and (self.folder / "build.ninja").exists():
            dry_run = ["ninja", "-n", str(built.relative_to(self.folder))]
            said = run(dry_run, timeout=120, check=False, cwd=self.folder).stdout
            newer = [self.folder / "build.ninja"] * (built.name in said)
        return iter(newer)

    def _configure_problem(self) -> str:
        if not any((self.folder / name).exists() for name in ("Makefile", "build.ninja")):
            return "there is no Makefile or build.ninja"
        generated, saved = self.folder / _GENERATED, self.folder / _SAVED
        known = generated.exists() and saved.exists()
        if known and saved.stat().st_mtime - generated.stat().st_mtime > _SAVE_SECONDS:
            return "the build files are older than the last attempt"
        flags = [*self.folder.glob("build.ninja"), *self.folder.rglob("flags.make")]
        flags = [file for file in flags if self._home(file) == self.folder]
        texts = "\n".join(file.read_text(errors="replace") for file in flags)
        others = [name for name in (*PEER_BACKENDS, "host") if f"-D{switch(name)}" in texts]
        if others and f"-D{switch(self.profile)}" not in texts:
            return f"the build files are still those of {others[0].upper()}"
        return ""


def _is(named: re.Pattern[str], file: Path) -> bool:
    return bool(named.fullmatch(file.name)) and file.is_file()


def builds_of(request: Request) -> dict[str, Build]:
    """By the name that test ids use: the profile, or the folder where two share a profile."""
    if not (top := request.tutti_build):
        return {}
    caches = [*top.glob(CACHE), *sorted(top.glob(f"*/{CACHE}"))]
    found = [build for cache in caches if (build := _read(cache.parent, request.tutti_src))]
    if not found:
        raise SetupError(f"no {CACHE} in {top} sets TUTTI_ACCELERATOR. Name a build of Tutti.")
    chosen = [build for build in found if request.accel in (None, build.profile)]
    if not chosen:
        raise SetupError(
            f"--accel is {request.accel}, but {top} is built for {found[0].profile}. "
            "Change one of the two."
        )
    sharing = Counter(build.profile for build in found)
    return {b.profile if sharing[b.profile] == 1 else b.folder.name: b for b in chosen}


def _read(folder: Path, source: Path | None) -> Build | None:
    settings = {}
    for line, text in enumerate(Checkout(folder).text(CACHE).splitlines(), 1):
        if entry := re.match(r"(\w+):\w+=(.*)", text):
            settings[entry[1]] = (entry[2].strip(), line)
    profile, home = (
        settings.get(n, ("", 1))[0] for n in ("TUTTI_ACCELERATOR", "CMAKE_HOME_DIRECTORY")
    )
    # The top CMakeLists.txt may be the checkout's, or the one in its source folder.
    tops = [Path(home), Path(home).parent] if home else []
    source = next((top for top in tops if layout_of(top)), source)
    return Build(folder.absolute(), profile.lower(), settings, source) if profile else None
