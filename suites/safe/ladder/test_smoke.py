"""snvme_smoke: the nodes and the registers."""

import os
import stat

import pytest

from tutti_native.errors import ABI_MISMATCH
from tutti_native.nvme.identify import Capabilities, Register
from tutti_native.snvme import Ioctl, abi

from ...common.expect import expect, said

pytestmark = [pytest.mark.safe, pytest.mark.category(ABI_MISMATCH)]


@pytest.mark.ladder
def test_control_node_opens(control):
    expect(f"the file type of {control.path}", stat.filemode(os.fstat(control.fd).st_mode)[0], "c")


@pytest.mark.ladder
def test_create_names_a_node_that_opens(control, node, bdf):
    index = control.create(bdf)
    expect(f"the index from a second CREATE of {bdf}", index, node.minor)
    opened = os.fstat(node.open().fd)
    expect(f"the file type of {node.path}", stat.filemode(opened.st_mode)[0], "c")
    expect(f"the minor number of {node.path}", os.minor(opened.st_rdev), index)


@pytest.fixture
def lacks_live_registers(device, bdf):
    if bdf.driver() is None:
        with device.map_bar0(8192) as bar:
            if bar.read64(Register.CAP) == (1 << 64) - 1:
                return f"{bdf} has no driver, so its registers are off: `tutti-qual recover {bdf}`"


@pytest.mark.ladder
@pytest.mark.needs("live_registers")
def test_bar0_maps_and_shows_the_controllers_capabilities(device, bdf):
    with device.map_bar0(8192) as bar:
        cap, version = bar.read64(Register.CAP), bar.read32(Register.VS)
    silent = cap == (1 << 64) - 1
    assert not silent, f"the registers of {bdf} read as all ones: it is off the bus or powered down"
    assert Capabilities.parse(cap).max_entries >= 2, said(
        f"read CAP of {bdf} through BAR0", "queues of 2 entries or more", f"{cap:#018x}"
    )
    assert version >> 16 in (1, 2), said(
        f"read VS of {bdf} through BAR0", "NVMe 1 or 2", f"{version:#010x}"
    )


@pytest.mark.ladder
def test_kernel_queue_cap_is_accepted(node, device, queue_cap):
    node.require_ours()
    answer = str(device.ioctl(Ioctl.SET_KERNEL_IOQ_CAP, abi.u32(queue_cap)))
    expect(f"SET_KERNEL_IOQ_CAP of {queue_cap}", answer, "0")


@pytest.mark.once
def test_remove_after_unmap_and_close_deletes_the_node(node, bdf):
    node.require_removable()
    path, driver = node.path, bdf.driver()
    with node.open() as device:
        device.map_bar0(8192).close()
    node.remove()
    assert not os.path.exists(path), said("REMOVE", f"{path} to be gone", "it still there")
    expect(f"the driver of {bdf} after REMOVE", bdf.driver(), driver)
