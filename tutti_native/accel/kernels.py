"""Loaded device code, and launching it."""

import struct
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tutti_native.accel._accel import ffi
from tutti_native.accel.memory import Buffer
from tutti_native.accel.streams import Stream
from tutti_native.resource import Resource

if TYPE_CHECKING:
    from tutti_native.accel.accelerator import Accelerator

# A Buffer is a pointer, None a null pointer, and bytes any value: u32(), u64() or a struct.
Argument = Buffer | bytes | None


def u32(value: int) -> bytes:
    return struct.pack("<I", value)


def u64(value: int) -> bytes:
    """A 64-bit number or a raw address."""
    return struct.pack("<Q", value)


def _encode(argument: Argument) -> bytes:
    if isinstance(argument, bytes):
        return argument
    if argument is None or isinstance(argument, Buffer):
        return u64(argument.address if argument else 0)
    raise TypeError(f"{argument!r} has no size as a kernel argument: wrap it in u32() or u64()")


class Kernel:
    """One entry point of a module."""

    def __init__(
        self, accel: "Accelerator", module: "Module", name: str, count: int | None
    ) -> None:
        self._accel, self.module, self.name = accel, module, name
        self.handle = accel.create("ModuleGetFunction", module.handle, name.encode())
        self._sizes = self._parameter_sizes(count)

    def _parameter_sizes(self, count: int | None) -> list[int] | None:
        # Asking until the call fails would need no count, but sanitizers report that failure.
        if count is None or not self._accel.runtime.symbol("FuncGetParamInfo"):
            return None
        offset, sizes = ffi.new("size_t *"), ffi.new("size_t[]", count)
        for index in range(count):
            if self._accel.status("FuncGetParamInfo", self.handle, index, offset, sizes + index):
                return None
        return list(sizes)

    def launch(
        self, stream: Stream, blocks: int, threads: int, *arguments: Argument, shared_bytes: int = 0
    ) -> None:
        """Queue `blocks` blocks of `threads` threads, and return at once."""
        values = [_encode(argument) for argument in arguments]
        sizes = [len(value) for value in values]
        if self._sizes is not None and sizes != self._sizes:
            raise TypeError(f"{self.name} takes arguments of {self._sizes} bytes, not {sizes}")
        if self.module.handle is None:
            raise ValueError(f"the module of {self.name} is closed")
        copies = [ffi.new("char[]", value) for value in values]
        shape = (blocks, 1, 1, threads, 1, 1, shared_bytes)
        pointers = ffi.new("void *[]", copies)
        self._accel.call(
            "ModuleLaunchKernel", self.handle, *shape, stream.handle, pointers, ffi.NULL
        )

    def run(self, blocks: int, threads: int, *arguments: Argument, shared_bytes: int = 0) -> None:
        """Launch on a stream of its own and wait."""
        stream = self._accel.stream()
        self.launch(stream, blocks, threads, *arguments, shared_bytes=shared_bytes)
        stream.synchronize(what=f"the kernel {self.name}")
        stream.close()


class Module(Resource):
    """`module[name]` is a kernel. Those in `names` are loaded now, not behind a running one.

    If `names` maps each to its parameter count, launches have their argument sizes checked.
    """

    def __init__(self, accel: "Accelerator", image: Path | bytes, names: Iterable[str]) -> None:
        self._image = ffi.new("char[]", image if isinstance(image, bytes) else image.read_bytes())
        self._accel = accel
        self.handle: Any = accel.create("ModuleLoadData", self._image)
        accel.own(self)
        counts = names if isinstance(names, Mapping) else {}
        self._kernels = {name: Kernel(accel, self, name, counts.get(name)) for name in names}

    def __getitem__(self, name: str) -> Kernel:
        if name not in self._kernels:
            raise KeyError(f"the module has no kernel {name}, only {', '.join(self._kernels)}")
        return self._kernels[name]

    def close(self) -> None:
        if self.handle is not None:
            self._accel.synchronize()
            handle, self.handle = self.handle, None
            self._accel.disown(self)
            self._accel.call("ModuleUnload", handle)
