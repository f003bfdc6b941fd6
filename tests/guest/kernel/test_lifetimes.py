"""Our module when the drive, the driver or the caller's privilege goes away under it."""

import os
import signal
from pathlib import Path

import pytest

from tutti_native.nvme import NvmeError, commands
from tutti_native.nvme.commands import AdminOpcode
from tutti_native.nvme.identify import Register
from tutti_native.snvme import Device
from tutti_native.waiting import wait_until
from tutti_qual.host.drives import describe
from tutti_qual.suites.destructive.conformance.controller import Passthrough, sysfs_entry
from tutti_qual.suites.destructive.conformance.probes import (
    GRACE,
    Tripwire,
    disk_check,
    disk_write,
    new_queues,
    rings,
    round_trip,
    serves_io,
)
from tutti_qual.suites.destructive.conformance.test_admin_ioctls import CALLS
from tutti_qual.suites.safe.conformance import ask
from tutti_qual.suites.safe.conformance.actors import Child, as_nobody, together

pytestmark = [pytest.mark.destructive, pytest.mark.vm_only, pytest.mark.once]

FORMAT_NVM = 0x80
INVALID_QUEUE_ID = 0x101


def test_an_inherited_fd_grants_nothing_but_can_be_tidied(queues, page):
    device, group, pairs = queues.device, queues.group, rings(queues)

    def answers():
        granted = [
            ask.map_host(device, page),
            ask.add(group, pairs),
            ask.raw_admin(device, commands.get_features(7)),
            ask.set_cap(device, 1),
            ask.map_registers(device),
        ]
        return " ".join([*granted, ask.info(device), ask.destroy_group(device, group.id)])

    assert as_nobody(answers).split() == ["EPERM"] * 5 + [ask.OK] * 2


def test_raw_admin_cannot_touch_the_kernels_queues_or_the_format(queues):
    refused = [
        commands.command(AdminOpcode.DELETE_SQ, 1),
        commands.command(AdminOpcode.CREATE_CQ, queues.info.start_cq_idx),
        commands.command(FORMAT_NVM, nsid=1),
    ]
    assert [ask.raw_admin(queues.device, command) for command in refused] == ["EPERM"] * 3
    disk_check(queues.info, disk_write(queues.info))


def test_the_admin_ioctls_keep_to_the_same_rules_and_need_privilege_at_each_call(queues):
    device, qid = queues.device, queues.info.start_cq_idx
    refused = [(AdminOpcode.DELETE_SQ, 1), (AdminOpcode.CREATE_CQ, qid), (FORMAT_NVM, 0)]
    for call in CALLS:
        assert [call.send(device, *command)[0] for command in refused] == ["EPERM"] * 3
        assert as_nobody(lambda call=call: call.send(device, AdminOpcode.IDENTIFY, 1)[0]) == "EPERM"


def test_raw_admin_moves_data_to_a_map(drive, queues):
    data = queues.allocate(4096)
    queues.device.admin(commands.identify_controller(data.bus_addresses[0]))
    assert bytes(data.view[4:24]).decode().strip() == drive.serial


def test_a_queue_that_its_owner_deleted_costs_nobody_a_reset(drive, queues, keep):
    [io], bystander = queues.add(1), keep(new_queues(drive.open(), 1))
    for opcode in (AdminOpcode.DELETE_SQ, AdminOpcode.DELETE_CQ):
        queues.device.admin(commands.command(opcode, io.queue.qid))
    queues.close()
    round_trip(bystander)
    serves_io(drive.open())


def test_a_dying_process_stops_its_queues_on_a_file_that_stays_open(drive, bound, keep, page):
    def work(report):
        shared, own = new_queues(bound, 1), Device(bound.index)
        assert ask.map_host(own, page) == ask.OK
        report(str(shared[0].queue.qid))
        signal.pause()

    bystander = keep(new_queues(drive.open(), 1))
    with Child(work) as child:
        qid = int(child.said())
    with pytest.raises(NvmeError) as failure:
        bound.admin(commands.command(AdminOpcode.DELETE_SQ, qid))
    assert failure.value.code == INVALID_QUEUE_ID
    round_trip(bystander)


def test_a_take_back_stops_the_queues_of_the_processs_other_files(standin_gpu, drive, queues):
    [queue] = queues.group.add_queues(rings(queues))
    tripwire, memory = Tripwire(queues, queue), standin_gpu.allocate()
    assert ask.map_device(drive.open(), memory.address) == ask.OK
    memory.revoke()
    assert not tripwire.trips(GRACE)


def test_a_pin_that_nvidia_keeps_holds_the_module_until_its_callback(standin_gpu, drive, snvme):
    """NVIDIA ignores a put by any process but the one that pinned."""
    memory, pins = standin_gpu.allocate(), standin_gpu.counters().pins
    with drive.open() as device:
        references = snvme.refcount()
        assert ask.map_device(device, memory.address) == ask.OK
        with Child(lambda report: (report("holding"), signal.pause())) as child:
            child.said()
            device.close()  # so the child's exit is the last close
    with drive.open():
        assert (standin_gpu.counters().pins, snvme.refcount()) == (pins + 1, references + 1)
        memory.close()
        assert (standin_gpu.counters().pins, snvme.refcount()) == (pins, references)


@pytest.mark.kernel_log("resetting|not ready")
def test_a_controller_disabled_through_bar0_is_restarted(drive, queues):
    queues.add(1)
    queues.bar.write32(Register.CC, 0)
    queues.close()
    serves_io(drive.open())


@pytest.mark.kernel_log("resetting")
def test_a_queue_stopped_by_a_reset_keeps_its_qid(drive, queues, keep):
    [stopped] = queues.add(1)
    Passthrough.of(drive.bdf).reset()
    fresh = keep(new_queues(drive.open(), 1))
    assert fresh[0].queue.qid == stopped.queue.qid + 1
    round_trip(fresh)


@pytest.mark.kernel_log("resetting")
def test_disk_io_rides_through_resets(drive, bound):
    info, reset = drive.info, sysfs_entry(drive.bdf) / "reset_controller"

    def io():
        for _ in range(8):
            disk_check(info, disk_write(info, 1 << 20), 1 << 20)
        return "intact"

    assert together(io, lambda: [reset.write_text("1") for _ in range(3)])[0] == "intact"


@pytest.mark.kernel_log("I/O error")
def test_sysfs_unbind_stops_queues_and_fails_an_open_disk(drive, queues):
    pairs = rings(queues)
    queues.attach(pairs)
    drive.allow_raw_changes()
    with open(queues.info.disk, "rb", 0) as disk:
        (drive.bdf.sysfs / "driver/unbind").write_text(str(drive.bdf))
        assert ask.outcome(disk.read, 4096) == "EIO" or not disk.read(4096)
    assert ask.unmap_host(queues.device, pairs[0][0]) == ask.OK


def faults_with(read):
    if not (pid := os.fork()):
        signal.signal(signal.SIGBUS, signal.SIG_DFL)
        signal.signal(signal.SIGSEGV, signal.SIG_DFL)
        read()
        os._exit(0)
    return -os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


@pytest.mark.module_wide
def test_hot_removal_revokes_the_node_and_its_bar0(drive, queues, page):
    queues.add(1)
    minor = drive.node.minor
    drive.allow_raw_changes()
    (drive.bdf.sysfs / "remove").write_text("1")
    try:
        assert ask.outcome(Device, minor) == "ENOENT"
        assert ask.map_host(queues.device, page) == "EBADF"
        assert faults_with(lambda: queues.bar.read32(Register.VS)) == signal.SIGBUS
        queues.device.close()
    finally:
        Path("/sys/bus/pci/rescan").write_text("1")
        wait_until(lambda: describe(drive.bdf).namespaces, 60, "the drive to come back")


@pytest.mark.parametrize("value", ["1", "32769", "-1", "deep"])
def test_a_depth_out_of_range_is_refused(snvme, value):
    parameter = Path("/sys/module/snvme/parameters/io_queue_depth")
    assert ask.outcome(parameter.write_text, value) == "EINVAL"
