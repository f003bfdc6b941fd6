"""BIND and UNBIND, and each device call in each state of the drive.

A module may refuse an UNBIND while the drive has user queues or its disk is open. The tests of what
such an UNBIND does then check only that the refusal changed nothing.
"""

import os
from pathlib import Path

import pytest

from tutti_native.nvme import commands
from tutti_native.nvme.identify import Register
from tutti_native.pci import Bdf
from tutti_native.snvme import Ioctl, MapKind

from ...safe.conformance import ask, expect
from ...safe.conformance.actors import as_nobody
from ...safe.conformance.holding import abi_rule, defect
from .controller import sysfs_entry
from .probes import (
    disk_check,
    disk_write,
    expect_completions,
    new_queues,
    rings,
    round_trip,
    serves_io,
)

pytestmark = [pytest.mark.destructive, abi_rule]
once = pytest.mark.once

ENABLED, SHUTDOWN_NOTICE, SHUTDOWN_COMPLETE = 1, 3 << 14, 2 << 2
SWITCHED_OFF = 0xFFFFFFFF  # what every register of such a function reads as


def all_drivers():
    return {
        path.name: Bdf.parse(path.name).driver() for path in Path("/sys/bus/pci/devices").iterdir()
    }


def unbinds(drive, situation):
    done = expect.either(ask.outcome(drive.raw_unbind), f"UNBIND {situation}")
    what = f"the driver after {'an' if done else 'a refused'} UNBIND {situation}"
    expect.equal(what, drive.bdf.driver(), None if done else "snvme")
    return done


@once
def test_absent_function_is_refused_by_each_control_call():
    numbers = Ioctl.CHRDEV_CREATE, Ioctl.DEVICE_BIND
    answers = {number.name: ask.control(number, ask.absent_function()) for number in numbers}
    expect.all_refused(answers, "a control call on an address with no device")
    for number in (Ioctl.CHRDEV_REMOVE, Ioctl.DEVICE_UNBIND):  # there is nothing to undo
        expect.either(ask.control(number, ask.absent_function()))


@once
@pytest.mark.parametrize("state", ["bound", "unbound", "stock"])
def test_each_call_in_each_state(drive, keep, memory, state):
    device = getattr(drive, state)()
    driver, minor = drive.bdf.driver(), drive.node.minor
    group, data = keep(device.create_group()), memory().address
    when = f"while the driver is {driver or 'none'}"
    if state == "bound":
        expect.accepted(ask.add(group, [group.host_rings(drive.info.q_depth)]), f"ADD {when}")
        expect.accepted(ask.info(device), f"GET_DEV_INFO {when}")
        expect.either(ask.set_cap(device, drive.cap), f"setting the cap {when}")
    else:
        expect.refused(ask.add(group, [group.host_rings(64)]), f"ADD {when}", "ENODEV")
        expect.refused(ask.raw_admin(device, commands.get_features(7)), f"RAW_ADMIN_CMD {when}")
        expect.either(ask.control(Ioctl.DEVICE_UNBIND, drive.bdf), f"UNBIND {when}")
        expect.accepted(ask.set_cap(device, drive.cap), f"setting the cap {when}")
    if state == "unbound":  # the stock driver has a test of its own
        expect.refused(ask.info(device), f"GET_DEV_INFO {when}")
    expect.accepted(ask.map_host(device, data), f"MAP {when}")
    expect.accepted(ask.unmap_host(device, data), f"UNMAP {when}")
    expect.refused(ask.map_device(device, data), f"MAP_DEVICE_MEMORY of host memory {when}")
    expect.not_mapped(ask.unmap_device(device, data), "that refused MAP")
    expect.all_refused(ask.retired(device), f"a retired call {when}")
    expect.accepted(ask.map_registers(device), f"an mmap of BAR0 {when}")
    expect.accepted(ask.destroy_group(device, group.id), f"DESTROY {when}")
    now = drive.raw_create(), drive.bdf.driver()
    expect.equal("the node's number and the driver after those calls", now, (minor, driver))


@once
@defect
@pytest.mark.hazard
def test_info_is_refused_under_the_stock_driver(drive):
    expect.refused(ask.info(drive.stock()), "GET_DEV_INFO while nvme has the drive")


@once
def test_bind_needs_privilege(drive):
    drive.stock()
    drive.allow_raw_changes()
    expect.denied(as_nobody(lambda: ask.control(Ioctl.DEVICE_BIND, drive.bdf)), "BIND")
    expect.equal("the driver after that", drive.bdf.driver(), "nvme")


@defect
@pytest.mark.hazard
def test_bind_spares_a_disk_that_is_open_exclusively(drive):
    drive.stock()
    drive.allow_raw_changes()
    for path in drive.disks:
        with open(os.open(path, os.O_RDONLY | os.O_EXCL), "rb", 0) as disk:
            expect.refused(ask.outcome(drive.raw_bind), f"BIND while {path} is open exclusively")
            expect.equal("the driver after that", drive.bdf.driver(), "nvme")
            expect.equal("the bytes that its owner then reads", len(disk.read(4096)), 4096)


@once
@pytest.mark.module_wide
def test_only_the_driver_of_the_target_ever_changes(drive):
    def changes():
        return {bdf: driver for bdf, driver in all_drivers().items() if driver != before[bdf]}

    device = drive.stock()
    before, target = all_drivers(), str(drive.bdf)
    drive.raw_bind()
    serves_io(device)
    expect.equal("the drivers that a BIND changed", changes(), {target: "snvme"})
    drive.raw_unbind()
    expect.equal("the drivers that a BIND and an UNBIND changed", changes(), {target: None})


@once
def test_groups_maps_and_bar0_can_come_before_the_bind(drive, keep):
    queues = keep(new_queues(drive.bound()))
    queues.group.close()
    queues.bar.close()
    drive.raw_unbind()
    queues.group = keep(queues.device.create_group())
    pairs = rings(queues)
    queues.bar = keep(queues.device.map_bar0(queues.info.bar0_size, writable=True))
    drive.raw_bind()
    queues.device.wait_ready()
    round_trip(queues, *queues.attach(pairs))


@once
@defect
@pytest.mark.hazard
@pytest.mark.kernel_log(r"(?i)delete")  # of a queue that went with the first probe
def test_second_bind_disturbs_nothing(drive, queues):
    queues.add(1)
    disk = os.stat(queues.info.disk).st_ino
    expect.either(ask.outcome(drive.raw_bind), "a second BIND")
    same = os.stat(queues.device.wait_ready().disk).st_ino == disk
    expect.that("a second BIND", same, "no change", "the drive detached and probed again")
    round_trip(queues)


@once
def test_unbind_needs_privilege(drive, bound):
    expect.denied(as_nobody(lambda: ask.control(Ioctl.DEVICE_UNBIND, drive.bdf)), "UNBIND")
    expect.equal("the driver after that", drive.bdf.driver(), "snvme")


@once
def test_unbind_removes_the_disk_and_leaves_groups_and_maps(drive, queues, memory):
    device, spare, data = queues.device, rings(queues), memory().address
    nodes = [f"/dev/{sysfs_entry(drive.bdf).name}", queues.info.disk]
    queues.add(1)
    expect.accepted(ask.map_host(device, data))
    if not unbinds(drive, "with a user queue alive"):
        round_trip(queues)
        return
    expect.equal("the nodes left after UNBIND", list(filter(os.path.exists, nodes)), [])
    expect.refused(ask.info(device), "GET_DEV_INFO after UNBIND")
    expect.refused(ask.add(queues.group, spare), "ADD after UNBIND", "ENODEV")
    expect.accepted(ask.unmap_host(device, data), "UNMAP after UNBIND")
    answer = ask.map_host(device, data, kind=MapKind.UNSPECIFIED, group=queues.group.id)
    expect.accepted(answer, "a MAP into the group after UNBIND")
    expect.accepted(ask.destroy_group(device, queues.group.id), "DESTROY after UNBIND")


@once
@defect
def test_unbind_shuts_the_controller_down(drive, bound):
    drive.raw_unbind()
    with bound.map_bar0() as bar:
        cc, csts = bar.read32(Register.CC), bar.read32(Register.CSTS)
    shut_down = cc & SHUTDOWN_NOTICE and csts & 3 << 2 == SHUTDOWN_COMPLETE
    expect.that(
        "the controller after UNBIND",
        shut_down or csts == SWITCHED_OFF or not (cc | csts) & ENABLED,
        "it shut down or disabled",
        f"it still running (CC {cc:#x}, CSTS {csts:#x})",
    )


@once
@pytest.mark.kernel_log(r"I/O error")
def test_rebind_with_the_old_disk_open_names_the_new_disk(drive, bound):
    info = drive.info
    write = disk_write(info)
    with open(info.disk, "rb", 0):
        if unbinds(drive, "with the disk open"):
            drive.raw_bind()
        new = bound.wait_ready()
        disk_check(new, write)
        if Path(info.disk).name == info.disk_name:  # the name as such has a test of its own
            what = "the disk that GET_DEV_INFO names after a rebind"
            expect.equal(what, new.disk_name, Path(new.disk).name)


@once
@defect
@pytest.mark.hazard
@pytest.mark.kernel_log(r"(?i)delete")
def test_destroying_queues_of_an_earlier_bind_spares_those_of_this_one(drive, queues, keep):
    queues.add(1)
    if unbinds(drive, "with a user queue alive"):
        drive.raw_bind()
    current = keep(new_queues(drive.open(), 1))
    expect.accepted(ask.destroy_group(queues.device, queues.group.id), "DESTROY of the old group")
    what = "a command on a new bind's queue, after a DESTROY of a group from the bind before"
    expect_completions(current, what)


@once
@defect
@pytest.mark.hazard
def test_unbind_spares_a_mounted_disk(drive, bound):
    with drive.filesystem() as mountpoint:
        expect.refused(ask.outcome(drive.raw_unbind), "UNBIND while the disk is mounted")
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
    bystander.allow_raw_changes()
    target.bound().close()
    what = f"the driver of driverless {bystander.bdf} after a BIND of {target.bdf}"
    expect.equal(what, bystander.bdf.driver(), None)
    if not snvme.serves_strangers():
        # Registering a PCI driver probes every free device, and may happen at the first BIND.
        target.unbound().close()
        snvme.reload()
        bystander.raw_create()
        target.bound()
        expect.equal(f"{what}, the first since the load", bystander.bdf.driver(), None)
