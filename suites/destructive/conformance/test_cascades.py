"""What DESTROY, UNMAP and the last close release, seen from the controller and the page pool."""

import pytest

from tutti_native.errors import DATA_CORRUPTION
from tutti_native.nvme import pattern
from tutti_native.nvme.commands import AdminOpcode
from tutti_native.snvme import HOST_PAGE, MapKind

from ...safe.conformance import ask, expect
from ...safe.conformance.actors import in_thread
from ...safe.conformance.holding import defect
from .controller import Passthrough
from .probes import (
    RINGS,
    Tripwire,
    disk_write,
    each_ring,
    new_queues,
    round_trip,
    scratch_lba,
    serves_io,
    unrelated_file,
)

pytestmark = [pytest.mark.destructive, pytest.mark.once, defect]

LONGEST_RING = 64  # pages; a module may refuse to map a ring that is too short
OWNERS = {
    "data": (MapKind.DATA, False),
    "ring": (MapKind.RING_SQ, True),
    "grouped": (MapKind.UNSPECIFIED, True),
    "ungrouped": (MapKind.UNSPECIFIED, False),
}


def queue_with_a_ring_on(queues, page, ring):
    """A queue whose SQ or CQ is all that pins `page`."""
    queues.device.map_host(page.address, ring.pages(queues.info), ring.kind, queues.group)
    return queues.group.add_queues([ring.paired(queues, page.address)])[0]


@pytest.mark.category(DATA_CORRUPTION)
def test_bus_addresses_of_a_large_map_lead_to_its_pages(queues):
    info, [io] = queues.info, queues.add(1)
    data, size = queues.allocate(4096 * HOST_PAGE), 64 * HOST_PAGE
    # Written through the disk: a round trip through one map would undo a mix-up of its pages.
    write = disk_write(info, size)
    for offset in (0, data.size - size):
        io.check_pattern(write, scratch_lba(info), size // info.block_size, data, offset)


@pytest.mark.category(DATA_CORRUPTION)
def test_data_map_still_takes_dma_after_destroy(bound, keep):
    with new_queues(bound, 1) as first:
        info, data = first.info, keep(bound.allocate(HOST_PAGE))
    with new_queues(bound, 1) as second:
        pattern.poison(data.view)
        second[0].check_pattern(disk_write(info), scratch_lba(info), 1, data)
    data.close()  # fails if DESTROY released it


def test_bar0_cannot_be_mapped_for_dma(queues):
    expect.refused(ask.map_host(queues.device, queues.bar.address), "MAP_HOST_MEMORY of BAR0")


@pytest.mark.module_wide
@pytest.mark.parametrize(
    ("owner", "release"),
    [(owner, "close") for owner in OWNERS]
    + [("data", "unmap"), ("ring", "unmap"), ("ring", "destroy")],
)
def test_map_pins_its_page_until_it_is_released(device, keep, huge_page, owner, release):
    group, page, (kind, grouped) = keep(device.create_group()), huge_page(), OWNERS[owner]
    expect.accepted(ask.map_host(device, page.address, LONGEST_RING, kind, group.id * grouped))
    expect.that("munmap of a page that is mapped for DMA", page.drop(), "it pinned", "it freed")
    if release == "unmap":
        device.unmap_host(page.address)
    elif release == "destroy":
        device.destroy_group(group.id)
    else:
        device.close()
    page.expect_unpinned(f"the {release}")


@pytest.mark.module_wide
def test_failed_map_pins_nothing(device, huge_page):
    page = huge_page()
    answers = {
        "no address array": ask.map_host(device, page.address, ioaddrs=0),
        "an unknown group": ask.map_host(device, page.address, 1, MapKind.RING_SQ, 0x7FFFFFF0),
    }
    expect.all_refused(answers, "a MAP that cannot be finished")
    page.drop()
    page.expect_unpinned("MAPs that failed")


def test_closing_one_file_leaves_the_queues_of_another(drive, queues):
    queues.add(1)
    serves_io(other := unrelated_file(drive))
    other.close()
    round_trip(queues)


@pytest.mark.hazard
@pytest.mark.module_wide
def test_ungrouped_map_of_another_thread_goes_with_the_file(device, huge_page):
    page = huge_page()
    answer = in_thread(lambda: ask.map_host(device, page.address, kind=MapKind.UNSPECIFIED))
    expect.accepted(answer, "an ungrouped MAP from another thread")
    page.drop()
    device.close()
    page.expect_unpinned("the end of both the thread that mapped it and its file")


@pytest.mark.hazard
@pytest.mark.parametrize("release", ["destroy", "close"])
def test_released_queue_is_gone_from_the_controller(drive, queues, keep, release):
    # The tripwire's own BAR0 and memory belong to another file, which stays open.
    group = keep(unrelated_file(drive).create_group())
    [queue] = group.add_queues([group.host_rings(queues.info.q_depth)])
    tripwire = Tripwire(queues, queue)
    if release == "destroy":
        group.device.destroy_group(group.id)
    else:
        group.device.close()
    tripwire.expect_gone(f"ringing queue {queue.qid} after the {release}")


@pytest.mark.hazard
@pytest.mark.module_wide
@each_ring
def test_ring_stays_pinned_while_its_queue_lives(queues, huge_page, ring):
    page = huge_page()
    tripwire = Tripwire(queues, queue_with_a_ring_on(queues, page, ring))
    ask.unmap_host(queues.device, page.address)  # to refuse, defer, or delete the queue: all cures
    if not page.drop():
        tripwire.expect_gone("ringing a queue whose ring an UNMAP has unpinned")
    queues.device.destroy_group(queues.group.id)
    page.expect_unpinned("the DESTROY of its queue")


@pytest.mark.hazard
@pytest.mark.module_wide
@pytest.mark.kernel_log(r"(?i)delete|reset")
@pytest.mark.needs("two_user_queues")
def test_ring_stays_pinned_when_the_controller_will_not_delete_its_queue(
    drive, queues, huge_page, memory
):
    page, admin = huge_page(), Passthrough.of(drive.bdf)
    qid = queue_with_a_ring_on(queues, page, RINGS["cq"]).qid
    drive.allow_raw_changes()
    # A controller refuses to delete a CQ that an SQ still uses.
    admin.create_stray(AdminOpcode.CREATE_SQ, qid + 1, memory(), cqid=qid)
    ask.destroy_group(queues.device, queues.group.id)
    pinned = page.drop()
    alive = admin.delete_stray(AdminOpcode.DELETE_SQ, qid + 1)
    queues.bar.close()
    drive.unbound()
    what, seen = "a DESTROY whose delete was rejected", f"CQ {qid} alive on a page that is free"
    expect.that(what, pinned or not alive, "the ring pinned or the queue gone", seen)
    page.expect_unpinned("the unbind")
