"""Ways to see what a module did, using only what any snvme shows."""

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from tutti_native.direct import DirectFile
from tutti_native.errors import DeadlineError, SetupError
from tutti_native.nvme import Opcode, PlainRegion, commands
from tutti_native.nvme.blockio import BlockIo
from tutti_native.nvme.pair import NoCompletionError
from tutti_native.nvme.region import view
from tutti_native.snvme import (
    HOST_PAGE,
    HUGE_PAGE,
    Device,
    DeviceInfo,
    HostBuffer,
    MapKind,
    SnvmeError,
    UserQueue,
    UserQueues,
)
from tutti_native.snvme.group import CQ_ENTRY, SQ_ENTRY
from tutti_native.snvme.queues import MAX_TRANSFER
from tutti_native.waiting import wait_until
from tutti_qual.access.spans import scratch_span

from ...common.expect import said
from ...safe.conformance import expect
from ...safe.conformance.actors import in_thread
from ...safe.conformance.holding import Keep

TIMEOUT = 20.0  # for what should happen
GRACE = 0.2  # for what should not, once the controller has served a later command

_FREE_HUGE_PAGES = Path("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages")


def happens(probe: Callable[[], object], timeout: float = TIMEOUT) -> bool:
    with suppress(DeadlineError):
        return bool(wait_until(probe, timeout, "a condition"))
    return False


def scratch_lba(info: DeviceInfo) -> int:
    return scratch_span(info, MAX_TRANSFER).start


def disk_write(info: DeviceInfo, size: int = 0) -> int:
    """Write a new pattern, of one block by default, through the kernel's own queues."""
    with DirectFile(info.disk, info.block_size, os.O_RDWR) as disk:
        return disk.write_pattern(scratch_lba(info), size // info.block_size or 1)


def disk_check(info: DeviceInfo, write: int, size: int = 0) -> None:
    with DirectFile(info.disk, info.block_size) as disk:
        disk.check_pattern(write, scratch_lba(info), size // info.block_size or 1)


def new_queues(device: Device, count: int = 0) -> UserQueues:
    return UserQueues(device, count, timeout=TIMEOUT)


def unrelated_file(drive: Any) -> Device:
    """A file that is safe to close: some modules then release the opening thread's other maps."""
    device: Device = in_thread(drive.open)
    return device


def rings(queues: UserQueues, count: int = 1) -> list[tuple[int, int]]:
    return [queues.group.host_rings(queues.info.q_depth) for _ in range(count)]


class Ring(NamedTuple):
    """One half of a queue pair."""

    kind: MapKind
    entry_size: int

    def size(self, info: DeviceInfo) -> int:
        return info.q_depth * self.entry_size

    def pages(self, info: DeviceInfo) -> int:
        return -(-self.size(info) // HOST_PAGE)

    def paired(self, queues: UserQueues, address: int) -> tuple[int, int]:
        """A pair with this half at `address`, and the other on a new host ring."""
        [(sq, cq)] = rings(queues)
        return (address, cq) if self.kind == MapKind.RING_SQ else (sq, address)


RINGS = {"sq": Ring(MapKind.RING_SQ, SQ_ENTRY), "cq": Ring(MapKind.RING_CQ, CQ_ENTRY)}
each_ring = pytest.mark.parametrize("ring", RINGS.values(), ids=RINGS)


def round_trip(queues: UserQueues, *ios: BlockIo) -> None:
    """Write and verify a block through each of `ios`, or else each of the queues."""
    ios = ios or tuple(queues)
    expect.that("a round trip", ios, "a queue to try", "none")
    lba, data = scratch_lba(queues.info), queues.allocate(queues.info.block_size)
    for io in ios:
        io.check_pattern(io.write_pattern(lba, 1, data), lba, 1, data)


def expect_completions(queues: UserQueues, what: str, *ios: BlockIo) -> None:
    """A round trip, where a lost command is the finding."""
    try:
        round_trip(queues, *ios)
    except NoCompletionError:
        seen = f"none in {queues.timeout:g} s"
        raise expect.MismatchError(said(what, "a completion", seen)) from None


def serves_io(device: Device) -> None:
    """A new user queue moves data. The file must have no group yet."""
    with new_queues(device, 1) as queues:
        round_trip(queues)


def take_qids(stack: ExitStack, open_file: Callable[[], Device], count: int) -> list[int]:
    """Add up to `count` queue pairs, on as many files as it takes, and hold them on `stack`."""
    taken: list[int] = []
    while len(taken) < count:
        device = stack.enter_context(open_file())
        group, depth = stack.enter_context(device.create_group()), device.info().q_depth
        pairs = [group.host_rings(depth) for _ in range(min(count - len(taken), group.max_queues))]
        while pairs:
            try:
                taken += [queue.qid for queue in group.add_queues(pairs)]
                break
            except SnvmeError:  # modules differ in a short pool's errno
                pairs.pop()
        if not pairs:
            break
    return taken


def free_qids(drive: Any) -> list[int]:
    """Every queue id that can be had now, found by asking for one more than there should be."""
    with ExitStack() as stack:
        return take_qids(stack, drive.open, len(drive.info.user_qids) + 1)


class Tripwire:
    """Tells whether the controller serves an unused queue, without needing its CQ.

    A read waits in the SQ's first entry. Ringing a deleted queue makes a controller log an error,
    so a test that expects no answer is a `hazard`.
    """

    def __init__(self, queues: UserQueues, queue: UserQueue, *elsewhere: int) -> None:
        """`elsewhere` are other pages at which the module may have started the SQ."""
        self._bar, self._doorbell, self._info = queues.bar, queue.sq_doorbell_offset, queues.info
        self._landing = queues.allocate(queues.info.block_size)
        self._landing.view[:16] = self._poison = os.urandom(16)
        read = commands.command(Opcode.READ, nsid=1, prp1=self._landing.bus_addresses[0])
        for ring in (queue.sq_address - queue.sq_address % HOST_PAGE, *elsewhere):
            view(PlainRegion.identity(ring, HOST_PAGE))[:64] = read

    def trips(self, patience: float = TIMEOUT) -> bool:
        self._bar.write32(self._doorbell, 1)
        disk_write(self._info)
        return happens(lambda: self._landing.view[:16] != self._poison, patience)

    def expect_alive(self, what: str) -> None:
        expect.that(what, self.trips(), "the controller to run a command", "nothing happen")

    def expect_gone(self, what: str) -> None:
        seen = "the controller run a command from it"
        expect.that(what, not self.trips(GRACE), "the queue to be gone", seen)


class HugePage(HostBuffer):
    """A reserved huge page. It returns to the pool once it is neither mapped nor pinned."""

    def __init__(self) -> None:
        super().__init__(HUGE_PAGE, huge=True)
        if not self.hugetlb:
            self.close()
            raise SetupError(
                "no 2 MiB huge page could be reserved, and pins show only on those. Free some "
                "memory, or boot with hugepages=32."
            )
        self.view[0] = 0
        self._free = free_huge_pages()

    def drop(self) -> bool:
        """Unmap the page, and say whether a pin keeps it. Free no other huge page from here on."""
        self._free = free_huge_pages()
        self.close()
        return not self._returned()

    def returns(self) -> bool:
        """After `drop`: whether the last pin goes."""
        return happens(self._returned, TIMEOUT / 4)

    def expect_unpinned(self, after: str) -> None:
        expect.that(f"a page after {after}", self.returns(), "it to be free", "it still pinned")

    def _returned(self) -> bool:
        return free_huge_pages() > self._free


def free_huge_pages() -> int:
    return int(_FREE_HUGE_PAGES.read_text())


@pytest.fixture
def huge_page(huge_pages: Callable[[int], None], keep: Keep) -> Callable[[], HugePage]:
    """Makes a `HugePage`. The pool is the host's, so the test must be `module_wide`."""
    huge_pages(2)
    return lambda: keep(HugePage())


@pytest.fixture
def queues(bound: Device, keep: Keep) -> UserQueues:
    """An empty group and a writable BAR0 on the bound drive."""
    made: UserQueues = keep(new_queues(bound))
    return made
