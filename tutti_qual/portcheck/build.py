"""What a build folder says about itself. Nothing here configures or compiles."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tutti_native.errors import SetupError
from tutti_qual.portcheck.checkout import (
    DEVICE_CODE,
    PEER_BACKENDS,
    PRIMITIVES,
    SELECTOR,
    Checkout,
    Finding,
    Request,
    primitives_of,
    shim_of,
    switch,
)
from tutti_qual.portcheck.cmake import BACKEND
from tutti_qual.portcheck.preprocess import Unit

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
        known = self.source and (self.source / DEVICE_CODE[0]).exists()
        held = [path for path in DEVICE_CODE if self.source and (self.source / path).exists()]
        return [] if self.profile == "host" else held if known else list(DEVICE_CODE)

    def compile_gaps(self, path: str) -> Iterator[Finding]:
        stem = Path(path).stem
        named = re.compile(rf"(.*_generated_)?{stem}(\.\w+)?\.(o|obj)")
        objects = [file.stat() for file in self.folder.rglob(f"*{stem}.*") if _is(named, file)]
        built = max((each.st_mtime for each in objects if each.st_size), default=None)
        if built is None:
            text = f"{self.folder} holds no object for it. Build, and mend the compiler's errors."
            yield Finding("", path, 1, text)
        elif self.source:
            # A failed rebuild leaves the old object, and not every generator keeps a .d file.
            headers = SELECTOR, PRIMITIVES, shim_of(self.profile), primitives_of(self.profile)
            for used in Unit(Checkout(self.source), self.profile, path, *headers).files:
                if (self.source / used).stat().st_mtime > built:
                    text = f"is newer than the object of {Path(path).name} in {self.folder}."
                    yield Finding("", used, 1, f"{text} Build again.")

    def _configure_problem(self) -> str:
        if not any((self.folder / name).exists() for name in ("Makefile", "build.ninja")):
            return "there is no Makefile or build.ninja"
        generated, saved = self.folder / _GENERATED, self.folder / _SAVED
        known = generated.exists() and saved.exists()
        if known and saved.stat().st_mtime - generated.stat().st_mtime > _SAVE_SECONDS:
            return "the build files are older than the last attempt"
        flags = [*self.folder.glob("build.ninja"), *self.folder.rglob("flags.make")]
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
    caches = list(top.glob(CACHE)) or sorted(top.glob(f"*/{CACHE}"))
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
    # The top CMakeLists.txt may be the checkout's, or the one in its tutti/ folder.
    tops = [Path(home), Path(home).parent] if home else []
    source = next((top for top in tops if (top / "tutti").is_dir()), source)
    return Build(folder.absolute(), profile.lower(), settings, source) if profile else None
