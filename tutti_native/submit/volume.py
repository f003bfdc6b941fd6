"""One to four drives, striped, with the buffers that they can all reach."""

import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from tutti_native.accel import Accelerator, Buffer
from tutti_native.resource import Resource
from tutti_native.submit._wire import lib
from tutti_native.submit.batch import Batch, Extent, Opcode, Request
from tutti_native.submit.drive import Drive
from tutti_native.submit.kernels import SUBMIT, Work

MAX_DRIVES: int = lib.IO_MAX_DRIVES
NVME_PAGE = 4096
# A PRP list then fits one page, and the lists of a full queue take 1 MiB.
LARGEST_TRANSFER = 512 << 10


class Share(NamedTuple):
    """One of `ranks` equal parts of each drive's blocks and queues."""

    rank: int
    ranks: int


WHOLE = Share(0, 1)


def capacity_of(drives: Sequence[Drive], stripe_unit: int, share: Share = WHOLE) -> int:
    smallest = min(drive.limits.capacity for drive in drives)
    usable = smallest - 2 * max(drive.limits.margin for drive in drives)
    return usable // share.ranks // stripe_unit * stripe_unit * len(drives)


class IoBuffer(NamedTuple):
    """`pages` holds the bus addresses of `memory`, drive by drive."""

    memory: Buffer
    pages: Buffer
    volume: "Volume"


class Volume(Resource):
    """Byte `offset` lies on drive (offset // unit + rotation) % drives, after its margin
    and the shares before this one.

    Buffers last until the volume closes, and outlast its queues: a command that timed out may move
    its data for as long as its queue exists.
    """

    def __init__(
        self,
        accel: Accelerator,
        drives: Sequence[Drive],
        *,
        stripe_unit: int = 512 << 10,
        share: Share = WHOLE,
    ) -> None:
        if not 1 <= len(drives) <= MAX_DRIVES:
            raise ValueError(f"a volume has 1 to {MAX_DRIVES} drives, not {len(drives)}")
        if not 0 <= share.rank < share.ranks:
            raise ValueError(f"there is no {share}")
        self.accel, self.drives, self.stripe_unit = accel, drives, stripe_unit
        start = max(drive.limits.margin for drive in drives)
        self.block_size = max(drive.limits.block_size for drive in drives)
        page = max(NVME_PAGE, self.block_size)
        if stripe_unit <= 0 or stripe_unit % page or start % page:
            raise ValueError(
                f"stripe unit {stripe_unit} and margin {start} must be multiples of {page}"
            )
        self.max_transfer = min(LARGEST_TRANSFER, *(drive.limits.max_transfer for drive in drives))
        pool = min(max(drive.limits.pool, drive.limits.queues) for drive in drives)
        self.max_queues = min(pool // share.ranks, *(drive.limits.queues for drive in drives))
        self.capacity = capacity_of(drives, stripe_unit, share)
        self.start = start + share.rank * self.capacity // len(drives)
        if self.capacity <= 0:
            raise ValueError(f"a drive has no room for one stripe unit of {stripe_unit} bytes")
        self.queue_sets = ExitStack()
        with ExitStack() as undo:
            # Loading a module, or timing the clock, would wait behind a kernel that is running.
            self.ticks_per_second = accel.ticks_per_second
            self.kernel = undo.enter_context(accel.load(SUBMIT))["submit"]
            self.work = Work(accel)
            undo.callback(self.work.close)
            self.undo = undo.pop_all()
        accel.own(self)

    def buffer(self, size: int) -> IoBuffer:
        """At least `size` bytes that every drive can reach, full of poison."""
        memory = self.undo.enter_context(self.drives[0].allocate(size))
        self.accel.disown(memory)  # which would free it before the older queues are deleted
        self.work.poison(memory)
        pages = array.array("Q")
        for drive in self.drives:
            pages.extend(drive.map(memory, self.undo))
        return IoBuffer(memory, self.undo.enter_context(self.accel.upload(pages.tobytes())), self)

    def batch(self, opcode: Opcode, extents: Iterable[Extent], *, sgl: bool = False) -> Batch:
        """Those `requests`, on the device."""
        requests = self.requests(opcode, extents, sgl=sgl)
        return self.undo.enter_context(Batch.of(self.accel, requests))

    def requests(
        self, opcode: Opcode, extents: Iterable[Extent], *, sgl: bool = False
    ) -> list[Request]:
        """Reads or writes of `extents`, cut at stripe units and at the largest transfer."""
        if sgl and not all(drive.limits.sgl for drive in self.drives):
            raise ValueError("not every drive of this volume takes SGLs")
        return [each for extent in extents for each in self._cut(extent, opcode, sgl)]

    def _cut(self, extent: Extent, opcode: Opcode, sgl: bool) -> Iterator[Request]:
        offset, end = extent.offset, extent.offset + extent.size
        if not 0 <= offset < end <= self.capacity or (offset | end) % self.block_size:
            raise ValueError(
                f"{extent} is not whole {self.block_size}-byte blocks within {self.capacity} bytes"
            )
        rotation = extent.rotation % len(self.drives)
        while offset < end:
            size = min(end - offset, self.max_transfer)
            if len(self.drives) > 1:
                size = min(size, self.stripe_unit - offset % self.stripe_unit)
            place = extent.buffer_offset + offset - extent.offset
            yield Request(offset, place, size, opcode, rotation, sgl)
            offset += size

    def flushes(self, count: int) -> Batch:
        """Commands that move no data, dealt round the drives."""
        drives = len(self.drives)
        requests = [Request(0, 0, 0, Opcode.FLUSH, index % drives) for index in range(count)]
        return self.undo.enter_context(Batch.of(self.accel, requests))

    def close(self) -> None:
        self.queue_sets.close()
        self.accel.disown(self)
        self.undo.close()
