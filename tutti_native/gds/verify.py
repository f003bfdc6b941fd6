"""Test data, and checking what became of it."""

import os
from collections.abc import Iterable

from tutti_native.accel import Accelerator, Buffer
from tutti_native.errors import DATA_CORRUPTION, QualError
from tutti_native.gds.flavours import padded
from tutti_native.nvme import pattern

# The size of a GPU page, which is what a library pins and maps by.
GUARD = 64 << 10


class WrongDataError(QualError):
    category = DATA_CORRUPTION


def fresh_data(size: int) -> bytes:
    """Bytes that differ at every offset and on every call, so misplaced or old data shows."""
    data = pattern.make(padded(size + 1), 0, pattern.SECTOR, pattern.new_write())
    return bytes(memoryview(data)[:size]) if size > pattern.SECTOR else os.urandom(size)


def require_same(found: bytes, expected: bytes, what: str, origin: int = 0) -> None:
    """Offsets in the message count from `origin`."""
    if found == expected:
        return
    if len(found) != len(expected):
        raise WrongDataError(f"{what}: there are {len(found)} bytes, not {len(expected)}")
    chunks = range(0, len(found), GUARD)
    start = next(at for at in chunks if found[at : at + GUARD] != expected[at : at + GUARD])
    first = next(at for at in range(start, len(found)) if found[at] != expected[at])
    raise WrongDataError(
        f"{what}: byte {first - origin} is {found[first]:#04x}, not {expected[first]:#04x}"
    )


class Landing:
    """Poisoned device memory, between guard bytes. `skew` moves its start off the page boundary."""

    def __init__(self, accel: Accelerator, size: int, skew: int = 0) -> None:
        self.whole = accel.malloc(padded(2 * GUARD + skew + size), GUARD)
        self.buffer = self.whole.part(GUARD + skew, size)
        self.poison()

    def poison(self) -> None:
        self.whole.fill(pattern.POISON)

    def check(self, data: bytes, what: str = "the read") -> None:
        """The buffer starts with `data`, and the guards are whole.

        After a short count, the libraries promise nothing about the rest of the buffer.
        """
        self.check_parts([(self.buffer, data)], what)

    def check_parts(self, parts: Iterable[tuple[Buffer, bytes]], what: str = "the reads") -> None:
        """As `check`, for several parts of the buffer. All between them is a guard too."""
        found, checked = self.whole.read(), 0
        origin = self.buffer.address - self.whole.address
        where = f"{what} into a guarded buffer of {self.buffer.size} bytes"
        end = self.whole.part(self.whole.size)
        for part, data in [*sorted(parts, key=lambda each: each[0].address), (end, b"")]:
            start = part.address - self.whole.address
            guard = bytes([pattern.POISON]) * (start - checked)
            for at, expected in ((checked, guard), (start, data)):
                if not found.startswith(expected, at):
                    require_same(found[at : at + len(expected)], expected, where, origin - at)
            checked = start + part.size
