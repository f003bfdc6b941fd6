"""Compiles device sources with a vendor's compiler, under a deadline, into the cache."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tutti_native.accel.library import sdk_roots
from tutti_native.accel.vendors import HOST, Vendor
from tutti_native.cache import cached, digest
from tutti_native.device import DEVICE_DIR
from tutti_native.errors import QualError, SetupError
from tutti_native.process import run, which

FLAGS_VARIABLE = "TUTTI_QUAL_DEVICE_FLAGS"
_PACKAGE_DIR = DEVICE_DIR.parent
_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)', re.MULTILINE)
_KERNEL = re.compile(r'extern\s+"C"\s+TUTTI_GLOBAL\s+void\s+(\w+)\s*\(([^)]*)')
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)


class CompileError(QualError):
    """The compiler rejected a device source or the primitives header."""


def kernels_in(source: Path) -> dict[str, int]:
    """Each `extern "C" TUTTI_GLOBAL void NAME(...)` of `source`, with its parameter count."""
    found = _KERNEL.findall(_COMMENT.sub(" ", source.read_text()))
    return {
        name: 0 if parameters.strip() in ("", "void") else parameters.count(",") + 1
        for name, parameters in found
    }


def find_compiler(vendor: Vendor) -> Path:
    programs = vendor.toolchain.programs
    in_sdk = [root / program for root in sdk_roots(vendor) for program in programs]
    on_path = [Path(found) for program in programs if (found := which(Path(program).name))]
    for path in in_sdk + on_path:
        if os.access(path, os.X_OK):
            return path
    hint = f", or set {vendor.root_variables[0]} to its SDK" if vendor.root_variables else ""
    raise SetupError(
        f"the {vendor.name} profile compiles its kernels with {Path(programs[0]).name}, "
        f"which was not found. Install it{hint}."
    )


def _contents(files: Sequence[Path], folders: Sequence[Path]) -> list[bytes]:
    """The text of `files` and of all they include from `folders`, under any condition."""
    texts: dict[Path, bytes] = {}
    pending = list(files)
    while pending:
        path = pending.pop().resolve()
        if path in texts:
            continue
        texts[path] = path.read_bytes()
        for name in map(os.fsdecode, _INCLUDE.findall(texts[path])):
            places = (folder / name for folder in (path.parent, *folders))
            pending += [place for place in places if place.is_file()][:1]
    return list(texts.values())


@dataclass(frozen=True)
class Compiler:
    """`primitives` replaces our header. Compiling needs no GPU, only `arch`."""

    vendor: Vendor
    arch: str = ""
    primitives: Path | None = None
    timeout: float = 180

    def compile(
        self,
        source: Path,
        defines: Mapping[str, object] | None = None,
        flags: Sequence[str] = (),
    ) -> Path:
        """The loadable image of `source`. It may include files beside it or in tutti_native/."""
        source, program = source.resolve(), find_compiler(self.vendor)
        headers = [self._primitives_file()] if self.primitives else []
        folders = [source.parent, DEVICE_DIR, _PACKAGE_DIR, *self._vendor_folders(headers)]
        words = [*self._flags(program), *(f"-D{k}={v}" for k, v in (defines or {}).items()), *flags]
        # The key names no file, so a guest or a second checkout finds the same image.
        stamp = program.stat()
        key = digest(
            f"{program.resolve()} {stamp.st_size} {int(stamp.st_mtime)} {len(headers)}",
            *words,
            *_contents([source, *headers], folders),
        )

        def fill(folder: Path) -> None:
            unit = folder / f"{source.stem}.cu"
            unit.write_text(self._unit(source, headers))
            links = self._linked(folders, folder)
            includes = [f"-I{path}" for path in (*links, ".")]
            self._run([str(program), *words, *includes, unit.name, "-o", "image"], folder, source)
            for link in links:
                (folder / link).unlink()

        return cached(f"device/{self.vendor.name}-{source.stem}-{key}", fill) / "image"

    def _primitives_file(self) -> Path:
        if not self.primitives or not self.primitives.is_file():
            raise SetupError(f"the primitives header {self.primitives} is not a file.")
        return self.primitives.resolve()

    @staticmethod
    def _vendor_folders(headers: Sequence[Path]) -> list[Path]:
        """Where a header inside a Tutti checkout finds <tutti/cuda_like.h>."""
        near = [parent / "include" for header in headers for parent in header.parents]
        return [header.parent for header in headers] + [
            folder for folder in near if (folder / "tutti").is_dir()
        ]

    @staticmethod
    def _linked(folders: Sequence[Path], build: Path) -> list[str]:
        """Plain names for the folders: nvcc and hipcc pass their arguments through a shell."""
        for index, folder in enumerate(folders):
            (build / f"include{index}").symlink_to(folder)
        return [f"include{index}" for index in range(len(folders))]

    def _unit(self, source: Path, headers: Sequence[Path]) -> str:
        lines = [f'#define TUTTI_PRIMITIVES_HEADER "include3/{path.name}"' for path in headers]
        lines.append(f'#include "include0/{source.name}"')
        if self.vendor is HOST:
            lines.append('#include "host_entry.h"')
            lines += [f"TUTTI_HOST_EXPORT({name})" for name in kernels_in(source)]
        return "\n".join([*lines, ""])

    def _flags(self, program: Path) -> list[str]:
        toolchain = self.vendor.toolchain
        root = program.parents[len(Path(toolchain.programs[0]).parts) - 1]
        own = [flag.format(arch=self.arch, root=root) for flag in toolchain.flags]
        if self.vendor is not HOST and FLAGS_VARIABLE in os.environ:
            own = os.environ[FLAGS_VARIABLE].split()
        elif toolchain.image_flags:
            own.append(self._image_flag(program))
        return [
            *own,
            "-std=c++17",
            "-O2",
            f"-DTUTTI_USE_{self.vendor.name.upper()}=1",
            f"-DTUTTI_LANE_MASK={toolchain.lane_mask}",
        ]

    def _image_flag(self, program: Path) -> str:
        candidates = self.vendor.toolchain.image_flags
        listed = run([program, "--help"], timeout=self.timeout, check=False).stdout
        for flag in candidates:
            if flag in listed:
                return flag
        raise SetupError(
            f"`{program} --help` lists none of {', '.join(candidates)}. Set {FLAGS_VARIABLE} "
            "to the flags that make it compile a source file into a loadable device image."
        )

    def _run(self, command: list[str], folder: Path, source: Path) -> None:
        environment = self.vendor.toolchain.environment
        result = run(command, timeout=self.timeout, check=False, cwd=folder, env=environment)
        if result.returncode or not (folder / "image").is_file():
            complaint = "\n".join((result.stdout + result.stderr).strip().splitlines()[:40])
            header = f" with {self.primitives}" if self.primitives else ""
            raise CompileError(f"{command[0]} made no image of {source}{header}:\n{complaint}")
