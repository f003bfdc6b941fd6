"""MAP_HOST_MEMORY and UNMAP_HOST_MEMORY, and what MAP_DEVICE_MEMORY does without a GPU."""

import mmap

import pytest

from tutti_native.snvme import DEVICE_PAGE, HOST_PAGE, Ioctl, MapKind, abi, raw

from . import ask
from .actors import in_child, in_thread
from .holding import abi_rule, defect

pytestmark = [pytest.mark.safe, pytest.mark.once, abi_rule]

NO_SUCH_GROUP = 0x7FFFFFF0


def test_map_gives_one_bus_address_per_page(device, memory):
    request, received = abi.map_request(memory(8).address, 9, n_pages=8, ioq_idx=7, is_cq=1)
    assert ask.send(device, Ioctl.MAP_HOST_MEMORY, request) == ask.OK
    *addresses, beyond = received
    assert len(set(addresses)) == 8 and beyond == 0
    assert all(address and address % HOST_PAGE == 0 for address in addresses)


def test_malformed_map_is_einval(device, group, page):
    cases = {
        **{f"reserved0[{i}]": {"reserved0": [0] * i + [1]} for i in range(3)},
        "kind 4": {"kind": 4, "group": group.id},
        "kind 255": {"kind": 255, "group": group.id},
        "SQ without a group": {"kind": MapKind.RING_SQ},
        "CQ without a group": {"kind": MapKind.RING_CQ},
        "no pages": {"n_pages": 0},
    }
    answers = {case: ask.map_host(device, page, **fields) for case, fields in cases.items()}
    assert answers == dict.fromkeys(cases, "EINVAL")
    assert ask.unmap_host(device, page) == "EINVAL"


@defect
@pytest.mark.hazard
def test_absurd_page_count_is_refused_without_a_warning(device, page, kernel_log):
    # The last two make a size in bytes wrap round to that of one page, or one address.
    for pages in (1 << 40, (1 << 52) + 1, (1 << 61) + 1):
        assert ask.refused(ask.map_host(device, page, n_pages=pages)), f"{pages:#x} pages"
    assert not [line for line in kernel_log.lines() if "WARNING" in line]


def test_map_of_an_unusable_first_page_is_efault(device, memory):
    read_only, gone = memory().address, memory(3).address + HOST_PAGE
    raw.mprotect(read_only, HOST_PAGE, mmap.PROT_READ)
    raw.munmap(gone, HOST_PAGE)
    cases = {"unmapped": gone, "read-only": read_only, "null": 0, "kernel": 0xFFFF888000100000}
    answers = {case: ask.map_host(device, address) for case, address in cases.items()}
    assert answers == dict.fromkeys(cases, "EFAULT")


@defect
@pytest.mark.hazard
def test_map_with_an_unmapped_tail_is_refused(device, memory):
    start = memory(4).address
    raw.mprotect(start + 2 * HOST_PAGE, 2 * HOST_PAGE, 0)
    assert ask.refused(ask.map_host(device, start, 4))
    assert ask.unmap_host(device, start) == "EINVAL"


def test_host_memory_is_refused_as_device_memory(device, memory):
    start = memory(DEVICE_PAGE // HOST_PAGE).address
    assert ask.refused(ask.map_device(device, start))
    assert ask.unmap_device(device, start) == "EINVAL"


def test_map_into_a_group_that_the_file_does_not_own_is_enoent(node, group, page):
    other = node.open()
    answers = {
        (kind.name, owner): ask.map_host(other, page, kind=kind, group=owner)
        for kind in (MapKind.UNSPECIFIED, MapKind.RING_SQ, MapKind.RING_CQ)
        for owner in (group.id, NO_SUCH_GROUP)
    }
    assert answers == dict.fromkeys(answers, "ENOENT")
    assert ask.unmap_host(other, page) == "EINVAL"


def test_data_map_ignores_its_group(device, page):
    assert ask.map_host(device, page, group=NO_SUCH_GROUP) == ask.OK
    assert ask.unmap_host(device, page) == ask.OK


def test_unwritable_address_array_undoes_the_map(device, page):
    with ask.unwritable(abi.u64(0)) as array:
        assert ask.map_host(device, page, ioaddrs=array) == "EFAULT"
    assert ask.map_host(device, page, ioaddrs=0) == "EFAULT"
    assert ask.unmap_host(device, page) == "EINVAL"


def test_unaligned_map_is_rounded_down_and_not_extended(device, page):
    # The next page is inaccessible, so a module that extended the map could not pin it.
    request, received = abi.map_request(page + 100, 2, n_pages=1)
    assert ask.send(device, Ioctl.MAP_HOST_MEMORY, request) == ask.OK
    assert received[0] and received[0] % HOST_PAGE == 0 and received[1] == 0
    assert ask.unmap_host(device, page) == ask.OK


def test_two_maps_of_one_address_need_two_unmaps(device, page):
    assert [ask.map_host(device, page) for _ in range(2)] == [ask.OK] * 2
    assert [ask.unmap_host(device, page) for _ in range(3)] == [ask.OK, ask.OK, "EINVAL"]


def test_unmap_matches_only_the_first_page_of_a_map(device, memory):
    start = memory(4).address + HOST_PAGE  # off the 64 KiB boundary, which has a test of its own
    assert ask.unmap_host(device, start) == "EINVAL"
    assert ask.map_host(device, start, 3) == ask.OK
    assert ask.unmap_host(device, start + HOST_PAGE) == "EINVAL"
    assert ask.unmap_device(device, start) == "EINVAL"
    assert ask.unmap_host(device, start + 100) == ask.OK
    assert ask.unmap_host(device, start) == "EINVAL"


def test_unmap_spares_the_map_at_the_64k_boundary_below(device, memory):
    boundary = memory(4).address
    neighbour = boundary + 2 * HOST_PAGE
    assert [ask.map_host(device, boundary), ask.map_host(device, neighbour)] == [ask.OK] * 2
    assert ask.unmap_host(device, neighbour) == ask.OK
    assert ask.unmap_host(device, boundary) == ask.OK, "the first unmap released the wrong map"
    assert ask.unmap_host(device, neighbour) == "EINVAL"


def test_another_thread_can_unmap(device, page):
    assert ask.map_host(device, page) == ask.OK
    assert in_thread(lambda: ask.unmap_host(device, page)) == ask.OK
    assert ask.unmap_host(device, page) == "EINVAL"


def test_a_forked_child_can_unmap(device, page):
    assert ask.map_host(device, page) == ask.OK
    assert in_child(lambda: ask.unmap_host(device, page)) == ask.OK
    assert ask.unmap_host(device, page) == "EINVAL"


def test_map_is_released_once_whichever_file_asks(node, device, page):
    assert ask.map_host(device, page) == ask.OK
    answers = [ask.unmap_host(file, page) for file in (node.open(), device)]
    assert sorted(answers) == [ask.OK, "EINVAL"]


def test_closing_one_file_spares_the_data_maps_of_another(node, device, page):
    assert ask.map_host(device, page) == ask.OK
    node.open().close()
    assert ask.unmap_host(device, page) == ask.OK, "closing another file released the map"
