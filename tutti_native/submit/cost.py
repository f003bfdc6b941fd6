"""What submitting costs the GPU: for each command, for a lone request, and in lost compute."""

import struct
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from tutti_native.accel import Accelerator, Buffer, u32, u64
from tutti_native.cuda.context import Context
from tutti_native.nvme.metrics import median
from tutti_native.submit.batch import Batch, Opcode, Request, pack_requests
from tutti_native.submit.drive import Limits, Rings, device_allocator
from tutti_native.submit.kernels import MAP_PAGE
from tutti_native.submit.perf import timed
from tutti_native.submit.queues import MAX_IN_FLIGHT, Queues
from tutti_native.submit.resident import Resident
from tutti_native.submit.soft import CQ_ENTRY, HOST_PAGE, SQ_ENTRY, SoftDrive, host_address
from tutti_native.submit.volume import NVME_PAGE, IoBuffer, Volume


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

    launched: float  # as in Tutti: copy the request in, launch, and copy its result out
    bare_launch: float  # the launch alone, of a request that is on the device already
    resident: float


def _seconds(action: Callable[[], None]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def _time_launches(queues: Queues, buffer: IoBuffer, request: Request, count: int) -> list[float]:
    """Everything that can be is prepared beforehand, which `Queues.run` does not do."""
    volume, stream, size = queues.volume, queues.volume.work.stream, len(pack_requests([request]))
    with (
        Batch.of(volume.accel, [request]) as batch,
        volume.accel.pinned(size + 4) as staging,
        queues.lend(batch, buffer, 1) as argument,
    ):
        host, view = host_address(staging), staging.view
        requests, results = batch.requests.address, batch.result_words.address

        def bare() -> None:
            volume.kernel.launch(stream, len(volume.drives), 1, argument)
            stream.synchronize(what="the submission kernel")

        def whole() -> None:
            view[:size] = pack_requests([request])
            stream.copy_raw(requests, host, size)
            volume.kernel.launch(stream, len(volume.drives), 1, argument)
            stream.copy_raw(host + size, results, 4)
            stream.synchronize(what="the submission kernel")

        times = [median([_seconds(each) for _ in range(count)]) for each in (whole, bare)]
    queues.finish()
    return times


def lone_request(
    queues: Queues, buffer: IoBuffer, request: Request, context: Context | None, count: int
) -> LoneRequest:
    launched, bare = _time_launches(queues, buffer, request, count)
    with Resident(queues, buffer, context) as resident:
        ask = partial(resident.run, [request])
        return LoneRequest(launched, bare, median([_seconds(ask) for _ in range(count)]))


def beside_compute(
    queues: Queues, buffer: IoBuffer, request: Request, context: Context | None
) -> tuple[float, float]:
    """Runs a matrix product that fills the GPU, beside a resident kernel that is never idle.

    Returns the share of its speed alone that the product kept, and a request's median seconds.
    """
    accel, work = queues.volume.accel, queues.volume.work
    # So many waves of blocks that the last one, which may be nearly empty, hardly counts.
    blocks, side, steps = (work.blocks, 16, 1) if accel.emulated else (512 * work.blocks, 512, 16)

    def multiply(meanwhile: Callable[[], None]) -> tuple[float, float]:
        with work.stream.record() as start:
            arguments = (matrices, sums, u32(side), u64(steps))
            work.launch("multiply", work.stream, *arguments, blocks=blocks)
            with work.stream.record() as end:
                deadline, times = time.monotonic() + queues.timeout, [_seconds(meanwhile)]
                while not end.done() and time.monotonic() < deadline:
                    times.append(_seconds(meanwhile))
                end.synchronize(what="a matrix product")
                return end.seconds_since(start), median(times)

    with accel.zeros(8 * side * side) as matrices, accel.zeros(4 * blocks * work.threads) as sums:
        alone, _ = min(multiply(partial(time.sleep, 0.001)) for _ in range(2))
        with Resident(queues, buffer, context) as resident:
            beside, each_request = multiply(partial(resident.run, [request]))
    return alone / beside, each_request


def resident_figures(
    accel: Accelerator, context: Context | None, repeats: int
) -> dict[str, list[float]]:
    """Against the software controller: times in microseconds, and `compute_kept` in percent.

    A flush moves no data. A read's time includes the controller's copy to device memory.
    """
    count = 20 if accel.emulated else 1000
    requests = {"flush": Request(0, 0, 0, Opcode.FLUSH), "read": Request(0, 0, 4096, Opcode.READ)}
    figures = defaultdict(list)
    with SoftDrive(accel, 1 << 20) as drive, Volume(accel, [drive]) as volume:
        queues, buffer = Queues(volume, 1), volume.buffer(NVME_PAGE)
        for _ in range(repeats):
            for name, request in requests.items():
                lone = lone_request(queues, buffer, request, context, count)
                for way, seconds in lone._asdict().items():
                    figures[f"lone_{name}.{way}"].append(seconds * 1e6)
            kept, seconds = beside_compute(queues, buffer, requests["read"], context)
            figures["lone_read.beside_compute"].append(seconds * 1e6)
            figures["compute_kept"].append(100 * kept)
        drive.controller.check()
    return dict(figures)
