"""snvme can pin device memory for the target. Nothing is bound, and nothing is written."""

import itertools

import pytest

from tutti_native.snvme import DEVICE_PAGE

pytestmark = pytest.mark.safe

PAGES = 4


def check_maps(device, allocate, rounds):
    for _ in range(rounds):
        with (
            allocate(PAGES * DEVICE_PAGE) as memory,
            device.map_device(memory.address, PAGES) as made,
        ):
            pages = sorted(made.bus_addresses)
        assert not any(page % 4096 for page in pages), f"misaligned bus addresses: {pages}"
        gaps = [after - before for before, after in itertools.pairwise(pages)]
        assert min(gaps) >= DEVICE_PAGE, f"device pages overlap on the bus: {pages}"


@pytest.mark.gpu
def test_gpu_memory_is_mapped_and_released(peer_allocator, device, site):
    check_maps(device, peer_allocator, site.rounds)


@pytest.mark.vm_only
@pytest.mark.once
def test_standin_memory_is_mapped_and_released(peer_allocator, device, site):
    check_maps(device, peer_allocator, site.rounds)
