"""SIGKILL at each stage of bring-up, and under I/O."""

import pytest

from tutti_native.nvme import Opcode, Transfer
from tutti_native.snvme import Control, Device, Ioctl

from ...safe.conformance import ask, expect
from ...safe.conformance.actors import Child
from ...safe.conformance.holding import defect
from .probes import (
    disk_check,
    disk_write,
    free_huge_pages,
    happens,
    new_queues,
    round_trip,
    scratch_lba,
    serves_io,
)

pytestmark = [pytest.mark.destructive, pytest.mark.once, pytest.mark.module_wide, defect]

STAGES = ("open", "group", "rings", "data", "queues", "bar0")
SETTLE = 5.0  # seconds; the process has been reaped by then


def bring_up(drive):
    """Yields after each stage. Nothing here is ever closed."""
    device = drive.open()
    info = device.wait_ready()
    yield "open"
    group = device.create_group()
    yield "group"
    pair = group.host_rings(info.q_depth)
    yield "rings"
    device.allocate(1 << 20, huge=True)
    yield "data"
    group.add_queues([pair])
    yield "queues"
    device.map_bar0(info.bar0_size, writable=True)
    yield "bar0"


def expect_references(snvme, before):
    settled = happens(lambda: snvme.refcount() <= before, SETTLE)
    expect.that("module references after a kill", settled, f"{before} again", snvme.refcount())


@pytest.fixture
def nothing_left(drive, snvme):
    """Call it after the kill: the references, pins, group id and first qid are back."""
    device = drive.bound()
    with device.create_group() as group:
        group_id = group.id
    references, huge_pages = snvme.refcount(), free_huge_pages()

    def check():
        expect_references(snvme, references)
        happens(lambda: free_huge_pages() == huge_pages, SETTLE)
        expect.equal("free huge pages after a kill", free_huge_pages(), huge_pages)
        with new_queues(device, 1) as queues:
            ids, first = (queues.group.id, queues[0].queue.qid), queues.info.start_cq_idx
            expect.equal("the next group id and qid after a kill", ids, (group_id, first))
            round_trip(queues)

    return check


@pytest.mark.parametrize("stage", STAGES)
def test_kill_during_bring_up_leaves_nothing(drive, nothing_left, stage):
    with Child(lambda report: report(next(x for x in bring_up(drive) if x == stage))) as child:
        expect.equal("the stage that the child reached", child.said(), stage)
    nothing_left()


@pytest.mark.hazard
def test_kill_under_io_leaves_nothing(drive, nothing_left):
    def read_for_ever(report):
        queues = new_queues(drive.open(), 1)
        [io], data = queues, queues.allocate(1 << 20, huge=True)
        blocks = min(io.max_blocks, 4096 // io.block_size or 1)
        read = io.command(Transfer(Opcode.READ, scratch_lba(queues.info), blocks, data))
        io.queue.submit([read] * io.queue.capacity)
        report("reading")
        while True:
            io.queue.submit([read] * len(io.queue.reap(max(1, io.queue.capacity // 8))))

    with Child(read_for_ever) as child:
        expect.equal("the stage that the child reached", child.said(), "reading")
    nothing_left()


@pytest.mark.hazard
def test_kill_inside_add_or_destroy_leaves_nothing(drive, nothing_left):
    minor, info = drive.node.minor, drive.info

    def churn(report):
        device = Device(minor)
        report("churning")
        while True:
            with device.create_group() as group:
                count = min(8, len(info.user_qids))
                pairs = [group.host_rings(info.q_depth) for _ in range(count)]
                report("adding")
                group.add_queues(pairs)
                report("destroying")

    for moment in ("adding", "destroying"):
        with Child(churn) as child:
            while child.said() != moment:
                pass
        nothing_left()


@pytest.mark.hazard
@pytest.mark.parametrize("stage", ["cap", "binding", "bound"])
def test_kill_around_bind_leaves_a_drive_that_can_be_bound(drive, snvme, stage):
    device, minor = drive.stock(), drive.node.minor
    device.set_kernel_ioq_cap(0)
    drive.allow_raw_changes()
    references = snvme.refcount()

    def bind(report):
        control = Control()
        Device(control.create(drive.bdf)).set_kernel_ioq_cap(drive.cap)
        report("cap")
        if stage != "cap":
            report("binding")
            control.bind(drive.bdf)
            report("bound")

    with Child(bind) as child:
        while child.said() != stage:
            pass
        if stage == "binding":  # wait for the call to be well under way
            begun = happens(lambda: drive.bdf.driver() != "nvme")
            expect.that("a child's BIND", begun, "the drive to leave nvme", "it stay")
    expect_references(snvme, references)
    expect.that("the node after a kill", minor in snvme.nodes(), "it kept", "it gone")
    if stage != "binding":
        driver = {"cap": "nvme", "bound": "snvme"}[stage]
        expect.equal("the driver after the kill", drive.bdf.driver(), driver)
    if drive.bdf.driver() != "snvme" or not happens(lambda: ask.info(device) == ask.OK, 5):
        expect.accepted(ask.control(Ioctl.DEVICE_BIND, drive.bdf), "a BIND after the kill")
    info = device.wait_ready()
    kept = info.start_cq_idx - 1
    expect.that("the cap of a killed process", kept <= drive.cap, f"{drive.cap} queues", kept)
    disk_check(info, disk_write(info))
    serves_io(device)
