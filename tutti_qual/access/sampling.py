"""Reads from all over a disk that may be in use, few and slow enough to spare its users."""

import mmap
import os
import random
import time
from dataclasses import dataclass, field

from tutti_native import traffic
from tutti_native.direct import DirectFile
from tutti_native.nvme.metrics import Histogram

READ_BYTES = 128 << 10
MOST_READS_A_SECOND = 200
MOST_BUSY = 0.1  # the share of the time for which a read of ours is in flight
LONGEST_READ = 8.0  # in seconds; what OCP's datacenter specification allows a lone command
MOST_FAULTS = 8  # each may cost the drive's users a long recovery
_BLANK = (bytes(READ_BYTES), b"\xff" * READ_BYTES)  # how a drive may answer for unwritten blocks


@dataclass
class Readings:
    of_data: Histogram = field(default_factory=Histogram)
    of_blanks: Histogram = field(default_factory=Histogram)
    faults: list[str] = field(default_factory=list)
    left_out: int = 0  # places, for want of time

    def __str__(self) -> str:
        parts = {
            "held data": len(self.of_data),
            "were blank": len(self.of_blanks),
            "failed": len(self.faults),
            "were left out": self.left_out,
        }
        found = ", ".join(f"{count} {what}" for what, count in parts.items() if count)
        return f"of {sum(parts.values())} places, {found}"


def places(blocks: int, each: int, count: int, seed: int) -> list[int]:
    """The two ends, then one in each equal part, in an order that can be cut short anywhere."""
    last, draw = blocks - each, random.Random(seed)
    parts = max(count - 2, 1)
    inner = [draw.randint(last * n // parts, last * (n + 1) // parts) for n in range(parts)]
    draw.shuffle(inner)
    return list(dict.fromkeys([0, last, *(lba // each * each for lba in inner)]))


def sample(disk: DirectFile, count: int, seconds: float, seed: int, into: Readings) -> None:
    """Read at `count` places, one at a time. Past `seconds` it reads only the two ends."""
    each = min(READ_BYTES // disk.block_size, disk.blocks)
    wanted, until = places(disk.blocks, each, count, seed), time.monotonic() + seconds
    with mmap.mmap(-1, each * disk.block_size) as buffer:
        for done, lba in enumerate(wanted):
            if len(into.faults) >= MOST_FAULTS or (done >= 2 and time.monotonic() > until):
                into.left_out += len(wanted) - done
                return
            took, fault = _read(disk, lba, buffer)
            if fault:
                into.faults.append(f"{each} blocks at LBA {lba} of {disk.path}: {fault}")
            else:
                blank = any(each.startswith(buffer) for each in _BLANK)
                (into.of_blanks if blank else into.of_data).add(int(took * 1e9))
            rest = max(took / MOST_BUSY, 1 / MOST_READS_A_SECOND) - took
            time.sleep(min(rest, LONGEST_READ))


def _read(disk: DirectFile, lba: int, buffer: mmap.mmap) -> tuple[float, str]:
    """The seconds taken, and what went wrong."""
    mark = buffer[-16:] = os.urandom(16)
    started = time.monotonic()
    try:
        moved = os.preadv(disk.fd, [buffer], lba * disk.block_size)
    except OSError as error:
        return time.monotonic() - started, str(error.strerror)
    took = time.monotonic() - started
    traffic.add(moved)
    if moved != len(buffer) or buffer[-16:] == mark:
        return took, "the read succeeded without filling its buffer"
    return took, f"the read took {took:.1f} s" if took > LONGEST_READ else ""
