"""What submitting costs the GPU: for each command, for a lone request, and in lost compute."""

import statistics
import struct
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from tutti_native.accel import Accelerator, Buffer, u32, u64
from tutti_native.cuda.context import Context, smallest_context
from tutti_native.submit.batch import Batch, Opcode, Request
from tutti_native.submit.drive import Limits, Rings, device_allocator
from tutti_native.submit.kernels import MAP_PAGE
from tutti_native.submit.perf import timed
from tutti_native.submit.queues import MAX_IN_FLIGHT, Queues
from tutti_native.submit.resident import Resident
from tutti_native.submit.soft import CQ_ENTRY, HOST_PAGE, SQ_ENTRY, SoftDrive
from tutti_native.submit.volume import NVME_PAGE, IoBuffer, Volume

_MATRIX_SIDE = 512


class _AnsweredDrive:
    """No controller at all: the first lap of completions is in the ring before the launch.

    As with a drive, the rings are in device memory and the doorbells are across the bus.
    """

    name = "a ring that was answered beforehand"

    def __init__(self, accel: Accelerator, depth: int) -> None:
        self._accel = accel
        self.limits = Limits(1 << 40, NVME_PAGE, NVME_PAGE, depth, 1, False, 0)

    def allocate(self, size: int) -> Buffer:
        return device_allocator(self._accel)(size)

    allocate_lists = allocate

    def map(self, memory: Buffer, undo: ExitStack) -> Sequence[int]:
        return range(memory.address, memory.address + memory.size, MAP_PAGE)

    def peek(self, offset: int, size: int) -> bytes:
        raise ValueError(f"{self.name} holds no data")

    def open_queues(
        self, count: int, zero: Callable[[Buffer], None], undo: ExitStack
    ) -> list[Rings]:
        depth = self.limits.depth
        ids = min(depth - 1, MAX_IN_FLIGHT)  # which the kernel reuses in the order they complete
        sq, cq = (undo.enter_context(self.allocate(depth * each)) for each in (SQ_ENTRY, CQ_ENTRY))
        cq.write(b"".join([struct.pack("<10x3H", 1, slot % ids, 1) for slot in range(depth)]))
        bells = undo.enter_context(self._accel.pinned(HOST_PAGE)).address
        return [Rings(1, sq.address, cq.address, bells, bells + 4)]


def command_cost(accel: Accelerator, repeats: int, commands: int = 65535) -> list[float]:
    """Seconds that one block spends on a 4 KiB read, from building it to retiring it."""
    reads = [Request(index * NVME_PAGE, 0, NVME_PAGE, Opcode.READ) for index in range(commands)]
    with Volume(accel, [_AnsweredDrive(accel, commands + 1)]) as volume:
        batch, buffer = volume.undo.enter_context(Batch.of(accel, reads)), volume.buffer(NVME_PAGE)
        costs = []
        for _ in range(1 + repeats):
            with Queues(volume, 1) as queues:
                costs.append(timed(queues, batch, buffer) / commands)
    return costs[1:]


class LoneRequest(NamedTuple):
    """Median seconds from the host's call until it knows that the request is done."""

    launched: float
    resident: float


def _median_time(action: Callable[[], None], count: int) -> float:
    times = []
    for _ in range(count):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def lone_request(
    queues: Queues, buffer: IoBuffer, request: Request, context: Context | None, count: int
) -> LoneRequest:
    """The launch is the cheapest possible: the request is on the device, and no result is read."""
    volume, stream = queues.volume, queues.volume.work.stream
    with Batch.of(volume.accel, [request]) as batch, queues.lend(batch, buffer, 1) as argument:

        def launch() -> None:
            volume.kernel.launch(stream, len(volume.drives), 1, argument)
            stream.synchronize(what="the submission kernel")

        launched = _median_time(launch, count)
    queues.finish()
    with Resident(queues, buffer, context) as resident:
        return LoneRequest(launched, _median_time(lambda: resident.run([request]), count))


def compute_kept(
    queues: Queues, buffer: IoBuffer, request: Request, context: Context | None, steps: int
) -> float:
    """The speed of a product that fills the GPU, beside a resident kernel that is never idle.

    It is a share of the speed with no resident kernel.
    """
    accel, work = queues.volume.accel, queues.volume.work
    blocks, side = 32 * work.blocks, 16 if accel.emulated else _MATRIX_SIDE

    def seconds(meanwhile: Callable[[], None]) -> float:
        with work.stream.record() as start:
            arguments = (matrices, sums, u32(side), u64(steps))
            work.launch("multiply", work.stream, *arguments, blocks=blocks)
            with work.stream.record() as end:
                deadline = time.monotonic() + queues.timeout
                while not end.done() and time.monotonic() < deadline:
                    meanwhile()
                end.synchronize(what="a matrix product")
                return end.seconds_since(start)

    with accel.zeros(8 * side * side) as matrices, accel.zeros(4 * blocks * work.threads) as sums:
        alone = min(seconds(lambda: time.sleep(0.001)) for _ in range(2))
        with Resident(queues, buffer, context) as resident:
            return alone / seconds(lambda: resident.run([request]))


def resident_figures(accel: Accelerator, repeats: int) -> dict[str, list[float]]:
    """Against the software controller: times in microseconds, and `compute_kept` as a share.

    A flush moves no data. A read's time includes the controller's copy to device memory.
    """
    count, steps = (20, 1) if accel.emulated else (2000, 256)
    requests = {"flush": Request(0, 0, 0, Opcode.FLUSH), "read": Request(0, 0, 4096, Opcode.READ)}
    figures = defaultdict(list)
    with SoftDrive(accel, 1 << 20) as drive, Volume(accel, [drive]) as volume:
        queues, buffer = Queues(volume, 1), volume.buffer(NVME_PAGE)
        with smallest_context(accel) as context:
            for _ in range(repeats):
                for name, request in requests.items():
                    lone = lone_request(queues, buffer, request, context, count)
                    figures[f"lone_{name}.launched"].append(lone.launched * 1e6)
                    figures[f"lone_{name}.resident"].append(lone.resident * 1e6)
                kept = compute_kept(queues, buffer, requests["read"], context, steps)
                figures["compute_kept"].append(kept)
        drive.controller.check()
    return dict(figures)
