"""Registers, Identify data and log pages, decoded."""

from enum import IntEnum
from typing import NamedTuple

SMART_SIZE, ERROR_ENTRY_SIZE = 512, 64


class Register(IntEnum):
    CAP = 0x00
    VS = 0x08
    CC = 0x14
    CSTS = 0x1C
    DOORBELLS = 0x1000


def _number(data: bytes, offset: int, size: int) -> int:
    if offset + size > len(data):
        raise ValueError(f"{len(data)} bytes are too few to hold a field at {offset}")
    return int.from_bytes(data[offset : offset + size], "little")


def _text(data: bytes, offset: int, size: int) -> str:
    return bytes(data[offset : offset + size]).decode("ascii", "replace").strip(" \0")


class Capabilities(NamedTuple):
    """The CAP register."""

    max_entries: int
    ready_timeout: float  # seconds
    dstrd: int
    min_page_size: int

    @classmethod
    def parse(cls, cap: int) -> "Capabilities":
        timeout = (cap >> 24 & 0xFF) / 2
        return cls((cap & 0xFFFF) + 1, timeout, cap >> 32 & 0xF, 4096 << (cap >> 48 & 0xF))

    def doorbells(self, qid: int) -> tuple[int, int]:
        """The BAR0 offsets of a queue's SQ tail and CQ head."""
        stride = 4 << self.dstrd
        tail = Register.DOORBELLS + 2 * qid * stride
        return tail, tail + stride


class Controller(NamedTuple):
    vendor: int
    serial: str
    model: str
    firmware: str
    mdts: int
    oacs: int
    namespaces: int
    sgls: int

    @classmethod
    def parse(cls, data: bytes) -> "Controller":
        return cls(
            vendor=_number(data, 0, 2),
            serial=_text(data, 4, 20),
            model=_text(data, 24, 40),
            firmware=_text(data, 64, 8),
            mdts=_number(data, 77, 1),
            oacs=_number(data, 256, 2),
            namespaces=_number(data, 516, 4),
            sgls=_number(data, 536, 4),
        )

    @property
    def shadow_doorbells(self) -> bool:
        return bool(self.oacs & 0x100)

    def max_transfer(self, min_page_size: int = 4096) -> int | None:
        """In bytes; None where the controller sets no limit."""
        return min_page_size << self.mdts if self.mdts else None


class Namespace(NamedTuple):
    blocks: int
    block_size: int
    metadata_size: int

    @classmethod
    def parse(cls, data: bytes) -> "Namespace":
        flbas = _number(data, 26, 1)
        in_use = 128 + 4 * (flbas & 0xF | flbas >> 1 & 0x30)
        return cls(_number(data, 0, 8), 1 << _number(data, in_use + 2, 1), _number(data, in_use, 2))


class SmartLog(NamedTuple):
    critical_warning: int
    kelvin: int
    available_spare: int
    percentage_used: int
    unsafe_shutdowns: int
    media_errors: int
    error_entries: int

    @classmethod
    def parse(cls, data: bytes) -> "SmartLog":
        return cls(
            critical_warning=_number(data, 0, 1),
            kelvin=_number(data, 1, 2),
            available_spare=_number(data, 3, 1),
            percentage_used=_number(data, 5, 1),
            unsafe_shutdowns=_number(data, 144, 16),
            media_errors=_number(data, 160, 16),
            error_entries=_number(data, 176, 16),
        )


class ErrorEntry(NamedTuple):
    number: int
    sqid: int
    cid: int
    status: int  # without the phase bit
    lba: int
    nsid: int


def parse_error_log(data: bytes) -> list[ErrorEntry]:
    """The entries in use, newest first."""
    return [
        ErrorEntry(
            number=_number(data, at, 8),
            sqid=_number(data, at + 8, 2),
            cid=_number(data, at + 10, 2),
            status=_number(data, at + 12, 2) >> 1,
            lba=_number(data, at + 16, 8),
            nsid=_number(data, at + 24, 4),
        )
        for at in range(0, len(data), ERROR_ENTRY_SIZE)
        if _number(data, at, 8)
    ]
