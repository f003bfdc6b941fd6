"""Memory that a kernel can address."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from tutti_native.accel._accel import ffi
from tutti_native.accel.runtime import address_of, pointer
from tutti_native.resource import Resource

if TYPE_CHECKING:
    from tutti_native.accel.accelerator import Accelerator


class Buffer(Resource):
    """`size` bytes at the device's `address`. The CPU sees host memory at `host_address`.

    Made directly, it only names memory that someone else owns. `read`, `write` and `fill`
    finish before they return, and do not wait for other streams.
    """

    def __init__(
        self,
        accel: "Accelerator",
        address: int,
        size: int,
        host_address: int | None = None,
        release: Callable[[], None] | None = None,
    ) -> None:
        self._accel, self._address, self.size = accel, address, size
        self.host_address = host_address
        self._release = release
        self._whole = self
        self._closed = False
        if release:
            accel.own(self)

    def _require_open(self) -> None:
        if self._closed or self._whole._closed:
            raise ValueError("the buffer is closed")

    @property
    def address(self) -> int:
        self._require_open()
        return self._address

    @property
    def view(self) -> memoryview:
        """Host memory, in place. The view must not be used once the buffer is closed."""
        self._require_open()
        if self.host_address is None:
            raise ValueError("device memory has no view: use read() and write()")
        return memoryview(ffi.buffer(pointer(self.host_address), self.size))

    def part(self, offset: int, size: int | None = None) -> "Buffer":
        """A range of this buffer; by default, all from `offset` on."""
        size = self.size - offset if size is None else size
        if offset < 0 or size < 0 or offset + size > self.size:
            raise ValueError(f"{size} bytes at {offset} do not fit a buffer of {self.size}")
        host = None if self.host_address is None else self.host_address + offset
        part = Buffer(self._accel, self.address + offset, size, host)
        part._whole = self._whole
        return part

    def read(self, offset: int = 0, size: int | None = None) -> bytes:
        part = self.part(offset, size)
        if part.host_address is not None:
            return bytes(part.view)
        landing = ffi.new("char[]", part.size)
        self._accel.copy_now(address_of(landing), part.address, part.size, landing)
        return bytes(ffi.buffer(landing))

    def write(self, data: bytes | bytearray | memoryview, offset: int = 0) -> None:
        source = ffi.from_buffer(data)
        part = self.part(offset, len(source))
        if part.host_address is not None:
            ffi.memmove(pointer(part.host_address), source, part.size)
        else:
            self._accel.copy_now(part.address, address_of(source), part.size, source)

    def fill(self, byte: int = 0) -> None:
        if self.host_address is not None:
            self.write(bytes([byte]) * self.size)
        else:
            self._accel.copy_stream.fill(self, byte)
            self._accel.copy_stream.synchronize(what="a fill")

    def close(self) -> None:
        """Release the memory. On every profile this waits for running kernels."""
        if self._closed:
            return
        if self._release:
            self._accel.synchronize()
            self._accel.disown(self)
        self._closed = True
        if self._release:
            self._release()
