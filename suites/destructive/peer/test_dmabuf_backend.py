"""The peer-memory tests again, with each MAP_DEVICE_MEMORY sent as a MAP_DMABUF."""

import pytest

from tutti_native.snvme import DEVICE_PAGE, Ioctl, SnvmeError, dmabuf, raw

from ...safe.conformance.holding import abi_rule
from . import test_backends, test_device_memory

pytestmark = [
    pytest.mark.destructive,
    pytest.mark.vm_only,
    pytest.mark.once,
    abi_rule,
]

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
