"""Bringing one namespace as near as it can come to never having been written, and no other."""

import errno
import fcntl
import os
import struct
from pathlib import Path

from tutti_native.direct import DirectFile
from tutti_native.errors import QualError
from tutti_native.nvme.status import NvmeError, describe
from tutti_qual.drive.guard import RefusalError
from tutti_qual.drive.health import Controller
from tutti_qual.drive.target import GuardedDrive
from tutti_qual.host.drives import BlockDevice

FORMAT_SECONDS = 3600  # OCP allows 10 s for each TB. A timeout makes the kernel reset the drive
_FORMAT = 0x80
_ALLOCATED_LIST = 0x10
_CMIC, _OACS, _UNVMCAP, _NN, _FNA = 76, 256, 296, 516, 524  # in Identify Controller
_FLBAS, _DPS = 26, 29  # in Identify Namespace
_CAN_FORMAT, _MANAGES_NAMESPACES = 1 << 1, 1 << 3
_FORMATS_ALL, _ERASES_ALL = 1 << 0, 1 << 1
_HAS_RELATIVES = 0b111  # several ports, several controllers, or it is a virtual function
_USER_DATA_ERASE = 1 << 9
# A drive that will not format, as against one that failed to: invalid opcode, invalid field,
# sequence error, operation denied, locked down, invalid format, access denied.
_DECLINED = (0x001, 0x002, 0x00C, 0x015, 0x023, 0x10A, 0x286)
_BLKDISCARD, _BLKZEROOUT = 0x1277, 0x127F


class Formatter(Controller):
    def all_namespaces(self) -> set[int] | None:
        """Those of the whole NVM subsystem, attached here or not. None if that is unknown."""
        identity = self._identify()
        if identity[_CMIC] & _HAS_RELATIVES:
            return None
        active = self.active_namespaces()
        if not identity[_OACS] & _MANAGES_NAMESPACES:
            return active if struct.unpack_from("<I", identity, _NN)[0] == len(active) else None
        try:
            return active | set(struct.unpack("<1024I", self._identify(_ALLOCATED_LIST))) - {0}
        except NvmeError:
            return None

    def has_other_capacity(self, nsid: int) -> bool:
        known = self.all_namespaces() or self.active_namespaces()
        return known != {nsid} or any(self._identify()[_UNVMCAP:][:16])

    def obstacle(self, nsid: int) -> str:
        """Why the namespace must not be formatted, or nothing."""
        identity = self._identify()
        if not identity[_OACS] & _CAN_FORMAT:
            return "the drive has no Format NVM"
        if identity[_FNA] & (_FORMATS_ALL | _ERASES_ALL) and self.all_namespaces() != {nsid}:
            return "this drive's Format NVM reaches every namespace, and it may have others"
        return ""

    def erase(self, nsid: int) -> str:
        """Format it as it is formatted now. Returns why that was not done, or nothing."""
        if obstacle := self.obstacle(nsid):
            return obstacle
        page = self.namespace_page(nsid)
        flbas, dps = page[_FLBAS], page[_DPS]
        # The format's number is split around the metadata setting in both places.
        kept = flbas & 0x1F | (dps & 0xF) << 5 | (flbas >> 5 & 3) << 12
        try:
            Formatter(self.node, FORMAT_SECONDS * 1000)._ask(
                _FORMAT, kept | _USER_DATA_ERASE, nsid=nsid
            )
        except NvmeError as error:
            if error.code not in _DECLINED:
                raise
            return f"the drive answered Format NVM with {describe(error.status)}"
        return ""


def purge(drive: GuardedDrive, margin: int) -> list[str]:
    """Erase the namespace that tests use. Returns the deviations from SNIA's purge.

    An erased block may read as anything, so `margin` bytes at each end are then zeroed: noise
    there could pass for a signature, and the guard would refuse the drive.
    """
    disk, nsid = _held(drive)
    controller, deviations = Formatter(drive.controller_node), []
    if obstacle := controller.erase(nsid):
        done = "was deallocated instead" if _discard(disk) else "was not purged at all"
        deviations.append(f"The namespace {done}, because {obstacle}.")
    after = drive.hold()
    if (after.nsid, *_geometry(after)) != (nsid, *_geometry(disk)):
        raise QualError(
            f"the purge changed the size or the format of {disk.path} on {drive.bdf}. "
            "Look at it with `nvme id-ns`, and tell the drive's vendor."
        )
    _zero_ends(after, margin)
    if controller.has_other_capacity(nsid):
        deviations.append(
            f"Namespace {nsid} is not the whole drive. The rest was neither purged nor filled, "
            "and the drive may have used it as spare room."
        )
    return deviations


def deallocate(drive: GuardedDrive, margin: int) -> None:
    """Tell the drive that it need not keep the namespace's data, so that it is quick again."""
    disk, _ = _held(drive)
    if _discard(disk):
        _zero_ends(disk, margin)


def _held(drive: GuardedDrive) -> tuple[BlockDevice, int]:
    disk = drive.hold()
    if disk.nsid is None or disk.nsid not in Controller(drive.controller_node).active_namespaces():
        raise RefusalError(
            drive.bdf, f"{disk.name} is not attached to it. Name the port that has that namespace."
        )
    return disk, disk.nsid


def _geometry(disk: BlockDevice) -> tuple[int, int]:
    return disk.size_bytes, disk.block_size


def _discard(disk: BlockDevice) -> bool:
    try:
        _over_range(disk.path, _BLKDISCARD, 0, disk.size_bytes)
    except OSError as error:
        if error.errno != errno.EOPNOTSUPP:
            raise
        return False
    return True


def _zero_ends(disk: BlockDevice, margin: int) -> None:
    size = min(margin, disk.size_bytes)
    for start in (0, disk.size_bytes - size):
        _over_range(disk.path, _BLKZEROOUT, start, size)


def _over_range(path: Path, request: int, start: int, size: int) -> None:
    with DirectFile(path, 1, os.O_RDWR) as disk:
        fcntl.ioctl(disk.fd, request, struct.pack("=QQ", start, size))
