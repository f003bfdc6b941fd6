"""How the queues are split between the kernel and users, and the pool of user queue ids."""

from contextlib import ExitStack

import pytest

from ...safe.conformance import ask, expect
from ...safe.conformance.holding import abi_rule, defect
from .controller import msix_vectors
from .probes import disk_check, disk_write, free_qids, new_queues, rings, serves_io, take_qids

pytestmark = [pytest.mark.destructive, abi_rule]

NO_CAP, LARGEST_CAP = 0, 0xFFFFFFFF


def user_qids(drive, snvme, cap):
    """The pool that the ABI promises."""
    if any(snvme.parameter(name) not in (None, "0") for name in ("write_queues", "poll_queues")):
        pytest.skip("write_queues or poll_queues changes how many queues snvme asks for")
    kernel = min(drive.grant, cap or drive.grant, msix_vectors(drive.bdf) - 1)
    return kernel + 1, drive.grant


def expect_split(device, drive, snvme, cap):
    what = f"the first and last user qid after a bind with cap {cap}"
    expect.equal(what, bounds(device), user_qids(drive, snvme, cap))


@pytest.fixture
def lacks_a_vector_for_each_queue(drive):
    if msix_vectors(drive.bdf) <= drive.grant:
        return "this drive has fewer vectors than queues, so its pool is never empty"


def bounds(device):
    info = device.wait_ready()
    return info.start_cq_idx, info.max_user_qid


def another_cap(drive):
    """A cap that gives another split than the usual one, and leaves users a queue."""
    cap = 1 if drive.cap > 1 else 2
    if min(drive.grant, msix_vectors(drive.bdf)) <= 2:
        pytest.skip("this drive has too few queues or vectors to split in two ways")
    return cap


def test_pool_can_be_exhausted_and_refilled(drive, bound, snvme):
    expect_split(bound, drive, snvme, drive.cap)
    pool = list(drive.info.user_qids)
    for turn in ("first", "second"):
        expect.equal(f"taking every qid for the {turn} time", free_qids(drive), pool)


@pytest.mark.once
@pytest.mark.needs("four_user_queues")
def test_freed_qids_are_reused_lowest_first(drive, bound):
    pool = drive.info.user_qids
    with ExitStack() as held:
        with ExitStack() as brief:
            take_qids(held, drive.open, 1)
            take_qids(brief, drive.open, 1)
            take_qids(held, drive.open, 1)
        qids = take_qids(held, drive.open, 2)
        expect.equal("two qids after the second of three was freed", qids, [pool[1], pool[3]])


@pytest.mark.once
def test_cap_belongs_to_the_node_and_waits_for_the_next_bind(drive, bound, snvme):
    """A module may refuse a new cap while it is bound, and then takes it after the unbind."""
    before, cap = bounds(bound), another_cap(drive)
    drive.allow_raw_changes()
    with drive.open() as other:
        taken = expect.either(ask.set_cap(other, cap), "setting the cap while bound")
    expect.equal("the first and last user qid after that", bounds(bound), before)
    for _ in range(2):  # the second time, it has outlived an unbind
        drive.raw_unbind()
        if not taken:
            expect.accepted(ask.set_cap(bound, cap), "setting the cap while unbound")
            taken = True
        drive.raw_bind()
        expect_split(bound, drive, snvme, cap)


@pytest.mark.once
def test_regression_cap_after_msix_leaves_the_ceiling_alone(drive, snvme):
    for cap in sorted({1, min(4, drive.grant), max(1, drive.grant - 1)}):
        expect_split(drive.bound(cap=cap), drive, snvme, cap)


@pytest.mark.once
@pytest.mark.parametrize("cap", [NO_CAP, LARGEST_CAP], ids=["none", "largest"])
def test_without_a_binding_cap_the_kernel_takes_all_it_can(drive, snvme, keep, cap):
    queues = keep(new_queues(drive.bound(cap=cap)))
    expect_split(queues.device, drive, snvme, cap)
    disk_check(queues.info, disk_write(queues.info))


@pytest.mark.once
@pytest.mark.hazard
@pytest.mark.needs("a_vector_for_each_queue")
def test_empty_pool_is_ebusy(drive, keep):
    drive.renew_node()  # a module may keep the pool of an earlier bind
    queues = keep(new_queues(drive.bound(cap=NO_CAP)))
    expect.refused(ask.add(queues.group, rings(queues)), "an ADD while the kernel has every qid")


@defect
@pytest.mark.once
@pytest.mark.hazard
def test_pool_follows_the_cap_across_a_rebind(drive, bound):
    serves_io(bound)
    device = drive.bound(cap=another_cap(drive))
    pool, free = device.info().user_qids, free_qids(drive)
    expect.that(
        "taking every qid after a rebind with another cap",
        free == list(pool),
        f"{pool[0]} to {pool[-1]}",
        f"{free[0]} to {free[-1]}" if free else "none",
    )
