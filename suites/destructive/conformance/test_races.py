"""Calls that overlap. Any order of them is right; a mixture, a leak or a crash is not."""

from functools import partial

import pytest

from tutti_native.snvme import Ioctl, MapKind, abi

from ...safe.conformance import ask
from ...safe.conformance.actors import together
from ...safe.conformance.holding import defect
from .probes import free_qids, serves_io

pytestmark = [pytest.mark.destructive, pytest.mark.once, pytest.mark.hazard, defect]

ROUNDS = 6


def prepared_add(group, info, count):
    """A call with nothing left to do but the ioctl, and its argument."""
    pairs = [group.host_rings(info.q_depth) for _ in range(count)]
    number, argument = abi.add_request(group.id, pairs, group.abi_version)
    return partial(ask.send, group.device, number, argument), argument


def race(turn, first, second):
    """The thread that starts last tends to run first, so the two take turns at that."""
    return together(first, second) if turn % 2 else together(second, first)[::-1]


def batch(info):
    """Enough pairs to keep the module busy for a while."""
    return max(1, min(6, len(info.user_qids) // 2))


def test_racing_creates_give_a_file_one_group(drive):
    for _ in range(ROUNDS):
        with drive.open() as device:
            answers = together(*[partial(ask.create_group, device)] * 3)
        assert sorted(answers) == [ask.OK, "EBUSY", "EBUSY"]


def test_racing_adds_get_distinct_qids(drive, bound, keep):
    info = drive.info
    if len(info.user_qids) < 2:
        pytest.skip("this test needs two user queue ids")
    for _ in range(ROUNDS):
        with bound.create_group() as one, drive.open().create_group() as other:
            calls, arguments = zip(
                *(prepared_add(g, info, batch(info)) for g in (one, other)), strict=True
            )
            assert together(*calls) == [ask.OK] * 2
        qids = [out.qid for argument in arguments for out in argument.out_pairs[0 : batch(info)]]
        assert sorted(qids) == list(info.user_qids[: len(qids)])


@pytest.mark.parametrize("rival", ["destroy", "close", "unmap"])
def test_add_racing_a_release_leaks_no_qid(drive, bound, keep, rival):
    info = drive.info
    for turn in range(ROUNDS):
        device = drive.open()
        with device.create_group() as group, device:
            add, argument = prepared_add(group, info, batch(info))
            release, allowed = {
                "destroy": (partial(device.destroy_group, group.id), "ENOENT"),
                "close": (device.close, "EBADF"),
                "unmap": (partial(ask.unmap_host, device, argument.pairs[0].cq_vaddr), "ENOENT"),
            }[rival]
            assert race(turn, add, release)[0] in (ask.OK, allowed)
    assert free_qids(drive) == list(info.user_qids)


def test_racing_destroys_have_one_winner(drive, bound):
    info = drive.info
    for _ in range(ROUNDS):
        device = drive.open()
        with device.create_group() as group, device:
            assert prepared_add(group, info, batch(info))[0]() == ask.OK
            answers = together(*[partial(ask.destroy_group, device, group.id)] * 2)
        assert sorted(answers) == [ask.OK, "ENOENT"]
    serves_io(bound)


def test_map_racing_destroy_leaves_no_ring(drive, memory):
    ring = memory(64)
    for turn in range(ROUNDS):
        device = drive.open()
        with device.create_group() as group, device:
            map_ring = partial(ask.map_host, device, ring.address, 64, MapKind.RING_SQ, group.id)
            mapped, _ = race(turn, map_ring, partial(device.destroy_group, group.id))
            assert mapped in (ask.OK, "ENOENT")
            assert ask.unmap_host(device, ring.address) == "EINVAL"


@pytest.mark.kernel_log(r"(?i)(create|delete) I/O")
def test_unbind_racing_add_destroy_and_close(drive, keep):
    for _ in range(2):
        device, info = drive.bound(), drive.info
        groups = [keep(file.create_group()) for file in (device, drive.open(), drive.open())]
        count = min(4, len(info.user_qids) // 3) or 1
        adds = [prepared_add(group, info, count)[0] for group in groups]
        assert adds[1]() == ask.OK
        assert adds[2]() in (ask.OK, "EAGAIN")
        drive.spoil()
        added, destroyed, _, unbound = together(
            adds[0],
            partial(ask.destroy_group, groups[1].device, groups[1].id),
            groups[2].device.close,
            partial(ask.control, Ioctl.DEVICE_UNBIND, drive.bdf),
        )
        assert added == ask.OK or ask.refused(added)
        assert (destroyed, unbound) == (ask.OK, ask.OK)
    device = drive.bound()
    assert free_qids(drive) == list(drive.info.user_qids)
    serves_io(device)


def test_racing_binds_and_unbinds_end_in_a_sound_state(drive):
    device = drive.unbound()
    drive.spoil()
    bind, unbind = (
        partial(ask.control, number, drive.bdf)
        for number in (Ioctl.DEVICE_BIND, Ioctl.DEVICE_UNBIND)
    )
    assert set(together(bind, bind)) in ({ask.OK}, {ask.OK, "EBUSY"})
    serves_io(device)
    assert sorted(together(unbind, unbind)) == [ask.OK, "EFAULT"]
    for turn in range(2):
        bound, unbound = race(turn, bind, unbind)
        assert bound in (ask.OK, "EBUSY") and unbound in (ask.OK, "EFAULT", "EBUSY")
        if drive.bdf.driver() == "snvme":
            serves_io(device)
        else:
            assert ask.info(device) == "EFAULT"
