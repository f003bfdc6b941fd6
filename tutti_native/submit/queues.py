"""Queue pairs on each drive of a volume, and launching the submission kernel on them."""

import array
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from tutti_native import traffic
from tutti_native.accel import Buffer, Event, Stream
from tutti_native.accel.streams import WAIT_SECONDS
from tutti_native.errors import SetupError
from tutti_native.resource import Resource
from tutti_native.submit._wire import ffi, lib
from tutti_native.submit.batch import Batch
from tutti_native.submit.drive import Drive
from tutti_native.submit.errors import failure_of, fault_of
from tutti_native.submit.kernels import MAP_PAGE, MAX_THREADS, packed, unpacked, whole_pages
from tutti_native.submit.volume import NVME_PAGE, IoBuffer, Volume

MAX_IN_FLIGHT: int = lib.IO_MAX_IN_FLIGHT
EMULATED_THREADS = 4
_QUEUE, _PROGRESS = ffi.sizeof("struct io_queue"), ffi.sizeof("struct io_progress")


class Queues(Resource):
    """`count` queue pairs on every drive, each shared by `threads` threads.

    `timeout` is how long a queue waits with commands in flight and no completion.
    """

    def __init__(
        self, volume: Volume, count: int, *, threads: int = 0, timeout: float = 30
    ) -> None:
        accel = volume.accel
        self.threads = threads or (EMULATED_THREADS if accel.emulated else MAX_THREADS)
        if count < 1 or not 1 <= self.threads <= MAX_THREADS or timeout <= 0:
            raise ValueError(
                f"queues need a count of 1 or more, 1 to {MAX_THREADS} threads and a positive "
                f"timeout, not {count}, {threads} and {timeout}"
            )
        if count > volume.max_queues:
            raise SetupError(
                f"{count} queues are needed, and a drive has only {volume.max_queues} for users. "
                "Lower SNVME_TEST_KERNEL_IOQ_CAP to leave more."
            )
        self.volume, self.count, self.timeout = volume, count, timeout
        self.depth = min(drive.limits.depth for drive in volume.drives)
        self._newest: list[Event | None] = [None] * count
        self._events: list[Event] = []
        self._lent = False
        with ExitStack() as undo:
            by_drive = [self._open(drive, undo) for drive in volume.drives]
            # Queue by queue, then drive by drive, so that a range of queues is one range of blocks.
            entries = [entry for row in zip(*by_drive, strict=True) for entry in row]
            self.qids = [qid for qid, _ in entries]
            self._table = undo.enter_context(accel.upload(b"".join(data for _, data in entries)))
            self._progress = undo.enter_context(accel.zeros(len(entries) * _PROGRESS))
            self._undo = undo.pop_all()
        volume.queue_sets.enter_context(self)
        accel.own(self)

    def _open(self, drive: Drive, undo: ExitStack) -> list[tuple[int, bytes]]:
        volume, limits = self.volume, drive.limits
        # A power of two, so that no list crosses a page.
        list_size = max(1 << (volume.max_transfer // NVME_PAGE * 8 - 1).bit_length(), 64)
        area = whole_pages(min(limits.depth, MAX_IN_FLIGHT) * list_size)
        lists = undo.enter_context(drive.allocate_lists(self.count * area))
        bus_addresses = array.array("Q", drive.map(lists, undo)).tobytes()
        pages = undo.enter_context(volume.accel.upload(bus_addresses))
        pairs = drive.open_queues(self.count, lambda ring: volume.work.set_bytes(ring, 0), undo)
        common = {
            "first_lba": volume.start // limits.block_size,
            "capacity": volume.capacity // len(volume.drives),
            "list_size": list_size,
            "max_transfer": volume.max_transfer,
            "block_size": limits.block_size,
            "depth": limits.depth,
        }
        return [
            (
                rings.qid,
                packed(
                    "io_queue",
                    lists=lists.address + index * area,
                    list_pages=pages.address + index * area // MAP_PAGE * 8,
                    **rings._asdict(),
                    **common,
                ),
            )
            for index, rings in enumerate(pairs)
        ]

    def launch(
        self,
        batch: Batch,
        buffer: IoBuffer | None,
        stream: Stream,
        *,
        shift: int = 0,
        passes: int = 1,
        in_flight: int = MAX_IN_FLIGHT,
        using: range | None = None,
        latencies: Buffer | None = None,
    ) -> None:
        """Queue one kernel that runs the whole batch, `passes` times, in no particular order.

        `shift` is added to every offset. `using` picks a run of the queues; launches that share a
        queue run one after the other, whatever their streams.
        """
        using = range(self.count) if using is None else using
        if not 0 < passes < 1 << 32 or in_flight < 1 or not 0 <= shift <= self.volume.capacity:
            raise ValueError(f"cannot launch with {passes=}, {in_flight=} and {shift=}")
        bins = latencies.address if latencies else 0
        argument = self._argument(
            batch, buffer, using, in_flight, passes=passes, shift=shift, latencies=bins
        )
        traffic.add(batch.size * passes)
        for earlier in {self._newest[index] for index in using}:
            if earlier:
                stream.wait(earlier)
        # Threads that can never all have a command in flight would only let some go hungry.
        threads = min(self.threads, in_flight, self.depth - 1)
        self.volume.kernel.launch(stream, len(using) * len(self.volume.drives), threads, argument)
        self._events.append(stream.record(self.volume.accel.event(timing=False)))
        self._newest[using.start : using.stop] = self._events[-1:] * len(using)

    @contextmanager
    def lend(
        self, batch: Batch | None, buffer: IoBuffer | None, in_flight: int = MAX_IN_FLIGHT
    ) -> Iterator[bytes]:
        """Give another kernel the first queue of each drive, as a struct io_launch.

        That kernel must end within the `with`. Meanwhile `launch` may use the other queues.
        """
        self._wait(WAIT_SECONDS + self.timeout)
        argument = self._argument(batch, buffer, range(1), in_flight, passes=1)
        self._lent = True
        try:
            yield argument
        finally:
            self._lent = False

    def _argument(
        self,
        batch: Batch | None,
        buffer: IoBuffer | None,
        using: range,
        in_flight: int,
        **fields: int,
    ) -> bytes:
        volume, drives = self.volume, len(self.volume.drives)
        if using.step != 1 or not 0 <= using.start < using.stop <= self.count:
            raise ValueError(f"{using} is not a run of the {self.count} queues")
        if self._lent and 0 in using:
            raise ValueError("another kernel holds the first queue. Close it, or use other queues.")
        if buffer and buffer.volume is not volume:
            raise ValueError("the buffer was mapped for another volume")
        return packed(
            "io_launch",
            queues=self._table.address + using.start * drives * _QUEUE,
            progress=self._progress.address + using.start * drives * _PROGRESS,
            requests=batch.requests.address if batch else 0,
            results=batch.result_words.address if batch else 0,
            count=batch.count if batch else 0,
            buffer_pages=buffer.pages.address if buffer else 0,
            buffer_size=buffer.memory.size if buffer else 0,
            stripe_unit=volume.stripe_unit,
            timeout_ticks=int(self.timeout * volume.ticks_per_second),
            drives=drives,
            queues_per_drive=len(using),
            in_flight=min(in_flight, MAX_IN_FLIGHT),
            **fields,
        )

    def finish(self, timeout: float = WAIT_SECONDS) -> None:
        """Wait for every launch, and raise the first thing that went wrong since the last call.

        A queue that timed out or met a stray completion raises every time.
        """
        self._wait(timeout + self.timeout)
        progress = unpacked("io_progress", self._progress)
        for block, queue in enumerate(progress):
            if queue.fault:
                raise fault_of(queue, *self._name(block), self.timeout)
        failed = sum(queue.failed for queue in progress)
        for block, queue in enumerate(progress):
            if queue.failed:
                self._forget_failures(progress)
                raise failure_of(queue, *self._name(block), failed)

    def run(self, batch: Batch, buffer: IoBuffer | None, **options: Any) -> None:
        """Launch on the volume's own stream, and finish."""
        self.launch(batch, buffer, self.volume.work.stream, **options)
        self.finish()

    def completed(self) -> list[int]:
        """How many completions each queue has taken in launches that are over."""
        return [queue.completed for queue in unpacked("io_progress", self._progress)]

    def laps(self) -> list[int]:
        """How many times each completion ring has wrapped, and so flipped its phase."""
        return [queue.cq_laps for queue in unpacked("io_progress", self._progress)]

    def _name(self, block: int) -> tuple[str, int]:
        return self.volume.drives[block % len(self.volume.drives)].name, self.qids[block]

    def _forget_failures(self, progress: Any) -> None:
        for block, queue in enumerate(progress):
            if queue.failed:
                place = block * _PROGRESS + ffi.offsetof("struct io_progress", "failed")
                self._progress.write(bytes(8), place)

    def _wait(self, timeout: float) -> None:
        for event in set(self._newest):
            if event:
                event.synchronize(timeout, "the submission kernel")
        self._newest = [None] * self.count
        while self._events:
            self._events.pop().close()

    def close(self) -> None:
        # If this runs out, nothing is taken from under the kernel that still uses it.
        self.volume.accel.synchronize(WAIT_SECONDS + self.timeout)
        self.volume.accel.disown(self)
        self._undo.close()
