"""The software controller, driven by commands written byte for byte from the specification."""

import mmap
import os
import struct
import time

import cffi
import pytest

from tutti_native.errors import QualError
from tutti_native.softctrl import (
    DOORBELLS_SIZE,
    MAP_PAGE,
    Faults,
    ProtocolError,
    SoftController,
)
from tutti_native.waiting import wait_until

PAGE, DEPTH, BLOCKS = 4096, 8, 64
FLUSH, WRITE, READ = 0, 1, 2
SGL = 0x40
SEGMENT, LAST_SEGMENT = 0x20 << 56, 0x30 << 56
LIST = 2 * MAP_PAGE  # where lists go in the buffer

ffi = cffi.FFI()


def address(memory):
    return int(ffi.cast("uintptr_t", ffi.from_buffer(memory)))


class Rig:
    def __init__(self):
        sizes = (BLOCKS * PAGE, DOORBELLS_SIZE, PAGE, PAGE, 3 * MAP_PAGE)
        self.media, self.bells, self.sq, self.cq, self.buffer = (mmap.mmap(-1, n) for n in sizes)
        self.media[:] = os.urandom(len(self.media))
        self.controller = SoftController(
            address(self.media), len(self.media), address(self.bells), depth=DEPTH
        )
        self.pages = self.controller.map(address(self.buffer), len(self.buffer))
        self.qid = self.controller.create_queue(address(self.sq), address(self.cq))
        self.sent = self.reaped = 0

    def bus(self, offset):
        return self.pages[offset // MAP_PAGE] + offset % MAP_PAGE

    def put_list(self, *words, at=LIST):
        struct.pack_into(f"<{len(words)}Q", self.buffer, at, *words)
        return self.bus(at)

    def put(self, opcode=READ, flags=0, id=0, nsid=1, dword2=0, data=None, lba=0, blocks=1):
        data = data or (self.bus(0), 0)
        fields = (opcode, flags, id, nsid, dword2, 0, *data, lba, blocks - 1)
        struct.pack_into("<BBHIQQQQQI12x", self.sq, self.sent % DEPTH * 64, *fields)
        self.sent += 1

    def ring(self, value=None, which=0):
        offset = self.controller.doorbell_offsets(self.qid)[which]
        memoryview(self.bells).cast("I")[offset // 4] = (
            self.sent % DEPTH if value is None else value
        )

    def peek(self):
        _, qid, id, word = struct.unpack_from("<8x4H", self.cq, self.reaped % DEPTH * 16)
        return (qid, id, word >> 1) if word & 1 != self.reaped // DEPTH % 2 else None

    def reap(self, release=True):
        wait_until(self.peek, 30, "a completion")
        qid, id, status = self.peek()
        assert qid == self.qid
        self.reaped += 1
        if release:
            self.ring(self.reaped % DEPTH, which=1)
        return id, status & 0x7FF

    def status(self, **fields):
        self.put(**fields)
        self.ring()
        return self.reap()[1]

    def broken_rule(self):
        return wait_until(self.controller.first_violation, 30, "a violation").rule


@pytest.fixture
def rig():
    made = Rig()
    with made.controller:
        yield made


def test_write_lands_at_its_lba_and_nowhere_else(rig):
    before = rig.media[:]
    rig.buffer[:PAGE] = b"w" * PAGE
    assert rig.status(opcode=WRITE, lba=5) == 0
    assert rig.media[:] == before[: 5 * PAGE] + b"w" * PAGE + before[6 * PAGE :]
    rig.controller.check()


def test_prp_list_is_followed_from_an_offset_and_across_a_chain(rig):
    second = rig.put_list(rig.bus(2 * PAGE), rig.bus(MAP_PAGE), at=LIST + 2 * PAGE)
    first = rig.put_list(rig.bus(4 * PAGE), second, at=LIST + PAGE - 16)
    assert rig.status(data=(rig.bus(512), first), blocks=3) == 0
    pieces = [(512, PAGE - 512), (4 * PAGE, PAGE), (2 * PAGE, PAGE), (MAP_PAGE, 512)]
    assert b"".join(rig.buffer[at : at + size] for at, size in pieces) == rig.media[: 3 * PAGE]


def test_sgl_segments_are_followed(rig):
    last = rig.put_list(rig.bus(MAP_PAGE), PAGE - 100, at=LIST + 64)
    first = rig.put_list(rig.bus(8), 100, last, LAST_SEGMENT | 16)
    assert rig.status(flags=SGL, data=(first, SEGMENT | 32)) == 0
    assert rig.buffer[8:108] + rig.buffer[MAP_PAGE : MAP_PAGE + PAGE - 100] == rig.media[:PAGE]


BAD_COMMANDS = {
    "opcode": ("OPCODE", 0x01, lambda rig: {"opcode": 0x7E}),
    "namespace": ("NAMESPACE", 0x0B, lambda rig: {"nsid": 2}),
    "fused": ("RESERVED", 0x02, lambda rig: {"flags": 1}),
    "reserved dword": ("RESERVED", 0x02, lambda rig: {"dword2": 1}),
    "flush with data": ("RESERVED", 0x02, lambda rig: {"opcode": FLUSH}),
    "needless second PRP": ("RESERVED", 0x02, lambda rig: {"data": (rig.bus(0), rig.bus(PAGE))}),
    "past the end": ("LBA_RANGE", 0x80, lambda rig: {"lba": BLOCKS - 1, "blocks": 2}),
    "LBA that wraps": ("LBA_RANGE", 0x80, lambda rig: {"lba": 2**64 - 1, "blocks": 2}),
    "too large": ("TOO_LARGE", 0x02, lambda rig: {"blocks": 33}),
    "odd first PRP": ("PRP_OFFSET", 0x13, lambda rig: {"data": (rig.bus(2), 0)}),
    "offset in second PRP": (
        "PRP_OFFSET",
        0x13,
        lambda rig: {"data": (rig.bus(0), rig.bus(PAGE + 8)), "blocks": 2},
    ),
    "short list": (
        "UNMAPPED",
        0x04,
        lambda rig: {"data": (rig.bus(0), rig.put_list(rig.bus(PAGE))), "blocks": 3},
    ),
    "virtual address": ("UNMAPPED", 0x04, lambda rig: {"data": (address(rig.buffer), 0)}),
    "assumed contiguity": ("UNMAPPED", 0x04, lambda rig: {"data": (rig.bus(0) + MAP_PAGE, 0)}),
    "SGL across pages": (
        "UNMAPPED",
        0x04,
        lambda rig: {"flags": SGL, "data": (rig.bus(MAP_PAGE - 8), PAGE)},
    ),
    "short SGL": ("SGL_LENGTH", 0x0F, lambda rig: {"flags": SGL, "data": (rig.bus(0), 512)}),
    "long SGL": ("SGL_LENGTH", 0x0F, lambda rig: {"flags": SGL, "data": (rig.bus(0), 2 * PAGE)}),
    "SGL that loops": (
        "SGL_LENGTH",
        0x0F,
        lambda rig: {
            "flags": SGL,
            "data": (rig.put_list(rig.bus(LIST), SEGMENT | 16), SEGMENT | 16),
        },
    ),
    "SGL type": (
        "SGL_TYPE",
        0x11,
        lambda rig: {"flags": SGL, "data": (rig.bus(0), 1 << 60 | PAGE)},
    ),
}


@pytest.mark.parametrize("case", BAD_COMMANDS)
def test_bad_command_is_failed_and_reported(rig, case):
    rule, status, fields = BAD_COMMANDS[case]
    assert rig.status(id=77, **fields(rig)) == status
    assert rig.broken_rule() == rule
    with pytest.raises(ProtocolError, match="queue 1 with command id 77"):
        rig.controller.check()


def test_another_controllers_address_is_refused(rig):
    other = Rig()
    with other.controller:
        assert rig.status(data=(other.bus(0), 0)) == 0x04


def test_unmapped_memory_is_refused(rig):
    rig.controller.unmap(rig.pages)
    assert rig.status() == 0x04


def test_command_id_in_use_is_refused(rig):
    rig.put(id=3)
    rig.put(id=3)
    rig.ring()
    assert [rig.reap(), rig.reap()] == [(3, 0), (3, 0x03)]


def test_doorbell_ahead_of_its_command_is_seen_on_any_lap(rig):
    assert [rig.status(id=n) for n in range(DEPTH + 2)] == [0] * (DEPTH + 2)
    rig.sent += 1
    rig.ring()
    assert rig.broken_rule() == "STALE"


@pytest.mark.parametrize(
    ("which", "value", "rule"),
    [(0, DEPTH, "SQ_DOORBELL"), (1, DEPTH, "CQ_DOORBELL"), (1, 1, "CQ_DOORBELL")],
)
def test_bad_doorbell_is_reported(rig, which, value, rule):
    rig.ring(value, which)
    assert rig.broken_rule() == rule


def test_full_completion_ring_is_not_overwritten(rig):
    for id in range(DEPTH - 1):
        rig.put(id=id)
        rig.ring()
        rig.reap(release=False)
    rig.put(id=99)
    rig.ring()
    time.sleep(0.05)
    assert rig.peek() is None
    rig.ring(1, which=1)
    assert rig.reap() == (99, 0)


def run_batch(rig, faults, answers=DEPTH - 1):
    rig.controller.inject(faults)
    for id in range(DEPTH - 1):
        rig.put(id=id, lba=id)
    rig.ring()
    return [rig.reap() for _ in range(answers)]


def test_reordering_permutes_completions(rig):
    ids = [id for id, _ in run_batch(rig, Faults(reorder=True, seed=1))]
    assert ids != sorted(ids) == list(range(DEPTH - 1))


def test_delay_holds_completions_back(rig):
    start = time.monotonic()
    run_batch(rig, Faults(delay_us=50_000))
    assert time.monotonic() - start >= 0.05


def test_one_command_can_be_failed(rig):
    assert [answer for answer in run_batch(rig, Faults(fail_at=3)) if answer[1]] == [(2, 0x281)]
    rig.controller.check()


def test_one_completion_can_be_dropped(rig):
    assert [id for id, _ in run_batch(rig, Faults(drop_at=2), DEPTH - 2)] == [0, 2, 3, 4, 5, 6]
    assert rig.controller.dropped()[1:] == (rig.qid, 1, 1)


def test_misuse_gets_an_error(rig):
    with pytest.raises(QualError, match="delete queue 9"):
        rig.controller.delete_queue(9)
    with pytest.raises(QualError, match="map 4096 bytes"):
        rig.controller.map(address(rig.buffer), PAGE, on_device=True)
    rig.controller.close()
    with pytest.raises(ValueError, match="closed"):
        rig.controller.counters()
