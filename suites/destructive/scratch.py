"""Where on a scratch disk patterns go."""

from tutti_native.direct import DirectFile
from tutti_native.snvme import DeviceInfo

TUTTI_BASE_LBA = 2621440
# Signatures are sought in a disk's first megabytes, and some are so short that a pattern there
# would now and then pass for one, after which the guard would refuse the drive.
_MARGIN = 16 << 20


def scratch_span(info: DeviceInfo, size: int) -> range:
    """The LBAs of up to `size` bytes: from where Tutti's ladder writes, if the disk is that big."""
    with DirectFile(info.disk, info.block_size) as disk:
        total = disk.blocks
    wanted = size // info.block_size
    margin = min(_MARGIN // info.block_size, total // 4)
    first = TUTTI_BASE_LBA if TUTTI_BASE_LBA + wanted + margin <= total else margin
    return range(first, min(first + wanted, total - margin))
