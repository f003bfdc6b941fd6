"""Rates and latencies of the submission kernel, in the CPU tests' terms."""

import array
import math
from typing import Any

from tutti_native.accel.streams import WAIT_SECONDS
from tutti_native.nvme.metrics import Effort, Histogram, Sample, Shape
from tutti_native.nvme.pattern import new_write
from tutti_native.submit._wire import lib
from tutti_native.submit.batch import Batch, Opcode
from tutti_native.submit.contents import Contents
from tutti_native.submit.kernels import packed
from tutti_native.submit.queues import MAX_IN_FLIGHT, Queues
from tutti_native.submit.volume import IoBuffer

# A longer run makes several passes over this many requests.
LONGEST_PLAN = 1 << 22
SLOWEST_WRITE = 20e6  # bytes a second


def timed(queues: Queues, batch: Batch, buffer: IoBuffer | None, **options: Any) -> float:
    """The device's seconds for one launch, which must succeed."""
    stream = queues.volume.work.stream
    with stream.record() as start:
        queues.launch(batch, buffer, stream, **options)
        with stream.record() as end:
            queues.finish()
            end.synchronize()
            return end.seconds_since(start)


class Load:
    """Unverified I/O over the first `span` bytes of the volume, through `buffer_size` bytes."""

    def __init__(self, queues: Queues, span: int, buffer_size: int) -> None:
        volume = self._volume = queues.volume
        self._queues = queues
        self._span = min(span, volume.capacity)
        self._buffer = volume.buffer(buffer_size)
        self._bins = volume.undo.enter_context(volume.accel.malloc(8 * lib.IO_LATENCY_BINS))
        self._contents = Contents(volume)

    def write_span(self) -> None:
        """Unwritten blocks, and blocks of one byte value, read unrealistically fast."""
        volume = self._volume
        size = math.gcd(volume.max_transfer, volume.stripe_unit, self._span)
        slots = self._buffer.memory.size // size
        with self._plan(Shape("seqwrite", size, 1), slots) as batch:
            self._contents.fill(batch, self._buffer, new_write(), volume.work.stream)
        with self._plan(Shape("seqwrite", size, 1), self._span // size) as batch:
            self._queues.launch(batch, self._buffer, volume.work.stream, in_flight=32)
            self._queues.finish(WAIT_SECONDS + self._span / SLOWEST_WRITE)

    def allows(self, shape: Shape) -> bool:
        volume, queues = self._volume, self._queues
        return (
            0 < shape.queues <= queues.count
            and 0 < shape.depth <= min(queues.depth - 1, MAX_IN_FLIGHT)
            and 0 < shape.size <= min(volume.max_transfer, self._span, self._buffer.memory.size)
            and shape.size % volume.block_size == 0
            and (len(volume.drives) == 1 or volume.stripe_unit % shape.size == 0)
        )

    def measure(self, shape: Shape, effort: Effort) -> list[Sample]:
        """Warm up with growing runs, which also tell how many commands fill a sample's time."""
        if not self.allows(shape):
            raise ValueError(f"{shape} does not fit these queues, drives, span and buffer")
        fewest = 2 * shape.depth * shape.queues * len(self._volume.drives)
        warm = self._sample(shape, fewest)
        while warm.seconds < effort.warm_up / 2:
            warm = self._sample(shape, 4 * warm.commands)
        commands = max(round(warm.iops * effort.seconds), fewest)
        return [self._sample(shape, commands) for _ in range(effort.repeats)]

    def _plan(self, shape: Shape, count: int) -> Batch:
        work, slots = self._volume.work, self._buffer.memory.size // shape.size
        batch = Batch(self._volume.accel, count, count * shape.size, slots * shape.size)
        plan = packed(
            "io_plan",
            requests=batch.requests.address,
            count=count,
            places=self._span // shape.size,
            slots=slots,
            seed=new_write() if shape.random else 0,
            size=shape.size,
            opcode=Opcode.WRITE if shape.writes else Opcode.READ,
        )
        work.launch("plan", work.stream, plan)
        return batch

    def _sample(self, shape: Shape, commands: int) -> Sample:
        passes = -(-commands // LONGEST_PLAN)
        self._bins.fill(0)
        with self._plan(shape, commands // passes) as batch:
            seconds = timed(
                self._queues,
                batch,
                self._buffer,
                passes=passes,
                in_flight=shape.depth,
                using=range(shape.queues),
                latencies=self._bins,
            )
        # Counted on the device, as each command completed.
        latency = self._latencies()
        return Sample(len(latency), len(latency) * shape.size, seconds, latency)

    def _latencies(self) -> Histogram:
        latency, fine = Histogram(), 1 << lib.IO_LATENCY_BITS
        for index, count in enumerate(array.array("Q", self._bins.read())):
            if count:
                dropped = max(index // fine - 1, 0)
                ticks = ((index - dropped * fine) << dropped) + (1 << dropped) // 2
                latency.add(round(ticks * 1e9 / self._volume.ticks_per_second), count)
        return latency
