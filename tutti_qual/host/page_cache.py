"""Whether anything at all has a disk open, be it a process or the kernel itself.

Linux shows no count of a disk's openers. But it empties the disk's page cache at the last close
(blkdev_put_whole in block/bdev.c), so a page that outlives our close shows another opener.
"""

import ctypes
import mmap
import os

from tutti_qual.host.drives import BlockDevice

_libc = ctypes.CDLL(None, use_errno=True)


def is_open_elsewhere(disk: BlockDevice) -> bool:
    """True also if one of its partitions is open. Reads two pages, and raises OSError."""
    # Two, far apart, because a holder's direct write drops the pages that it covers.
    offsets = (0, (disk.size_bytes - 1) // mmap.PAGESIZE * mmap.PAGESIZE)
    with open(disk.path, "rb", buffering=0) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)  # no read-ahead
        for offset in offsets:
            os.pread(file.fileno(), 1, offset)
    with open(disk.path, "rb", buffering=0) as file:
        return any(_is_cached(file.fileno(), offset) for offset in offsets)


def _is_cached(fd: int, offset: int) -> bool:
    resident = ctypes.c_ubyte()
    # A private mapping, because ctypes gives the address only of what can be written.
    with mmap.mmap(fd, mmap.PAGESIZE, access=mmap.ACCESS_COPY, offset=offset) as page:
        address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(page)))
        if _libc.mincore(address, ctypes.c_size_t(mmap.PAGESIZE), ctypes.byref(resident)):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return bool(resident.value & 1)
