"""A drive made ready for measuring, and the measuring itself."""

from collections.abc import Sequence

from tutti_native.errors import DeadlineError
from tutti_native.nvme import pattern, streams
from tutti_native.nvme.metrics import BRIEF, STEADY, THOROUGH, Sample, Shape
from tutti_native.nvme.streams import Lane, Stream
from tutti_native.resource import Resource
from tutti_native.snvme import HUGE_PAGE, Device, Mapping, UserQueues

from ..scratch import scratch_span

MAX_THREADS = 4
EMULATED_NAP = 20e-6
_PASS_BYTES = 128 << 10
_LEAST_COMMANDS = 4
_LONGEST_REPEAT = 30


class Rig(Resource):
    """Up to `queues` user queues, and a span of the disk that holds a known pattern."""

    def __init__(
        self, device: Device, cpus: Sequence[int], *, emulated: bool, queues: int, span: int = 0
    ) -> None:
        self.effort = BRIEF if emulated else THOROUGH
        # A controller that is emulated needs the CPU time that polling would take.
        self.cpus = cpus[:1] if emulated else cpus
        self.nap = EMULATED_NAP if emulated else 0.0
        self._emulated = emulated
        self.queues = UserQueues(device, 0)
        try:
            self.info = self.queues.info
            most = min(len(self.info.user_qids), self.queues.group.max_queues)
            self.queues.add(max(1, min(queues, most)))
            self.span = scratch_span(self.info, span or self.effort.span)
            self.write = 0
        except BaseException:
            self.close()
            raise

    def obstacle(self, shape: Shape) -> str:
        """Why this drive cannot run the shape, or nothing."""
        io = self.queues[0]
        if shape.queues > len(self.queues):
            return f"the drive has {len(self.queues)} user queues"
        if shape.depth > io.queue.capacity:
            return f"a ring holds {io.queue.capacity} commands"
        if shape.size > io.max_blocks * io.block_size:
            return f"a command moves at most {io.max_blocks * io.block_size} bytes"
        return f"blocks have {io.block_size} bytes" if shape.size % io.block_size else ""

    def bulk(self, mode: str, queues: int = 1) -> Shape:
        """The shape nearest to large, deep commands that this drive can run."""
        io = self.queues[0]
        size = min(_PASS_BYTES, io.max_blocks * io.block_size)
        return Shape(mode, size, min(16, io.queue.capacity), min(queues, len(self.queues)))

    def shares(self, count: int) -> list[range]:
        """The span in equal parts, each of whole bulk commands."""
        unit = _PASS_BYTES // self.info.block_size
        each = len(self.span) // count // unit * unit
        return [self.span[index * each :][:each] for index in range(count)]

    def _allocate(self, size: int) -> Mapping:
        # Huge pages spare the TLB, and the IOMMU's too.
        return self.queues.allocate(size, huge=size >= HUGE_PAGE and not self._emulated)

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

    def fill(self) -> None:
        """Write the whole span, since a drive answers for unwritten blocks without its media."""
        self.write = pattern.new_write()
        self._one_pass("seqwrite")
        self.queues[0].flush()

    def verify(self) -> None:
        """A figure counts only if the drive has kept the data."""
        self._one_pass("seqread")

    def _one_pass(self, mode: str) -> None:
        streams.run(self.lanes(self.streams(self.bulk(mode), write=self.write)), nap=self.nap)

    def close(self) -> None:
        self.queues.close()


def measure(rigs: Sequence[Rig], shape: Shape, *, judged: bool = False) -> list[list[Sample]]:
    """Run the shape on all the drives at once. Returns each drive's repeats."""
    effort = STEADY if judged and rigs[0].effort is BRIEF else rigs[0].effort
    nap = rigs[0].nap
    lanes = [lane for rig in rigs for lane in rig.lanes(rig.streams(shape))]
    repeats: list[list[Sample]] = []
    seconds = effort.seconds
    while len(repeats) < effort.repeats:
        # Each repeat starts from empty queues, but only the first from an idle drive.
        warm_up = min(effort.warm_up, seconds / 4) if repeats else effort.warm_up
        samples = streams.run(lanes, seconds, warm_up=warm_up, nap=nap)
        starts = range(0, len(samples), shape.queues)
        drives = [Sample.together(samples[at : at + shape.queues]) for at in starts]
        if min(each.commands for each in drives) >= _LEAST_COMMANDS:
            repeats.append(drives)
        elif (seconds := seconds * 3) > _LONGEST_REPEAT:
            raise DeadlineError(f"{shape} completed almost nothing in {seconds / 3:g} s")
    return [list(each) for each in zip(*repeats, strict=True)]
