"""What the submission kernel needs from a controller, whether in software or behind snvme."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple, Protocol

from tutti_native.accel import Accelerator, Buffer
from tutti_native.submit.kernels import MAP_PAGE, whole_pages

Allocator = Callable[[int], Buffer]


def device_allocator(accel: Accelerator) -> Allocator:
    """The accelerator's own memory, in the aligned whole pages that its driver can pin."""
    return lambda size: accel.malloc(whole_pages(size), MAP_PAGE)


class Limits(NamedTuple):
    capacity: int  # bytes
    block_size: int
    max_transfer: int
    depth: int
    queues: int
    sgl: bool
    margin: int  # bytes at each end that a volume leaves alone
    pool: int = 0  # queues for all its users together, if that is more than `queues`


class Rings(NamedTuple):
    """One queue pair, by the addresses that a kernel uses."""

    qid: int
    sq: int
    cq: int
    sq_doorbell: int
    cq_doorbell: int


class Drive(Protocol):
    """Whatever these calls set up, they leave `undo` to take down."""

    name: str
    limits: Limits

    def allocate(self, size: int) -> Buffer:
        """Memory for data, in whole aligned 64 KiB pages."""

    def allocate_lists(self, size: int) -> Buffer:
        """Likewise, for PRP lists and SGL segments."""

    def map(self, memory: Buffer, undo: ExitStack) -> Sequence[int]:
        """This controller's bus address for each 64 KiB page."""

    def peek(self, offset: int, size: int) -> bytes:
        """What the drive holds, by a path that shares nothing with the submission kernel."""

    def open_queues(
        self, count: int, zero: Callable[[Buffer], None], undo: ExitStack
    ) -> list[Rings]:
        """New queue pairs, whose completion rings were cleared with `zero`."""
