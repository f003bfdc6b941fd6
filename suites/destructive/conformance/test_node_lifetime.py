"""CREATE and REMOVE, and the control calls on a function that has no node.

Some modules crash when a node that was ever opened is removed. The test of that comes first, so
that those which open no node run in the fresh guest that follows.
"""

import os
import time
from pathlib import Path

import pytest

from tutti_native.pci import Bdf
from tutti_native.snvme import Ioctl, abi

from ...safe.conformance import ask
from ...safe.conformance.actors import DENIED, as_nobody
from ...safe.conformance.holding import abi_rule, defect
from .controller import msix_vectors
from .probes import TIMEOUT, disk_check, disk_write, scratch_lba

pytestmark = [
    pytest.mark.destructive,
    pytest.mark.once,
    pytest.mark.hazard,
    pytest.mark.module_wide,
    abi_rule,
]


@pytest.fixture
def nodeless(drive):
    drive.nodeless()
    drive.spoil()
    return drive


@defect
def test_removing_a_node_that_was_opened_is_clean(drive, snvme):
    """The verdict comes from the kernel: its log, its taint, or its crash."""
    for _ in range(3):
        minor = drive.node.minor
        drive.open().close()
        drive.raw_remove()
        assert minor not in snvme.nodes()


def test_create_takes_the_lowest_free_number_and_is_not_counted(nodeless, snvme):
    others = snvme.nodes()
    lowest = min(set(range(len(others) + 1)) - others)
    assert [nodeless.raw_create() for _ in range(3)] == [lowest] * 3
    assert os.path.exists(f"{abi.NODE_PREFIX}{lowest}")
    nodeless.raw_remove()
    assert snvme.nodes() == others


def test_without_a_node_remove_succeeds_and_unbind_is_efault(nodeless):
    assert ask.control(Ioctl.CHRDEV_REMOVE, nodeless.bdf) == ask.OK
    assert ask.control(Ioctl.DEVICE_UNBIND, nodeless.bdf) == "EFAULT"
    assert nodeless.bdf.driver() == "nvme"


@defect
def test_bind_without_a_node_leaves_the_stock_driver(nodeless):
    assert ask.control(Ioctl.DEVICE_BIND, nodeless.bdf) == "EBUSY"
    assert nodeless.bdf.driver() == "nvme"


@defect
def test_create_with_an_unwritable_argument_is_efault(nodeless, control, snvme):
    before = snvme.nodes()
    with ask.unwritable(abi.pci_address(nodeless.bdf)) as argument:
        assert ask.send(control, Ioctl.CHRDEV_CREATE, argument) == "EFAULT"
    assert snvme.nodes() == before, "the call failed, and made the node all the same"


@defect
def test_create_and_remove_need_privilege(nodeless, snvme):
    assert as_nobody(lambda: ask.control(Ioctl.CHRDEV_CREATE, nodeless.bdf)) in DENIED
    minor = nodeless.raw_create()
    assert as_nobody(lambda: ask.control(Ioctl.CHRDEV_REMOVE, nodeless.bdf)) in DENIED
    assert minor in snvme.nodes()


@pytest.fixture
def other_function(standin_driver):
    """The stand-in GPU: not NVMe, held by a driver, and safe to lose for a moment."""
    driver = next(Path("/sys/module/tutti_standin_gpu/drivers").iterdir()).resolve()
    bdf = Bdf.parse(next(driver.glob("*:*")).name)
    yield bdf
    if bdf.driver() is None:
        (driver / "bind").write_text(str(bdf))


@pytest.mark.vm_only
def test_function_that_is_not_nvme_gets_no_node(other_function):
    expected = {
        Ioctl.CHRDEV_CREATE: "EPERM",
        Ioctl.CHRDEV_REMOVE: ask.OK,
        Ioctl.DEVICE_UNBIND: "EFAULT",
    }
    assert {number: ask.control(number, other_function) for number in expected} == expected
    assert other_function.driver()


@defect
@pytest.mark.vm_only
def test_bind_of_a_function_that_is_not_nvme_leaves_its_driver(other_function):
    driver = other_function.driver()
    assert ask.control(Ioctl.DEVICE_BIND, other_function) == "EBUSY"
    assert other_function.driver() == driver


@defect
def test_add_during_start_up_takes_no_kernel_qid(nodeless, control, keep, snvme):
    """On a new node, because a module may remember the pool of an earlier bind."""
    device = nodeless.stock()
    group = keep(device.create_group())
    depth = max(int(snvme.parameter("io_queue_depth") or 0), 2048)
    number, argument = abi.add_request(group.id, [group.host_rings(depth)], group.abi_version)
    nodeless.spoil()
    control.bind(nodeless.bdf)
    answer = hammer(lambda: ask.send(device, number, argument))
    info = device.wait_ready()
    assert answer == ask.OK
    assert argument.out_pairs[0].qid == info.start_cq_idx
    assert info.start_cq_idx == min(nodeless.cap + 1, msix_vectors(nodeless.bdf))
    disk_check(info, disk_write(info))


def hammer(call):
    """Repeat without a pause, to meet the first moment at which the call is not ENODEV."""
    deadline = time.monotonic() + 3 * TIMEOUT
    while (answer := call()) == "ENODEV" and time.monotonic() < deadline:
        pass
    return answer


def test_remove_forgets_the_cap(drive):
    drive.unbound().close()
    drive.raw_remove()
    device = drive.open()
    drive.raw_bind()
    assert device.wait_ready().start_cq_idx == min(drive.grant + 1, msix_vectors(drive.bdf))


def test_remove_leaves_the_drive_bound_and_unbind_still_works(drive):
    drive.bound().close()
    info = drive.info
    drive.raw_remove()
    disk_check(info, disk_write(info))
    assert ask.control(Ioctl.DEVICE_UNBIND, drive.bdf) == ask.OK
    assert drive.bdf.driver() is None


def test_files_of_a_removed_node_get_ebadf(drive, keep, page):
    device = drive.unbound()
    group = keep(device.create_group())
    pair = group.host_rings(64)
    drive.raw_remove()
    for _ in range(2):  # the second time, the drive has a new node
        answers = [
            ask.map_host(device, page),
            ask.unmap_host(device, pair[0]),
            ask.map_device(device, page),
            ask.unmap_device(device, page),
            ask.info(device),
            ask.create_group(device),
            ask.add(group, [pair]),
            ask.destroy_group(device, group.id),
            ask.set_cap(device, 1),
            ask.map_registers(device),
        ]
        assert answers == ["EBADF"] * len(answers)
        drive.raw_create()


@defect
def test_remove_does_not_forget_live_queues(drive, queues, keep):
    """A module may refuse the REMOVE, remember the qids, or serve the new node after a rebind."""
    [old] = queues.add(1)
    data, info = queues.allocate(queues.info.block_size), queues.info
    ask.outcome(drive.raw_remove)
    old.check_pattern(disk_write(info), scratch_lba(info), 1, data)
    group = keep(drive.open().create_group())
    number, argument = abi.add_request(group.id, [group.host_rings(info.q_depth)], info.abi_version)
    answer = ask.send(group.device, number, argument)
    assert answer in (ask.OK, "ENODEV", "EBUSY"), f"qid {old.queue.qid} was offered twice"
    assert argument.out_pairs[0].qid != old.queue.qid
    old.check_pattern(disk_write(info), scratch_lba(info), 1, data)
