"""One profile of a checkout, as CMake configures it and as clang sees its headers."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from tutti_native.cache import digest
from tutti_qual.portcheck.checkout import (
    INCLUDE_FOLDERS,
    INLINE_PROFILES,
    PRIMITIVES,
    SELECTOR,
    Checkout,
    Place,
    primitives_of,
    shim_of,
    switch,
)
from tutti_qual.portcheck.clang import (
    ARCHITECTURE,
    EMIT_IR,
    LANGUAGES,
    Error,
    Result,
    clang,
    find_clang,
)
from tutti_qual.portcheck.configure import Configured, configure_project, configure_toolchain
from tutti_qual.portcheck.expansion import Preprocessed, Variant, read_preprocessed, variants
from tutti_qual.portcheck.ir import Module
from tutti_qual.portcheck.sdk import Sdk, compiler_macros, find_sdk, vendor_of
from tutti_qual.portcheck.store import opened, scratch

T = TypeVar("T")
STANDARD = "-std=gnu++17"
_ASSEMBLY = re.compile(r'\b(?:__)?asm(?:__)?\b[\w\s]*\((?:\s*"(?:\\.|[^"\\])*")+')
_PROBE = "tutti-qual-probe"


@dataclass(frozen=True)
class Probed:
    module: Module | None  # None if the headers themselves do not compile
    errors: dict[str, Error]  # by probe; the headers' first is under ""


@dataclass(frozen=True)
class Profile:
    tree: Checkout
    name: str

    def once(self, key: object, make: Callable[[], T]) -> T:
        return self.tree.once((self.name, key), make)

    @property
    def shim(self) -> list[str]:
        return [shim_of(self.name)] * (self.name != "cuda")

    @property
    def own_headers(self) -> list[str]:
        return [*self.shim, *[primitives_of(self.name)] * (self.name not in INLINE_PROFILES)]

    @property
    def device_language(self) -> str:
        return "c++" if self.name == "host" else "device"

    @property
    def project(self) -> Configured:
        folder = scratch(self.tree) / self.name
        return self.once("project", partial(configure_project, self.tree, self.name, folder))

    @property
    def toolchain(self) -> Configured:
        """The project, or if that fails the toolchain file alone."""
        if self.project.units:
            return self.project
        folder = scratch(self.tree) / f"{self.name}-toolchain"
        return self.once("toolchain", partial(configure_toolchain, self.tree, self.name, folder))

    @property
    def usual_flags(self) -> tuple[str, ...]:
        """For a probe, and for a source that no target lists: what all users of the profile get."""

        def find() -> tuple[str, ...]:
            every = [unit.flags for unit in self.toolchain.units]
            users = [flags for flags in every if self._chosen_in(flags)] or every or [()]
            shared = [flag for flag in users[0] if all(flag in flags for flags in users)]
            folders = [f"-I{self.tree.file(folder)}" for folder in INCLUDE_FOLDERS]
            more = [flag for flags in users for flag in flags if flag.startswith("-I")]
            return tuple(dict.fromkeys([*shared, *folders, *more]))

        return self.once("flags", find)

    def _chosen_in(self, flags: Iterable[str]) -> bool:
        return not {f"-D{switch(self.name)}", f"-D{switch(self.name)}=1"}.isdisjoint(flags)

    @property
    def sdk(self) -> Sdk:
        def find() -> Sdk:
            folders = [flag[2:] for flag in self.usual_flags if flag.startswith("-I")]
            found = find_sdk(vendor_of(self.tree, self.name), folders)
            opened(self.tree).update(map(str, found.sought))
            return found

        return self.once("sdk", find)

    def words_for(self, language: str, flags: Sequence[str] | None = None) -> list[str]:
        """A wrong switch is put right here, so that a toolchain's fault is not every source's."""
        switches = [f"-D{switch(name)}" for name in self.once("all", self.tree.all_profiles)]
        given = self.usual_flags if flags is None else flags
        words = [*LANGUAGES[language], *(w for w in given if w.partition("=")[0] not in switches)]
        if self._chosen_in(given) or not self._chosen_in(self.usual_flags):
            words.append(f"-D{switch(self.name)}=1")
        if language in ("device", "launcher") and self.sdk.device_prelude:
            compiler, arch = compiler_macros(self.name)
            own = [f"-D{compiler}", *[f"-D{arch}={ARCHITECTURE}"] * (language == "device")]
            words += [*own * (self.name != "cuda"), "-include", self.sdk.device_prelude]
            words += self.tree.once(_ASSEMBLY, self._escaped_registers)
        return [*words, *self.sdk.flags]

    def _escaped_registers(self) -> list[str]:
        """nvcc takes `%laneid` in assembly, where clang wants `%%laneid`."""

        def escape(statement: re.Match[str]) -> str:
            return re.sub(r"(?<!%)%(?=[a-z_]{2})", "%%", statement[0])

        paths = (path for path in self.tree.sources() if "asm" in self.tree.text(path))
        return self._replaced({p: _ASSEMBLY.sub(escape, self.tree.text(p)) for p in paths})

    def _replaced(self, texts: Mapping[str, str]) -> list[str]:
        """The flags that have clang read these in place of the checkout's files."""
        words = []
        for path, text in texts.items():
            if text != self.tree.text(path):
                copy = scratch(self.tree) / digest(path, text)
                self.tree.once(copy, partial(copy.write_text, text))
                words += ["-Xclang", "-remap-file", "-Xclang", f"{self.tree.file(path)};{copy}"]
        return words

    def including(self, paths: Iterable[str]) -> str:
        return "".join(f'#include "{self.tree.file(p)}"\n' for p in paths if self.tree.has(p))

    def run(self, words: Sequence[str], text: str) -> Result:
        done = clang(find_clang(), [*words, "-"], text)
        opened(self.tree).update(file for _, file in done.includes)
        return done

    def preprocess(
        self, language: str, paths: Sequence[str], variant: Variant | None = None
    ) -> Preprocessed:
        chosen = self.settled if variant is None else variant

        def make() -> Preprocessed:
            words = [*self.words_for(language), STANDARD, *chosen, "-E", "-dD"]
            return read_preprocessed(self.tree, self.run(words, self.including(paths)))

        return self.once((language, *paths, chosen), make)

    def own_view(self, variant: Variant | None = None) -> Preprocessed:
        """The profile's headers, as device code sees them."""
        paths = [SELECTOR, *self.shim, PRIMITIVES, *self.own_headers[1:]]
        return self.preprocess(self.device_language, paths, variant)

    def variants(self, paths: Iterable[str]) -> list[Variant]:
        """The settled macros, then other values of those that the files test but do not define."""
        return list(
            dict.fromkeys(
                (*self.settled, *each) for each in variants(self.tree, paths, self.usual_flags)
            )
        )

    @property
    def settled(self) -> Variant:
        """Values for an absent SDK's own macros that pass the guards in the vendor's headers."""

        def own(variant: Variant) -> set[str]:
            return set(self.own_view(variant).macros)

        def find() -> Variant:
            sdk_like = rf"(?i)-D(_|\w*VER|{self.name}|{self.sdk.vendor.prefix})"
            every = variants(self.tree, self.own_headers)
            tried = [each for each in every if all(re.match(sdk_like, flag) for flag in each)]
            if self.sdk.installed or len(tried) == 1 or not self.own_view(()).errors:
                return ()
            whole = (each for each in tried if own(each) >= own(()))
            return min(whole, key=lambda each: len(self.own_view(each).errors))

        return self.once("settled", find)

    def blame(self, error: Error, otherwise: str) -> tuple[Place, str]:
        """The first place in the checkout that has to do with it, and what to say there."""
        for file, line in error.places:
            if path := self.tree.named(file):
                return (path, line), error.message
        return (otherwise, 1), f"{error.message} (at {error.file}:{error.line})"

    def leftovers(self) -> dict[Place, str]:
        """Each `#error` that fires in the profile's headers, with its text."""
        found = {}
        for error in self.own_view().errors:
            path = self.tree.named(error.file)
            lines = self.tree.text(path).split("\n") if path and self.tree.has(path) else []
            if path and re.match(r"\s*#\s*error", "".join(lines[error.line - 1 : error.line])):
                found[path, error.line] = error.message
        return found

    def past_leftovers(self) -> list[str]:
        """The flags that let the other rules go on, as if those were removed."""
        texts: dict[str, str] = {}
        for path, number in self.leftovers():
            lines = texts.get(path, self.tree.text(path)).split("\n")
            lines[number - 1] = lines[number - 1].replace("error", "warning", 1)
            texts[path] = "\n".join(lines)
        return self._replaced(texts)

    def probe(
        self,
        language: str,
        paths: Sequence[str],
        probes: Mapping[str, str],
        variant: Variant,
        first: Mapping[str, str] | None = None,
    ) -> Probed:
        """Compile each line of `probes` after the headers. One that does not is left out.

        Those in `first` come before the headers, which then cannot change their meaning.
        """
        words = [*self.words_for(language), *self.past_leftovers(), STANDARD, *variant]
        names, errors = [*(first or {}), *probes], dict[str, Error]()

        def numbered(lines: Mapping[str, str]) -> str:
            kept = (name for name in lines if name not in errors)
            return "".join(f'#line {names.index(x) + 1} "{_PROBE}"\n{lines[x]}\n' for x in kept)

        while True:
            text = numbered(first or {}) + '#line 1 "headers"\n' + self.including(paths)
            done = self.run([*words, "-O2", *EMIT_IR], text + numbered(probes))
            if not done.errors:
                return Probed(Module(done.output), errors)
            known = len(errors)
            for error in done.errors:
                lines = [line for file, line in error.places if file == _PROBE]
                errors.setdefault(names[min(lines[0], len(names)) - 1] if lines else "", error)
            if "" in errors or len(errors) == known:
                return Probed(None, {"": done.errors[0], **errors})
