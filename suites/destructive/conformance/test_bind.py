"""BIND and UNBIND, and each device call in each state of the drive."""

import os
from pathlib import Path

import pytest

from tutti_native.nvme import commands
from tutti_native.nvme.identify import Register
from tutti_native.pci import Bdf
from tutti_native.snvme import Ioctl, MapKind

from ...safe.conformance import ask
from ...safe.conformance.actors import DENIED, as_nobody
from ...safe.conformance.holding import abi_rule, defect
from .controller import sysfs_entry
from .probes import disk_check, disk_write, new_queues, rings, round_trip, serves_io

pytestmark = [pytest.mark.destructive, abi_rule]
once = pytest.mark.once

ENABLED, SHUTDOWN_NOTICE, SHUTDOWN_COMPLETE = 1, 3 << 14, 2 << 2


def all_drivers():
    return {
        path.name: Bdf.parse(path.name).driver() for path in Path("/sys/bus/pci/devices").iterdir()
    }


@once
def test_absent_function_is_refused_by_each_control_call():
    expected = {
        Ioctl.CHRDEV_CREATE: "EFAULT",
        Ioctl.CHRDEV_REMOVE: "EFAULT",
        Ioctl.DEVICE_BIND: "ENODEV",
        Ioctl.DEVICE_UNBIND: "EFAULT",
    }
    assert {number: ask.control(number, ask.absent_function()) for number in expected} == expected


@once
@pytest.mark.parametrize("state", ["bound", "unbound", "stock"])
def test_each_call_in_each_state(drive, keep, memory, state):
    device = getattr(drive, state)()
    bound, driver, minor = state == "bound", drive.bdf.driver(), drive.node.minor
    group, data = keep(device.create_group()), memory().address
    pair = group.host_rings(drive.info.q_depth if bound else 64)
    assert ask.add(group, [pair]) == (ask.OK if bound else "ENODEV")
    if state != "stock":  # which has a test of its own
        assert ask.info(device) == (ask.OK if bound else "EFAULT")
    if not bound:
        assert ask.refused(ask.raw_admin(device, commands.get_features(7)))
        assert ask.control(Ioctl.DEVICE_UNBIND, drive.bdf) == "EFAULT"
    assert [ask.map_host(device, data), ask.unmap_host(device, data)] == [ask.OK] * 2
    assert ask.refused(ask.map_device(device, data))
    assert ask.unmap_device(device, data) == "EINVAL"
    assert set(ask.retired(device).values()) == {"EINVAL"}
    assert [ask.set_cap(device, drive.cap), ask.map_registers(device)] == [ask.OK] * 2
    assert ask.destroy_group(device, group.id) == ask.OK
    assert (drive.raw_create(), drive.bdf.driver()) == (minor, driver)


@once
@defect
@pytest.mark.hazard
def test_info_is_refused_under_the_stock_driver(drive):
    assert ask.refused(ask.info(drive.stock()))


@once
def test_bind_needs_privilege(drive):
    drive.stock()
    drive.spoil()
    assert as_nobody(lambda: ask.control(Ioctl.DEVICE_BIND, drive.bdf)) in DENIED
    assert drive.bdf.driver() == "nvme"


@defect
@pytest.mark.hazard
def test_bind_spares_a_disk_that_is_open_exclusively(drive):
    drive.stock()
    drive.spoil()
    for path in drive.disks:
        with open(os.open(path, os.O_RDONLY | os.O_EXCL), "rb", 0) as disk:
            assert ask.refused(ask.outcome(drive.raw_bind)), f"{path} was taken from its owner"
            assert drive.bdf.driver() == "nvme"
            assert len(disk.read(4096)) == 4096


@once
@pytest.mark.module_wide
def test_only_the_driver_of_the_target_ever_changes(drive):
    device = drive.stock()
    expected, target = all_drivers(), str(drive.bdf)
    drive.raw_bind()
    serves_io(device)
    assert all_drivers() == {**expected, target: "snvme"}
    drive.raw_unbind()
    assert all_drivers() == {**expected, target: None}


@once
def test_groups_maps_and_bar0_can_come_before_the_bind(drive, keep):
    queues = keep(new_queues(drive.bound()))
    drive.raw_unbind()
    queues.device.destroy_group(queues.group.id)
    queues.group = keep(queues.device.create_group())
    pairs = rings(queues)
    queues.bar = keep(queues.device.map_bar0(queues.info.bar0_size, writable=True))
    drive.raw_bind()
    queues.device.wait_ready()
    round_trip(queues, *queues.attach(pairs))


@once
@defect
@pytest.mark.hazard
def test_second_bind_disturbs_nothing(drive, queues):
    queues.add(1)
    disk = os.stat(queues.info.disk).st_ino
    assert ask.outcome(drive.raw_bind) in (ask.OK, "EBUSY")
    queues.device.wait_ready()
    assert os.stat(queues.info.disk).st_ino == disk, "the drive was detached and probed again"
    round_trip(queues)


@once
def test_unbind_needs_privilege(drive, bound):
    assert as_nobody(lambda: ask.control(Ioctl.DEVICE_UNBIND, drive.bdf)) in DENIED
    assert drive.bdf.driver() == "snvme"


@once
def test_unbind_removes_the_disk_and_leaves_groups_and_maps(drive, queues, memory):
    device, spare, data = queues.device, rings(queues), memory().address
    nodes = [f"/dev/{sysfs_entry(drive.bdf).name}", queues.info.disk]
    queues.add(1)
    version = queues.bar.read32(Register.VS)
    assert ask.map_host(device, data) == ask.OK
    drive.raw_unbind()
    assert drive.bdf.driver() is None and not any(map(os.path.exists, nodes))
    assert queues.bar.read32(Register.VS) == version
    assert (ask.info(device), ask.add(queues.group, spare)) == ("EFAULT", "ENODEV")
    assert ask.unmap_host(device, data) == ask.OK
    assert ask.map_host(device, data, kind=MapKind.RING_SQ, group=queues.group.id) == ask.OK
    assert ask.destroy_group(device, queues.group.id) == ask.OK


@once
@defect
def test_unbind_shuts_the_controller_down(drive, bound):
    with bound.map_bar0() as bar:
        drive.raw_unbind()
        cc, csts = bar.read32(Register.CC), bar.read32(Register.CSTS)
    shut_down = cc & SHUTDOWN_NOTICE and csts & 3 << 2 == SHUTDOWN_COMPLETE
    assert shut_down or not (cc | csts) & ENABLED, f"it still runs: CC {cc:#x}, CSTS {csts:#x}"


@once
@pytest.mark.kernel_log(r"I/O error")
def test_rebind_with_the_old_disk_open_names_the_new_disk(drive, bound):
    write = disk_write(drive.info)
    with open(drive.info.disk, "rb", 0):
        drive.raw_unbind()
        drive.raw_bind()
        disk_check(bound.wait_ready(), write)


@once
@defect
@pytest.mark.hazard
@pytest.mark.kernel_log(r"(?i)delete")
def test_destroying_queues_of_an_earlier_bind_spares_those_of_this_one(drive, queues, keep):
    queues.add(1)
    drive.raw_unbind()
    drive.raw_bind()
    current = keep(new_queues(drive.open(), 1))
    assert ask.destroy_group(queues.device, queues.group.id) == ask.OK
    round_trip(current)


@once
@defect
@pytest.mark.hazard
def test_unbind_spares_a_mounted_disk(drive, bound):
    with drive.filesystem() as mountpoint:
        assert ask.refused(ask.outcome(drive.raw_unbind)), "the filesystem lost its disk"
        with open(mountpoint / "file", "wb", 0) as file:
            file.write(b"still here")
            os.fsync(file.fileno())


@once
@defect
@pytest.mark.hazard
def test_bind_leaves_another_driverless_drive_alone(drives, snvme):
    target, bystander = drives(2)
    target.unbound().close()
    bystander.unbound().close()
    bystander.spoil()
    target.bound().close()
    assert bystander.bdf.driver() is None
    if not snvme.serves_strangers():
        # Registering a PCI driver probes every free device, and may happen at the first BIND.
        snvme.reload()
        bystander.raw_create()
        target.bound()
        assert bystander.bdf.driver() is None, "the first BIND after a load took it"
