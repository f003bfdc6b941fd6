"""Device memory while two controllers have nodes."""

import pytest

from tutti_native.errors import DATA_CORRUPTION, QualError

from ...safe.conformance import expect
from ...safe.conformance.holding import defect
from ..conformance.probes import new_queues
from .placement import SIZE, device_map, moves_data, placed_queue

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
        made = standin_gpu.counters().dma_mappings - before
    expect.equal("the controllers that one device MAP was mapped for", made, 1)


@pytest.mark.hazard
def test_removing_another_node_leaks_no_dma_mapping(standin_gpu, peer_backend, drives):
    peer_backend("nvidia")  # the other interface makes no DMA mappings
    drive, other = drives(2)
    drive.node.ensure()
    other.renew_node()  # so that it is the newer node, whichever test ran before
    memory, before = standin_gpu.allocate(), standin_gpu.left_mapped()
    with drive.open().map_device(memory.address, 1):
        other.raw_remove()
    what = "DMA mappings never unmapped, after a MAP, another node's REMOVE and an UNMAP"
    expect.equal(what, standin_gpu.left_mapped() - before, 0)


@pytest.mark.hazard
@pytest.mark.iommu
@pytest.mark.category(DATA_CORRUPTION)
@pytest.mark.parametrize("backend", ["nvidia", "metax"])
def test_each_controller_gets_its_own_bus_addresses(
    standin_gpu, peer_backend, drives, bdf, backend
):
    peer_backend(backend)
    check_own_bus_addresses(standin_gpu, drives, bdf)


def check_own_bus_addresses(standin_gpu, drives, bdf):
    behind = (bdf.sysfs / "iommu_group").exists()
    expect.that(f"looking up {bdf}", behind, "an IOMMU group", "a kernel that drives no IOMMU")
    first, second = drives(2)
    with new_queues(first.bound(depth=64)) as one, new_queues(second.bound(depth=64)) as other:
        # Two address spaces that were used alike would hand out the same addresses. The first map
        # uses up those that the IOMMU's driver keeps for reuse, and the second sets the rest apart.
        device_map(standin_gpu, one, 128 * SIZE)
        other.allocate(8 * SIZE)
        memory = standin_gpu.allocate(SIZE)
        for drive, queues in ((first, one), (second, other)):
            io = placed_queue(standin_gpu, queues, "host", "host")
            moves_data(queues, io, queues.allocate(SIZE))  # the same queue with host memory
            with queues.device.map_device(memory.address, memory.pages) as data:
                try:
                    moves_data(queues, io, data)
                except QualError as error:
                    raise expect.MismatchError(
                        f"DMA by {drive.bdf} to the device addresses that its node gave, with "
                        f"another controller bound: expected the data to arrive, saw {error}"
                    ) from None
