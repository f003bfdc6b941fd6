"""Queues and buffers in host or device memory."""

import itertools
from pathlib import Path

import pytest

from tutti_native.nvme.blockio import BlockIo
from tutti_native.pci import Bdf
from tutti_native.snvme import DEVICE_PAGE, MapKind, Mapping, UserQueues
from tutti_native.standin import MODULE, Counters, StandinGpu, StandinMemory

from ...safe.conformance import expect
from ..conformance.probes import RINGS, Ring, disk_check, disk_write, happens, scratch_lba

BACKENDS = ("nvidia", "metax")
PLACEMENTS = list(itertools.product(("host", "device"), repeat=3))[1:]  # of the SQ, CQ and data
SIZE = 2 * DEVICE_PAGE  # a transfer crosses a device page
# One way to stop the queues when the GPU takes its memory back.
may_reset = pytest.mark.kernel_log(r"(?i)reset(ting)? (the )?controller")


def standin_address() -> Bdf:
    return min(Bdf.parse(each.name) for each in Path("/sys/bus/pci/drivers", MODULE).glob("*:*"))


def expect_counters(gpu: StandinGpu, before: Counters, after: str) -> None:
    """The GPU driver holds no more for snvme than it did `before`."""

    def now() -> Counters:
        return gpu.counters()._replace(take_backs=before.take_backs)

    happens(lambda: now() == before, 5)
    expect.equal(f"the GPU driver's counts after {after}", now(), before)


def taken_back(gpu: StandinGpu, memory: StandinMemory) -> bool:
    """Revoke mapped memory. A module that pins persistently keeps it, which is safe."""
    before = gpu.counters().take_backs
    memory.revoke()
    return gpu.counters().take_backs > before


def device_map(
    gpu: StandinGpu, queues: UserQueues, size: int = SIZE, kind: int = MapKind.DATA
) -> tuple[StandinMemory, Mapping]:
    memory = gpu.allocate(size)
    return memory, queues.device.map_device(memory.address, memory.pages, kind, queues.group)


def placed_ring(gpu: StandinGpu, queues: UserQueues, ring: Ring, place: str) -> int:
    if place == "host":
        return queues.group.host_ring(ring.size(queues.info), ring.kind).address
    return device_map(gpu, queues, ring.size(queues.info), ring.kind)[1].address


def placed_queue(gpu: StandinGpu, queues: UserQueues, sq: str, cq: str) -> BlockIo:
    pair = placed_ring(gpu, queues, RINGS["sq"], sq), placed_ring(gpu, queues, RINGS["cq"], cq)
    return queues.attach([pair])[0]


def moves_data(queues: UserQueues, io: BlockIo, data: Mapping) -> None:
    """Both directions, each checked through the disk so that two errors cannot cancel out."""
    info = queues.info
    lba, blocks = scratch_lba(info), data.size // info.block_size
    io.check_pattern(disk_write(info, data.size), lba, blocks, data)
    disk_check(info, io.write_pattern(lba, blocks, data), data.size)
