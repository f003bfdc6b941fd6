"""snvme_smoke --bind, snvme_smoke_addq and snvme_ubind: bring-up and tear-down, with no writes."""

import os

import pytest

from tutti_native.direct import DirectFile
from tutti_native.errors import ABI_MISMATCH
from tutti_native.nvme.identify import Capabilities, Register
from tutti_native.snvme import HOST_PAGE, MapKind, abi
from tutti_native.snvme.group import CQ_ENTRY, SQ_ENTRY

from ...common.expect import expect, expect_errno, said

pytestmark = [pytest.mark.destructive, pytest.mark.category(ABI_MISMATCH)]

READY_SECONDS = 10


def add(group, pairs, **fields):
    return str(group.device.ioctl(*abi.add_request(group.id, pairs, group.abi_version, **fields)))


@pytest.mark.ladder
def test_bind_takes_the_drive_from_nvme_and_serves_the_same_disk(drive, site):
    device = drive.stock()
    with DirectFile(drive.disk, 4096) as disk:
        blocks, first = disk.blocks, disk.read(0, 1)
    drive.raw_bind()
    info = device.wait_ready(READY_SECONDS * (6 if site.in_vm else 1))
    expect(f"the driver of {drive.bdf} after BIND", drive.bdf.driver(), "snvme")
    with DirectFile(info.disk, 4096) as disk:
        expect(f"the size of {info.disk} in 4 KiB blocks, as under nvme", disk.blocks, blocks)
        assert disk.read(0, 1) == first, said(
            f"read the first block of {info.disk}", "what nvme read there", "other data"
        )


@pytest.mark.ladder
def test_unbind_removes_the_disk_and_leaves_no_driver(drive):
    disk = drive.bound().info().disk
    drive.raw_unbind()
    expect(f"the driver of {drive.bdf} after UNBIND", drive.bdf.driver(), None)
    assert not os.path.exists(disk), said("UNBIND", f"{disk} to be gone", "it still there")


@pytest.mark.once
def test_add_before_bind_finds_no_device(drive):
    with drive.unbound().create_group() as group:
        expect("ADD_USER_QUEUE before BIND", add(group, [group.host_rings(64)]), "ENODEV")


@pytest.mark.once
def test_unbind_then_remove_clears_the_way_for_nvme(drive, node):
    node.require_removable()
    drive.bound().close()
    path = node.path
    drive.raw_unbind()
    drive.raw_remove()
    assert not os.path.exists(path), said("REMOVE", f"{path} to be gone", "it still there")
    drive.stock()
    expect(f"the driver of {drive.bdf} once handed back", drive.bdf.driver(), "nvme")


@pytest.mark.ladder
def test_device_info_leaves_room_for_user_queues(bound):
    info = bound.info()
    assert info.q_depth >= 2, said("GET_DEV_INFO", "a q_depth of 2 or more", info.q_depth)
    assert info.bar0_size > Register.DOORBELLS, said(
        "GET_DEV_INFO", "a bar0_size that reaches the doorbells", info.bar0_size
    )
    assert len(info.user_qids) >= 2, (
        f"GET_DEV_INFO: expected 2 or more user queues, saw {len(info.user_qids)}, since "
        f"the kernel keeps queues up to {info.start_cq_idx - 1} of {info.max_user_qid}. "
        "Lower SNVME_TEST_KERNEL_IOQ_CAP, or give the host more possible CPUs."
    )


@pytest.mark.ladder
def test_two_pairs_on_unspecified_maps_get_their_doorbells(bound):
    info = bound.info()
    with bound.map_bar0() as bar:
        capabilities = Capabilities.parse(bar.read64(Register.CAP))
    with bound.create_group() as group:
        sq1, cq1, sq2, cq2 = (
            group.host_ring(info.q_depth * entry, MapKind.UNSPECIFIED).address
            for entry in (SQ_ENTRY, CQ_ENTRY) * 2
        )
        queues = group.add_queues([(sq1, cq1), (sq2, cq2)])
    qids = [queue.qid for queue in queues]
    assert len(set(qids).intersection(info.user_qids)) == 2, said(
        "added two queue pairs", f"two qids in {info.user_qids}", qids
    )
    for queue in queues:
        offsets = queue.sq_doorbell_offset, queue.cq_doorbell_offset
        expect(f"the doorbells of queue {queue.qid}", offsets, capabilities.doorbells(queue.qid))


@pytest.mark.once
def test_pairs_beyond_the_groups_limit_are_refused(bound):
    with bound.create_group() as group:
        group.add_queues([group.host_rings(bound.info().q_depth) for _ in range(2)])
        unmapped = range(HOST_PAGE, 2 * HOST_PAGE * (group.max_queues - 1), 2 * HOST_PAGE)
        answer = add(group, [(sq, sq + HOST_PAGE) for sq in unmapped])
    expect_errno(f"ADD_USER_QUEUE beyond the group's {group.max_queues} pairs", answer)


@pytest.mark.once
def test_add_to_a_destroyed_group_finds_nothing(bound):
    with bound.create_group() as group:
        rings = group.host_rings(bound.info().q_depth)
        group.add_queues([rings])
    expect("ADD_USER_QUEUE to a destroyed group", add(group, [rings]), "ENOENT")
