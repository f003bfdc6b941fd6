"""Data that names its own place and its write, made and checked in C. See pattern.h."""

import itertools
import os
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

from tutti_native.errors import DATA_CORRUPTION, QualError
from tutti_native.nvme._nvme import ffi, lib

HEADER = Path(__file__).with_name("pattern.h")
POISON = 0xA5
SECTOR = 512

Buffer = Any  # anything with the buffer protocol

_writes = itertools.count(1)


class Damage(Enum):
    CORRUPT = lib.TQ_CORRUPT
    STALE = lib.TQ_STALE
    MISPLACED = lib.TQ_MISPLACED
    UNWRITTEN = lib.TQ_UNWRITTEN
    UNTOUCHED = lib.TQ_UNTOUCHED
    FOREIGN = lib.TQ_FOREIGN


class Mismatch(NamedTuple):
    """The first wrong byte, and what its 512-byte sector holds instead."""

    damage: Damage
    lba: int
    byte: int  # within the block
    write: int
    expected: int
    found: int
    wrong_bytes: int
    found_lba: int  # this and the next two: only for stale and misplaced data
    found_byte: int
    found_write: int

    @classmethod
    def parse(cls, struct: Any, block_size: int) -> "Mismatch":
        lba, byte = divmod(struct.offset, block_size)
        found_lba, found_byte = divmod(struct.found_offset, block_size)
        return cls(
            Damage(struct.damage),
            lba,
            byte,
            struct.write,
            struct.expected,
            struct.found,
            struct.wrong_bytes,
            found_lba,
            found_byte,
            struct.found_write,
        )

    def __str__(self) -> str:
        if not self.wrong_bytes:
            return f"the data from block {self.lba} on was still arriving while it was checked"
        cause = {
            Damage.CORRUPT: "the block is corrupt",
            Damage.STALE: f"the block is stale, from write {self.found_write:#x}",
            Damage.MISPLACED: f"the data is misplaced, from block {self.found_lba} byte "
            f"{self.found_byte} of write {self.found_write:#x}",
            Damage.UNWRITTEN: "the block was never written",
            Damage.UNTOUCHED: "the data never arrived: the buffer still holds its poison",
            Damage.FOREIGN: "the block holds no pattern: it was never written, or overwritten",
        }[self.damage]
        return (
            f"block {self.lba} byte {self.byte} is {self.found:#04x}, and write {self.write:#x} "
            f"put {self.expected:#04x} there; {cause} (wrong bytes: {self.wrong_bytes})"
        )


class CorruptionError(QualError):
    category = DATA_CORRUPTION

    def __init__(self, what: str, mismatch: Mismatch) -> None:
        super().__init__(what, mismatch)
        self.what, self.mismatch = what, mismatch

    def __str__(self) -> str:
        return f"{self.what}: {self.mismatch}"


def new_write() -> int:
    """A write number that no earlier run used, so old data never passes. Its low bits count up."""
    return int.from_bytes(os.urandom(5), "little") << 20 | next(_writes) & 0xFFFFF


def _sectors(buffer: Buffer, *, writable: bool = False) -> Any:
    data = ffi.from_buffer(buffer, require_writable=writable)
    if not len(data) or len(data) % SECTOR:
        raise ValueError(f"a pattern covers whole {SECTOR}-byte sectors, not {len(data)} bytes")
    return data


def fill(buffer: Buffer, lba: int, block_size: int, write: int) -> None:
    """Fill all of `buffer` with what `write` puts at `lba` and after."""
    data = _sectors(buffer, writable=True)
    lib.tq_fill(data, len(data), lba * block_size, write)


def make(length: int, lba: int, block_size: int, write: int) -> bytearray:
    data = bytearray(length)
    fill(data, lba, block_size, write)
    return data


def poison(buffer: Buffer) -> None:
    """Overwrite a buffer before reading into it: a completion alone proves nothing."""
    data = ffi.from_buffer(buffer, require_writable=True)
    lib.tq_poison(data, len(data))


def find_mismatch(buffer: Buffer, lba: int, block_size: int, write: int) -> Mismatch | None:
    data, found = _sectors(buffer), ffi.new("struct tq_mismatch *")
    if lib.tq_check(data, len(data), lba * block_size, write, found):
        return None
    return Mismatch.parse(found, block_size)


def check(buffer: Buffer, lba: int, block_size: int, write: int, what: str = "read") -> None:
    """Raise CorruptionError unless every byte is as `fill` made it."""
    if mismatch := find_mismatch(buffer, lba, block_size, write):
        raise CorruptionError(what, mismatch)


def limit_vectors(width: int = 64) -> int:
    """Use vectors of at most `width` bytes from now on. Returns the widest that this CPU has."""
    return int(lib.tq_limit_vectors(width))
