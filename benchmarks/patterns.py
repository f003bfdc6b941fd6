"""Checking the pattern, against memcpy on this CPU."""

import ctypes
import mmap
import time
from collections.abc import Callable

from tutti_native.nvme import pattern

SIZES = {"in cache": 512 << 10, "from memory": 128 << 20}
_BYTES_PER_TURN = 512 << 20


def _rate(work: Callable[[], object], size: int) -> float:
    """By CPU time, which other processes disturb less than they do the clock."""
    started = time.thread_time()
    for _ in range(_BYTES_PER_TURN // size):
        work()
    return _BYTES_PER_TURN / (time.thread_time() - started)


def compare(size: int, rounds: int) -> list[tuple[float, float]]:
    """Bytes a second of ours and of memcpy, for each round."""
    source, copy = (mmap.mmap(-1, size, mmap.MAP_PRIVATE) for _ in range(2))
    pattern.fill(source, 0, 4096, 1)
    pattern.poison(copy)
    to, start = (ctypes.addressof(ctypes.c_char.from_buffer(each)) for each in (copy, source))
    return [
        (
            _rate(lambda: pattern.check(source, 0, 4096, 1), size),
            _rate(lambda: ctypes.memmove(to, start, size), size),
        )
        for _ in range(rounds)
    ]
