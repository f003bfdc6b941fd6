"""CREATE and REMOVE, and the control calls on a function that has no node.

Some modules crash when a node that was ever opened is removed. The last test is about that, and the
others remove nodes by a route that does not provoke it. A module may refuse a REMOVE while the
drive is bound or the node is open.
"""

import time
from functools import partial
from pathlib import Path

import pytest

from tutti_native.pci import Bdf
from tutti_native.snvme import Ioctl, abi

from ...safe.conformance import ask, expect
from ...safe.conformance.actors import as_nobody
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
    drive.allow_raw_changes()
    return drive


def test_create_takes_the_lowest_free_number_and_is_not_counted(nodeless, snvme):
    others = snvme.nodes()
    lowest = min(set(range(len(others) + 1)) - others)
    numbers = [nodeless.raw_create() for _ in range(3)]
    expect.equal("the numbers from three CREATEs", numbers, [lowest] * 3)
    expect.equal("the nodes after those", snvme.nodes(), others | {lowest})
    nodeless.raw_remove()
    expect.equal("the nodes after one REMOVE", snvme.nodes(), others)


def test_without_a_node_remove_succeeds_and_unbind_is_efault(nodeless):
    """There is nothing to undo, so either answer will do for either call."""
    for number in (Ioctl.CHRDEV_REMOVE, Ioctl.DEVICE_UNBIND):
        expect.either(ask.control(number, nodeless.bdf))
    expect.equal("the driver after REMOVE and UNBIND with no node", nodeless.bdf.driver(), "nvme")


@defect
def test_bind_without_a_node_leaves_the_stock_driver(nodeless):
    expect.refused(ask.control(Ioctl.DEVICE_BIND, nodeless.bdf), "BIND of a drive with no node")
    expect.equal("the driver after a refused BIND", nodeless.bdf.driver(), "nvme")


@defect
def test_create_with_an_unwritable_argument_is_efault(nodeless, control, snvme):
    before, what = snvme.nodes(), "CREATE with an unwritable argument"
    with ask.unwritable(abi.pci_address(nodeless.bdf)) as argument:
        expect.refused(ask.send(control, Ioctl.CHRDEV_CREATE, argument), what, "EFAULT")
    expect.that(what, snvme.nodes() == before, "no new node", "one made")


@defect
def test_create_and_remove_need_privilege(nodeless, snvme):
    expect.denied(as_nobody(lambda: ask.control(Ioctl.CHRDEV_CREATE, nodeless.bdf)), "CREATE")
    minor = nodeless.raw_create()
    expect.denied(as_nobody(lambda: ask.control(Ioctl.CHRDEV_REMOVE, nodeless.bdf)), "REMOVE")
    expect.that("the node after that", minor in snvme.nodes(), "it kept", "it gone")


@pytest.fixture
def other_function(standin_driver):
    """The stand-in GPU: not NVMe, held by a driver, and safe to lose for a moment."""
    driver = next(Path("/sys/module/tutti_standin_gpu/drivers").iterdir()).resolve()
    bdf = Bdf.parse(next(driver.glob("*:*")).name)
    yield bdf
    if bdf.driver() is None:
        (driver / "bind").write_text(str(bdf))


@pytest.mark.vm_only
def test_function_that_is_not_nvme_gets_no_node(other_function, snvme):
    before = other_function.driver(), snvme.nodes()
    expect.refused(ask.control(Ioctl.CHRDEV_CREATE, other_function), "CREATE for a GPU")
    for number in (Ioctl.CHRDEV_REMOVE, Ioctl.DEVICE_UNBIND):
        expect.either(ask.control(number, other_function))
    after = other_function.driver(), snvme.nodes()
    expect.equal("the GPU's driver and the nodes after CREATE, REMOVE and UNBIND", after, before)


@defect
@pytest.mark.vm_only
def test_bind_of_a_function_that_is_not_nvme_leaves_its_driver(other_function):
    driver = other_function.driver()
    expect.refused(ask.control(Ioctl.DEVICE_BIND, other_function), "BIND of a GPU")
    expect.equal("the driver after a refused BIND", other_function.driver(), driver)


@defect
@pytest.mark.kernel_log(r"(?i)create")
def test_add_during_start_up_takes_no_kernel_qid(drive, control, keep, snvme):
    """Each time on a new node, because a module may remember the pool of an earlier bind."""
    first = min(drive.cap + 1, msix_vectors(drive.bdf))
    depth = int(snvme.parameter("io_queue_depth") or 2048)
    for _ in range(3):  # the moment is short, and can be missed
        drive.renew_node()
        group = keep(drive.open().create_group())
        number, argument = abi.add_request(group.id, [group.host_rings(depth)], group.abi_version)
        drive.allow_raw_changes()
        control.bind(drive.bdf)
        answer = hammer(partial(ask.send, group.device, number, argument))
        seen = argument.out_pairs[0].qid if answer == ask.OK else f"the answer {answer}"
        expect.equal("the qid of the first ADD after BIND", seen, first)
        info = group.device.wait_ready()
        expect.equal("the first user qid after that ADD", info.start_cq_idx, first)
    disk_check(info, disk_write(info))


def hammer(call):
    """Repeat without a pause, to meet the first moment at which the call is not refused."""
    deadline = time.monotonic() + TIMEOUT
    while ask.refused(answer := call()) and time.monotonic() < deadline:
        pass
    return answer


def test_remove_forgets_the_cap(drive):
    drive.unbound().close()
    drive.raw_remove()
    device = drive.open()
    drive.raw_bind()
    first, uncapped = (
        device.wait_ready().start_cq_idx,
        min(drive.grant + 1, msix_vectors(drive.bdf)),
    )
    expect.equal("the first user qid on a new node, whose cap was never set", first, uncapped)


def test_remove_leaves_the_drive_bound_and_unbind_still_works(drive):
    """Or the REMOVE unbinds it too."""
    drive.bound().close()
    info = drive.info
    expect.either(ask.outcome(drive.raw_remove), "REMOVE of a bound drive's node")
    if drive.bdf.driver() == "snvme":
        disk_check(info, disk_write(info))
        expect.accepted(ask.control(Ioctl.DEVICE_UNBIND, drive.bdf), "UNBIND after that REMOVE")
    expect.equal("the driver in the end", drive.bdf.driver(), None)


@pytest.mark.kernel_log("Unknown controller reference")  # how Tutti's logs each refusal
def test_files_of_a_removed_node_get_ebadf(drive, keep, page):
    """Or any other refusal. Releasing what the file holds may still work."""
    device = drive.unbound()
    group = keep(device.create_group())
    pair = group.host_rings(64)
    if not expect.either(ask.outcome(drive.raw_remove), "REMOVE of a node that is open"):
        expect.accepted(ask.map_host(device, page), "a MAP after a refused REMOVE")
        return
    for when in ("after REMOVE", "after REMOVE and a new CREATE"):
        answers = {
            "MAP_HOST_MEMORY": ask.map_host(device, page),
            "MAP_DEVICE_MEMORY": ask.map_device(device, page),
            "GET_DEV_INFO": ask.info(device),
            "CREATE_QUEUE_GROUP": ask.create_group(device),
            "ADD_USER_QUEUE": ask.add(group, [pair]),
            "SET_KERNEL_IOQ_CAP": ask.set_cap(device, 1),
            "mmap": ask.map_registers(device),
        }
        expect.all_refused(answers, f"a call on an open file {when}")
        drive.raw_create()
    expect.either(ask.unmap_host(device, pair[0]))
    expect.either(ask.destroy_group(device, group.id))


@defect
@pytest.mark.kernel_log(r"(?i)create")
def test_remove_does_not_forget_live_queues(drive, queues, keep):
    """A module may refuse the REMOVE, remember the qids, or serve the new node after a rebind."""
    [old] = queues.add(1)
    data, info = queues.allocate(queues.info.block_size), queues.info
    ask.outcome(drive.raw_remove)
    if drive.bdf.driver() != "snvme":
        return  # the REMOVE unbound the drive, and so ended the queue
    old.check_pattern(disk_write(info), scratch_lba(info), 1, data)
    group = keep(drive.open().create_group())
    number, argument = abi.add_request(group.id, [group.host_rings(info.q_depth)], info.abi_version)
    answer = ask.send(group.device, number, argument)
    # A module that offers the qid again is turned down by the controller.
    offered_twice = (
        answer == "EIO" or answer[0] == "+" or argument.out_pairs[0].qid == old.queue.qid
    )
    what = f"an ADD on a new node while queue {old.queue.qid} of the removed one lives"
    expect.that(what, not offered_twice, "another qid", f"that one offered again ({answer})")
    old.check_pattern(disk_write(info), scratch_lba(info), 1, data)


@defect
def test_removing_a_node_that_was_opened_is_clean(drive, snvme):
    """The verdict comes from the kernel: its log, its taint, or its crash."""
    drive.unbound().close()
    for _ in range(3):
        minor = drive.node.minor
        drive.open().close()
        drive.raw_remove(keep_inode=False)
        expect.that("REMOVE", minor not in snvme.nodes(), "the node gone", "it still there")
