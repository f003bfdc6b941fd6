"""PTX to cubin with nvJitLink. It needs no GPU, and runs in a child so that it has a deadline."""

import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tutti_native.accel import CompileError, Compiler, ffi
from tutti_native.accel.detect import child_environment
from tutti_native.accel.library import Library, find_library
from tutti_native.accel.runtime import text_of
from tutti_native.accel.vendors import CUDA
from tutti_native.errors import QualError, SetupError
from tutti_native.process import run

CALLS = {
    "nvJitLinkCreate": "void **, uint32_t, char **",
    "nvJitLinkAddData": "void *, int, void *, size_t, char *",
    "nvJitLinkComplete": "void *",
    "nvJitLinkGetLinkedCubinSize": "void *, size_t *",
    "nvJitLinkGetLinkedCubin": "void *, void *",
    "nvJitLinkGetErrorLogSize": "void *, size_t *",
    "nvJitLinkGetErrorLog": "void *, char *",
}
VALUES = {"NVJITLINK_INPUT_PTX": 2}
_LIBRARIES = ("libnvJitLink.so.13", "libnvJitLink.so.12")
_NO_LIBRARY = 3  # the child's exit status
_TO_PTX = replace(CUDA, toolchain=replace(CUDA.toolchain, flags=("-ptx", "-arch={arch}")))


def compile_ptx(
    source: Path, arch: str, defines: Mapping[str, object] | None = None, *, linkable: bool = False
) -> Path:
    """PTX of a device source. With `linkable` it may call and export device functions."""
    return Compiler(_TO_PTX, arch).compile(source, defines, ["-rdc=true"] if linkable else [])


def link(
    ptx_files: Sequence[Path], arch: str, register_cap: int | None = None, timeout: float = 180
) -> bytes:
    """Compile and link PTX into a cubin for `arch`."""
    options = f"-arch={arch}" + (f" -maxrregcount={register_cap}" if register_cap else "")
    with tempfile.TemporaryDirectory() as scratch:
        cubin = Path(scratch, "cubin")
        command = [sys.executable, "-m", __name__, str(cubin), options, *map(str, ptx_files)]
        child = run(command, timeout=timeout, check=False, env=child_environment())
        if child.returncode == _NO_LIBRARY:
            raise SetupError(child.stderr.strip())
        if child.returncode:
            raise CompileError(f"nvJitLink ({options}) made no cubin: {child.stderr.strip()}")
        return cubin.read_bytes()


class _Linker:
    def __init__(self, library: Library, options: Sequence[str]) -> None:
        self._library = library
        words = [ffi.new("char[]", option.encode()) for option in options]
        made = ffi.new("void **")
        if code := self._function("nvJitLinkCreate")(made, len(words), ffi.new("char *[]", words)):
            raise CompileError(f"it refused its options with error {code}")
        self._handle = made[0]

    def _function(self, name: str) -> Any:
        # The first CUDA 12 releases export only versioned names.
        symbol = name if self._library.address(name) else f"__{name}_12_0"
        return self._library.function(symbol, CALLS[name])

    def _fetch(self, name: str) -> Any:
        size = ffi.new("size_t *")
        self._function(f"{name}Size")(self._handle, size)
        content = ffi.new("char[]", size[0] + 1)
        self._function(name)(self._handle, content)
        return content

    def _call(self, name: str, *arguments: Any) -> None:
        if code := self._function(name)(self._handle, *arguments):
            log = text_of(self._fetch("nvJitLinkGetErrorLog"))
            raise CompileError(f"{name} failed with {code}\n{log}")

    def add(self, path: Path) -> None:
        text = ffi.new("char[]", path.read_bytes())
        kind = VALUES["NVJITLINK_INPUT_PTX"]
        self._call("nvJitLinkAddData", kind, text, len(text), bytes(path))

    def cubin(self) -> bytes:
        self._call("nvJitLinkComplete")
        return bytes(ffi.buffer(self._fetch("nvJitLinkGetLinkedCubin")))[:-1]


def _main(output: str, options: str, *inputs: str) -> int:
    try:
        linker = _Linker(find_library(CUDA, _LIBRARIES), options.split())
        for name in inputs:
            linker.add(Path(name))
        Path(output).write_bytes(linker.cubin())
    except (QualError, OSError) as error:
        print(error, file=sys.stderr)
        return _NO_LIBRARY if isinstance(error, SetupError) else 1
    return 0


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
