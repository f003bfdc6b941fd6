"""The default guest has what makes a cut address, or an assumed run of pages, go wrong."""

import itertools

import pytest

from tutti_native.snvme import DEVICE_PAGE, MapKind, UserQueues
from tutti_qual.access.spans import scratch_span

pytestmark = [pytest.mark.destructive, pytest.mark.vm_only]

BEYOND_32_BITS = 1 << 32


@pytest.mark.once
@pytest.mark.parametrize("depth", [64, 1024])
def test_rings_and_buffers_lie_above_4_gib(drive, depth):
    with UserQueues(drive.bound(depth=depth), 0) as queues:
        for mapping in (
            queues.group.host_ring(depth * 64, MapKind.RING_SQ),
            queues.allocate(1 << 20),
        ):
            assert min(mapping.bus_addresses) >= BEYOND_32_BITS


@pytest.mark.once
def test_device_pages_lie_above_4_gib_in_runs_of_one_and_two(standin_gpu, device):
    memory = standin_gpu.allocate(8 * DEVICE_PAGE)
    with device.map_device(memory.address, memory.pages) as mapping:
        pages = list(mapping.bus_addresses)
    assert min(pages) >= BEYOND_32_BITS
    assert (pages[0], len(set(pages))) == (memory.physical, 8)
    follows = [after == before + DEVICE_PAGE for before, after in itertools.pairwise(pages)]
    assert follows == [False, False, True, False, False, False, True]


@pytest.mark.once
def test_the_second_drive_is_tested_beyond_32_bit_lbas(drives):
    assert scratch_span(drives(2)[1].bound().info(), 64 << 20).start > BEYOND_32_BITS
