"""MAP_DEVICE_MEMORY and peer-to-peer DMA, with whichever backend snvme has loaded."""

import errno

import pytest

from tutti_native.errors import DATA_CORRUPTION
from tutti_native.snvme import DEVICE_PAGE, HOST_PAGE, Device, Ioctl, MapKind, SnvmeError, abi

from ...safe.conformance import ask, expect
from ...safe.conformance.actors import Child, as_nobody
from ...safe.conformance.holding import abi_rule, defect
from ..conformance.probes import (
    RINGS,
    Tripwire,
    each_ring,
    new_queues,
    serves_io,
)
from .placement import (
    PLACEMENTS,
    SIZE,
    device_map,
    expect_counters,
    may_reset,
    moves_data,
    placed_queue,
    placed_ring,
    taken_back,
)

pytestmark = [pytest.mark.destructive, pytest.mark.vm_only, pytest.mark.once, abi_rule]


@pytest.mark.category(DATA_CORRUPTION)
@pytest.mark.parametrize(("sq", "cq", "data"), PLACEMENTS)
def test_sq_cq_and_data_are_placed_independently(standin_gpu, queues, sq, cq, data):
    io = placed_queue(standin_gpu, queues, sq, cq)
    buffer = queues.allocate(SIZE) if data == "host" else device_map(standin_gpu, queues)[1]
    moves_data(queues, io, buffer)


@defect
def test_regression_vaddr_mask_finds_a_ring_off_the_64k_boundary(standin_gpu, drive, keep):
    """The ring may start at that address or at its page, or be refused for what it is.

    The regression was an ENOENT: the module did not find the map that it had just made.
    """
    queues = keep(new_queues(drive.bound(depth=64)))  # so that a ring fits wherever it starts
    what = "an ADD on device rings 4 KiB into their pages"
    sq, cq = (standin_gpu.allocate() for _ in RINGS)
    try:
        for memory, ring in zip((sq, cq), RINGS.values(), strict=True):
            queues.device.map_device(memory.address + HOST_PAGE, 1, ring.kind, queues.group)
        [queue] = queues.group.add_queues([(sq.address + HOST_PAGE, cq.address + HOST_PAGE)])
    except SnvmeError as error:
        expect.that(what, error.errno != errno.ENOENT, "the rings to be found", "ENOENT")
        return
    Tripwire(queues, queue, sq.address).expect_alive(what)


def test_unaligned_device_map_is_rounded_down_and_not_extended(standin_gpu, device):
    """Or it is refused."""
    memory, offset = standin_gpu.allocate(), HOST_PAGE + 8
    what = "a device MAP of one page, from the middle of it"
    request, received = abi.map_request(memory.address + offset, 2, n_pages=1)
    if expect.either(ask.send(device, Ioctl.MAP_DEVICE_MEMORY, request), what):
        right = received[0] and received[0] % DEVICE_PAGE in (0, offset) and not received[1]
        expect.that(what, right, "one address in that page", [*map(hex, received)])
        expect.refused(
            ask.unmap_device(device, memory.address + DEVICE_PAGE), "the next page's UNMAP"
        )
        expect.refused(ask.unmap_host(device, memory.address), "UNMAP_HOST_MEMORY of a device map")
        expect.accepted(ask.unmap_device(device, memory.address + offset), "UNMAP by that address")
    expect.not_mapped(ask.unmap_device(device, memory.address), what)


def test_refusal_by_the_gpu_driver_is_passed_on(standin_gpu, device, page):
    revoked = standin_gpu.allocate()
    revoked.revoke()
    too_long, _received = abi.map_request(standin_gpu.allocate().address, 2)
    answers = {
        "host memory": ask.map_device(device, page),
        "memory that was taken back": ask.map_device(device, revoked.address),
        "more than was allocated": ask.send(device, Ioctl.MAP_DEVICE_MEMORY, too_long),
    }
    expect.all_refused(answers, "a device MAP that the GPU driver refuses")


def test_device_maps_need_privilege(standin_gpu, node):
    minor, address = node.minor, standin_gpu.allocate().address
    expect.denied(as_nobody(lambda: ask.map_device(Device(minor), address)), "MAP_DEVICE_MEMORY")


def test_failed_device_map_pins_nothing(standin_gpu, device):
    address, before = standin_gpu.allocate().address, standin_gpu.counters()
    answers = {
        "a reserved byte": ask.map_device(device, address, reserved0=[1]),
        "a ring with no group": ask.map_device(device, address, MapKind.RING_SQ),
        "an unknown group": ask.map_device(device, address, MapKind.RING_SQ, 0x7FFFFFF0),
        "no address array": ask.map_device(device, address, ioaddrs=0),
    }
    expect.all_refused(answers, "a device MAP that cannot be finished")
    expect_counters(standin_gpu, before, "those refused MAPs")


@defect
@pytest.mark.parametrize("release", ["unmap", "destroy", "close", "kill"])
def test_device_pin_lasts_until_its_map_is_released(standin_gpu, device, keep, release):
    def expect_pinned(answer):
        expect.accepted(answer, "MAP_DEVICE_MEMORY")
        expect.equal("the pins after it", standin_gpu.counters().pins, before.pins + 1)

    address, before = standin_gpu.allocate().address, standin_gpu.counters()
    group = keep(device.create_group())
    if release == "kill":
        with Child(lambda report: report(ask.map_device(Device(device.index), address))) as child:
            expect_pinned(child.said())
    else:
        expect_pinned(ask.map_device(device, address, MapKind.UNSPECIFIED, group.id))
        {
            "unmap": lambda: device.unmap_device(address),
            "destroy": group.close,
            "close": device.close,
        }[release]()
    expect_counters(standin_gpu, before, f"the {release}")


@defect
@pytest.mark.hazard
def test_device_ring_stays_pinned_while_its_queue_lives(standin_gpu, queues):
    before = standin_gpu.counters().pins
    sq = placed_ring(standin_gpu, queues, RINGS["sq"], "device")
    tripwire = Tripwire(queues, queues.group.add_queues([RINGS["sq"].paired(queues, sq)])[0])
    ask.unmap_device(queues.device, sq)
    if standin_gpu.counters().pins == before:
        tripwire.expect_gone("ringing a queue whose ring an UNMAP has unpinned")


@defect
@pytest.mark.hazard
def test_take_back_releases_the_map(standin_gpu, device):
    """The module may keep the map's record until its UNMAP, but nothing of the GPU driver's."""
    memory, before = standin_gpu.allocate(), standin_gpu.counters()
    expect.accepted(ask.map_device(device, memory.address))
    if taken_back(standin_gpu, memory):
        expect_counters(standin_gpu, before, "a take-back")
    expect.either(ask.unmap_device(device, memory.address), "UNMAP after a take-back")
    expect_counters(standin_gpu, before, "a take-back and an UNMAP")
    expect.not_mapped(ask.unmap_device(device, memory.address), "a take-back and an UNMAP")


@defect
@pytest.mark.hazard
@may_reset
@each_ring
def test_take_back_of_a_ring_stops_its_queue(standin_gpu, drive, queues, keep, ring):
    victim = keep(new_queues(drive.open()))
    memory, _ = device_map(standin_gpu, victim, ring.size(victim.info), ring.kind)
    tripwire = Tripwire(queues, victim.group.add_queues([ring.paired(victim, memory.address)])[0])
    if taken_back(standin_gpu, memory):
        tripwire.expect_gone("ringing a queue whose ring the GPU has taken back")
    expect.accepted(ask.destroy_group(victim.device, victim.group.id), "DESTROY after a take-back")
    serves_io(victim.device)
