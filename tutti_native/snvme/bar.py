"""The controller's registers."""

import mmap

from tutti_native.resource import Resource
from tutti_native.snvme import raw
from tutti_native.snvme._snvme import lib


class Bar0(Resource):
    """A mapping of BAR0. It holds its open file, so close-time cleanup waits for this too."""

    def __init__(self, fd: int, size: int, *, writable: bool) -> None:
        prot = mmap.PROT_READ | (mmap.PROT_WRITE if writable else 0)
        self.address = raw.mmap(size, prot, mmap.MAP_SHARED, fd)
        self.size, self.writable = size, writable

    def at(self, offset: int) -> int:
        """The address of a 32-bit register, such as a doorbell."""
        if not self.address:
            raise ValueError("BAR0 is no longer mapped")
        if offset % 4 or not 0 <= offset <= self.size - 4:
            raise ValueError(f"{offset:#x} is not a register in {self.size:#x} bytes of BAR0")
        return self.address + offset

    def read32(self, offset: int) -> int:
        return int(lib.tq_read32(self.at(offset)))

    def read64(self, offset: int) -> int:
        return self.read32(offset) | self.read32(offset + 4) << 32

    def write32(self, offset: int, value: int) -> None:
        if not self.writable:
            raise ValueError("BAR0 is mapped read-only")
        lib.tq_write32(self.at(offset), value)

    def close(self) -> None:
        address, self.address = self.address, 0
        if address:
            raw.munmap(address, self.size)
