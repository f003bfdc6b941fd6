"""Runs in a guest whose snvme has `fault=cured`: the parameter, and the names that are no defects.

No suite may fail on those, so only these tests show that each of them does anything.
"""

import mmap
import os
import stat
from pathlib import Path

import pytest

from tests.faults.profiles import members
from tutti_native.snvme import Ioctl, abi
from tutti_qual.suites.destructive.conformance.controller import sysfs_entry
from tutti_qual.suites.destructive.conformance.probes import new_queues, queues, rings
from tutti_qual.suites.destructive.conformance.test_admin_ioctls import CALLS
from tutti_qual.suites.safe.conformance import ask
from tutti_qual.suites.safe.conformance.holding import keep, memory, page

__all__ = ["keep", "memory", "page", "queues"]

pytestmark = [
    pytest.mark.destructive,
    pytest.mark.vm_only,
    pytest.mark.once,
    pytest.mark.module_wide,
]


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("none", (0, "EFAULT")),
        ("dstrd-as-stride", (1, "EFAULT")),
        ("dstrd-as-stride,plain-control-errnos", (1, "ENODEV")),
        (" dstrd-as-stride, cured,\n", (1, "ENODEV")),
        ("cured,-plain-control-errnos", (0, "EFAULT")),
        ("dstrd-as-stride,tutti,-tutti-defects,cured", (0, "ENODEV")),
    ],
)
def test_the_parameter_adds_and_takes_out_names(snvme, bound, setting, expected):
    snvme.set_parameter("fault", setting)
    assert (bound.info().dstrd, ask.control(Ioctl.CHRDEV_REMOVE, ask.absent_function())) == expected


@pytest.mark.parametrize("setting", ["gremlins", "dstrd-as-stride,-gremlins"])
def test_an_unknown_name_is_refused_and_changes_nothing(snvme, bound, setting):
    assert ask.outcome(snvme.set_parameter, "fault", setting) == "EINVAL"
    assert (snvme.parameter("fault"), bound.info().dstrd) == ("cured", 0)


def test_each_cure_changes_an_answer(drive, queues, page):
    device, absent, [(sq, cq)] = queues.device, ask.absent_function(), rings(queues)
    queues.add(1)
    drive.allow_raw_changes()
    answers = {
        "plain-control-errnos": ask.control(Ioctl.CHRDEV_CREATE, absent) == "ENODEV",
        "plain-file-errnos": ask.send(
            device, Ioctl.MAP_HOST_MEMORY, abi.map_request(page, 1, n_pages=2**40)[0]
        )
        == "EINVAL",
        "unknown-numbers-swap-errnos": ask.send(device, 0x80FF, None) == "ENOTTY",
        "bad-slot-refused": ask.control(Ioctl.CHRDEV_REMOVE, absent, slot=61) == "EINVAL",
        "second-bind-refused": ask.control(Ioctl.DEVICE_BIND, drive.bdf) == "EBUSY",
        "remove-refused-while-open": ask.outcome(drive.raw_remove) == "EBUSY",
        "unbind-refused-under-queues": ask.outcome(drive.raw_unbind) == "EBUSY",
        "unaligned-map-refused": ask.map_host(device, page + 8) == "EINVAL",
        "data-map-checks-group": ask.map_host(device, page, group=999) == "ENOENT",
        "ring-offset-refused": ask.add(queues.group, [(sq + 64, cq)]) == "EINVAL",
        "private-mmap-refused": ask.map_registers(device, flags=mmap.MAP_PRIVATE) == "EINVAL",
        "raw-admin-withdrawn": ask.raw_admin(device, bytes(64)) == "ENOTTY",
        "dmabuf-absent": not device.maps_dmabufs(),
        "nodes-for-root-only": stat.S_IMODE(os.stat(abi.CONTROL_PATH).st_mode) == 0o600,
    }
    assert {name for name in answers if answers[name]} == members("cured") - {"remove-needs-a-node"}


def test_remove_needs_a_node(drive):
    drive.nodeless()
    assert ask.control(Ioctl.CHRDEV_REMOVE, drive.bdf) == "ENOENT"


def test_a_bind_returns_early_and_the_disk_is_a_subsystems(snvme, drive):
    snvme.set_parameter("fault", "tutti-accidents")
    device = drive.unbound()
    drive.raw_bind()
    controller = sysfs_entry(drive.bdf)
    assert (controller / "state").read_text() == "new\n"
    disk = Path("/sys/block", device.wait_ready().disk_name).resolve()
    assert (disk.parent / controller.name).resolve() == controller.resolve()
    assert [path.read_text() for path in controller.glob("snvme*/hidden")] == ["1\n"]


def test_a_group_keeps_its_qids_across_a_rebind(snvme, drive, queues, keep):
    snvme.set_parameter("fault", "tutti-accidents")
    [old] = queues.add(1)
    drive.raw_unbind()
    drive.raw_bind()
    current = keep(new_queues(drive.open()))
    assert current.add(1)[0].queue.qid == old.queue.qid + 1
    queues.device.destroy_group(queues.group.id)
    assert current.add(1)[0].queue.qid == old.queue.qid


def test_the_device_node_lacks_the_admin_ioctls(snvme, bound):
    assert [call.count_queues(bound)[0] for call in CALLS] == [ask.OK] * 2
    snvme.set_parameter("fault", "tutti-accidents")
    assert [call.count_queues(bound)[0] for call in CALLS] == ["EINVAL"] * 2


def test_a_slot_wraps_and_any_file_can_unmap(snvme, drive, bound, page):
    snvme.set_parameter("fault", "tutti-accidents")
    assert ask.control(Ioctl.CHRDEV_CREATE, drive.bdf, slot=drive.bdf.slot + 32) == ask.OK
    assert [ask.map_host(bound, page), ask.unmap_host(drive.open(), page)] == [ask.OK] * 2
