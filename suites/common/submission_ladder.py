"""The phases of Tutti's GPU ladder: device threads drive a bound target from device memory."""

import allure

from tutti_native.accel import Accelerator
from tutti_native.nvme.pattern import new_write
from tutti_native.submit import Contents, Extent, Opcode, Queues, Volume
from tutti_native.submit.drive import Drive

from .expect import expect, said

PAGE = 4096
# Where Tutti's ladder writes, on a drive that is large enough. On one whose LBAs need more than
# 32 bits, the rounds go down from the top.
BASE, ROUND_STRIDE = 2621440 * PAGE, 65536 * PAGE
# Round trips, pages in each, the first page within the round, and whether by SGL.
PHASES = {
    "one PRP": (16, 1, 0, False),
    "two PRPs": (8, 2, 100, False),
    "PRP list": (4, 4, 200, False),
    "SGL": (8, 1, 300, True),
}
WRAP_PAGE = 1000
WRITER, READER = range(1), range(1, 2)


class Ladder:
    """The data maps last for all the rounds. Each round has its own group, rings and queues."""

    def __init__(self, accel: Accelerator, drive: Drive) -> None:
        self._drive, self._volume = drive, Volume(accel, [drive])
        self._wrap = drive.limits.depth + 8
        with allure.step("map the write and read buffers in device memory"):
            size = max(self._wrap, 16) * PAGE
            self._outgoing, self._incoming = (self._volume.buffer(size) for _ in range(2))
        self._contents = Contents(self._volume)

    def climb(self, number: int, record) -> list[int]:
        """One round. Returns its queue ids."""
        span = (WRAP_PAGE + self._wrap) * PAGE
        start = BASE - self._volume.start + number * ROUND_STRIDE
        if self._volume.capacity > self._volume.block_size << 32:
            start = self._volume.capacity - span - number * ROUND_STRIDE
        if not 0 <= start <= self._volume.capacity - span:
            start = number % max(self._volume.capacity // span, 1) * span
        with allure.step("create a group, map its rings and add two queue pairs"):
            queues = Queues(self._volume, 2)
        with queues:
            for name, (trips, pages, first, sgl) in PHASES.items():
                if sgl and not self._drive.limits.sgl:
                    record.note(f"{self._drive.name} offers no SGLs, so that phase did not run.")
                    continue
                with allure.step(f"{trips} verified round trips: {name}"):
                    self._round_trips(queues, start + first * PAGE, trips, pages * PAGE, sgl, 1)
            with allure.step(f"{self._wrap} verified round trips, which wrap both rings"):
                self._round_trips(queues, start + WRAP_PAGE * PAGE, self._wrap, PAGE, False, 64)
                laps = queues.laps()
                assert all(laps), said(f"{self._wrap} round trips", "a lap of each ring", laps)
        return queues.qids

    def _round_trips(
        self, queues: Queues, start: int, trips: int, size: int, sgl: bool, in_flight: int
    ) -> None:
        volume, stream, write = self._volume, self._volume.work.stream, new_write()
        extents = [Extent(start + trip * size, size, trip * size) for trip in range(trips)]
        writes, reads = (volume.batch(op, extents, sgl=sgl) for op in (Opcode.WRITE, Opcode.READ))
        self._contents.fill(writes, self._outgoing, write, stream)
        queues.launch(writes, self._outgoing, stream, using=WRITER, in_flight=in_flight)
        queues.launch(reads, self._incoming, stream, using=READER, in_flight=in_flight)
        self._contents.verify(reads, self._incoming, write, stream)
        queues.finish()
        expect(f"the bytes verified in {trips} round trips", self._contents.finish(), trips * size)


def climb_rounds(accel: Accelerator, drive: Drive, rounds: int, record) -> None:
    ladder, qids = Ladder(accel, drive), []
    for number in range(rounds):
        with allure.step(f"round {number + 1} of {rounds}"):
            qids.append(ladder.climb(number, record))
    expect("the qids of groups that were each destroyed before the next", qids, qids[:1] * rounds)
