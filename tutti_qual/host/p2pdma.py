"""The kernel's own peer-to-peer DMA, as a second opinion on the topology and on ACS."""

import errno
import mmap
import os
from collections.abc import Mapping

from tutti_native.direct import DirectFile
from tutti_native.nvme import pattern
from tutti_qual.host.doctor.pcie import acs_on
from tutti_qual.host.fabric import ACS_REDIRECTS, Fabric, Function
from tutti_qual.host.machine import read_int
from tutti_qual.host.topology import Distance, route

SIZE = 64 << 10
Pair = tuple[Function, Function]  # a drive, and the one whose memory buffer it uses


def lends_memory(drive: Function) -> bool:
    folder = drive.path / "p2pmem"
    offered = read_int(folder / "published") == 1 and (folder / "allocate").exists()
    return offered and (read_int(folder / "available") or 0) >= SIZE


def is_allowed(disk: DirectFile, lba: int, lender: Function) -> bool | None:
    """Move verified data each way between a scratch disk and the lender's memory buffer.

    False if the kernel refuses the route. None if this disk takes no peer's memory at all.
    """
    blocks, offset = SIZE // disk.block_size, lba * disk.block_size
    write = disk.write_pattern(lba, blocks)
    with (
        open(lender.path / "p2pmem/allocate", "r+b", buffering=0) as file,
        mmap.mmap(file.fileno(), SIZE) as memory,
    ):
        memory[:] = bytes([pattern.POISON]) * SIZE
        try:
            os.preadv(disk.fd, [memory], offset)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.EREMOTEIO):
                raise
            return False if error.errno == errno.EINVAL else None
        pattern.check(memory[:], lba, disk.block_size, write, f"{disk.path}, read into {lender}")
        write = pattern.new_write()
        memory[:] = pattern.make(SIZE, lba, disk.block_size, write)
        os.pwrite(disk.fd, memory, offset)
    what = f"{disk.path}, written from {lender}"
    pattern.check(disk.read(lba, blocks), lba, disk.block_size, write, what)
    return True


def detour(fabric: Fabric, pair: Pair) -> str:
    """Why the topology and the doctor send this pair through the root complex, if they do."""
    way = route(fabric, *pair)
    if way.distance is not Distance.SWITCH:
        return f"no shared switch ({way.distance.value})"
    redirecting = [finding.subject for finding in acs_on(way)]
    redirecting += [str(end) for end in pair if (end.acs_control or 0) & ACS_REDIRECTS]
    return f"ACS on {', '.join(redirecting)}" if redirecting else ""


def disagreements(fabric: Fabric, allowed: Mapping[Pair, bool]) -> list[str]:
    """Linux allows each route that stays in a switch, and others on root complexes that it trusts.

    So a detour that is allowed is wrong only where the kernel has refused another.
    """
    detours = {pair: detour(fabric, pair) for pair in allowed}
    distrusted = {
        drive.root_complex
        for (drive, lender), answer in allowed.items()
        if not answer and drive.root_complex == lender.root_complex
    }
    found = []
    for (drive, lender), answer in allowed.items():
        why, what = detours[drive, lender], f"{drive} to the memory of {lender}"
        if not answer and not why:
            found.append(f"{what}: we see a direct route in a switch, and the kernel refuses it")
        elif answer and why and {drive.root_complex, lender.root_complex} & distrusted:
            found.append(f"{what}: we see {why}, and the kernel takes it for a direct route")
    return found
