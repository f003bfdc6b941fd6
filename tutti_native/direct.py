"""The kernel's view of a disk or a file, past the page cache: the witness for user-queue I/O."""

import fcntl
import mmap
import os
import struct
from typing import NamedTuple

from tutti_native import traffic
from tutti_native.errors import QualError
from tutti_native.nvme import pattern
from tutti_native.resource import Resource

_FS_IOC_FIEMAP = 0xC020660B
_FIEMAP, _EXTENT = struct.Struct("=QQIIII"), struct.Struct("=QQQ16xI12x")
_SYNC_FIRST = 1
_LAST, _MERGED = 0x1, 0x1000
_EXTENTS_PER_CALL = 16


class Extent(NamedTuple):
    """In bytes."""

    offset: int  # in the file
    physical: int  # on the filesystem's block device
    length: int


class DirectFile(Resource):
    """A block device or a file, opened with O_DIRECT and addressed in blocks."""

    def __init__(self, path: str | os.PathLike[str], block_size: int, flags: int = os.O_RDONLY):
        self.path, self.block_size = os.fspath(path), block_size
        self.fd = os.open(path, flags | os.O_DIRECT, 0o600)

    @property
    def blocks(self) -> int:
        return os.lseek(self.fd, 0, os.SEEK_END) // self.block_size

    def read(self, lba: int, blocks: int) -> bytes:
        with mmap.mmap(-1, blocks * self.block_size) as buffer:
            pattern.poison(buffer)
            self._whole(os.preadv(self.fd, [buffer], lba * self.block_size), len(buffer), lba)
            return buffer[:]

    def write_pattern(self, lba: int, blocks: int) -> int:
        """Write a new pattern, and return its write number."""
        write = pattern.new_write()
        with mmap.mmap(-1, blocks * self.block_size) as buffer:
            pattern.fill(buffer, lba, self.block_size, write)
            self._whole(os.pwrite(self.fd, buffer, lba * self.block_size), len(buffer), lba)
        return write

    def check_pattern(self, write: int, lba: int, blocks: int) -> None:
        pattern.check(self.read(lba, blocks), lba, self.block_size, write, f"read of {self.path}")

    def _whole(self, moved: int, wanted: int, lba: int) -> None:
        traffic.add(moved)
        if moved != wanted:
            raise QualError(f"{self.path} moved {moved} of {wanted} bytes at block {lba}")

    def extents(self) -> list[Extent]:
        """Where a file's data lies. Refuses any extent that is not plain, written data."""
        found: list[Extent] = []
        while True:
            start = found[-1].offset + found[-1].length if found else 0
            request = _FIEMAP.pack(start, 1 << 62, _SYNC_FIRST, 0, _EXTENTS_PER_CALL, 0)
            room = bytes(_EXTENT.size * _EXTENTS_PER_CALL)
            answer = fcntl.ioctl(self.fd, _FS_IOC_FIEMAP, request + room)
            count = _FIEMAP.unpack_from(answer)[3]
            if not count:
                return found
            entries = answer[_FIEMAP.size :][: count * _EXTENT.size]
            for *extent, flags in _EXTENT.iter_unpack(entries):
                if flags & ~(_LAST | _MERGED):
                    raise QualError(
                        f"{self.path} has an extent with flags {flags:#x} at byte {extent[0]}, "
                        "so its blocks on the disk are not the file's data"
                    )
                found.append(Extent(*extent))

    def close(self) -> None:
        fd, self.fd = self.fd, -1
        if fd >= 0:
            os.close(fd)
