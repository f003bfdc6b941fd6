"""Submission queue entries as 64 bytes. The queue fills in the command id."""

import struct
from enum import IntEnum

ALL_NAMESPACES = 0xFFFFFFFF
IDENTIFY_SIZE = 4096

_ENTRY = struct.Struct("<BBHI16xQQ6I")


class Opcode(IntEnum):
    FLUSH = 0x00
    WRITE = 0x01
    READ = 0x02


class AdminOpcode(IntEnum):
    DELETE_SQ = 0x00
    CREATE_SQ = 0x01
    GET_LOG_PAGE = 0x02
    DELETE_CQ = 0x04
    CREATE_CQ = 0x05
    IDENTIFY = 0x06
    SET_FEATURES = 0x09
    GET_FEATURES = 0x0A
    DOORBELL_BUFFER_CONFIG = 0x7C


class LogPage(IntEnum):
    ERRORS = 0x01
    SMART = 0x02


class Feature(IntEnum):
    NUMBER_OF_QUEUES = 0x07


def command(opcode: int, *dwords: int, nsid: int = 0, prp1: int = 0, prp2: int = 0) -> bytes:
    """Any command. `dwords` are command dwords 10 and up."""
    return _ENTRY.pack(opcode, 0, 0, nsid, prp1, prp2, *dwords, *[0] * (6 - len(dwords)))


def flush(nsid: int = 1) -> bytes:
    return command(Opcode.FLUSH, nsid=nsid)


def identify_controller(prp1: int = 0) -> bytes:
    return command(AdminOpcode.IDENTIFY, 1, prp1=prp1)


def identify_namespace(nsid: int, prp1: int = 0) -> bytes:
    return command(AdminOpcode.IDENTIFY, 0, nsid=nsid, prp1=prp1)


def get_log_page(page: int, length: int, prp1: int = 0, nsid: int = ALL_NAMESPACES) -> bytes:
    high, low = divmod(length // 4 - 1, 1 << 16)
    return command(AdminOpcode.GET_LOG_PAGE, low << 16 | page, high, nsid=nsid, prp1=prp1)


def get_features(feature: int) -> bytes:
    return command(AdminOpcode.GET_FEATURES, feature)


def describe(entry: bytes) -> str:
    """An I/O command in words."""
    opcode, _, _, nsid, _, _, low, high, count, *_ = _ENTRY.unpack(entry)
    if opcode in (Opcode.READ, Opcode.WRITE):
        blocks, lba = (count & 0xFFFF) + 1, high << 32 | low
        return f"{Opcode(opcode).name.lower()} of {blocks} block(s) at LBA {lba}"
    return f"flush of namespace {nsid}" if opcode == Opcode.FLUSH else f"opcode {opcode:#04x}"
