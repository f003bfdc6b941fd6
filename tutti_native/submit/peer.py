"""A drive behind snvme, with its rings and data in an accelerator's memory."""

import mmap
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from tutti_native.accel import Accelerator, Buffer
from tutti_native.resource import Resource
from tutti_native.snvme import Device, MapKind, Mapping, NotContiguousError, QueueGroup
from tutti_native.snvme.group import CQ_ENTRY, SQ_ENTRY
from tutti_native.submit.doorbells import Doorbells
from tutti_native.submit.drive import Allocator, Limits, Rings, device_allocator
from tutti_native.submit.kernels import whole_pages
from tutti_native.submit.pinning import Pinner

# Signatures are sought this near a disk's ends. A pattern there could pass for a short one, and
# the drive would then look as if it were in use.
SIGNATURE_MIB = 16


def require_contiguous(ring: Mapping, accel: Accelerator) -> None:
    if not ring.contiguous:
        raise NotContiguousError(
            f"a ring of {ring.size} bytes in {accel}'s memory is not contiguous on the "
            "bus. Use rings of one device page: --module-param io_queue_depth=1024."
        )


class PeerDrive(Resource):
    """Namespace 1 of a bound `device`, which holds one set of queues at a time.

    `dmabuf` says whether to pin through a dma-buf. By default the host decides.
    """

    def __init__(
        self,
        accel: Accelerator,
        device: Device,
        name: str,
        allocator: Allocator | None = None,
        dmabuf: bool | None = None,
    ) -> None:
        info = device.info()
        device.require_plain_format(info)
        size = 512 * int(Path("/sys/class/block", Path(info.disk).name, "size").read_text())
        margin = min(SIGNATURE_MIB, size >> 22) << 20
        pool = len(info.user_qids)
        queues = min(pool, info.max_queues_per_group)
        self.name = name
        self.limits = Limits(
            size, info.block_size, info.max_data_size, info.q_depth, queues, info.sgl, margin, pool
        )
        self._accel, self._device, self._disk = accel, device, info.disk
        self._allocator = allocator or device_allocator(accel)
        self.pinner = Pinner(accel, device, dmabuf)
        with ExitStack() as undo:
            bar = undo.enter_context(device.map_bar0(info.bar0_size, writable=True))
            self._doorbells = undo.enter_context(Doorbells(accel, bar, info.max_user_qid, name))
            self._undo = undo.pop_all()
        accel.own(self)

    def allocate(self, size: int) -> Buffer:
        return self._allocator(whole_pages(size))

    def allocate_lists(self, size: int) -> Buffer:
        return self.allocate(size)

    def map(self, memory: Buffer, undo: ExitStack) -> Sequence[int]:
        return undo.enter_context(self.pinner.pin(memory)).bus_addresses

    def peek(self, offset: int, size: int) -> bytes:
        with (
            open(os.open(self._disk, os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as disk,
            mmap.mmap(-1, size) as aligned,
        ):
            return aligned[: os.preadv(disk.fileno(), [aligned], offset)]

    def open_queues(
        self, count: int, zero: Callable[[Buffer], None], undo: ExitStack
    ) -> list[Rings]:
        sq_size, cq_size = (whole_pages(self.limits.depth * each) for each in (SQ_ENTRY, CQ_ENTRY))
        memory = undo.enter_context(self.allocate(count * (sq_size + cq_size)))
        zero(memory)
        # Entered after the memory, so that the queues are deleted before their rings are freed.
        group = undo.enter_context(self._device.create_group())
        pairs = [
            (
                self._map_ring(memory.part(start, sq_size), MapKind.RING_SQ, group),
                self._map_ring(memory.part(start + sq_size, cq_size), MapKind.RING_CQ, group),
            )
            for start in range(0, memory.size, sq_size + cq_size)
        ]
        return [
            Rings(
                queue.qid,
                queue.sq_address,
                queue.cq_address,
                self._doorbells.at(queue.sq_doorbell_offset).address,
                self._doorbells.at(queue.cq_doorbell_offset).address,
            )
            for queue in group.add_queues(pairs)
        ]

    def _map_ring(self, ring: Buffer, kind: MapKind, group: QueueGroup) -> int:
        require_contiguous(self.pinner.pin(ring, kind, group), self._accel)
        return ring.address

    def close(self) -> None:
        self._accel.synchronize()
        self._accel.disown(self)
        self._undo.close()
