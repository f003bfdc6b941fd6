"""Device memory while two controllers have nodes."""

import pytest

from tutti_native.errors import DATA_CORRUPTION

from ...safe.conformance.holding import defect
from ..conformance.probes import new_queues
from .placement import SIZE, moves_data, placed_queue

pytestmark = [
    pytest.mark.destructive,
    pytest.mark.vm_only,
    pytest.mark.once,
    pytest.mark.module_wide,
    defect,
]


def test_device_memory_is_mapped_only_for_the_controller_that_asked(
    standin_gpu, peer_backend, drives
):
    peer_backend("nvidia")  # the other interface does not say which device a mapping is for
    devices = [drive.open() for drive in drives(2)]
    before = standin_gpu.counters().dma_mappings
    with devices[0].map_device(standin_gpu.allocate().address, 1):
        assert standin_gpu.counters().dma_mappings == before + 1


@pytest.mark.hazard
@pytest.mark.iommu
@pytest.mark.category(DATA_CORRUPTION)
@pytest.mark.parametrize("backend", ["nvidia", "metax"])
def test_each_controller_gets_its_own_bus_addresses(
    standin_gpu, peer_backend, drives, bdf, backend
):
    assert (bdf.sysfs / "iommu_group").exists(), "this guest kernel does not drive the IOMMU"
    peer_backend(backend)
    first, second = drives(2)
    with new_queues(first.bound()) as one, new_queues(second.bound()) as other:
        # Two address spaces that were used alike would hand out the same addresses.
        other.allocate(8 * SIZE)
        memory = standin_gpu.allocate(SIZE)
        for queues in (one, other):
            with queues.device.map_device(memory.address, memory.pages) as data:
                moves_data(queues, placed_queue(standin_gpu, queues, "host", "host"), data)
