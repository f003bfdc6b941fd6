"""Asking a controller about itself, through the kernel driver that has it."""

import array
import fcntl
import os
import struct
from pathlib import Path
from typing import TypeVar

from tutti_native.nvme import identify, logs, ocp
from tutti_native.nvme.identify import ERROR_ENTRY_SIZE, SmartLog
from tutti_native.nvme.status import NvmeError

_ADMIN_IOCTL = 0xC0484E41  # NVME_IOCTL_ADMIN_CMD
# struct nvme_passthru_cmd: opcode, nsid, addr, data_len, cdw10, cdw11, cdw14, timeout_ms, result
_PASSTHRU = struct.Struct("=B3xI16xQ4xIII8xI4xII")
_GET_LOG_PAGE, _IDENTIFY, _GET_FEATURES, _SELF_TEST = 0x02, 0x06, 0x0A, 0x14
_ALL_NAMESPACES = 0xFFFFFFFF
_DESCRIPTORS, _UUID_LIST = 0x03, 0x17
_VERSION, _COMMAND_SET_DESCRIPTOR = slice(80, 84), 4
_INVALID_NAMESPACE = 0x00B
_NO_SUCH_LOG = (0x002, 0x109)  # invalid field, invalid log page
_SELF_TEST_IN_PROGRESS = 0x11D
_Ocp = TypeVar("_Ocp", bound=ocp.OcpPage)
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
    """Admin commands that change no data, through a controller node such as /dev/nvme0.

    A timeout of 0 leaves the driver's own in force. A shorter one could reset a busy drive.
    """

    def __init__(self, node: Path, timeout_ms: int = 30_000) -> None:
        self.node, self._timeout_ms = node, timeout_ms
        self._abilities: logs.Abilities | None = None

    def _ask(
        self, opcode: int, cdw10: int, size: int = 0, nsid: int = 0, cdw14: int = 0, cdw11: int = 0
    ) -> tuple[int, bytes]:
        data = array.array("B", bytes(size))
        address = data.buffer_info()[0] if size else 0
        fields = opcode, nsid, address, size, cdw10, cdw11, cdw14, self._timeout_ms, 0
        command = bytearray(_PASSTHRU.pack(*fields))
        fd = os.open(self.node, os.O_RDONLY)
        try:
            status = fcntl.ioctl(fd, _ADMIN_IOCTL, command)
        finally:
            os.close(fd)
        if status:
            raise NvmeError(f"admin opcode {opcode:#04x} on {self.node}", status)
        return _PASSTHRU.unpack(command)[-1], data.tobytes()

    def _identify(self, kind: int = 1) -> bytes:
        """A page of Identify that is about no one namespace; by default, the controller's."""
        return self._ask(_IDENTIFY, kind, 4096)[1]

    def identity(self) -> identify.Controller:
        return identify.Controller.parse(self._identify())

    def may_have_another_port(self) -> bool:
        return bool(self._identify()[_CMIC] & _SEVERAL_CONTROLLERS)

    def active_namespaces(self) -> set[int]:
        try:
            page = self._identify(2)
        except NvmeError:  # NVMe 1.0 has no such list
            return set(
                filter(self._has_blocks, range(1, min(self.identity().namespaces, 1024) + 1))
            )
        return set(struct.unpack("<1024I", page)) - {0}

    def _has_blocks(self, nsid: int) -> bool:
        try:
            return bool(self.namespace(nsid).blocks)
        except NvmeError as error:
            if error.code != _INVALID_NAMESPACE:
                raise
            return False

    def command_set(self, nsid: int) -> int:
        """0 is NVM, the only one before NVMe 1.4. Some older drives hang on this question."""
        if int.from_bytes(self._identify()[_VERSION], "little") < 0x10400:
            return 0
        try:
            page, at = self._ask(_IDENTIFY, _DESCRIPTORS, 4096, nsid)[1], 0
        except NvmeError:  # a drive with other command sets must answer
            return 0
        while at + 4 < len(page) and page[at + 1]:
            if page[at] == _COMMAND_SET_DESCRIPTOR:
                return page[at + 4]
            at += 4 + page[at + 1]
        return 0

    def namespace(self, nsid: int) -> identify.Namespace:
        return identify.Namespace.parse(self.namespace_page(nsid))

    def namespace_page(self, nsid: int) -> bytes:
        """Identify Namespace, as the drive gives it."""
        return self._ask(_IDENTIFY, 0, 4096, nsid)[1]

    def abilities(self) -> logs.Abilities:
        """Identify Controller, as it was when this object first asked."""
        self._abilities = self._abilities or logs.Abilities.of(self._identify())
        return self._abilities

    def _log(self, number: int, size: int) -> bytes:
        log = number | (size // 4 - 1) << 16
        try:
            return self._ask(_GET_LOG_PAGE, log | _RETAIN_EVENT, size, _ALL_NAMESPACES)[1]
        except NvmeError:  # the bit is reserved before NVMe 1.3
            return self._ask(_GET_LOG_PAGE, log, size, _ALL_NAMESPACES)[1]

    def _log_if_any(self, number: int, size: int) -> bytes | None:
        try:
            return self._log(number, size)
        except NvmeError as error:
            if error.code not in _NO_SUCH_LOG:
                raise
            return None

    def smart(self) -> logs.Smart:
        return logs.Smart.of(self._log(0x02, logs.Smart.SIZE))

    def error_log(self) -> logs.ErrorLog | None:
        """The newest 64 entries at most, which any drive can send at once."""
        entries = min(self.abilities().last_error_entry + 1, 64)
        page = self._log_if_any(0x01, entries * ERROR_ENTRY_SIZE)
        return logs.ErrorLog.of(page) if page else None

    def firmware_slots(self) -> logs.FirmwareSlots | None:
        page = self._log_if_any(0x03, logs.FirmwareSlots.SIZE)
        return logs.FirmwareSlots.of(page) if page else None

    def self_tests(self) -> logs.SelfTestLog | None:
        if not self.abilities().has_self_test:
            return None
        return logs.SelfTestLog.of(self._log(0x06, logs.SelfTestLog.SIZE))

    def start_short_self_test(self) -> bool:
        """False if one is running already, which the drive then carries on with."""
        try:
            self._ask(_SELF_TEST, 1, 0, _ALL_NAMESPACES)
        except NvmeError as error:
            if error.code != _SELF_TEST_IN_PROGRESS:
                raise
            return False
        return True

    def extended_health(self) -> ocp.ExtendedHealth | None:
        """OCP's log C0h, where the drive has it."""
        return self._ocp(ocp.ExtendedHealth)

    def latency_monitor(self) -> ocp.LatencyMonitor | None:
        """OCP's log C3h, where the drive has it."""
        return self._ocp(ocp.LatencyMonitor)

    def _ocp(self, kind: type[_Ocp]) -> _Ocp | None:
        log, index = kind.LOG | _RETAIN_EVENT | (kind.SIZE // 4 - 1) << 16, self._ocp_index()
        try:
            page = kind.of(self._ask(_GET_LOG_PAGE, log, kind.SIZE, _ALL_NAMESPACES, index)[1])
        except NvmeError:  # a vendor's own log of that number may be refused in any way
            return None
        return page if page.guid == kind.GUID else None

    def _ocp_index(self) -> int:
        """A drive with several sets of vendor logs picks one by its place in the UUID list."""
        if not self.abilities().has_uuid_list:
            return 0
        try:
            page = self._identify(_UUID_LIST)
        except NvmeError:
            return 0
        return next((n for n in range(1, 128) if page[32 * n + 16 : 32 * n + 32] == ocp.UUID), 0)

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
