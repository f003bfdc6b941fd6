"""Calls that overlap. Any order of them is right; a mixture, a leak or a crash is not."""

import time
from functools import partial

import pytest

from tutti_native.snvme import Ioctl, MapKind, abi

from ...safe.conformance import ask, expect
from ...safe.conformance.actors import together
from ...safe.conformance.holding import defect
from .controller import sysfs_entry
from .probes import free_qids, serves_io

pytestmark = [pytest.mark.destructive, pytest.mark.once, pytest.mark.hazard, defect]

ROUNDS = 6
EMULATED_START_UP, REAL_START_UP = 20, 150  # seconds; a real controller may take 127.5


def prepared_add(group, info, count):
    """A call with nothing left to do but the ioctl, and its argument."""
    pairs = [group.host_rings(info.q_depth) for _ in range(count)]
    number, argument = abi.add_request(group.id, pairs, group.abi_version)
    return partial(ask.send, group.device, number, argument), argument


def race(turn, first, second, patience=None):
    """The thread that starts last tends to run first, so the two take turns at that."""
    order = 1 if turn % 2 else -1
    return together(*(first, second)[::order], patience=patience)[::order]


def batch(info):
    """Enough pairs to keep the module busy for a while."""
    return max(1, min(6, len(info.user_qids) // 2))


def test_racing_creates_give_a_file_one_group(drive):
    for _ in range(ROUNDS):
        with drive.open() as device:
            answers = together(*[partial(ask.create_group, device)] * 3)
        expect.equal("three racing CREATE_QUEUE_GROUPs", sorted(answers), [ask.OK] + ["EBUSY"] * 2)


@pytest.mark.needs("two_user_queues")
def test_racing_adds_get_distinct_qids(drive, bound, keep):
    info = drive.info
    for _ in range(ROUNDS):
        with bound.create_group() as one, drive.open().create_group() as other:
            calls, arguments = zip(
                *(prepared_add(g, info, batch(info)) for g in (one, other)), strict=True
            )
            for answer in together(*calls):
                expect.accepted(answer, "an ADD racing another")
        qids = [out.qid for argument in arguments for out in argument.out_pairs[0 : batch(info)]]
        expect.equal("the qids of two racing ADDs", sorted(qids), list(info.user_qids[: len(qids)]))


@pytest.mark.parametrize("rival", ["destroy", "close", "unmap"])
def test_add_racing_a_release_leaks_no_qid(drive, bound, keep, rival):
    info = drive.info
    for turn in range(ROUNDS):
        device = drive.open()
        with device.create_group() as group, device:
            add, argument = prepared_add(group, info, batch(info))
            release = {
                "destroy": partial(device.destroy_group, group.id),
                "close": device.close,
                "unmap": partial(ask.unmap_host, device, argument.pairs[0].cq_vaddr),
            }[rival]
            expect.either(race(turn, add, release)[0], f"an ADD racing the {rival}")
    expect.equal("the free qids after those races", free_qids(drive), list(info.user_qids))


def test_racing_destroys_have_one_winner(drive, bound):
    info = drive.info
    for _ in range(ROUNDS):
        device = drive.open()
        with device.create_group() as group, device:
            expect.accepted(prepared_add(group, info, batch(info))[0]())
            answers = together(*[partial(ask.destroy_group, device, group.id)] * 2)
        expect.equal("two racing DESTROYs", sorted(answers), [ask.OK, "ENOENT"])
    serves_io(bound)


def test_map_racing_destroy_leaves_no_ring(drive, memory):
    ring = memory(64)
    for turn in range(ROUNDS):
        device = drive.open()
        with device.create_group() as group, device:
            kind = MapKind.UNSPECIFIED  # a module may refuse scattered pages as an SQ
            map_ring = partial(ask.map_host, device, ring.address, 64, kind, group.id)
            mapped, _ = race(turn, map_ring, partial(device.destroy_group, group.id))
            expect.either(mapped, "a MAP racing a DESTROY")
            expect.not_mapped(ask.unmap_host(device, ring.address), "a DESTROY raced its MAP")


@pytest.mark.kernel_log(r"(?i)(create|delete) I/O")
def test_unbind_racing_add_destroy_and_close(drive, keep):
    """The ADD may end in any way, and a module may refuse the UNBIND while it has queues."""
    for _ in range(2):
        device, info = drive.bound(), drive.info
        groups = [keep(file.create_group()) for file in (device, drive.open(), drive.open())]
        count = min(4, len(info.user_qids) // 3) or 1
        adds = [prepared_add(group, info, count)[0] for group in groups]
        expect.accepted(adds[1]())
        expect.either(adds[2]())
        drive.allow_raw_changes()
        _, destroyed, _, unbound = together(
            adds[0],
            partial(ask.destroy_group, groups[1].device, groups[1].id),
            groups[2].device.close,
            partial(ask.control, Ioctl.DEVICE_UNBIND, drive.bdf),
        )
        expect.accepted(destroyed, "a DESTROY racing an UNBIND")
        expect.either(unbound, "an UNBIND racing an ADD, a DESTROY and a close")
    device = drive.bound()
    expect.equal("the free qids after those races", free_qids(drive), list(drive.info.user_qids))
    serves_io(device)


def test_racing_unbinds_have_one_winner(drive):
    """The loser is answered as a late caller is, which some modules do with success."""
    unbind = partial(ask.control, Ioctl.DEVICE_UNBIND, drive.bdf)
    for _ in range(2):
        drive.bound().close()
        drive.allow_raw_changes()
        answers, late = together(unbind, unbind), unbind()
        right = ask.OK in answers and (late == ask.OK or any(map(ask.refused, answers)))
        expect.that("two racing UNBINDs", right, "one success", " and ".join(answers))


@pytest.mark.kernel_log("probe failure")  # of a start-up that an UNBIND cut short
def test_racing_binds_and_unbinds_end_in_a_sound_state(drive, site):
    device = drive.unbound()
    drive.allow_raw_changes()
    bind, unbind = (
        partial(ask.control, number, drive.bdf)
        for number in (Ioctl.DEVICE_BIND, Ioctl.DEVICE_UNBIND)
    )
    patience = EMULATED_START_UP if site.in_vm else REAL_START_UP

    def unbind_during_start_up():
        expect.accepted(bind())
        state, deadline = sysfs_entry(drive.bdf) / "state", time.monotonic() + patience / 2
        while state.read_text() in ("new\n", "resetting\n") and time.monotonic() < deadline:
            pass  # with no pause, since the start-up's commands are soon over
        if not expect.either(unbind(), "an UNBIND during start-up"):
            device.wait_ready()
            expect.accepted(unbind())

    for _ in range(3):
        together(unbind_during_start_up, patience=patience)
    answers = together(bind, bind, patience=patience)
    won = [expect.either(answer, "a BIND racing another") for answer in answers]
    expect.that("two racing BINDs", any(won), "a success", "two refusals")
    serves_io(device)
    expect.accepted(unbind())
    for turn in range(2):
        for answer in race(turn, bind, unbind, patience):
            expect.either(answer, "a BIND racing an UNBIND")
        if drive.bdf.driver() == "snvme":
            serves_io(device)
        elif drive.bdf.driver() is None:
            expect.refused(ask.info(device), "GET_DEV_INFO after the UNBIND won")
