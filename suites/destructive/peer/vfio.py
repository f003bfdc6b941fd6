"""A BAR of the VM's stand-in GPU, exported as a dma-buf by the kernel's vfio-pci."""

import fcntl
import mmap
import os
import struct
from contextlib import ExitStack
from pathlib import Path

from tutti_native.errors import SetupError
from tutti_native.pci import Bdf
from tutti_native.process import run
from tutti_native.resource import DmaBuf, Resource
from tutti_native.snvme import raw
from tutti_native.standin import MODULE

# From linux/vfio.h.
_SET_IOMMU, _SET_CONTAINER, _GET_DEVICE, _REGION_INFO, _FEATURE = (
    ord(";") << 8 | 100 + number for number in (2, 4, 6, 8, 17)
)
_TYPE1, _GET_DMA_BUF = 3, 1 << 16 | 11
_BAR, _CONFIG = 2, 7  # regions
_COMMAND, _MEMORY_ENABLE = 4, 2  # in configuration space
_DRIVERS = Path("/sys/bus/pci/drivers")


class VfioGpu(Resource):
    """Takes the function from the stand-in's driver, and gives it back. It takes no other."""

    def __init__(self, bdf: Bdf) -> None:
        group = (bdf.sysfs / "iommu_group").resolve()
        members = [each.name for each in group.glob("devices/*")]
        if bdf.driver() != MODULE or members != [str(bdf)]:
            raise SetupError(f"{bdf} is not a stand-in GPU that is alone in its IOMMU group.")
        with ExitStack() as self._undo:
            self._rebind(bdf)
            container, node = self._open("/dev/vfio/vfio"), self._open(f"/dev/vfio/{group.name}")
            fcntl.ioctl(node, _SET_CONTAINER, struct.pack("i", container))
            fcntl.ioctl(container, _SET_IOMMU, _TYPE1)
            self._fd: int = fcntl.ioctl(node, _GET_DEVICE, bytearray(f"{bdf}\0".encode()))
            self._undo.callback(os.close, self._fd)
            self.set_memory(enabled=True)
            self._undo = self._undo.pop_all()

    def _rebind(self, bdf: Bdf) -> None:
        # The guest's IOMMU remaps no interrupts, and this function raises none.
        run(["modprobe", "vfio_iommu_type1", "allow_unsafe_interrupts=1"], timeout=120)
        run(["modprobe", "vfio-pci", "disable_idle_d3=1"], timeout=120)
        for path, text, undo, old in (
            (_DRIVERS / MODULE / "unbind", str(bdf), _DRIVERS / MODULE / "bind", str(bdf)),
            (bdf.sysfs / "driver_override", "vfio-pci", bdf.sysfs / "driver_override", "\n"),
            (_DRIVERS / "vfio-pci/bind", str(bdf), _DRIVERS / "vfio-pci/unbind", str(bdf)),
        ):
            path.write_text(text)
            self._undo.callback(undo.write_text, old)

    def _open(self, path: str) -> int:
        return self._undo.enter_context(raw.Node(path)).fd

    def _start_of(self, region: int) -> int:
        answer = fcntl.ioctl(self._fd, _REGION_INFO, struct.pack("4I2Q", 32, 0, region, 0, 0, 0))
        return int(struct.unpack("4I2Q", answer)[-1])

    def set_memory(self, *, enabled: bool) -> None:
        """Turning the function's memory off makes vfio-pci take every dma-buf back."""
        command = struct.pack("<H", _MEMORY_ENABLE * enabled)
        os.pwrite(self._fd, command, self._start_of(_CONFIG) + _COMMAND)

    def address_of(self, offset: int, size: int) -> int:
        """Map a range of the BAR for the CPU."""
        access = mmap.PROT_READ | mmap.PROT_WRITE
        address = raw.mmap(size, access, mmap.MAP_SHARED, self._fd, self._start_of(_BAR) + offset)
        self._undo.callback(raw.munmap, address, size)
        return address

    def export(self, offset: int, size: int) -> DmaBuf:
        request = struct.pack(
            "6I2Q", 40, _GET_DMA_BUF, _BAR, os.O_RDWR | os.O_CLOEXEC, 0, 1, offset, size
        )
        return DmaBuf(fcntl.ioctl(self._fd, _FEATURE, bytearray(request)), 0)

    def close(self) -> None:
        self._undo.close()
