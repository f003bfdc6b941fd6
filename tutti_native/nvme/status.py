"""Completion statuses in words."""

import os

from tutti_native.errors import QualError

DO_NOT_RETRY = 0x4000
KERNEL_ERROR = 0x600  # plus an errno: a reserved type, for a command that has no status of its own
_CODE = 0x7FF  # status code type in bits 10:8, status code in 7:0

NAMES = {
    0x000: "success",
    0x001: "invalid opcode",
    0x002: "invalid field",
    0x003: "command id conflict",
    0x004: "data transfer error",
    0x005: "aborted by power loss",
    0x006: "internal error",
    0x007: "abort requested",
    0x008: "aborted by queue deletion",
    0x00B: "invalid namespace or format",
    0x00C: "command sequence error",
    0x00D: "invalid SGL segment descriptor",
    0x00E: "invalid number of SGL descriptors",
    0x00F: "invalid SGL data length",
    0x011: "invalid SGL descriptor type",
    0x013: "invalid PRP offset",
    0x020: "namespace is write protected",
    0x080: "LBA out of range",
    0x081: "capacity exceeded",
    0x082: "namespace not ready",
    0x083: "reservation conflict",
    0x100: "invalid completion queue",
    0x101: "invalid queue id",
    0x102: "invalid queue size",
    0x108: "invalid interrupt vector",
    0x109: "invalid log page",
    0x10C: "invalid queue deletion",
    0x182: "write to a read-only range",
    0x280: "write fault",
    0x281: "unrecovered read error",
    0x282: "guard check error",
    0x283: "application tag check error",
    0x284: "reference tag check error",
    0x285: "compare failure",
    0x286: "access denied",
    0x287: "deallocated or unwritten block",
}
_TYPES = {0: "generic", 1: "command-specific", 2: "media", 3: "path", 7: "vendor-specific"}


def describe(status: int) -> str:
    """`status` is a completion's dword 3, bits 31:17: no phase bit."""
    code = status & _CODE
    name = NAMES.get(code) or f"{_TYPES.get(code >> 8, 'reserved')} status {code & 0xFF:#04x}"
    return f"{name} ({status:#06x}{', do not retry' if status & DO_NOT_RETRY else ''})"


class NvmeError(QualError):
    """The controller failed a command. `code` is `status` without the retry and log hints."""

    def __init__(self, what: str, status: int) -> None:
        super().__init__(what, status)
        self.what, self.status, self.code = what, status, status & _CODE

    def __str__(self) -> str:
        if self.status & ~0xFF == KERNEL_ERROR:
            return f"{self.what}: the kernel answered {os.strerror(self.status & 0xFF)}"
        return f"{self.what}: the controller answered {describe(self.status)}"
