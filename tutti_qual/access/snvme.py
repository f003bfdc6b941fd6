"""The drive bound to snvme, and reached through queues that this process owns."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple, cast

from tutti_native.nvme import streams
from tutti_native.nvme.metrics import Sample, Shape
from tutti_native.nvme.streams import Lane, Stream
from tutti_native.snvme import (
    HUGE_PAGE,
    Device,
    DeviceInfo,
    Mapping,
    NotContiguousError,
    UserQueues,
)
from tutti_qual.access.base import DriveAccess
from tutti_qual.access.timed import MAX_THREADS, TimedIo, Workload
from tutti_qual.drive import module
from tutti_qual.drive.rings import ONE_PAGE_DEPTH
from tutti_qual.errors import NotApplicableError


class _Streams(NamedTuple):
    lanes: list[Lane]

    @property
    def streams(self) -> list[Stream]:
        return [stream for lane in self.lanes for stream in lane.streams]

    @property
    def issued(self) -> int:
        return sum(stream.issued for stream in self.streams)

    def audit(self) -> None:
        for stream in self.streams:
            stream.audit()


class SnvmeTimedIo(TimedIo):
    def __init__(
        self, device: Device, cpus: Sequence[int], *, emulated: bool, queues: int, span: int = 0
    ) -> None:
        self.queues = UserQueues(device, 0)
        try:
            info = self.queues.info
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
        parts = enumerate(zip(self.queues, self.shares(shape.queues), strict=False))
        return [
            Stream(io, self._allocate, shape, span, write=write, seed=seed << 6 | index, sgl=sgl)
            for index, (io, span) in parts
        ]

    def lanes(self, made: Sequence[Stream], *, pinned: bool = True) -> list[Lane]:
        cpus = self.cpus[: min(len(made), MAX_THREADS)]
        return [
            Lane(made[index :: len(cpus)], [cpu] if pinned else self.cpus)
            for index, cpu in enumerate(cpus)
        ]

    def workload(
        self, shape: Shape, *, write: int | None = None, seed: int = 0, pinned: bool = True
    ) -> Workload:
        sgl = shape.mode == "mixed" and self.queues.info.sgl
        made = self.streams(shape, write=write, seed=seed, sgl=sgl)
        return _Streams(self.lanes(made, pinned=pinned))

    @staticmethod
    def run(
        workloads: Sequence[Workload],
        seconds: float | None = None,
        *,
        warm_up: float = 0,
        nap: float = 0,
    ) -> list[Sample]:
        ours = cast(Sequence[_Streams], workloads)
        lanes = [lane for each in ours for lane in each.lanes]
        samples = iter(streams.run(lanes, seconds, warm_up=warm_up, nap=nap))
        return [Sample.together(list(islice(samples, len(each.streams)))) for each in ours]

    def flush(self) -> None:
        self.queues[0].flush()

    def close(self) -> None:
        self.queues.close()


class SnvmeAccess(DriveAccess):
    name, source, alignment = "snvme", "cpu", 4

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
