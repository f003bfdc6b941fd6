"""Asking a controller about itself, through the kernel driver that has it."""

import array
import fcntl
import os
import struct
from pathlib import Path

from tutti_native.nvme import identify
from tutti_native.nvme.identify import SMART_SIZE, SmartLog
from tutti_native.nvme.status import NvmeError

_ADMIN_IOCTL = 0xC0484E41  # NVME_IOCTL_ADMIN_CMD
# struct nvme_passthru_cmd: opcode, nsid, addr, data_len, cdw10, timeout_ms, result
_PASSTHRU = struct.Struct("=B3xI16xQ4xII20xII")
_GET_LOG_PAGE, _IDENTIFY, _GET_FEATURES = 0x02, 0x06, 0x0A
_CMIC, _SEVERAL_CONTROLLERS = 76, 1 << 1
_RETAIN_EVENT = 1 << 15  # reading the log must not take a warning away from a monitor
_WARNINGS = (
    "spare capacity is below its threshold",
    "temperature is outside its thresholds",
    "reliability is degraded",
    "the media is read-only",
    "the volatile memory backup has failed",
    "the persistent memory region is read-only",
)


class Controller:
    """Read-only admin commands through a controller node such as /dev/nvme0.

    A timeout of 0 leaves the driver's own in force. A shorter one could reset a busy drive.
    """

    def __init__(self, node: Path, timeout_ms: int = 30_000) -> None:
        self.node, self._timeout_ms = node, timeout_ms

    def _ask(self, opcode: int, cdw10: int, size: int = 0, nsid: int = 0) -> tuple[int, bytes]:
        data = array.array("B", bytes(size))
        address = data.buffer_info()[0] if size else 0
        command = bytearray(_PASSTHRU.pack(opcode, nsid, address, size, cdw10, self._timeout_ms, 0))
        fd = os.open(self.node, os.O_RDONLY)
        try:
            status = fcntl.ioctl(fd, _ADMIN_IOCTL, command)
        finally:
            os.close(fd)
        if status:
            raise NvmeError(f"admin opcode {opcode:#04x} on {self.node}", status)
        return _PASSTHRU.unpack(command)[-1], data.tobytes()

    def identity(self) -> identify.Controller:
        return identify.Controller.parse(self._ask(_IDENTIFY, 1, 4096)[1])

    def may_have_another_port(self) -> bool:
        return bool(self._ask(_IDENTIFY, 1, 4096)[1][_CMIC] & _SEVERAL_CONTROLLERS)

    def active_namespaces(self) -> set[int]:
        try:
            page = self._ask(_IDENTIFY, 2, 4096)[1]
        except NvmeError:  # NVMe 1.0 has no such list, and the tests write to namespace 1
            return {1}
        return set(struct.unpack("<1024I", page)) - {0}

    def namespace(self, nsid: int) -> identify.Namespace:
        return identify.Namespace.parse(self._ask(_IDENTIFY, 0, 4096, nsid)[1])

    def smart(self) -> SmartLog:
        log = 0x02 | (SMART_SIZE // 4 - 1) << 16
        try:
            page = self._ask(_GET_LOG_PAGE, log | _RETAIN_EVENT, SMART_SIZE, 0xFFFFFFFF)[1]
        except NvmeError:  # the bit is reserved before NVMe 1.3
            page = self._ask(_GET_LOG_PAGE, log, SMART_SIZE, 0xFFFFFFFF)[1]
        return SmartLog.parse(page)

    @staticmethod
    def warnings(log: SmartLog) -> list[str]:
        """What the drive itself calls wrong."""
        names = dict(enumerate(_WARNINGS))
        raised = [bit for bit in range(8) if log.critical_warning >> bit & 1]
        return [names.get(bit, f"critical warning bit {bit} is set") for bit in raised]

    def granted_queues(self) -> int:
        """The I/O queue pairs that the controller has allocated (Number of Queues)."""
        result = self._ask(_GET_FEATURES, 0x07)[0]
        return min(result & 0xFFFF, result >> 16) + 1
