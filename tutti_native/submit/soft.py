"""The software controller as a drive: rings and doorbells in mapped host memory."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from tutti_native.accel import Accelerator, Buffer
from tutti_native.resource import Resource
from tutti_native.softctrl import DOORBELLS_SIZE, Copier, SoftController
from tutti_native.submit.drive import Limits, Rings, device_allocator
from tutti_native.submit.kernels import MAP_PAGE, whole_pages

QUEUES = 128
SQ_ENTRY, CQ_ENTRY, HOST_PAGE = 64, 16, 4096


def spare_cores() -> int:
    """How many threads may spin without crowding out the caller and the runtime."""
    return max(len(os.sched_getaffinity(0)) - 2, 1)


def spin_us(accel: Accelerator) -> int:
    """How long an idle poller spins. An emulated device needs the core to make progress."""
    return 0 if accel.emulated else 5000


def host_address(memory: Buffer) -> int:
    if memory.host_address is None:
        raise ValueError("the software controller needs this in host memory")
    return memory.host_address


class SoftDrive(Resource):
    """`media` is its contents, and `controller` takes faults and gives counters.

    Data lies in device memory, which the controller reaches with the runtime's copy calls. So the
    device must be able to copy while a kernel runs.
    """

    def __init__(
        self,
        accel: Accelerator,
        capacity: int,
        *,
        name: str = "software controller",
        block_size: int = 4096,
        max_transfer: int = 128 << 10,
        depth: int = 1024,
        margin: int = 0,
        threads: int = 1,
    ) -> None:
        self.name = name
        self.limits = Limits(capacity, block_size, max_transfer, depth, QUEUES, True, margin)
        self._accel = accel
        with ExitStack() as undo:
            self.media = undo.enter_context(accel.pinned(capacity, HOST_PAGE))
            self._doorbells = undo.enter_context(accel.pinned(DOORBELLS_SIZE, HOST_PAGE))
            controller = SoftController(
                host_address(self.media),
                capacity,
                host_address(self._doorbells),
                block_size=block_size,
                max_transfer=max_transfer,
                depth=depth,
                threads=threads,
                spin_us=spin_us(accel),
                copier=self._copier(threads, undo),
            )
            self.controller = undo.enter_context(controller)
            self._undo = undo.pop_all()
        accel.own(self)

    def _copier(self, threads: int, undo: ExitStack) -> Copier:
        accel, runtime = self._accel, self._accel.runtime
        return Copier(
            runtime.address("SetDevice"),
            runtime.address("MemcpyAsync"),
            runtime.address("StreamSynchronize"),
            accel.index,
            runtime.constants["MemcpyHostToDevice"],
            runtime.constants["MemcpyDeviceToHost"],
            [undo.enter_context(accel.stream()).address for _ in range(threads)],
        )

    def allocate(self, size: int) -> Buffer:
        return device_allocator(self._accel)(size)

    def allocate_lists(self, size: int) -> Buffer:
        return self._accel.pinned(whole_pages(size), MAP_PAGE)

    def map(self, memory: Buffer, undo: ExitStack) -> Sequence[int]:
        address = memory.host_address or memory.address
        pages = self.controller.map(address, memory.size, on_device=memory.host_address is None)
        undo.callback(self.controller.unmap, pages)
        return pages

    def peek(self, offset: int, size: int) -> bytes:
        return self.media.read(offset, size)

    def open_queues(
        self, count: int, zero: Callable[[Buffer], None], undo: ExitStack
    ) -> list[Rings]:
        sq_size = whole_pages(self.limits.depth * SQ_ENTRY)
        pair_size = sq_size + whole_pages(self.limits.depth * CQ_ENTRY)
        memory = undo.enter_context(self._accel.pinned(count * pair_size, HOST_PAGE))
        made = []
        for start in range(0, memory.size, pair_size):
            sq, cq = memory.part(start), memory.part(start + sq_size)
            qid = self.controller.create_queue(host_address(sq), host_address(cq))
            undo.callback(self.controller.delete_queue, qid)
            bells = (self._doorbells.address + at for at in self.controller.doorbell_offsets(qid))
            made.append(Rings(qid, sq.address, cq.address, *bells))
        return made

    def close(self) -> None:
        self._accel.disown(self)
        self._undo.close()
