"""CREATE_QUEUE_GROUP and DESTROY_QUEUE_GROUP, and who owns a group."""

import os

import pytest

from tutti_native.snvme import Device, Ioctl, MapKind, abi, raw

from . import ask, expect
from .actors import in_child, in_thread
from .holding import abi_rule

pytestmark = [pytest.mark.safe, pytest.mark.once, abi_rule]


@pytest.mark.module_wide
def test_group_ids_are_the_lowest_free_from_one(node, keep):
    groups = [keep(node.open().create_group()) for _ in range(3)]
    expect.equal("the ids of the first three groups", [group.id for group in groups], [1, 2, 3])
    groups[1].close()
    groups[0].device.close()
    later = [keep(node.open().create_group()).id for _ in range(3)]
    expect.equal("the next ids, after a DESTROY of 2 and a close of 1's file", later, [1, 2, 4])


def test_create_group_ignores_what_its_outputs_held(device):
    argument = abi.new("nvm_ioctl_queue_group", group_id=0xDEAD0000, max_queues=7)
    what = "CREATE_QUEUE_GROUP with junk in its outputs"
    expect.accepted(ask.send(device, Ioctl.CREATE_QUEUE_GROUP, argument), what)
    made, limit = argument.group_id, argument.max_queues
    expect.that(what, made not in (0, 0xDEAD0000), "a new id", f"{made:#x}")
    expect.that(what, limit in abi.PAIRS_PER_GROUP.values(), "room for 16 or 32 pairs", limit)


def test_malformed_create_group_is_einval_before_ebusy(device):
    cases = [{"flags": 1}, {"flags": 1 << 31}, *({"reserved": [0] * i + [1]} for i in range(5))]
    answers = {str(fields): ask.create_group(device, **fields) for fields in cases}
    expect.all_refused(answers, "a malformed CREATE_QUEUE_GROUP", "EINVAL")
    expect.accepted(ask.create_group(device), "CREATE_QUEUE_GROUP after malformed ones")
    expect.refused(ask.create_group(device, flags=1), "a second, malformed one", "EINVAL", "EBUSY")


def test_an_open_file_has_one_group_across_dups(device, group):
    expect.refused(ask.create_group(device), "a second group on one file", "EBUSY")
    duplicate = os.dup(device.fd)
    try:
        answer = raw.ioctl(duplicate, Ioctl.CREATE_QUEUE_GROUP, abi.new("nvm_ioctl_queue_group"))
    finally:
        os.close(duplicate)
    expect.refused(str(answer), "a second group through a dup of the file", "EBUSY")
    expect.accepted(ask.destroy_group(device, group.id), "DESTROY after a dup was closed")


def test_unwritable_argument_leaves_no_group(device):
    with ask.unwritable(abi.new("nvm_ioctl_queue_group")) as argument:
        answer = ask.send(device, Ioctl.CREATE_QUEUE_GROUP, argument)
    expect.refused(answer, "CREATE_QUEUE_GROUP with an unwritable argument", "EFAULT")
    expect.accepted(ask.create_group(device), "CREATE_QUEUE_GROUP after that failed one")


def test_destroy_takes_only_the_live_group_of_its_own_file(node, device, group):
    expect.refused(ask.destroy_group(device, 0), "DESTROY of group 0", "EINVAL")
    expect.refused(ask.destroy_group(device, 0xFFFFFFFF), "DESTROY of an unknown group", "ENOENT")
    other = node.open()
    expect.refused(ask.destroy_group(other, group.id), "DESTROY through another file", "ENOENT")
    expect.accepted(ask.destroy_group(device, group.id))
    expect.refused(ask.destroy_group(device, group.id), "a second DESTROY", "ENOENT")


def test_destroy_releases_the_maps_of_the_group_and_no_others(device, group, memory):
    maps = {kind.name: (kind, group.id, memory().address) for kind in MapKind}
    maps["ungrouped"] = MapKind.UNSPECIFIED, 0, memory().address
    for name, (kind, owner, address) in maps.items():
        expect.accepted(ask.map_host(device, address, kind=kind, group=owner), f"a {name} MAP")
    expect.accepted(ask.destroy_group(device, group.id))
    left = [name for name, (*_, at) in maps.items() if ask.unmap_host(device, at) == ask.OK]
    expect.equal("the maps that outlive a DESTROY", left, ["DATA", "ungrouped"])


def test_an_idle_ring_can_be_unmapped(device, group, page):
    for kind in (MapKind.RING_SQ, MapKind.RING_CQ, MapKind.UNSPECIFIED):
        expect.accepted(ask.map_host(device, page, kind=kind, group=group.id))
        expect.accepted(ask.unmap_host(device, page), f"UNMAP of an idle {kind.name} map")
        expect.not_mapped(ask.unmap_host(device, page), "an UNMAP")


def test_threads_share_the_group_of_their_file(device, keep):
    group = keep(in_thread(device.create_group))
    expect.refused(ask.create_group(device), "a group beside another thread's", "EBUSY")
    answer = in_thread(lambda: ask.destroy_group(device, group.id))
    expect.accepted(answer, "DESTROY from a third thread")
    expect.accepted(ask.create_group(device), "CREATE_QUEUE_GROUP after that")


def test_a_child_shares_the_group_only_through_the_inherited_file(device, group, page):
    expect.accepted(ask.map_host(device, page))
    answer = in_child(lambda: ask.destroy_group(Device(device.index), group.id))
    expect.refused(answer, "a child's DESTROY through a file of its own", "ENOENT")
    expect.accepted(ask.unmap_host(device, page), "the parent's UNMAP after the child had ended")
    answer = in_child(lambda: ask.destroy_group(device, group.id))
    expect.accepted(answer, "a child's DESTROY through the inherited file")
    expect.refused(ask.destroy_group(device, group.id), "the parent's DESTROY after it", "ENOENT")


@pytest.mark.module_wide
def test_a_bar0_mapping_delays_the_clean_up_of_a_closed_file(node, device, group, keep):
    """A module may clean up at the close already. It must have by the time the mapping goes."""
    with device.map_bar0():
        device.close()
    again = keep(node.open().create_group())
    expect.equal("the next group id, once a closed file's mapping is gone", again.id, group.id)
