"""The two character interfaces, and which numbers they answer to."""

import os
import stat
from pathlib import Path

import pytest

from tutti_native.snvme import Control, Device, Ioctl, abi

from . import ask, expect
from .actors import as_nobody
from .holding import abi_rule

pytestmark = [pytest.mark.safe, pytest.mark.once, abi_rule]

CLASS = "libsnvm helper"
SIZE_FIELD = 1 << 16


def test_nodes_share_a_major_and_a_class(node):
    control, device = os.stat(abi.CONTROL_PATH), os.stat(node.path)
    for path, found in ((abi.CONTROL_PATH, control), (node.path, device)):
        mode = stat.filemode(found.st_mode)
        expect.that(f"stat of {path}", stat.S_ISCHR(found.st_mode), "a character device", mode)
    major, number = os.major(control.st_rdev), (os.major(device.st_rdev), os.minor(device.st_rdev))
    expect.equal(f"the major and minor of {node.path}", number, (major, node.minor))
    lines = Path("/proc/devices").read_text().partition("Block")[0].splitlines()
    names = [line[4:] for line in lines if line.startswith(f"{major:3} ")]
    expect.equal(f"the name of major {major} in /proc/devices", names, [CLASS])
    listed = set(os.listdir(f"/sys/class/{CLASS}"))
    wanted = {"snvm_control", f"ssnvme{node.minor}"}
    expect.that(f"listing /sys/class/{CLASS}", wanted <= listed, "both nodes", sorted(listed))


def test_control_node_cannot_be_read_or_mapped(control):
    expect.refused(ask.outcome(os.read, control.fd, 1), "a read of the control node")
    expect.refused(ask.map_registers(control), "an mmap of the control node")


def test_device_node_opens_many_times_and_moves_no_bytes(node):
    for device in [node.open() for _ in range(4)]:
        expect.refused(ask.outcome(os.read, device.fd, 1), f"a read of {device.path}")
        expect.refused(ask.outcome(os.write, device.fd, b"x"), f"a write to {device.path}")


def test_registers_need_privilege(node):
    minor = node.minor
    expect.denied(as_nobody(lambda: ask.map_registers(Device(minor))), "an mmap of BAR0")


def test_dma_maps_need_privilege(node, page):
    minor = node.minor
    expect.denied(as_nobody(lambda: ask.map_host(Device(minor), page)), "MAP_HOST_MEMORY")


@pytest.mark.hazard
def test_control_reads_its_argument_before_the_number(control):
    """For a number that it does not know, a module may look at either first."""
    numbers = [Ioctl.CHRDEV_CREATE, Ioctl.CHRDEV_REMOVE, Ioctl.DEVICE_BIND, Ioctl.DEVICE_UNBIND]
    answers = {number.name: ask.send(control, number, None) for number in numbers}
    expect.all_refused(answers, "a control call with a null argument", "EFAULT")
    unknown = abi.number(abi.IN, abi.CONTROL_TYPE, 0x7F, 16)
    expect.refused(ask.send(control, unknown, None), "an unknown control call with a null argument")


def test_unknown_control_number_is_enotty():
    numbers = {
        "an unknown one": abi.number(abi.IN, abi.CONTROL_TYPE, 0x7F, 16),
        "the wrong size": Ioctl.CHRDEV_CREATE + SIZE_FIELD,
        "the wrong direction": abi.number(abi.IN, abi.CONTROL_TYPE, 3, 16),
        "a device call": Ioctl.CREATE_QUEUE_GROUP,
    }
    nowhere = ask.absent_function()
    answers = {case: ask.control(number, nowhere) for case, number in numbers.items()}
    expect.all_refused(answers, "a number that is no control call", *ask.UNKNOWN_CALL)


def test_create_of_an_existing_node_answers_with_its_number(node, control):
    argument, what = abi.pci_address(node.bdf), "CREATE of a node that exists"
    expect.accepted(ask.send(control, Ioctl.CHRDEV_CREATE, argument), what)
    expect.equal(f"the number from {what}", argument.domain, node.minor)


def test_slot_out_of_range_wraps_or_is_no_device(node, control):
    argument, what = abi.pci_address(node.bdf, slot=node.bdf.slot + 32), "CREATE with slot + 32"
    if expect.either(ask.send(control, Ioctl.CHRDEV_CREATE, argument), what):
        expect.equal(f"the number from {what}", argument.domain, node.minor)


def test_closing_the_control_node_undoes_nothing(node):
    path = node.path
    before = os.stat(path).st_ino, node.bdf.driver()
    with Control() as control:
        control.create(node.bdf)
    after = os.path.exists(path) and os.stat(path).st_ino, node.bdf.driver()
    expect.equal("the node's inode and the driver after a close of the control node", after, before)


def test_retired_calls_are_einval(node, device):
    node.require_ours()  # a module that still had them would reconfigure the node
    expect.all_refused(ask.retired(device), "a retired call")


def test_unknown_device_number_is_einval(device, group, page):
    numbers = {
        "an unknown one": abi.number(abi.IN, abi.DEVICE_TYPE, 0x7F, 8),
        "number 0": abi.number(abi.IN, abi.DEVICE_TYPE, 0, 8),
        "the wrong size": Ioctl.GET_DEV_INFO + SIZE_FIELD,
        "a control call": Ioctl.CHRDEV_CREATE,
    }
    answers = {case: ask.send(device, number, page) for case, number in numbers.items()}
    # Well formed, so that a module which did take this number would answer otherwise.
    other_abi = abi.add_request(group.id, [(page, page + 4096)], 3 - group.abi_version)
    answers["ADD of the other ABI"] = ask.send(device, *other_abi)
    expect.all_refused(answers, "a number that is no device call", *ask.UNKNOWN_CALL)


def test_null_argument_is_efault(node, device, group):
    node.require_ours()  # a module that ignored the failed copy would set the cap
    # Not GET_DEV_INFO, which makes some modules read the stock driver's private data.
    numbers = [
        Ioctl.MAP_HOST_MEMORY,
        Ioctl.MAP_DEVICE_MEMORY,
        Ioctl.UNMAP_HOST_MEMORY,
        Ioctl.UNMAP_DEVICE_MEMORY,
        Ioctl.CREATE_QUEUE_GROUP,
        Ioctl.DESTROY_QUEUE_GROUP,
        Ioctl.SET_KERNEL_IOQ_CAP,
        abi.add_request(group.id, [], group.abi_version)[0],
    ]
    answers = {number.name: ask.send(device, number, None) for number in numbers}
    expect.all_refused(answers, "a device call with a null argument", "EFAULT")
