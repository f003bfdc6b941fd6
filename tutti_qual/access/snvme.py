"""The drive bound to snvme, and reached through queues that this process owns."""

from collections.abc import Sequence

from tutti_native.nvme.metrics import Shape
from tutti_native.nvme.streams import Stream
from tutti_native.snvme import (
    HUGE_PAGE,
    Device,
    DeviceInfo,
    Mapping,
    NotContiguousError,
    UserQueues,
)
from tutti_qual.access.base import DriveAccess
from tutti_qual.access.streamed import StreamedIo
from tutti_qual.drive import module
from tutti_qual.drive.rings import ONE_PAGE_DEPTH
from tutti_qual.errors import NotApplicableError
from tutti_qual.inventory.model import SOURCES


class SnvmeTimedIo(StreamedIo):
    def __init__(
        self, device: Device, cpus: Sequence[int], *, emulated: bool, queues: int, span: int = 0
    ) -> None:
        self.queues = UserQueues(device, 0)
        try:
            info = self.queues.info
            self.sgl = info.sgl
            count = max(1, min(queues, len(info.user_qids), self.queues.group.max_queues))
            io, *_ = self.queues.add(count)
            largest = Shape("", io.max_blocks * io.block_size, io.queue.capacity, count)
            super().__init__(info, cpus, emulated, span, largest)
        except BaseException:
            self.close()
            raise

    def _allocate(self, size: int) -> Mapping:
        # Huge pages spare the TLB, and the IOMMU's too.
        return self.queues.allocate(size, huge=size >= HUGE_PAGE and not self.emulated)

    def streams(
        self, shape: Shape, *, write: int | None = None, seed: int = 0, sgl: bool = False
    ) -> list[Stream]:
        # Writes take the last queues and reads the first, so that they can run side by side.
        ios = list(self.queues)[-shape.queues if shape.writes else 0 :]
        parts = enumerate(zip(ios, self.shares(shape.queues), strict=False))
        return [
            Stream(io, self._allocate, shape, span, write=write, seed=seed << 6 | index, sgl=sgl)
            for index, (io, span) in parts
        ]

    def flush(self) -> None:
        self.queues[0].flush()

    def close(self) -> None:
        self.queues.close()


class SnvmeAccess(DriveAccess):
    name, source, alignment = "snvme", SOURCES["snvme"], 4

    def disk(self) -> DeviceInfo:
        return self.drive.bound().info()

    def queues(self, count: int, depth: int | None = None) -> UserQueues:
        device = self.drive.bound(depth=depth)
        try:
            return UserQueues(device, count)
        except NotContiguousError:
            if int(module.parameter("io_queue_depth") or 0) > ONE_PAGE_DEPTH:
                raise
            raise NotApplicableError(
                "this host cannot make long rings contiguous, and is set up for short ones"
            ) from None

    def timed(self, cpus: Sequence[int], queues: int, span: int = 0) -> SnvmeTimedIo:
        device = self.drive.bound()
        return SnvmeTimedIo(device, cpus, emulated=self.emulated, queues=queues, span=span)
