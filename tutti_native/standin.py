"""The VM's stand-in GPU: a PCI BAR whose driver exports both vendors' peer-memory calls."""

import mmap
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from tutti_native.nvme.region import PlainRegion, view
from tutti_native.resource import DmaBuf, Resource
from tutti_native.snvme import abi, raw
from tutti_native.snvme.abi import DEVICE_PAGE, IN, OUT
from tutti_native.snvme.memory import round_up

MODULE = "tutti_standin_gpu"
PATH = f"/dev/{MODULE}"

# As in kernel_module/standin/standin_uapi.h, where every field is a u64.
ALLOC = abi.number(IN | OUT, ord("G"), 1, 24)
REVOKE = abi.number(IN, ord("G"), 2, 8)
FREE = abi.number(IN, ord("G"), 3, 8)
COUNTERS = abi.number(OUT, ord("G"), 4, 48)
LEFT_MAPPED = abi.number(OUT, ord("G"), 5, 8)
EXPORT = abi.number(IN | OUT, ord("G"), 6, 24)

# The version of NVIDIA's page tables, by the drivers that report it. The newer is the default.
TABLE_VERSIONS = {"before580": 0x00010002, "from580": 0x00020000}
_TABLE_VERSION = Path("/sys/module", MODULE, "parameters/table_version")


class Counters(NamedTuple):
    """For the whole driver, not one open file."""

    allocations: int
    pins: int
    dma_mappings: int  # the MetaX interface makes none
    take_backs: int  # since load
    misuse: int  # since load: calls at which the vendor's driver would warn, hang or crash
    bar_size: int


class ExportFault(IntEnum):
    """What an exported dma-buf does wrong."""

    SOUND = 0
    IN_HOST_MEMORY = 1
    LAST_IN_HOST_MEMORY = 2
    IN_PIECES = 3
    PIN_FAILS = 4
    MAP_FAILS = 5


@contextmanager
def table_version(version: int) -> Iterator[None]:
    """Meanwhile, new page tables carry this version."""
    before = _TABLE_VERSION.read_text()
    _TABLE_VERSION.write_text(str(version))
    try:
        yield
    finally:
        _TABLE_VERSION.write_text(before)


class StandinMemory(Resource):
    """Zeroed device memory. `address` is the device pointer, and the CPU can reach it too."""

    def __init__(self, gpu: "StandinGpu", size: int) -> None:
        if size <= 0:
            raise ValueError(f"device memory needs a positive size, not {size}")
        self.size = round_up(size, DEVICE_PAGE)
        self._send = gpu.send
        _, self._handle, self.physical = self._send(ALLOC, self.size, 0, 0)
        try:
            prot = mmap.PROT_READ | mmap.PROT_WRITE
            self.address = raw.mmap(self.size, prot, mmap.MAP_SHARED, gpu.fd, self._handle)
        except BaseException:
            self._send(FREE, self._handle)
            raise
        self.view[:] = bytes(self.size)

    @property
    def pages(self) -> int:
        return self.size // DEVICE_PAGE

    @property
    def view(self) -> memoryview:
        """The bytes, writable. A view must not be used after `close`."""
        if not self.address:
            raise ValueError("the device memory is freed")
        return view(PlainRegion(self.address, self.size, DEVICE_PAGE, ()))

    def revoke(self) -> None:
        """Take the memory back from every pin but a persistent one. The CPU can still read it."""
        self._send(REVOKE, self._handle)

    def close(self) -> None:
        address, self.address = self.address, 0
        if address:
            try:
                self._send(FREE, self._handle)
            finally:
                raw.munmap(address, self.size)


class StandinGpu(raw.Node):
    """An open file of the stand-in. Closing it frees, and so takes back, all its memory."""

    def __init__(self) -> None:
        super().__init__(PATH)
        self._memory: list[StandinMemory] = []

    def allocate(self, size: int = DEVICE_PAGE) -> StandinMemory:
        self._memory.append(StandinMemory(self, size))
        return self._memory[-1]

    def export(self, address: int, fault: ExportFault = ExportFault.SOUND) -> DmaBuf:
        argument = array("Q", (address, fault, 0))
        result = self.ioctl(EXPORT, argument.buffer_info()[0])
        if result.errno:
            result.check(f"exporting {address:#x} from {self.path}")
        return DmaBuf(result.value, argument[2])

    def counters(self) -> Counters:
        return Counters(*self.send(COUNTERS, *[0] * len(Counters._fields)))

    def left_mapped(self) -> int:
        """Since load: DMA mappings that a client never unmapped, and that went with its put."""
        return self.send(LEFT_MAPPED, 0)[0]

    def send(self, number: int, *fields: int) -> tuple[int, ...]:
        """One ioctl. Returns its argument's fields as the driver left them."""
        argument = array("Q", fields)
        result = self.ioctl(number, argument.buffer_info()[0])
        result.check(f"ioctl {number:#x}{fields} on {self.path}")
        return tuple(argument)

    def close(self) -> None:
        try:
            while self._memory:
                self._memory.pop().close()
        finally:
            super().close()
