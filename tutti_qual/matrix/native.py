"""Pairs by native submission: the GPU drives the drive's queues, and checks what arrives."""

import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from tutti_native.accel import Accelerator, Event
from tutti_native.accel.streams import WAIT_SECONDS
from tutti_native.errors import DeadlineError
from tutti_native.gds.load import Target
from tutti_native.nvme.metrics import MIB
from tutti_native.resource import Resource
from tutti_native.snvme import Device as Node
from tutti_native.submit.batch import Extent, Opcode
from tutti_native.submit.contents import Contents
from tutti_native.submit.drive import Drive
from tutti_native.submit.peer import PeerDrive
from tutti_native.submit.queues import Queues
from tutti_native.submit.volume import Volume
from tutti_qual.drive.target import GuardedDrive
from tutti_qual.matrix.layout import Device, Layout
from tutti_qual.matrix.rigs import Rig

_UNIT = 128 << 10
# A chunk is checked before the next is read. That takes a GPU a few percent of the time to read it.
_CHUNK, _EMULATED_CHUNK = 256 * MIB, 2 * MIB
_AHEAD = 2  # chunks queued on the GPU, so that it never waits for Python
_LEAST_CHUNKS = 3  # the first of which only warms up


class Reader(Resource):
    """Reads a span again and again, in chunks of `size` bytes. `stack` owns `drive`."""

    def __init__(
        self, accel: Accelerator, drive: Drive, span: Target, size: int, stack: ExitStack
    ) -> None:
        volume = self._volume = stack.enter_context(Volume(accel, [drive], stripe_unit=_UNIT))
        emulated, self.name = accel.emulated, f"{drive.name} into {accel}"
        self._queues = Queues(
            volume, 1 if emulated else min(2, volume.max_queues), threads=int(emulated)
        )
        self._contents = Contents(volume, 0 if emulated else 4 * volume.work.blocks)
        first, self._write = span.offset - volume.start, span.write or 0
        end = min(first + span.size, volume.capacity)
        self._size = max(min(size, end - first) // _UNIT, 1) * _UNIT
        self._shifts = deque(range(first, end - self._size + 1, self._size))
        self._buffer = volume.buffer(self._size)
        self._batch = volume.batch(Opcode.READ, [Extent(0, self._size)])
        self._queued: deque[Event] = deque()
        self.ended: list[Event] = []
        self._stack = stack.pop_all()

    def feed(self) -> bool:
        """Keep the GPU supplied. Returns whether a chunk has ended since the last call."""
        before, stream, shift = len(self.ended), self._volume.work.stream, self._volume.start
        while self._queued and self._queued[0].done():
            self.ended.append(self._queued.popleft())
        for _ in range(_AHEAD - len(self._queued)):
            self._shifts.rotate(-1)
            at = self._shifts[0]
            self._queues.launch(self._batch, self._buffer, stream, shift=at, in_flight=32)
            self._contents.verify(self._batch, self._buffer, self._write, stream, shift + at)
            self._queued.append(stream.record())
        return len(self.ended) > before

    def finish(self) -> float:
        """MiB/s over the chunks that ended while it was fed. Raises unless all were right."""
        self._queues.finish()
        self._contents.finish()
        events, ended = [*self.ended, *self._queued], self.ended
        self.ended, self._queued = [], deque()
        rate = (len(ended) - 1) * self._size / MIB / ended[-1].seconds_since(ended[0])
        for event in events:
            event.close()
        return rate

    def close(self) -> None:
        self._stack.close()


def read_together(readers: Sequence[Reader], seconds: float, nap: float = 0.001) -> list[float]:
    """All keep going until all have been measured, so each meets the others throughout."""
    started = time.monotonic()
    heard = dict.fromkeys(readers, started)
    while True:
        now = time.monotonic()
        heard |= {reader: now for reader in readers if reader.feed()}
        if now > started + seconds and all(len(x.ended) >= _LEAST_CHUNKS for x in readers):
            return [reader.finish() for reader in readers]
        for silent in (reader for reader in readers if now > heard[reader] + WAIT_SECONDS):
            raise DeadlineError(f"gave up after {WAIT_SECONDS:g} s waiting for {silent.name}")
        time.sleep(nap)


class NativeRig(Rig[Reader]):
    """A drive's file outlives every reader: in Tutti's module, a close unpins the others' maps."""

    def __init__(
        self,
        layout: Layout,
        targets: Mapping[Device, Target],
        accels: Mapping[Device, Accelerator],
        drives: Mapping[Device, GuardedDrive],
    ) -> None:
        super().__init__(layout, targets, accels)
        self._drives = drives
        self._speeds: dict[Device, float] = {}
        self._nodes: dict[Device, Node] = {}
        self._files = ExitStack()

    def _into_memory(self, drives: Sequence[Device]) -> list[float]:
        rates = super()._into_memory(drives)
        self._speeds |= zip(drives, rates, strict=True)
        return rates

    def _make(self, drive: Device, gpu: Device) -> Reader:
        accel = self.accels[gpu]
        if drive not in self._nodes:
            self._nodes[drive] = self._files.enter_context(self._drives[drive].open())
        with ExitStack() as stack:
            peer = stack.enter_context(PeerDrive(accel, self._nodes[drive], drive.label))
            return Reader(accel, peer, self.targets[drive], self._chunk(drive, gpu), stack)

    def _chunk(self, drive: Device, gpu: Device) -> int:
        """A few fit in a trial. Every drive's fits in half of the GPU's BAR."""
        bars = (
            each.largest_bar // 2 // len(self.targets) for each in gpu.functions if each.largest_bar
        )
        most = _EMULATED_CHUNK if self.layout.emulated else _CHUNK
        # A launch costs an emulated CPU so much that short chunks would measure only that.
        seconds = self.seconds / (1 if self.layout.emulated else _LEAST_CHUNKS)
        return min([most, *bars, int(self._speeds[drive] * MIB * seconds)])

    def _move(self, movers: Sequence[Reader]) -> list[float]:
        return read_together(movers, self.seconds, 0.02 if self.layout.emulated else 0.001)

    def close(self) -> None:
        with self._files:
            super().close()
