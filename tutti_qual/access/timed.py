"""Timed I/O over a span of a disk that holds a known pattern, through any access."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol

from tutti_native.errors import DeadlineError
from tutti_native.nvme import pattern
from tutti_native.nvme.metrics import BRIEF, STEADY, THOROUGH, Sample, Shape
from tutti_native.resource import Resource
from tutti_qual.access.spans import Disk, scratch_span

MAX_THREADS = 4
EMULATED_NAP = 20e-6
_PASS_BYTES = 128 << 10
_LEAST_COMMANDS = 4
_LONGEST_REPEAT = 30


class Workload(Protocol):
    """One shape on one drive, each queue with its own share of the span. It can be run again."""

    @property
    def issued(self) -> int: ...
    def audit(self) -> None:
        """Make each further run one checked read: of the span if `mixed`, else of what it wrote."""


class TimedIo(Resource, ABC):
    """An access gives its limits and runs workloads. What is measured, and how, is decided here."""

    def __init__(
        self, info: Disk, cpus: Sequence[int], emulated: bool, span: int, largest: Shape
    ) -> None:
        self.info, self.emulated = info, emulated
        self.largest = largest  # the most bytes in a command, commands in a queue, and queues
        self.effort = BRIEF if emulated else THOROUGH
        # A controller that is emulated needs the CPU time that polling would take.
        self.cpus = cpus[:1] if emulated else cpus
        self.nap = EMULATED_NAP if emulated else 0.0
        self.span = scratch_span(info, span or self.effort.span)
        self.write = 0

    @abstractmethod
    def workload(
        self, shape: Shape, *, write: int | None = None, seed: int = 0, pinned: bool = True
    ) -> Workload:
        """Given `write`, every read is checked against it. `nvme.streams.Stream` has the modes."""

    @staticmethod
    @abstractmethod
    def run(
        workloads: Sequence[Workload],
        seconds: float | None = None,
        *,
        warm_up: float = 0,
        nap: float = 0,
    ) -> list[Sample]:
        """Run them at once, for `seconds` or once over their spans. Returns a sample for each."""

    @abstractmethod
    def flush(self) -> None: ...

    def obstacle(self, shape: Shape) -> str:
        """Why this drive cannot run the shape, or nothing."""
        if shape.queues > self.largest.queues:
            return f"the drive has {self.largest.queues} queues for it"
        if shape.depth > self.largest.depth:
            return f"a queue holds {self.largest.depth} commands"
        if shape.size > self.largest.size:
            return f"a command moves at most {self.largest.size} bytes"
        block = self.info.block_size
        return f"blocks have {block} bytes" if shape.size % block else ""

    def bulk(self, mode: str, queues: int = 1) -> Shape:
        """The shape nearest to large, deep commands that this drive can run."""
        _, size, depth, most = self.largest
        return Shape(mode, min(_PASS_BYTES, size), min(16, depth), min(queues, most))

    def shares(self, count: int) -> list[range]:
        """The span in equal parts, each of whole bulk commands."""
        unit = _PASS_BYTES // self.info.block_size
        each = len(self.span) // count // unit * unit
        return [self.span[index * each :][:each] for index in range(count)]

    def fill(self) -> None:
        """Write the whole span, since a drive answers for unwritten blocks without its media."""
        _fill([self])

    def verify(self) -> None:
        """A figure counts only if the drive has kept the data."""
        _one_pass([self], "seqread")


def _one_pass(rigs: Sequence[TimedIo], mode: str) -> None:
    workloads = [each.workload(each.bulk(mode), write=each.write) for each in rigs]
    rigs[0].run(workloads, nap=rigs[0].nap)


def _fill(rigs: Sequence[TimedIo]) -> None:
    for each in rigs:
        each.write = pattern.new_write()
    _one_pass(rigs, "seqwrite")
    for each in rigs:
        each.flush()


def fill_together(rigs: Sequence[TimedIo]) -> None:
    """`fill` and `verify` on all the drives at once, so that many take no longer than one."""
    _fill(rigs)
    _one_pass(rigs, "seqread")


def measure(rigs: Sequence[TimedIo], shape: Shape, *, judged: bool = False) -> list[list[Sample]]:
    """Run the shape on all the drives at once. Returns each drive's repeats."""
    first = rigs[0]
    effort = STEADY if judged and first.effort is BRIEF else first.effort
    workloads = [each.workload(shape) for each in rigs]
    repeats: list[list[Sample]] = []
    seconds = effort.seconds
    while len(repeats) < effort.repeats:
        # Each repeat starts from empty queues, but only the first from an idle drive.
        warm_up = min(effort.warm_up, seconds / 4) if repeats else effort.warm_up
        drives = first.run(workloads, seconds, warm_up=warm_up, nap=first.nap)
        if min(each.commands for each in drives) >= _LEAST_COMMANDS:
            repeats.append(drives)
        elif (seconds := seconds * 3) > _LONGEST_REPEAT:
            raise DeadlineError(f"{shape} completed almost nothing in {seconds / 3:g} s")
    return [list(each) for each in zip(*repeats, strict=True)]
