"""The layerwise KV-cache workload: while layer L computes, L-1 is written and L+1 is read."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tutti_native.accel import Accelerator, Event, Stream, u32, u64
from tutti_native.accel.streams import WAIT_SECONDS
from tutti_native.nvme.pattern import new_write
from tutti_native.resource import Resource
from tutti_native.submit.batch import Batch, Opcode
from tutti_native.submit.contents import Contents
from tutti_native.submit.drive import Drive
from tutti_native.submit.queues import Queues
from tutti_native.submit.timeline import Span, Timeline
from tutti_native.submit.volume import WHOLE, IoBuffer, Share, Volume, capacity_of
from tutti_native.submit.workload import Outcome, Workload
from tutti_native.waiting import wait_until

# Far enough to hide the host, and near enough that a launch never blocks on a full stream.
LAYERS_AHEAD = 8
CALIBRATION_LAYERS = 5
# Tutti's queues on each drive.
QUEUES_SINGLE, QUEUES_STRIPED = 16, 32


class _Step(NamedTuple):
    lane: str
    request: int
    layer: int
    start: Event
    end: Event


class Layerwise(Resource):
    """Overwrites its `share` of `drives`. `workload` is what was asked for, made to fit.

    A layer's compute checks every byte that was read for it and makes the bytes to be written, so
    a missing dependency between the streams shows as wrong data. Layers take turns at two buffers.
    """

    def __init__(
        self, accel: Accelerator, drives: Sequence[Drive], wanted: Workload, share: Share = WHOLE
    ) -> None:
        capacity = capacity_of(drives, wanted.tensor, share)
        workload = self.workload = wanted.fitted(capacity, len(drives))
        volume = self._volume = Volume(accel, drives, stripe_unit=workload.stripe_unit, share=share)
        count = 2 if accel.emulated else QUEUES_STRIPED if len(drives) > 1 else QUEUES_SINGLE
        self._queues = Queues(volume, max(min(count, volume.max_queues), 1))
        keep = volume.undo.enter_context
        least, greatest = accel.priority_range()
        priorities = {"read": greatest, "compute": least, "write": greatest}
        self._streams = {lane: keep(accel.stream(each)) for lane, each in priorities.items()}
        self._buffers = [volume.buffer(2 * workload.chunks * workload.tensor) for _ in range(2)]
        hits, misses = range(workload.hits), range(workload.hits, workload.chunks)
        self._read_hits, self._write_hits = self._batches(hits)
        self._read_misses, self._write_misses = self._batches(misses)
        self._blocks = min(workload.compute_sms, volume.work.blocks)
        self._contents = Contents(volume, self._blocks)
        self._matrices = keep(accel.malloc(2 * 4 * workload.gemm_n**2))
        self._matrices.fill(0x3C)  # floats near 0.01, whose sums stay finite
        self._sums = keep(accel.malloc(4 * self._blocks * volume.work.threads))
        self._hits_write = new_write()
        self._steps: list[_Step] = []

    def _batches(self, chunks: range) -> list[list[Batch]]:
        """The reads and the writes of layer 0."""
        volume, workload = self._volume, self.workload
        extents = [x for chunk in chunks for x in workload.extents(chunk, len(volume.drives))]
        return [
            [
                volume.undo.enter_context(Batch.of(volume.accel, requests))
                for requests in workload.batches(volume.requests(opcode, extents))
            ]
            for opcode in (Opcode.READ, Opcode.WRITE)
        ]

    def _place(self, layer: int) -> tuple[IoBuffer, int]:
        return self._buffers[layer % 2], layer * self.workload.tensor

    def _move(self, batches: list[Batch], layer: int, stream: Stream) -> None:
        buffer, shift = self._place(layer)
        for batch in batches:
            self._queues.launch(batch, buffer, stream, shift=shift)

    def _fill(self, batches: list[Batch], layer: int, write: int, stream: Stream) -> None:
        buffer, shift = self._place(layer)
        for batch in batches:
            self._contents.fill(batch, buffer, write, stream, shift)

    def _verify(self, batches: list[Batch], layer: int, write: int, stream: Stream) -> None:
        buffer, shift = self._place(layer)
        for batch in batches:
            self._contents.verify(batch, buffer, write, stream, shift)

    def _compute(self, layer: int, write: int, products: int, stream: Stream) -> None:
        self._verify(self._read_hits, layer, self._hits_write, stream)
        sizes = u32(self.workload.gemm_n), u64(products)
        self._volume.work.launch(
            "multiply", stream, self._matrices, self._sums, *sizes, blocks=self._blocks
        )
        self._fill(self._write_misses, layer, write, stream)

    def _step(
        self, lane: str, request: int, layer: int, after: list[_Step], write: int, products: int
    ) -> _Step:
        stream = self._streams[lane]
        for earlier in after:
            stream.wait(earlier.end)
        start = stream.record()
        if lane == "compute":
            self._compute(layer, write, products, stream)
        else:
            self._move(self._read_hits if lane == "read" else self._write_misses, layer, stream)
        self._steps.append(_Step(lane, request, layer, start, stream.record()))
        return self._steps[-1]

    def _collect(self) -> tuple[Timeline, int]:
        """Wait for the steps so far. Returns their times, and the bytes that they verified."""
        steps, self._steps = self._steps, []
        self._queues.finish()
        verified, origin = self._contents.finish(), steps[0].start
        for stream in self._streams.values():
            stream.synchronize(what="the layerwise workload")
        spans = [
            Span(*step[:3], step.start.seconds_since(origin), step.end.seconds_since(origin))
            for step in steps
        ]
        for step in steps:
            step.start.close()
            step.end.close()
        return Timeline(spans), verified

    def prepare(self) -> None:
        """Write the chunks that the requests will hit."""
        stream = self._streams["write"]
        for layer in range(self.workload.layers):
            self._fill(self._write_hits, layer, self._hits_write, stream)
            self._move(self._write_hits, layer, stream)
            self._queues.finish()
        for buffer in self._buffers:
            self._volume.work.poison(buffer.memory)

    def _time_alone(self, products: int) -> dict[str, float]:
        """The median seconds of a read, a compute and a write, run one after the other."""
        for layer in range(CALIBRATION_LAYERS):
            for lane in self._streams:
                place = layer % self.workload.layers
                self._step(lane, 0, place, self._steps[-1:], new_write(), products)
        timeline, _ = self._collect()
        return {lane: timeline.median(lane) for lane in self._streams}

    def _calibrate(self) -> tuple[int, float]:
        """How many products a thread works out in a layer, and how long a layer then takes."""
        alone = self._time_alone(0)
        fixed = seconds = alone["compute"]
        goal = self.workload.compute_us / 1e6 or alone["read"] + alone["write"]
        products = 0
        for _ in range(4):
            if (seconds >= goal and not products) or abs(seconds - goal) < goal / 50:
                break
            # The first guesses are small, and a launch's own time blurs them: so grow in stages.
            scale = (goal - fixed) / max(seconds - fixed, 1e-9) if products else 1
            products = max(round(max(products, 4) * min(scale, 64)), 1)
            seconds = self._time_alone(products)["compute"]
        return products, seconds

    def _enqueue_request(self, request: int, write: int, products: int) -> None:
        """As in Tutti, I/O overlaps compute but never other I/O."""
        computes: list[_Step] = []

        def step(lane: str, layer: int, *after: _Step) -> _Step:
            return self._step(lane, request, layer, list(after), write, products)

        io = step("read", 0)
        for layer in range(self.workload.layers):
            if layer >= LAYERS_AHEAD:
                # Sleeps: to spin on the runtime would slow the software controller's copies.
                behind = computes[layer - LAYERS_AHEAD]
                patience = WAIT_SECONDS + self._queues.timeout
                wait_until(behind.end.done, patience, f"the compute of layer {behind.layer}")
            computes.append(step("compute", layer, io))
            if layer:
                io = step("write", layer - 1, io, computes[layer - 1])
            if layer + 1 < self.workload.layers:
                io = step("read", layer + 1, io)
        step("write", self.workload.layers - 1, io, computes[-1])

    def _verify_misses(self, write: int) -> int:
        stream = self._streams["read"]
        for buffer in self._buffers:
            self._volume.work.poison(buffer.memory)
        for layer in range(self.workload.layers):
            self._move(self._read_misses, layer, stream)
            self._verify(self._read_misses, layer, write, stream)
        self._queues.finish()
        return self._contents.finish()

    def run(self, meet: Callable[[], object] = lambda: None) -> Outcome:
        """After `prepare`. Raises WrongData unless every byte read, and written, is right.

        `meet` waits for the other GPUs on these drives, so that all are timed under the same load.
        """
        meet()
        products, compute_seconds = self._calibrate()
        timeline, verified = Timeline([]), 0
        for request in range(self.workload.requests):
            write = new_write()
            meet()
            self._enqueue_request(request, write, products)
            part, hits_verified = self._collect()
            meet()
            timeline = timeline.then(part)
            # The next request overwrites these blocks. The check is outside the timeline.
            verified += hits_verified + self._verify_misses(write)
        layers = self.workload.layers * self.workload.requests
        moved = (self._read_hits, self._write_misses)
        read, written = (layers * sum(batch.size for batch in each) for each in moved)
        return Outcome(timeline, read, written, verified, layers * compute_seconds)

    def close(self) -> None:
        self._volume.close()
