"""Host memory that is fit for DMA."""

import errno
import mmap

from tutti_native.resource import Resource
from tutti_native.snvme import raw
from tutti_native.snvme._snvme import ffi, lib
from tutti_native.snvme.abi import DEVICE_PAGE, HOST_PAGE
from tutti_native.snvme.errors import SnvmeError

HUGE_PAGE = 2 << 20
_MAP_FIXED, _MAP_HUGETLB, _MAP_HUGE_2MB = 0x10, 0x40000, 21 << 26
_MADV_COLLAPSE = 25
_READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE
_PRIVATE = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
_SHARED = mmap.MAP_SHARED | mmap.MAP_ANONYMOUS


def round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit


class HostBuffer(Resource):
    """Zeroed pages, followed by an inaccessible one.

    They start on a 64 KiB boundary, because some modules match an unmap address rounded down to
    64 KiB and would otherwise release a neighbour. A fork never makes them copy-on-write, which
    would part the process from the pages that the drive uses.

    With `huge`, they are reserved 2 MiB pages (`hugetlb` is then true) or, if none is free,
    transparent ones. The kernel may decline those, so check the bus addresses.
    """

    def __init__(self, size: int, *, huge: bool = False) -> None:
        if size <= 0:
            raise ValueError(f"a buffer needs a positive size, not {size}")
        alignment = HUGE_PAGE if huge else DEVICE_PAGE
        self.size = round_up(size, HUGE_PAGE if huge else HOST_PAGE)
        self.hugetlb = False
        self._span = self.size + alignment
        self._base = raw.mmap(self._span, 0, _PRIVATE)
        self.address = round_up(self._base, alignment)
        try:
            if huge:
                self._place_huge()
            else:
                self._place(_SHARED)
        except BaseException:
            self.close()
            raise

    def _place(self, flags: int) -> None:
        raw.mmap(self.size, _READ_WRITE, flags | _MAP_FIXED, at=self.address)

    def _place_huge(self) -> None:
        try:
            self._place(_SHARED | _MAP_HUGETLB | _MAP_HUGE_2MB)
            self.hugetlb = True
        except SnvmeError as error:
            if error.errno not in (errno.ENOMEM, errno.EINVAL, errno.EPERM, errno.ENOSYS):
                raise
            self._place(_PRIVATE)
            lib.tq_madvise(self.address, self.size, mmap.MADV_DONTFORK)
            lib.tq_madvise(self.address, self.size, mmap.MADV_HUGEPAGE)
            for offset in range(0, self.size, HUGE_PAGE):
                lib.tq_write32(self.address + offset, 0)
            # From Linux 6.1 this works even where transparent huge pages are set to `never`.
            lib.tq_madvise(self.address, self.size, _MADV_COLLAPSE)

    @property
    def pages(self) -> int:
        return self.size // HOST_PAGE

    @property
    def view(self) -> memoryview:
        """The bytes, writable. A view must not be used after `close`."""
        if not self._base:
            raise ValueError("the buffer is closed")
        return memoryview(ffi.buffer(ffi.cast("char *", self.address), self.size))

    def close(self) -> None:
        base, self._base = self._base, 0
        if base:
            raw.munmap(base, self._span)
