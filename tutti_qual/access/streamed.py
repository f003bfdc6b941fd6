"""Timed I/O through the C engine, whatever serves its queues."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple, cast

from tutti_native.nvme import streams
from tutti_native.nvme.metrics import Sample, Shape
from tutti_native.nvme.streams import Lane, Stream
from tutti_qual.access.timed import MAX_THREADS, TimedIo, Workload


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


class StreamedIo(TimedIo):
    sgl = False  # whether a mixed workload may use SGLs

    @abstractmethod
    def streams(
        self, shape: Shape, *, write: int | None = None, seed: int = 0, sgl: bool = False
    ) -> list[Stream]:
        """One for each queue of the shape, over its share of the span."""

    def lanes(self, made: Sequence[Stream], *, pinned: bool = True) -> list[Lane]:
        cpus = self.cpus[: min(len(made), MAX_THREADS)]
        return [
            Lane(made[index :: len(cpus)], [cpu] if pinned else self.cpus)
            for index, cpu in enumerate(cpus)
        ]

    def workload(
        self, shape: Shape, *, write: int | None = None, seed: int = 0, pinned: bool = True
    ) -> Workload:
        made = self.streams(shape, write=write, seed=seed, sgl=shape.mode == "mixed" and self.sgl)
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
