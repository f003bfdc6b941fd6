"""MAP_HOST_MEMORY and UNMAP_HOST_MEMORY, and what MAP_DEVICE_MEMORY does without a GPU."""

import mmap

import pytest

from tutti_native.snvme import DEVICE_PAGE, HOST_PAGE, Ioctl, MapKind, abi, raw

from . import ask, expect
from .actors import in_child, in_thread
from .holding import abi_rule, defect

pytestmark = [pytest.mark.safe, pytest.mark.once, abi_rule]

NO_SUCH_GROUP = 0x7FFFFFF0


def test_map_gives_one_bus_address_per_page(device, memory):
    request, received = abi.map_request(memory(8).address, 9, n_pages=8)
    expect.accepted(ask.send(device, Ioctl.MAP_HOST_MEMORY, request))
    *addresses, beyond = received
    aligned = {address for address in addresses if address and address % HOST_PAGE == 0}
    wanted = "8 different page addresses, and nothing after them"
    expect.that("a MAP of 8 pages", len(aligned) == 8 and not beyond, wanted, [*map(hex, received)])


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
    expect.all_refused(answers, "a malformed MAP", "EINVAL")
    expect.not_mapped(ask.unmap_host(device, page), "malformed MAPs")


@defect
@pytest.mark.hazard
@pytest.mark.kernel_log("Failed to allocate")  # how Tutti's logs a refusal
def test_absurd_page_count_is_refused_without_a_warning(device, page, kernel_log):
    # The last two make a size in bytes wrap round to that of one page, or one address.
    counts = (1 << 40, (1 << 52) + 1, (1 << 61) + 1)
    answers = {f"{pages:#x} pages": ask.map_host(device, page, n_pages=pages) for pages in counts}
    expect.all_refused(answers, "a MAP of an absurd length")
    warnings = [line for line in kernel_log.lines() if "WARNING" in line]
    expect.that("a MAP of an absurd length", not warnings, "no kernel warning", warnings[:1])


def test_map_of_an_unusable_first_page_is_efault(device, memory):
    read_only, gone = memory().address, memory(3).address + HOST_PAGE
    raw.mprotect(read_only, HOST_PAGE, mmap.PROT_READ)
    raw.munmap(gone, HOST_PAGE)
    cases = {"unmapped": gone, "read-only": read_only, "null": 0, "kernel": 0xFFFF888000100000}
    answers = {case: ask.map_host(device, address) for case, address in cases.items()}
    expect.all_refused(answers, "a MAP of a page that the process cannot write")


@defect
@pytest.mark.hazard
def test_map_with_an_unmapped_tail_is_refused(device, memory):
    start = memory(4).address
    raw.mprotect(start + 2 * HOST_PAGE, 2 * HOST_PAGE, 0)
    expect.refused(ask.map_host(device, start, 4), "a MAP of 4 pages, the last 2 inaccessible")
    expect.not_mapped(ask.unmap_host(device, start), "that refused MAP")


def test_host_memory_is_refused_as_device_memory(device, memory):
    start = memory(DEVICE_PAGE // HOST_PAGE).address
    expect.refused(ask.map_device(device, start), "MAP_DEVICE_MEMORY of host memory")
    expect.not_mapped(ask.unmap_device(device, start), "that refused MAP")


def test_map_into_a_group_that_the_file_does_not_own_is_enoent(node, group, page):
    other = node.open()
    answers = {
        f"{kind.name} in group {owner:#x}": ask.map_host(other, page, kind=kind, group=owner)
        for kind in (MapKind.UNSPECIFIED, MapKind.RING_SQ, MapKind.RING_CQ)
        for owner in (group.id, NO_SUCH_GROUP)
    }
    expect.all_refused(answers, "a MAP into a group that is not the file's", "ENOENT")
    expect.not_mapped(ask.unmap_host(other, page), "those refused MAPs")


def test_data_map_ignores_its_group(device, page):
    """Or the module checks the group, and refuses."""
    what = "a DATA map that names an unknown group"
    if expect.either(ask.map_host(device, page, group=NO_SUCH_GROUP), what):
        expect.accepted(ask.unmap_host(device, page), f"UNMAP of {what}")
    expect.not_mapped(ask.unmap_host(device, page), what)


def test_unwritable_address_array_undoes_the_map(device, page):
    with ask.unwritable(abi.u64(0)) as array:
        answers = {"read-only": ask.map_host(device, page, ioaddrs=array)}
    answers["null"] = ask.map_host(device, page, ioaddrs=0)
    expect.all_refused(answers, "a MAP with an unwritable address array", "EFAULT")
    expect.not_mapped(ask.unmap_host(device, page), "those refused MAPs")


def test_unaligned_map_is_rounded_down_and_not_extended(device, page):
    """Or it is refused. The next page is inaccessible, so a longer map could not be pinned."""
    what = "a MAP of one page, from 100 bytes into it"
    request, received = abi.map_request(page + 100, 2, n_pages=1)
    if expect.either(ask.send(device, Ioctl.MAP_HOST_MEMORY, request), what):
        right = received[0] and received[0] % HOST_PAGE in (0, 100) and not received[1]
        expect.that(what, right, "one address in that page", [*map(hex, received)])
        expect.accepted(ask.unmap_host(device, page + 100), "UNMAP by the same address")
    expect.not_mapped(ask.unmap_host(device, page), what)


def test_two_maps_of_one_address_need_two_unmaps(device, page):
    """Or the second map is refused."""
    expect.accepted(ask.map_host(device, page))
    maps = 1 + expect.either(ask.map_host(device, page), "a second MAP of one address")
    for number in range(1, maps + 1):
        expect.accepted(ask.unmap_host(device, page), f"UNMAP {number} after {maps} MAP(s)")
    expect.not_mapped(ask.unmap_host(device, page), f"{maps} MAP(s) and as many UNMAPs")


def test_unmap_matches_only_the_first_page_of_a_map(device, memory):
    start = memory(4).address + HOST_PAGE  # off the 64 KiB boundary, which has a test of its own
    expect.refused(ask.unmap_host(device, start), "UNMAP of an address that was never mapped")
    expect.accepted(ask.map_host(device, start, 3))
    expect.refused(ask.unmap_host(device, start + HOST_PAGE), "UNMAP by a map's second page")
    expect.refused(ask.unmap_device(device, start), "UNMAP_DEVICE_MEMORY of a host map")
    if not expect.either(ask.unmap_host(device, start + 100), "UNMAP from within the first page"):
        expect.accepted(ask.unmap_host(device, start), "UNMAP by the map's own address")
    expect.not_mapped(ask.unmap_host(device, start), "an UNMAP")


def test_unmap_spares_the_map_at_the_64k_boundary_below(device, memory):
    boundary = memory(4).address
    neighbour = boundary + 2 * HOST_PAGE
    for address in (boundary, neighbour):
        expect.accepted(ask.map_host(device, address))
    expect.accepted(ask.unmap_host(device, neighbour))
    what = "UNMAP of a page at a 64 KiB boundary, after the UNMAP of a page just above it"
    expect.accepted(ask.unmap_host(device, boundary), what)
    expect.not_mapped(ask.unmap_host(device, neighbour), "an UNMAP of each map")


def test_another_thread_can_unmap(device, page):
    expect.accepted(ask.map_host(device, page))
    expect.accepted(in_thread(lambda: ask.unmap_host(device, page)), "UNMAP from another thread")
    expect.not_mapped(ask.unmap_host(device, page), "another thread's UNMAP")


def test_a_forked_child_can_unmap(device, page):
    """A module may keep maps by process instead. Then any thread of the parent can."""
    expect.accepted(ask.map_host(device, page))
    if not expect.either(in_child(lambda: ask.unmap_host(device, page)), "a child's UNMAP"):
        answer = in_thread(lambda: ask.unmap_host(device, page))
        expect.accepted(answer, "UNMAP from a forked child, or else from another thread")
    expect.not_mapped(ask.unmap_host(device, page), "an UNMAP")


def test_map_is_released_once_whichever_file_asks(node, device, page):
    expect.accepted(ask.map_host(device, page))
    released = [expect.either(ask.unmap_host(file, page)) for file in (node.open(), device)]
    expect.equal("successes of an UNMAP through another file and then its own", sum(released), 1)


def test_closing_one_file_spares_the_data_maps_of_another(node, device, page):
    expect.accepted(ask.map_host(device, page))
    node.open().close()
    expect.accepted(ask.unmap_host(device, page), "UNMAP of a DATA map after another file's close")
