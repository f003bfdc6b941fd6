"""The names, units and statistics of performance measurements, whoever submits the commands."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tutti_native.nvme._nvme import ffi, lib

PERCENTILES = {"p50": 50.0, "p99": 99.0, "p99_9": 99.9, "p99_99": 99.99}
MIB = 1 << 20


class Shape(NamedTuple):
    """A workload. `mode` is seqread, seqwrite, randread or randwrite; `depth` is per queue."""

    mode: str
    size: int
    depth: int
    queues: int = 1

    @property
    def random(self) -> bool:
        return self.mode.startswith("rand")

    @property
    def writes(self) -> bool:
        return self.mode.endswith("write")

    def __str__(self) -> str:
        """`randread.4k.qd32.q1`."""
        size = f"{self.size // 1024}k" if self.size % 1024 == 0 else f"{self.size}b"
        return f"{self.mode}.{size}.qd{self.depth}.q{self.queues}"


# The points that a qualification measures, for reads and for writes: (size, depth, queues).
SWEEPS = {
    "seq": ((4096, 32, 1), (32768, 32, 1), (131072, 1, 1), (131072, 32, 1), (131072, 16, 4)),
    "rand": ((4096, 1, 1), (4096, 32, 1), (4096, 256, 1), (4096, 32, 16), (65536, 16, 4)),
}


def sweep(mode: str) -> list[Shape]:
    return [Shape(mode, *point) for point in SWEEPS["rand" if mode.startswith("rand") else "seq"]]


class Effort(NamedTuple):
    """How long each point is measured, in seconds, and over how many bytes of the disk."""

    warm_up: float
    seconds: float
    repeats: int
    span: int


# The span is far larger than any drive's cache. An emulated drive has nothing to show but that
# the measuring works, so its runs are brief.
THOROUGH = Effort(warm_up=1.0, seconds=2.0, repeats=3, span=16 << 30)
BRIEF = Effort(warm_up=0.01, seconds=0.04, repeats=3, span=8 << 20)
# For an emulated figure that will be judged: long enough to outlast a throttle's first burst.
STEADY = Effort(warm_up=0.1, seconds=0.2, repeats=3, span=8 << 20)


class Histogram:
    """Latencies in nanoseconds, kept to within 0.8 % in constant memory."""

    def __init__(self, nanoseconds: Iterable[int] = ()) -> None:
        self.struct = ffi.new("struct tq_histogram *")
        values = list(nanoseconds)
        lib.tq_histogram_add(self.struct, values, len(values), 1)

    def add(self, nanoseconds: int, times: int = 1) -> None:
        lib.tq_histogram_add(self.struct, [nanoseconds], 1, times)

    @classmethod
    def merged(cls, parts: Iterable["Histogram"]) -> "Histogram":
        total = cls()
        for part in parts:
            lib.tq_histogram_merge(total.struct, part.struct)
        return total

    def __len__(self) -> int:
        return int(self.struct.count)

    def percentile(self, percent: float) -> int:
        """By nearest rank: with too few samples for `percent`, the slowest one."""
        if not len(self):
            raise ValueError("no command completed, so there is no latency")
        rank = max(math.ceil(round(len(self) * percent / 100, 6)), 1)
        return int(lib.tq_histogram_rank(self.struct, rank))


class Sample(NamedTuple):
    """One repeat."""

    commands: int
    bytes: int
    seconds: float
    latency: Histogram

    @classmethod
    def together(cls, parts: Sequence["Sample"]) -> "Sample":
        """The total of samples that were taken at the same time."""
        return cls(
            sum(part.commands for part in parts),
            sum(part.bytes for part in parts),
            max(part.seconds for part in parts),
            Histogram.merged(part.latency for part in parts),
        )

    @property
    def iops(self) -> float:
        return self.commands / self.seconds

    @property
    def mib_s(self) -> float:
        return self.bytes / self.seconds / MIB


class Measurement(NamedTuple):
    name: str
    value: float
    unit: str
    spread: float  # half the range of the repeats, as a fraction of their median


def median(values: Sequence[float]) -> float:
    # The statistics module would take longer to import in the guest than this whole package.
    ordered = sorted(values)
    return (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2


def spread(values: Sequence[float]) -> float:
    middle = median(values)
    return (max(values) - min(values)) / 2 / middle if middle else 0.0


def summarise(source: str, shape: Shape | str, repeats: Sequence[Sample]) -> list[Measurement]:
    """`SOURCE.SHAPE.iops`, `.bandwidth` and `.latency_pN`, for `record.measure(*each)`.

    Rates are medians. Percentiles are over all the repeats' commands.
    """
    prefix = f"{source}.{shape}"
    iops, bandwidth = [each.iops for each in repeats], [each.mib_s for each in repeats]
    results = [
        Measurement(f"{prefix}.iops", median(iops), "IOPS", spread(iops)),
        Measurement(f"{prefix}.bandwidth", median(bandwidth), "MiB/s", spread(bandwidth)),
    ]
    latencies = [each.latency for each in repeats if each.commands]
    pooled = Histogram.merged(latencies)
    for name, percent in PERCENTILES.items():
        value = pooled.percentile(percent) / 1000
        each = [latency.percentile(percent) / 1000 for latency in latencies]
        results.append(Measurement(f"{prefix}.latency_{name}", value, "us", spread(each)))
    return results
