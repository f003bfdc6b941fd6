"""CREATE_QUEUE_GROUP and DESTROY_QUEUE_GROUP, and who owns a group."""

import os

import pytest

from tutti_native.snvme import Device, Ioctl, MapKind, abi, raw

from . import ask
from .actors import in_child, in_thread
from .holding import abi_rule

pytestmark = [pytest.mark.safe, pytest.mark.once, abi_rule]


@pytest.mark.module_wide
def test_group_ids_are_the_lowest_free_from_one(node, keep):
    groups = [keep(node.open().create_group()) for _ in range(3)]
    assert [group.id for group in groups] == [1, 2, 3]
    groups[1].close()
    groups[0].device.close()
    assert [keep(node.open().create_group()).id for _ in range(3)] == [1, 2, 4]


def test_create_group_ignores_what_its_outputs_held(device):
    argument = abi.new("nvm_ioctl_queue_group", group_id=0xDEAD0000, max_queues=7)
    assert ask.send(device, Ioctl.CREATE_QUEUE_GROUP, argument) == ask.OK
    assert argument.group_id not in (0, 0xDEAD0000)
    assert argument.max_queues in abi.PAIRS_PER_GROUP.values()


def test_malformed_create_group_is_einval_before_ebusy(device):
    cases = [{"flags": 1}, {"flags": 1 << 31}, *({"reserved": [0] * i + [1]} for i in range(5))]
    assert [ask.create_group(device, **fields) for fields in cases] == ["EINVAL"] * len(cases)
    assert ask.create_group(device) == ask.OK
    assert ask.create_group(device, flags=1) == "EINVAL"


def test_an_open_file_has_one_group_across_dups(device, group):
    assert ask.create_group(device) == "EBUSY"
    duplicate = os.dup(device.fd)
    try:
        answer = raw.ioctl(duplicate, Ioctl.CREATE_QUEUE_GROUP, abi.new("nvm_ioctl_queue_group"))
    finally:
        os.close(duplicate)
    assert str(answer) == "EBUSY"
    assert ask.destroy_group(device, group.id) == ask.OK, "closing a dup destroyed the group"


def test_unwritable_argument_leaves_no_group(device):
    with ask.unwritable(abi.new("nvm_ioctl_queue_group")) as argument:
        assert ask.send(device, Ioctl.CREATE_QUEUE_GROUP, argument) == "EFAULT"
    assert ask.create_group(device) == ask.OK


def test_destroy_takes_only_the_live_group_of_its_own_file(node, device, group):
    assert ask.destroy_group(device, 0) == "EINVAL"
    assert ask.destroy_group(device, 0xFFFFFFFF) == "ENOENT"
    assert ask.destroy_group(node.open(), group.id) == "ENOENT"
    assert ask.destroy_group(device, group.id) == ask.OK
    assert ask.destroy_group(device, group.id) == "ENOENT"


def test_destroy_releases_the_maps_of_the_group_and_no_others(device, group, memory):
    maps = {(kind, group.id): memory().address for kind in MapKind}
    maps[MapKind.UNSPECIFIED, 0] = memory().address
    for (kind, owner), address in maps.items():
        assert ask.map_host(device, address, kind=kind, group=owner) == ask.OK
    assert ask.destroy_group(device, group.id) == ask.OK
    survivors = {key for key, address in maps.items() if ask.unmap_host(device, address) == ask.OK}
    assert survivors == {(MapKind.DATA, group.id), (MapKind.UNSPECIFIED, 0)}


def test_an_idle_ring_can_be_unmapped(device, group, page):
    for kind in (MapKind.RING_SQ, MapKind.RING_CQ, MapKind.UNSPECIFIED):
        assert ask.map_host(device, page, kind=kind, group=group.id) == ask.OK
        assert [ask.unmap_host(device, page) for _ in range(2)] == [ask.OK, "EINVAL"], kind.name


def test_threads_share_the_group_of_their_file(device, keep):
    group = keep(in_thread(device.create_group))
    assert ask.create_group(device) == "EBUSY"
    assert in_thread(lambda: ask.destroy_group(device, group.id)) == ask.OK
    assert ask.create_group(device) == ask.OK


def test_a_child_shares_the_group_only_through_the_inherited_file(device, group, page):
    assert ask.map_host(device, page) == ask.OK
    assert in_child(lambda: ask.destroy_group(Device(device.index), group.id)) == "ENOENT"
    assert ask.unmap_host(device, page) == ask.OK, "the end of a child released its parent's map"
    assert in_child(lambda: ask.destroy_group(device, group.id)) == ask.OK
    assert ask.destroy_group(device, group.id) == "ENOENT"


@pytest.mark.module_wide
def test_a_bar0_mapping_delays_the_clean_up_of_a_closed_file(node, device, group, keep):
    with device.map_bar0():
        device.close()
        with node.open().create_group() as meanwhile:
            assert meanwhile.id != group.id
    assert keep(node.open().create_group()).id == group.id
