"""The peer-memory tests again, with each MAP_DEVICE_MEMORY sent as a MAP_DMABUF."""

import pytest

from tutti_native.errors import DATA_CORRUPTION
from tutti_native.snvme import DEVICE_PAGE, Ioctl, SnvmeError, dmabuf, raw

from ...safe.conformance.holding import abi_rule, defect
from . import test_backends, test_device_memory, test_two_controllers

pytestmark = [pytest.mark.destructive, pytest.mark.vm_only, pytest.mark.once, abi_rule]

# The tests that are left out are about loading a vendor's backend, or about NVIDIA's page tables.
globals().update(
    {name: test for name, test in vars(test_device_memory).items() if name.startswith("test_")}
)
test_rounds_of_allocating_and_freeing_reuse_memory_cleanly = (
    test_backends.test_rounds_of_allocating_and_freeing_reuse_memory_cleanly
)
test_no_dma_lands_after_a_take_back_under_io = (
    test_backends.test_no_dma_lands_after_a_take_back_under_io
)
test_take_back_racing_unmap_and_close_releases_once = (
    test_backends.test_take_back_racing_unmap_and_close_releases_once
)


@pytest.fixture
def standin_gpu(watched_standin):
    """A dma-buf needs no vendor's backend."""
    return watched_standin


@pytest.fixture(autouse=True)
def backend(dmabuf_module, standin_gpu, monkeypatch):
    send = raw.ioctl

    def ioctl(fd, number, argument=None):
        if number != Ioctl.MAP_DEVICE_MEMORY:
            return send(fd, number, argument)
        try:
            exported = standin_gpu.export(argument.vaddr_start // DEVICE_PAGE * DEVICE_PAGE)
        except SnvmeError as error:  # it is not the GPU's memory
            return raw.Result(-1, error.code)
        with exported:
            request = dmabuf.request_for(argument, exported.fd, exported.offset)
            return send(fd, dmabuf.NUMBER, request)

    monkeypatch.setattr(raw, "ioctl", ioctl)
    return "dmabuf"


@defect
@pytest.mark.hazard
@pytest.mark.module_wide
@pytest.mark.parametrize(
    "check",
    [
        test_two_controllers.test_device_memory_is_mapped_only_for_the_controller_that_asked,
        test_two_controllers.test_removing_another_node_leaks_no_dma_mapping,
    ],
    ids=["mapped_for_one", "other_removed"],
)
def test_another_controller_changes_nothing(standin_gpu, drives, check):
    check(standin_gpu, peer_backend=lambda name: None, drives=drives)


@pytest.mark.hazard
@pytest.mark.iommu
@pytest.mark.module_wide
@pytest.mark.category(DATA_CORRUPTION)
def test_each_controller_gets_its_own_bus_addresses(standin_gpu, drives, bdf):
    test_two_controllers.check_own_bus_addresses(standin_gpu, drives, bdf)
