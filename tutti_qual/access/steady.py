"""SNIA's way to steady state, through any access: purge, fill twice, then rounds."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tutti_native.nvme import pattern
from tutti_native.nvme.logs import DATA_UNIT
from tutti_native.nvme.metrics import MIB, Sample, Shape
from tutti_qual.access.base import DriveAccess
from tutti_qual.access.progress import Progress, duration
from tutti_qual.access.spans import MARGIN, capacity, whole_span
from tutti_qual.access.timed import EMULATED_NAP, TimedIo, Workload
from tutti_qual.drive import purge
from tutti_qual.errors import NotApplicableError
from tutti_qual.reports.rounds import MOST_ROUNDS, WINDOW, unsteadiness

# Tutti moves a KV cache in tensors of 512 KiB, and reads hits while it writes misses.
WORKLOADS = {
    "random_4k": (Shape("randwrite", 4096, 32, 4),),
    "kv_cache": (Shape("randread", 512 << 10, 8, 2), Shape("randwrite", 512 << 10, 4, 2)),
}
FILLS = 2
EMULATED_RANGE = 64 * MIB  # a VM's disks are sparse files, and may be larger than their host's
_EMULATED_DEPTH = 4  # a throttled drive would take seconds to drain a deep queue
_FILL_BYTES = 128 << 10
_BURST_SECONDS, _LAST_CHECK_SECONDS = 6.0, 60.0


class Written(NamedTuple):
    """The drive's own counts, in bytes."""

    by_host: int
    to_media: int


@dataclass
class Course:
    """All that has been measured so far. Each burst and round has a sample for each shape."""

    seconds: float  # of a round
    shapes: Sequence[Shape] = ()
    range_bytes: int = 0
    burst: Sequence[Sample] = ()
    rounds: list[list[Sample]] = field(default_factory=list)
    written: list[Written | None] = field(default_factory=list)  # before and after each round
    deviations: list[str] = field(default_factory=list)
    verified: bool = False

    def samples(self, shape: Shape) -> list[Sample]:
        return [each[self.shapes.index(shape)] for each in self.rounds]

    @property
    def unsteadiness(self) -> str:
        """Reads and writes must both be steady, in the same five rounds."""
        found = {x: unsteadiness([each.iops for each in self.samples(x)]) for x in self.shapes}
        faults = (f"for {direction(shape)}s, {why}" for shape, why in found.items() if why)
        return "; ".join(faults) if self.shapes else "no round ran"


def direction(shape: Shape) -> str:
    return "write" if shape.writes else "read"


class SteadyRun:
    """One workload on one drive. `course` keeps what was measured, even if `run` raises."""

    def __init__(
        self, access: DriveAccess, workload: str, seconds: float, seed: int, progress: Progress
    ) -> None:
        self._access, self._workload, self._progress = access, workload, progress
        self._seed = seed << 8
        self._pass_seconds = 0.0  # how long it takes to go over the whole range once
        self.course = Course(seconds)

    def run(self, cpus: Sequence[int]) -> None:
        drive, course = self._access.drive, self.course
        self._progress.show(lambda: f"purging; the rounds alone take {self._left(0)}")
        course.deviations += purge.purge(drive, MARGIN)
        queues = sum(shape.queues for shape in WORKLOADS[self._workload])
        with self._access.timed(cpus, queues) as io, drive.write_cache_off() as cache:
            self._choose_shapes(io)
            self._burst(io)
            self._fill(io)
            self._rounds(io)
            if cache.is_on():
                course.deviations.append("The volatile write cache would not stay off.")
            self._verify(io)
        self._progress.show(lambda: "deallocating")
        purge.deallocate(drive, MARGIN)

    def _choose_shapes(self, io: TimedIo) -> None:
        wanted, largest = WORKLOADS[self._workload], io.largest
        if largest.queues < len(wanted):
            raise NotApplicableError(f"reads beside writes need two queues on {io.info.disk}")
        depth = min(largest.depth, _EMULATED_DEPTH) if io.emulated else largest.depth
        self.course.shapes = [
            Shape(
                each.mode,
                min(max(each.size, io.info.block_size), largest.size),
                min(each.depth, depth),
                min(each.queues, largest.queues // len(wanted)),
            )
            for each in wanted
        ]
        for asked, used in zip(wanted, self.course.shapes, strict=True):
            if used != asked:
                self.course.deviations.append(f"This drive ran {used} in place of {asked}.")

    def _make(self, io: TimedIo, shape: Shape) -> Workload:
        # A seed of its own, or reads would follow writes from block to block. Other drives may be
        # running on the same CPUs for hours, so the threads float and do not spin.
        self._seed += 1
        return io.workload(shape, write=io.write, seed=self._seed, pinned=False)

    @staticmethod
    def _timed(io: TimedIo, workloads: Sequence[Workload], seconds: float) -> list[Sample]:
        # The warm-up refills the queues, and uses up what the drive has gained in the pause.
        return io.run(workloads, seconds, warm_up=min(1.0, seconds / 4), nap=EMULATED_NAP)

    def _burst(self, io: TimedIo) -> None:
        """Over a small span, as the sweeps measure it. A drive that loses data fails at once."""
        self._progress.show(lambda: f"measuring the burst; the rounds alone take {self._left(0)}")
        io.fill()
        io.verify()
        workloads = [self._make(io, shape) for shape in self.course.shapes]
        self.course.burst = self._timed(io, workloads, min(_BURST_SECONDS, self.course.seconds))
        self.course.deviations.append(
            f"Between the purge and the fill, the burst was measured over {_mib(io, io.span)}."
        )

    def _fill(self, io: TimedIo) -> None:
        course, whole = self.course, capacity(io.info)
        io.span = whole_span(io.info)
        if io.emulated:
            io.span = io.span[: EMULATED_RANGE // io.info.block_size]
        course.range_bytes = len(io.span) * io.info.block_size
        course.deviations.append(
            f"The active range is {_mib(io, io.span)} of the namespace's {_mib(io, range(whole))}, "
            "not all of it. Both ends stay blank, since data there could pass for a signature."
        )
        if (size := io.bulk("seqwrite").size) != _FILL_BYTES:
            course.deviations.append(f"The fill's commands had {size >> 10} KiB, not 128 KiB.")
        for number in range(1, FILLS + 1):
            io.write = pattern.new_write()
            self._one_pass(io, "seqwrite", f"fill {number} of {FILLS}", FILLS - number + 1)

    def _one_pass(self, io: TimedIo, mode: str, name: str, passes_after: int) -> None:
        shape = io.bulk(mode)
        workload, started = self._make(io, shape), time.monotonic()

        def line() -> str:
            done = workload.issued * shape.size / self.course.range_bytes
            if done:
                self._pass_seconds = (time.monotonic() - started) / done
            elif not self._pass_seconds:
                return f"{name}; the rounds alone take {self._left(0)}"
            passes = passes_after + 1 - done
            left = self._left(passes) if shape.writes else duration(passes * self._pass_seconds)
            return f"{name}, {done:.0%} done; {left} left"

        self._progress.show(line)
        io.run([workload], nap=EMULATED_NAP)
        self._pass_seconds = time.monotonic() - started

    def _rounds(self, io: TimedIo) -> None:
        """A write gives a block the bytes that it has, so every read can be checked."""
        course = self.course
        workloads = [self._make(io, shape) for shape in course.shapes]
        course.written.append(self._written())
        while course.unsteadiness and len(course.rounds) < MOST_ROUNDS:
            self._progress.show(self._round_line())
            course.rounds.append(self._timed(io, workloads, course.seconds))
            course.written.append(self._written())

    def _round_line(self) -> Callable[[], str]:
        course, started = self.course, time.monotonic()
        name = f"round {len(course.rounds) + 1} of {MOST_ROUNDS} at most"
        for shape in course.shapes if course.rounds else ():
            name += f", after {course.samples(shape)[-1].iops:,.0f} {direction(shape)} IOPS"
        return lambda: f"{name}; {self._left(1, time.monotonic() - started)} left"

    def _left(self, passes: float, into_round: float = 0) -> str:
        """Between a drive that is steady at the first chance, and one that never is."""
        done, besides = len(self.course.rounds), passes * self._pass_seconds - into_round
        rounds = max(WINDOW - done, 1), MOST_ROUNDS - done
        return " to ".join(duration(each * self.course.seconds + besides) for each in rounds)

    def _written(self) -> Written | None:
        controller = self._access.controller()
        if (health := controller.extended_health()) is None:
            return None
        by_host = controller.smart().data_units_written * DATA_UNIT
        return Written(by_host, health.media_bytes_written)

    def _verify(self, io: TimedIo) -> None:
        """The whole range shows what the drive has moved; new data, that it still takes writes."""
        self._one_pass(io, "seqread", "checking the data", 0)
        seconds = min(_LAST_CHECK_SECONDS, self.course.seconds)
        self._progress.show(lambda: f"checking new writes; about {duration(2 * seconds)} left")
        io.write = pattern.new_write()
        workload = self._make(io, next(shape for shape in self.course.shapes if shape.writes))
        io.run([workload], seconds, nap=EMULATED_NAP)
        workload.audit()
        io.run([workload], nap=EMULATED_NAP)
        self.course.verified = True


def _mib(io: TimedIo, blocks: range) -> str:
    return f"{len(blocks) * io.info.block_size / MIB:,.0f} MiB"
