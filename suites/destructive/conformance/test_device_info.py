"""GET_DEV_INFO, RAW_ADMIN_CMD and the other things that a bound controller shows."""

import os
import re
import stat
from pathlib import Path

import pytest

from tutti_native.nvme import commands
from tutti_native.nvme.identify import Capabilities, Register
from tutti_native.snvme import Capability, Device, Ioctl, abi, dmabuf
from tutti_native.snvme.queues import MAX_TRANSFER

from ...safe.conformance import ask, expect
from ...safe.conformance.actors import as_nobody
from ...safe.conformance.holding import abi_rule
from .controller import Passthrough, sysfs_entry
from .probes import disk_check, scratch_lba

pytestmark = [pytest.mark.destructive, abi_rule]

INFO_SIZE = 104
ZERO_BYTES = [*range(4), *range(9, 16), 66, 67, *range(92, INFO_SIZE)]
ESSENTIAL = (
    Capability.GROUPS | Capability.USER_QUEUES | Capability.KERNEL_IOQ_CAP | Capability.MAP_KINDS
)
NUMBER_OF_QUEUES = commands.get_features(commands.Feature.NUMBER_OF_QUEUES)


@pytest.mark.once
def test_info_zeroes_its_padding_and_its_obsolete_count(queues, memory):
    queues.add(1)
    argument = memory()
    argument.view[: INFO_SIZE + 1] = b"\xff" * (INFO_SIZE + 1)
    expect.accepted(ask.send(queues.device, Ioctl.GET_DEV_INFO, argument.address))
    stray = [at for at in ZERO_BYTES if argument.view[at]]
    expect.equal("the offsets of non-zero padding in GET_DEV_INFO's answer", stray, [])
    expect.equal("the byte after that answer", argument.view[INFO_SIZE], 0xFF)


@pytest.mark.once
def test_info_names_its_abi_and_capabilities(queues):
    info = queues.info
    pairs = abi.PAIRS_PER_GROUP[info.abi_version]
    expect.equal(f"a group's pairs in ABI {info.abi_version}", info.max_queues_per_group, pairs)
    found = info.capabilities & ESSENTIAL
    expect.equal("the essential capability bits", bin(found), bin(ESSENTIAL))
    answer = ask.send(queues.device, Ioctl.GET_DEV_INFO, None)
    expect.refused(answer, "GET_DEV_INFO with a null argument", "EFAULT")


@pytest.mark.once
def test_map_dmabuf_is_there_if_advertised(drive, bound):
    """Or its tests would all be skipped."""
    answer, what = ask.send(bound, dmabuf.NUMBER, None), "MAP_DMABUF with a null argument"
    advertised = drive.info.capabilities & dmabuf.CAPABILITY
    expect.refused(answer, what, *(["EFAULT"] if advertised else []))


@pytest.mark.once
def test_dstrd_is_the_field_of_cap(queues):
    field = Capabilities.parse(queues.bar.read64(Register.CAP)).dstrd
    expect.equal("GET_DEV_INFO's dstrd against CAP.DSTRD", queues.info.dstrd, field)


def test_info_names_the_disk_of_namespace_1(drive, bound):
    """On each drive, because the name goes wrong only on one that may have several ports."""
    info = drive.info
    expect.equal("the disk that GET_DEV_INFO names", f"/dev/{info.disk_name}", info.disk)


@pytest.mark.once
def test_raw_admin_works_if_it_is_advertised(drive, bound):
    if not drive.info.capabilities & Capability.RAW_ADMIN:
        expect.either(ask.raw_admin(bound, NUMBER_OF_QUEUES))
        return
    expect.accepted(ask.raw_admin(bound, NUMBER_OF_QUEUES), "RAW_ADMIN_CMD, which is advertised")
    dw0, last = bound.admin(NUMBER_OF_QUEUES).dw0, drive.info.max_user_qid
    granted = min(dw0 & 0xFFFF, dw0 >> 16) + 1
    expect.that("Get Features through it", granted >= last, f"{last} queues or more", granted)
    cases = {"reserved0": 1, "reserved1": [0, 0, 0, 1]}
    answers = {
        name: ask.raw_admin(bound, NUMBER_OF_QUEUES, **{name: cases[name]}) for name in cases
    }
    expect.all_refused(answers, "a malformed RAW_ADMIN_CMD", "EINVAL")
    answer = ask.send(bound, Ioctl.RAW_ADMIN_CMD, None)
    expect.refused(answer, "RAW_ADMIN_CMD with a null argument", "EFAULT")
    reserved = abi.new("nvm_ioctl_raw_admin", sqe=commands.get_features(0))
    if expect.either(ask.send(bound, Ioctl.RAW_ADMIN_CMD, reserved)):
        status = hex(reserved.nvme_status & 0x7FF)
        expect.equal("the status for a reserved feature, with no phase bit", status, "0x2")


@pytest.mark.once
def test_raw_admin_needs_privilege(drive, bound):
    answer = as_nobody(lambda: ask.raw_admin(Device(bound.index), NUMBER_OF_QUEUES))
    if ask.raw_admin(bound, NUMBER_OF_QUEUES) == ask.OK:
        expect.denied(answer, "RAW_ADMIN_CMD")
    else:
        expect.refused(answer, "RAW_ADMIN_CMD, which root cannot send, by another user")


@pytest.mark.once
def test_bound_controller_shows_its_nodes_and_its_state(drive, bound):
    info, entry = drive.info, sysfs_entry(drive.bdf)
    for path, kind in ((f"/dev/{entry.name}", "c"), (info.disk, "b")):
        mode = stat.filemode(os.stat(path).st_mode)
        right = mode.startswith(kind) and mode.endswith("---")
        expect.that(f"the mode of {path}", right, f"type {kind}, closed to others", mode)
    expected = {"state": "live", "queue_count": info.start_cq_idx, "sqsize": info.q_depth - 1}
    for name, value in expected.items():
        expect.equal(f"reading {entry / name}", (entry / name).read_text().strip(), str(value))


@pytest.mark.once
def test_user_queues_take_no_interrupts(drive, queues):
    queues.add(1)
    name = sysfs_entry(drive.bdf).name
    found = sorted(map(int, re.findall(rf"\b{name}q(\d+)\b", Path("/proc/interrupts").read_text())))
    expect.equal("the queues that have interrupts", found, list(range(queues.info.start_cq_idx)))


def test_largest_advertised_transfer_works_in_one_command(queues):
    info, [io] = queues.info, queues.add(1)
    size = min(info.max_data_size, MAX_TRANSFER)
    write = io.write_pattern(scratch_lba(info), size // info.block_size, queues.allocate(size))
    disk_check(info, write, size)


def test_info_straight_after_bind_agrees_with_identify(drive):
    device = drive.stock()
    stock = Passthrough(drive.controller_node)
    controller, namespace = stock.controller(), stock.namespace()
    with device.map_bar0() as bar:
        capabilities = Capabilities.parse(bar.read64(Register.CAP))
    drive.raw_bind()
    # The call may wait for the start-up or be refused during it. Its first answer must be whole.
    info = device.wait_ready()
    with open(info.disk, "rb", 0) as disk:
        size = disk.seek(0, os.SEEK_END)
    facts = {
        "disk size": (size, namespace.blocks * namespace.block_size),
        "block_size": (info.block_size, namespace.block_size),
        "sgl_supported": (info.sgl_supported, controller.sgls),
        "bar0_size": (info.bar0_size, (drive.bdf.sysfs / "resource0").stat().st_size),
    }
    for name, (seen, wanted) in facts.items():
        expect.equal(f"{name} after a BIND, against what nvme saw", seen, wanted)
    most = capabilities.max_entries
    expect.that("q_depth after a BIND", 2 <= info.q_depth <= most, f"2 to {most}", info.q_depth)
    # A driver may lower the limit, but none goes below 128 KiB: less is a slip of units.
    limit = controller.max_transfer(capabilities.min_page_size) or 1 << 64
    least, size = min(limit, 128 << 10), info.max_data_size
    expect.that("max_data_size after a BIND", least <= size <= limit, f"{least} to {limit}", size)


@pytest.mark.once
def test_depth_is_the_parameter_at_bind_within_mqes(drive):
    for wanted in (16, 4095):
        device = drive.bound(depth=wanted)  # the parameter has been put back by now
        with device.map_bar0() as bar:
            most = Capabilities.parse(bar.read64(Register.CAP)).max_entries
        what = f"q_depth after a bind with io_queue_depth={wanted}"
        expect.equal(what, device.info().q_depth, min(wanted, most))
