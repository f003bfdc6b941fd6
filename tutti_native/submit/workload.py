"""The layerwise workload's parameters, and its figures."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from tutti_native.errors import SetupError
from tutti_native.submit.batch import Extent, Request
from tutti_native.submit.timeline import Timeline

# With fewer chunks, the share of hits could not be kept.
FEWEST_CHUNKS = 10


@dataclass(frozen=True)
class Workload:
    """Tutti's parameters, with its defaults. `compute_us` 0 means one read plus one write.

    Each chunk is striped over the drives, a tensor at a time, as Tutti did at first.
    """

    layers: int = 80
    ctx_tokens: int = 131072
    chunk_tokens: int = 256
    hit_pct: int = 90
    tensor_kb: int = 512
    requests: int = 2
    compute_us: int = 0
    gemm_n: int = 1024
    compute_sms: int = 64

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value < (0 if name == "compute_us" else 1):
                raise ValueError(f"{name} cannot be {value}")
        if self.tensor_kb % 4:
            raise ValueError(f"tensor_kb must be a multiple of 4, not {self.tensor_kb}")
        if not 0 < self.hits < self.chunks:
            raise ValueError(f"{self.hit_pct}% of {self.chunks} chunks leaves no hit or no miss")

    def __str__(self) -> str:
        return (
            f"{self.layers} layers, {self.hits} of {self.chunks} chunks hit, "
            f"{self.tensor_kb} KiB tensors, {self.requests} requests"
        )

    @property
    def chunks(self) -> int:
        return self.ctx_tokens // self.chunk_tokens

    @property
    def hits(self) -> int:
        return self.chunks * self.hit_pct // 100

    @property
    def tensor(self) -> int:
        return self.tensor_kb << 10

    def chunk_size(self, drives: int) -> int:
        """K of every layer, then V, in whole stripes so that each chunk can have its rotation."""
        return -(-2 * self.layers // drives) * drives * self.tensor

    @property
    def stripe_unit(self) -> int:
        return self.tensor

    def extents(self, chunk: int, drives: int) -> list[Extent]:
        """K and V of layer 0. Any other layer is that many tensors further on."""
        start, tensor = chunk * self.chunk_size(drives), self.tensor
        return [
            Extent(start + half * self.layers * tensor, tensor, (2 * chunk + half) * tensor, chunk)
            for half in (0, 1)
        ]

    def batches(self, requests: list[Request]) -> list[list[Request]]:
        """A layer's requests, as they are launched."""
        return [requests]

    def room(self, capacity: int, drives: int) -> int:
        """How many chunks fit."""
        return capacity // self.chunk_size(drives)

    def fitted(self, capacity: int, drives: int) -> "Workload":
        """Scaled down to `capacity` bytes: first the context, then tensors, then layers."""
        fit = self
        while (room := fit.room(capacity, drives)) < min(self.chunks, FEWEST_CHUNKS):
            if fit.tensor_kb > 4:
                fit = replace(fit, tensor_kb=max(fit.tensor_kb // 8 * 4, 4))
            elif fit.layers > 1:
                fit = replace(fit, layers=fit.layers // 2)
            else:
                raise SetupError(f"{capacity} bytes cannot hold the smallest layerwise workload")
        return fit if room >= self.chunks else replace(fit, ctx_tokens=room * self.chunk_tokens)


@dataclass(frozen=True)
class ObjectWorkload(Workload):
    """As Tutti runs it now: a chunk is one object on one drive, and chunks take the drives in turn.

    A command moves one page.
    """

    page_kb: int = 64
    batch_entries: int = 16384

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.page_kb % 4:
            raise ValueError(f"page_kb must be a multiple of 4, not {self.page_kb}")

    def __str__(self) -> str:
        return (
            f"{super().__str__()}, whole objects in pages of {min(self.page_kb, self.tensor_kb)} "
            f"KiB, batches of up to {self.batch_entries:,}"
        )

    def chunk_size(self, drives: int) -> int:
        return self.stripe_unit

    @property
    def stripe_unit(self) -> int:
        return 2 * self.layers * self.tensor

    def extents(self, chunk: int, drives: int) -> list[Extent]:
        page = self.page_kb << 10
        return [
            Extent(whole.offset + at, min(page, whole.size - at), whole.buffer_offset + at)
            for whole in super().extents(chunk, drives)
            for at in range(0, whole.size, page)
        ]

    def batches(self, requests: list[Request]) -> list[list[Request]]:
        most = self.batch_entries
        return [requests[first : first + most] for first in range(0, len(requests), most)]

    def room(self, capacity: int, drives: int) -> int:
        return capacity // drives // self.stripe_unit * drives


class Outcome(NamedTuple):
    timeline: Timeline
    bytes_read: int
    bytes_written: int
    bytes_verified: int
    compute_seconds: float  # of all the layers, as timed with nothing else running

    @property
    def overlap(self) -> float:
        """The share of the serial time that was saved. Calibrated compute caps it near a half."""
        io_seconds = self.timeline.busy("read") + self.timeline.busy("write")
        return 1 - self.timeline.wall / (io_seconds + self.compute_seconds)

    def bandwidths(self) -> dict[str, float]:
        """Bytes a second, over the time spent in that kind of I/O and over the whole run."""
        moved = {"read": self.bytes_read, "write": self.bytes_written}
        return {
            **{
                f"{lane}_by_io_time": size / self.timeline.busy(lane)
                for lane, size in moved.items()
            },
            **{f"{lane}_by_wall_time": size / self.timeline.wall for lane, size in moved.items()},
        }
