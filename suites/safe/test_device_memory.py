"""snvme can pin device memory for the target. Nothing is bound, and nothing is written."""

import itertools

import pytest

from tutti_native.snvme import DEVICE_PAGE
from tutti_native.submit.pinning import Pinner

from ..common.expect import said

pytestmark = pytest.mark.safe

PAGES = 4


def check_maps(pinner, allocate, rounds):
    for _ in range(rounds):
        with (
            allocate(PAGES * DEVICE_PAGE) as memory,
            pinner.pin(memory) as made,
        ):
            pages = sorted(made.bus_addresses)
        done, seen = f"mapped {PAGES} device pages", [hex(page) for page in pages]
        assert not any(page % 4096 for page in pages), said(done, "aligned bus addresses", seen)
        gaps = [after - before for before, after in itertools.pairwise(pages)]
        assert min(gaps) >= DEVICE_PAGE, said(done, "bus addresses at least 64 KiB apart", seen)


@pytest.mark.gpu
def test_gpu_memory_is_mapped_and_released(accel, peer_allocator, device, site, record):
    pinner = Pinner(accel, device)
    record.describe(f"gpu {accel.index} is pinned through", pinner)
    check_maps(pinner, peer_allocator, site.rounds)


@pytest.mark.vm_only
@pytest.mark.once
def test_standin_memory_is_mapped_and_released(accel, peer_allocator, device, site):
    check_maps(Pinner(accel, device), peer_allocator, site.rounds)
