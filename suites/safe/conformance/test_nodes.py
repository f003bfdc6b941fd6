"""The two character interfaces, and which numbers they answer to."""

import os
import stat
from pathlib import Path

import pytest

from tutti_native.snvme import Control, Device, Ioctl, abi

from . import ask
from .actors import DENIED, as_nobody
from .holding import abi_rule

pytestmark = [pytest.mark.safe, pytest.mark.once, abi_rule]

CLASS = "libsnvm helper"
SIZE_FIELD = 1 << 16


def test_nodes_share_a_major_and_a_class(node):
    control, device = os.stat(abi.CONTROL_PATH), os.stat(node.path)
    major = os.major(control.st_rdev)
    assert stat.S_ISCHR(control.st_mode) and stat.S_ISCHR(device.st_mode)
    assert device.st_rdev == os.makedev(major, node.minor)
    assert os.minor(control.st_rdev) > node.minor
    assert f"{major:3} {CLASS}" in Path("/proc/devices").read_text().splitlines()
    assert {"snvm_control", f"ssnvme{node.minor}"} <= set(os.listdir(f"/sys/class/{CLASS}"))


def test_control_node_cannot_be_read_or_mapped(control):
    assert ask.outcome(os.read, control.fd, 1) == "EINVAL"
    assert ask.map_registers(control) == "ENODEV"


def test_device_node_opens_many_times_and_moves_no_bytes(node):
    for device in [node.open() for _ in range(4)]:
        assert ask.outcome(os.read, device.fd, 1) == "EINVAL"
        assert ask.outcome(os.write, device.fd, b"x") == "EINVAL"


def test_registers_need_privilege(node):
    minor = node.minor
    assert as_nobody(lambda: ask.map_registers(Device(minor))) in DENIED


def test_dma_maps_need_privilege(node, page):
    minor = node.minor
    assert as_nobody(lambda: ask.map_host(Device(minor), page)) in DENIED


@pytest.mark.hazard
def test_control_reads_its_argument_before_the_number(control):
    numbers = [Ioctl.CHRDEV_CREATE, Ioctl.CHRDEV_REMOVE, Ioctl.DEVICE_BIND, Ioctl.DEVICE_UNBIND]
    numbers.append(abi.number(abi.IN, abi.CONTROL_TYPE, 0x7F, 16))
    assert [ask.send(control, number, None) for number in numbers] == ["EFAULT"] * 5


def test_unknown_control_number_is_enotty():
    numbers = {
        "unknown": abi.number(abi.IN, abi.CONTROL_TYPE, 0x7F, 16),
        "wrong size": Ioctl.CHRDEV_CREATE + SIZE_FIELD,
        "wrong direction": abi.number(abi.IN, abi.CONTROL_TYPE, 3, 16),
        "a device call": Ioctl.CREATE_QUEUE_GROUP,
    }
    nowhere = ask.absent_function()
    answers = {case: ask.control(number, nowhere) for case, number in numbers.items()}
    assert answers == dict.fromkeys(numbers, "ENOTTY")


def test_create_of_an_existing_node_answers_with_its_number(node, control):
    argument = abi.pci_address(node.bdf)
    assert ask.send(control, Ioctl.CHRDEV_CREATE, argument) == ask.OK
    assert (argument.domain, argument.bus, argument.slot, argument.func) == (node.minor, 0, 0, 0)


def test_slot_out_of_range_wraps_or_is_no_device(node, control):
    argument = abi.pci_address(node.bdf, slot=node.bdf.slot + 32)
    answer = ask.send(control, Ioctl.CHRDEV_CREATE, argument)
    assert ask.refused(answer) or (answer, argument.domain) == (ask.OK, node.minor)


def test_closing_the_control_node_undoes_nothing(node):
    path = node.path
    before = os.stat(path).st_ino, node.bdf.driver()
    with Control() as control:
        control.create(node.bdf)
    assert (os.stat(path).st_ino, node.bdf.driver()) == before


def test_retired_calls_are_einval(node, device):
    node.require_ours()  # a module that still had them would reconfigure the node
    answers = ask.retired(device)
    assert answers == dict.fromkeys(answers, "EINVAL")


def test_unknown_device_number_is_einval(device, group, page):
    numbers = {
        "unknown": abi.number(abi.IN, abi.DEVICE_TYPE, 0x7F, 8),
        "number 0": abi.number(abi.IN, abi.DEVICE_TYPE, 0, 8),
        "wrong size": Ioctl.GET_DEV_INFO + SIZE_FIELD,
        "a control call": Ioctl.CHRDEV_CREATE,
    }
    answers = {case: ask.send(device, number, page) for case, number in numbers.items()}
    # Well formed, so that a module which did take this number would answer otherwise.
    other_abi = abi.add_request(group.id, [(page, page + 4096)], 3 - group.abi_version)
    answers["ADD of the other ABI"] = ask.send(device, *other_abi)
    assert answers == dict.fromkeys(answers, "EINVAL")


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
    assert answers == dict.fromkeys(answers, "EFAULT")
