"""MAP_DEVICE_MEMORY and peer-to-peer DMA, with whichever backend snvme has loaded."""

import pytest

from tutti_native.errors import DATA_CORRUPTION
from tutti_native.snvme import DEVICE_PAGE, HOST_PAGE, Device, Ioctl, MapKind, abi

from ...safe.conformance import ask
from ...safe.conformance.actors import DENIED, Child, as_nobody
from ...safe.conformance.holding import abi_rule, defect
from ..conformance.probes import (
    GRACE,
    RINGS,
    Tripwire,
    each_ring,
    happens,
    new_queues,
    serves_io,
)
from .placement import (
    PLACEMENTS,
    SIZE,
    device_map,
    may_reset,
    moves_data,
    placed_queue,
    placed_ring,
)

pytestmark = [pytest.mark.destructive, pytest.mark.vm_only, pytest.mark.once, abi_rule]


@pytest.mark.category(DATA_CORRUPTION)
@pytest.mark.parametrize(("sq", "cq", "data"), PLACEMENTS)
def test_sq_cq_and_data_are_placed_independently(standin_gpu, queues, sq, cq, data):
    io = placed_queue(standin_gpu, queues, sq, cq)
    buffer = queues.allocate(SIZE) if data == "host" else device_map(standin_gpu, queues)[1]
    moves_data(queues, io, buffer)


@defect
def test_regression_vaddr_mask_finds_a_ring_off_the_64k_boundary(standin_gpu, queues):
    starts = []
    for ring in RINGS.values():
        memory = standin_gpu.allocate(ring.size(queues.info))
        queues.device.map_device(memory.address + HOST_PAGE, memory.pages, ring.kind, queues.group)
        starts.append(memory.address)
    [queue] = queues.group.add_queues([(starts[0] + HOST_PAGE, starts[1] + HOST_PAGE)])
    assert Tripwire(queues, queue._replace(sq_address=starts[0])).trips()


def test_unaligned_device_map_is_rounded_down_and_not_extended(standin_gpu, device):
    memory = standin_gpu.allocate()
    request, received = abi.map_request(memory.address + HOST_PAGE + 8, 2, n_pages=1)
    assert ask.send(device, Ioctl.MAP_DEVICE_MEMORY, request) == ask.OK
    assert received[0] and received[0] % DEVICE_PAGE == 0 and received[1] == 0
    assert ask.unmap_device(device, memory.address + DEVICE_PAGE) == "EINVAL"
    assert ask.unmap_host(device, memory.address) == "EINVAL"
    assert ask.unmap_device(device, memory.address + HOST_PAGE) == ask.OK
    assert ask.unmap_device(device, memory.address) == "EINVAL"


def test_refusal_by_the_gpu_driver_is_passed_on(standin_gpu, device, page):
    revoked = standin_gpu.allocate()
    revoked.revoke()
    assert ask.map_device(device, page) == "EINVAL"
    assert ask.map_device(device, revoked.address) == "EINVAL"
    too_long, _received = abi.map_request(standin_gpu.allocate().address, 2)
    assert ask.send(device, Ioctl.MAP_DEVICE_MEMORY, too_long) == "EINVAL"


def test_device_maps_need_privilege(standin_gpu, node):
    minor, address = node.minor, standin_gpu.allocate().address
    assert as_nobody(lambda: ask.map_device(Device(minor), address)) in DENIED


def test_failed_device_map_pins_nothing(standin_gpu, device):
    address, before = standin_gpu.allocate().address, standin_gpu.counters()
    assert ask.map_device(device, address, reserved0=[1]) == "EINVAL"
    assert ask.map_device(device, address, MapKind.RING_SQ) == "EINVAL"
    assert ask.map_device(device, address, MapKind.RING_SQ, 0x7FFFFFF0) == "ENOENT"
    assert ask.map_device(device, address, ioaddrs=0) == "EFAULT"
    assert standin_gpu.counters() == before


@defect
@pytest.mark.parametrize("release", ["unmap", "destroy", "close", "kill"])
def test_device_pin_lasts_until_its_map_is_released(standin_gpu, device, keep, release):
    address, before = standin_gpu.allocate().address, standin_gpu.counters()
    group = keep(device.create_group())
    if release == "kill":
        with Child(lambda report: report(ask.map_device(Device(device.index), address))) as child:
            assert (child.said(), standin_gpu.counters().pins) == (ask.OK, before.pins + 1)
    else:
        assert ask.map_device(device, address, MapKind.RING_SQ, group.id) == ask.OK
        assert standin_gpu.counters().pins == before.pins + 1
        {
            "unmap": lambda: device.unmap_device(address),
            "destroy": group.close,
            "close": device.close,
        }[release]()
    assert happens(lambda: standin_gpu.counters() == before, 5), standin_gpu.counters()


@defect
@pytest.mark.hazard
def test_device_ring_stays_pinned_while_its_queue_lives(standin_gpu, queues):
    before = standin_gpu.counters().pins
    sq = placed_ring(standin_gpu, queues, RINGS["sq"], "device")
    tripwire = Tripwire(queues, queues.group.add_queues([RINGS["sq"].paired(queues, sq)])[0])
    ask.unmap_device(queues.device, sq)
    pinned = standin_gpu.counters().pins > before
    assert pinned or not tripwire.trips(GRACE), "the controller reads commands from unpinned memory"


@defect
@pytest.mark.hazard
def test_take_back_releases_the_map(standin_gpu, device):
    memory, before = standin_gpu.allocate(), standin_gpu.counters()
    assert ask.map_device(device, memory.address) == ask.OK
    memory.revoke()
    expected = before._replace(take_backs=before.take_backs + 1)
    assert happens(lambda: standin_gpu.counters() == expected, 5), standin_gpu.counters()
    assert ask.unmap_device(device, memory.address) == "EINVAL"


@defect
@pytest.mark.hazard
@may_reset
@each_ring
def test_take_back_of_a_ring_stops_its_queue(standin_gpu, drive, queues, keep, ring):
    victim = keep(new_queues(drive.open()))
    memory, _ = device_map(standin_gpu, victim, ring.size(victim.info), ring.kind)
    tripwire = Tripwire(queues, victim.group.add_queues([ring.paired(victim, memory.address)])[0])
    memory.revoke()
    assert not tripwire.trips(GRACE), "the controller uses memory that the GPU has taken back"
    assert ask.destroy_group(victim.device, victim.group.id) == ask.OK
    serves_io(victim.device)
