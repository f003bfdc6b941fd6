"""GET_DEV_INFO, RAW_ADMIN_CMD and the other things that a bound controller shows."""

import os
import re
import stat
from pathlib import Path

import pytest

from tutti_native.nvme import NvmeError, commands
from tutti_native.nvme.identify import Capabilities, Register
from tutti_native.snvme import Capability, Device, Ioctl, abi
from tutti_native.snvme.queues import MAX_TRANSFER

from ...safe.conformance import ask
from ...safe.conformance.actors import DENIED, as_nobody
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
    assert ask.send(queues.device, Ioctl.GET_DEV_INFO, argument.address) == ask.OK
    assert [at for at in ZERO_BYTES if argument.view[at]] == []
    assert argument.view[INFO_SIZE] == 0xFF


@pytest.mark.once
def test_info_names_its_abi_and_capabilities(queues):
    info = queues.info
    assert info.max_queues_per_group == abi.PAIRS_PER_GROUP[info.abi_version]
    assert info.capabilities & ESSENTIAL == ESSENTIAL
    assert ask.send(queues.device, Ioctl.GET_DEV_INFO, None) == "EFAULT"


@pytest.mark.once
def test_dstrd_is_the_field_of_cap(queues):
    assert queues.info.dstrd == Capabilities.parse(queues.bar.read64(Register.CAP)).dstrd


@pytest.mark.once
def test_raw_admin_works_if_it_is_advertised(drive, bound):
    if not drive.info.capabilities & Capability.RAW_ADMIN:
        assert ask.raw_admin(bound, NUMBER_OF_QUEUES) == "EINVAL"
        return
    assert ask.raw_admin(bound, NUMBER_OF_QUEUES) == ask.OK
    granted = bound.admin(NUMBER_OF_QUEUES).dw0
    assert min(granted & 0xFFFF, granted >> 16) + 1 >= drive.info.max_user_qid
    for fields in ({"reserved0": 1}, {"reserved1": [0, 0, 0, 1]}):
        assert ask.raw_admin(bound, NUMBER_OF_QUEUES, **fields) == "EINVAL"
    assert ask.send(bound, Ioctl.RAW_ADMIN_CMD, None) == "EFAULT"
    with pytest.raises(NvmeError) as failure:
        bound.admin(commands.get_features(0))  # a reserved feature
    assert failure.value.code == 0x002, "the status should be `invalid field`, with no phase bit"


@pytest.mark.once
def test_raw_admin_needs_privilege(drive, bound):
    absent = () if drive.info.capabilities & Capability.RAW_ADMIN else ("EINVAL",)
    answer = as_nobody(lambda: ask.raw_admin(Device(bound.index), NUMBER_OF_QUEUES))
    assert answer in (*DENIED, *absent)


@pytest.mark.once
def test_bound_controller_shows_its_nodes_and_its_state(drive, bound):
    info, entry = drive.info, sysfs_entry(drive.bdf)
    assert stat.S_ISCHR(os.stat(f"/dev/{entry.name}").st_mode)
    assert stat.S_ISBLK(os.stat(info.disk).st_mode)
    assert re.fullmatch(r"snvme\d+n\d+", info.disk_name)
    assert not any(os.stat(path).st_mode & 0o007 for path in (f"/dev/{entry.name}", info.disk))
    expected = {"state": "live", "queue_count": info.start_cq_idx, "sqsize": info.q_depth - 1}
    shown = {name: (entry / name).read_text().strip() for name in expected}
    assert shown == {name: str(value) for name, value in expected.items()}


@pytest.mark.once
def test_user_queues_take_no_interrupts(drive, queues):
    queues.add(1)
    name = sysfs_entry(drive.bdf).name
    found = re.findall(rf"\b{name}q(\d+)\b", Path("/proc/interrupts").read_text())
    assert sorted(map(int, found)) == list(range(queues.info.start_cq_idx))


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
    info = device.info()  # no retry: the call itself must wait for the start-up
    with open(info.disk, "rb", 0) as disk:
        assert disk.seek(0, os.SEEK_END) == namespace.blocks * namespace.block_size
    assert info.disk_name.startswith("snvme")
    assert (info.block_size, info.sgl_supported) == (namespace.block_size, controller.sgls)
    assert info.bar0_size == (drive.bdf.sysfs / "resource0").stat().st_size
    assert 2 <= info.q_depth <= capabilities.max_entries
    # A driver may lower the limit, but none goes below 128 KiB: less is a slip of units.
    limit = controller.max_transfer(capabilities.min_page_size) or 1 << 64
    assert min(limit, 128 << 10) <= info.max_data_size <= limit


@pytest.mark.once
def test_depth_is_the_parameter_at_bind_within_mqes(drive):
    for wanted in (16, 4095):
        device = drive.bound(depth=wanted)  # the parameter has been put back by now
        with device.map_bar0() as bar:
            most = Capabilities.parse(bar.read64(Register.CAP)).max_entries
        assert device.info().q_depth == min(wanted, most)
