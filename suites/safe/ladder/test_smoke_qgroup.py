"""snvme_smoke_qgroup: groups and their maps.

A wrong errno leaves the drive sound, so only the steps that later rungs build on carry `ladder`.
"""

import pytest

from tutti_native.errors import ABI_MISMATCH
from tutti_native.snvme import HostBuffer, Ioctl, MapKind, abi

from ...common.expect import expect, expect_errno, said

pytestmark = [pytest.mark.safe, pytest.mark.category(ABI_MISMATCH)]

UNKNOWN_GROUP = 0x7FFFFFF0


@pytest.fixture
def page():
    with HostBuffer(4096) as buffer:
        yield buffer.address


def create(device, **fields):
    return str(device.ioctl(Ioctl.CREATE_QUEUE_GROUP, abi.new("nvm_ioctl_queue_group", **fields)))


def destroy(device, group):
    return str(device.ioctl(Ioctl.DESTROY_QUEUE_GROUP, abi.u32(group)))


def map_into(device, page, group, **fields):
    request, _received = abi.map_request(page, 1, MapKind.UNSPECIFIED, group, **fields)
    return str(device.ioctl(Ioctl.MAP_HOST_MEMORY, request))


@pytest.mark.ladder
def test_group_is_created_and_destroyed(device):
    group = device.create_group()
    assert group.id != 0, said("CREATE_QUEUE_GROUP", "a group id above 0", 0)
    limits = sorted(abi.PAIRS_PER_GROUP.values())
    assert group.max_queues in limits, said(
        "a new group's limit on pairs", f"one of {limits}", group.max_queues
    )
    expect("DESTROY of a new group", destroy(device, group.id), "0")


@pytest.mark.ladder
def test_page_mapped_into_a_group_has_a_bus_address(page, device):
    with device.create_group() as group:
        (address,) = device.map_host(page, 1, MapKind.UNSPECIFIED, group).bus_addresses
    assert address and address % 4096 == 0, said(
        "mapped one host page", "a page-aligned bus address other than 0", hex(address)
    )


@pytest.mark.once
class TestRules:
    def test_second_group_on_one_file_is_busy(self, device):
        with device.create_group():
            expect("CREATE of a second group on one file", create(device), "EBUSY")

    def test_second_destroy_finds_nothing(self, device):
        group = device.create_group()
        group.close()
        expect("a second DESTROY of a group", destroy(device, group.id), "ENOENT")

    def test_destroy_of_group_zero_is_invalid(self, device):
        expect("DESTROY of group 0", destroy(device, 0), "EINVAL")

    def test_another_file_cannot_destroy_a_group(self, node, device):
        group = device.create_group()
        expect("DESTROY of another file's group", destroy(node.open(), group.id), "ENOENT")
        expect("DESTROY by its owner, after another file tried", destroy(device, group.id), "0")

    def test_creation_works_after_a_close_with_a_group(self, node):
        with node.open() as first:
            first.create_group()
        expect("CREATE of a group after a file closed with one", create(node.open()), "0")

    def test_group_flags_are_invalid(self, device):
        expect("CREATE of a group with flags 1", create(device, flags=1), "EINVAL")

    def test_map_with_a_reserved_byte_is_invalid(self, page, device):
        with device.create_group() as group:
            answer = map_into(device, page, group.id, reserved0=[1])
        expect("MAP_HOST_MEMORY with a reserved byte set", answer, "EINVAL")

    def test_map_into_an_unknown_group_finds_nothing(self, page, device):
        answer = map_into(device, page, UNKNOWN_GROUP)
        expect("MAP_HOST_MEMORY into a group that does not exist", answer, "ENOENT")

    def test_map_into_another_files_group_finds_nothing(self, page, node, device):
        with device.create_group() as group:
            answer = map_into(node.open(), page, group.id)
        expect("MAP_HOST_MEMORY into another file's group", answer, "ENOENT")

    def test_destroy_releases_the_groups_maps(self, page, device):
        with device.create_group() as group:
            device.map_host(page, 1, MapKind.UNSPECIFIED, group)
        answer = str(device.ioctl(Ioctl.UNMAP_HOST_MEMORY, abi.u64(page)))
        expect_errno("UNMAP_HOST_MEMORY of a map whose group was destroyed", answer)
