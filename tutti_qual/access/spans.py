"""Where on a scratch disk patterns go."""

from typing import Protocol

from tutti_native.direct import DirectFile
from tutti_qual.access.addresses import confusable

TUTTI_BASE_LBA = 2621440
# Signatures are sought in a disk's first megabytes, and some are so short that a pattern there
# would now and then pass for one, after which the guard would refuse the drive.
MARGIN = 16 << 20
_ALIGNMENT = 1 << 20


class Disk(Protocol):
    """The namespace that tests use, as one access sees it."""

    @property
    def disk(self) -> str:
        """The path of its block device."""

    @property
    def block_size(self) -> int: ...
    @property
    def max_data_size(self) -> int: ...
    @property
    def q_depth(self) -> int: ...


def capacity(info: Disk) -> int:
    """In blocks."""
    with DirectFile(info.disk, info.block_size) as disk:
        return disk.blocks


def whole_span(info: Disk) -> range:
    """Every LBA to which patterns may go."""
    total = capacity(info)
    margin = min(MARGIN // info.block_size, total // 4)
    return range(margin, total - margin)


def top_span(info: Disk, size: int) -> range:
    """The LBAs of up to `size` bytes, as near the disk's end as patterns may go."""
    usable, step = whole_span(info), _ALIGNMENT // info.block_size
    wanted = size // info.block_size
    first = max(usable.start, (usable.stop - wanted) // step * step)
    return range(first, min(first + wanted, usable.stop))


def scratch_span(info: Disk, size: int) -> range:
    """The LBAs of up to `size` bytes.

    They are at the top of a disk whose LBAs need more than 32 bits. On any other they start where
    Tutti's ladder writes, if the disk is that big.
    """
    usable, wanted = whole_span(info), size // info.block_size
    if usable.stop > 1 << 32:
        return top_span(info, size)
    first = TUTTI_BASE_LBA if TUTTI_BASE_LBA + wanted <= usable.stop else usable.start
    return range(first, min(first + wanted, usable.stop))


def confusable_lbas(info: Disk) -> list[int]:
    """A block at the top of the disk, and those that a cut address would take it for."""
    return confusable(top_span(info, info.block_size).start, whole_span(info).start)
