"""The controller seen past the module: through its ordinary NVMe node, and PCI config space."""

import fcntl
import os
import struct
from pathlib import Path

import pytest

from tutti_native.nvme import identify
from tutti_native.nvme.commands import IDENTIFY_SIZE, AdminOpcode
from tutti_native.pci import Bdf
from tutti_native.snvme import HostBuffer

from ...safe.conformance import expect

_ADMIN_CMD, _RESET = 0xC0484E41, 0x4E44  # NVME_IOCTL_ADMIN_CMD and NVME_IOCTL_RESET
# struct nvme_passthru_cmd: opcode, nsid, addr, data_len, cdw10, cdw11
_PASSTHRU = struct.Struct("=B3xI16xQ4xIII24x")
_MSIX = 0x11


def sysfs_entry(bdf: Bdf) -> Path:
    """/sys/class/snvme/snvmeX of a bound drive."""
    entries = Path("/sys/class/snvme").glob("snvme*")
    found = [x for x in entries if (x / "address").read_text().strip() == str(bdf)]
    expect.equal(f"the number of controllers at {bdf} in /sys/class/snvme", len(found), 1)
    return found[0]


def msix_vectors(bdf: Bdf) -> int:
    with open(bdf.sysfs / "config", "rb", 0) as file:
        config = file.read(256)
    at = config[0x34]
    for _ in range(48):  # as many capabilities as fit
        if at and config[at] == _MSIX:
            return (int.from_bytes(config[at + 2 : at + 4], "little") & 0x7FF) + 1
        at = at and config[at + 1]
    pytest.skip(f"{bdf} has no MSI-X, which the queue budget is defined by")


class Passthrough:
    """Admin commands through /dev/nvmeX or /dev/snvmeX, which the module does not interpret."""

    def __init__(self, node: Path) -> None:
        self.node = node

    @classmethod
    def of(cls, bdf: Bdf) -> "Passthrough":
        return cls(Path("/dev", sysfs_entry(bdf).name))

    def send(
        self, opcode: int, cdw10: int, cdw11: int = 0, nsid: int = 0, data: HostBuffer | None = None
    ) -> int:
        """Returns the NVMe status."""
        address, size = (data.address, data.size) if data else (0, 0)
        return self._ioctl(_ADMIN_CMD, _PASSTHRU.pack(opcode, nsid, address, size, cdw10, cdw11))

    def reset(self) -> None:
        self._ioctl(_RESET, b"\0")

    def _ioctl(self, number: int, argument: bytes) -> int:
        fd = os.open(self.node, os.O_RDWR)
        try:
            return int(fcntl.ioctl(fd, number, bytearray(argument)))
        finally:
            os.close(fd)

    def _identify(self, structure: int, nsid: int) -> bytes:
        with HostBuffer(IDENTIFY_SIZE) as data:
            status = self.send(AdminOpcode.IDENTIFY, structure, nsid=nsid, data=data)
            expect.equal(f"the status of Identify on {self.node}", hex(status), "0x0")
            return bytes(data.view)

    def controller(self) -> identify.Controller:
        return identify.Controller.parse(self._identify(1, 0))

    def namespace(self) -> identify.Namespace:
        return identify.Namespace.parse(self._identify(0, 1))

    def create_stray(self, opcode: int, qid: int, memory: HostBuffer, cqid: int = 0) -> None:
        """Make a two-entry queue that the module does not know of. It is never rung."""
        try:
            status = self.send(opcode, 1 << 16 | qid, cqid << 16 | 1, data=memory)
        except PermissionError:
            pytest.skip("this snvme lets nothing create a queue behind its back")
        expect.equal(f"the status of creating queue {qid} on {self.node}", hex(status), "0x0")

    def delete_stray(self, opcode: int, qid: int) -> bool:
        """Whether the controller still had the queue."""
        try:
            return self.send(opcode, qid) == 0
        except OSError:  # the module is resetting the controller, or has given it up
            return False
