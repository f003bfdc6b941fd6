"""ADD_USER_QUEUE on a bound drive. Each request is sound but for the one thing under test."""

import itertools
import mmap
import os
from contextlib import ExitStack

import pytest

from tutti_native.nvme import commands
from tutti_native.nvme.identify import Capabilities, Register
from tutti_native.snvme import (
    HOST_PAGE,
    HUGE_PAGE,
    HostBuffer,
    Ioctl,
    MapKind,
    SnvmeError,
    abi,
    raw,
)
from tutti_native.snvme.group import CQ_ENTRY, SQ_ENTRY
from tutti_qual.drive.rings import unused_addresses

from ...safe.conformance import ask, expect
from ...safe.conformance.holding import abi_rule, defect
from .probes import RINGS, Tripwire, each_ring, new_queues, rings, round_trip, take_qids

pytestmark = [pytest.mark.destructive, pytest.mark.once, abi_rule]

MAP_FIXED = 0x10
CONTIGUOUS_QUEUES_REQUIRED = 1 << 16  # CAP.CQR


def expect_nothing_taken(queues, pairs, after):
    """The next queue, made on `pairs`, gets the first qid."""
    qid = queues.attach(pairs)[0].queue.qid
    expect.equal(f"the next qid after {after}", qid, queues.info.start_cq_idx)


@pytest.fixture
def deep(drive, keep):
    """`queues` at a depth where no ring fits one page."""
    queues = keep(new_queues(drive.bound(depth=1024)))
    if queues.info.q_depth * CQ_ENTRY <= HOST_PAGE:
        pytest.skip(f"this drive's queues have only {queues.info.q_depth} entries")
    return queues


def test_add_gives_the_lowest_qids_and_their_doorbells(queues):
    info, untouched = queues.info, (0x5A5A5A5A,) * 4
    count = min(3, len(info.user_qids))
    number, argument = abi.add_request(
        queues.group.id, rings(queues, count), info.abi_version, out_pairs=[untouched] * 16
    )
    expect.accepted(ask.send(queues.device, number, argument))
    capabilities = Capabilities.parse(queues.bar.read64(Register.CAP))
    out = [(x.sq_doorbell_offset, x.cq_doorbell_offset, x.qid) for x in argument.out_pairs[0:16]]
    expected = [(*capabilities.doorbells(qid), qid) for qid in info.user_qids[:count]]
    expect.equal(f"the doorbells and qids from an ADD of {count} pairs", out[:count], expected)
    rest = set(out[count:]) - {untouched[:3], (0, 0, 0)}
    expect.that("the entries after those", not rest, "them untouched or zeroed", rest)


def test_malformed_add_is_einval(queues):
    pairs = rings(queues)
    cases = {
        "flags": {"flags": 1},
        **{f"reserved[{i}]": {"reserved": [0] * i + [1]} for i in range(5)},
        "no pairs": {"nr_pairs": 0},
        "too many pairs": {"nr_pairs": queues.group.max_queues + 1},
        "2^32-1 pairs": {"nr_pairs": 0xFFFFFFFF},
    }
    answers = {case: ask.add(queues.group, pairs, **fields) for case, fields in cases.items()}
    expect.all_refused(answers, "a malformed ADD", "EINVAL")
    expect_nothing_taken(queues, pairs, "malformed ADDs")


def test_zero_or_repeated_ring_address_is_einval(queues):
    (sq, cq), (sq2, cq2) = rings(queues, 2)
    cases = {
        "zero SQ": [(0, cq)],
        "zero CQ": [(sq, 0)],
        "SQ is CQ": [(sq, sq)],
        "SQ repeated": [(sq, cq), (sq, cq2)],
        "CQ repeated": [(sq, cq), (sq2, cq)],
    }
    answers = {case: ask.add(queues.group, pairs) for case, pairs in cases.items()}
    expect.all_refused(answers, "an ADD with a zero or repeated address")


def test_add_to_a_group_that_the_file_does_not_own_is_enoent(drive, queues, keep):
    other = keep(new_queues(drive.open()))
    own, foreign = rings(queues), rings(other)
    expect.refused(ask.add(queues.group, own, group_id=0), "ADD to group 0", "ENOENT", "EINVAL")
    answers = {
        "an unknown group": ask.add(queues.group, own, group_id=0x7FFFFFF0),
        "another file's": ask.add(queues.group, foreign, group_id=other.group.id),
    }
    expect.all_refused(answers, "ADD to a group that is not the file's", "ENOENT")


def test_group_holds_its_advertised_pairs_and_no_more(queues):
    limit, pool = queues.group.max_queues, queues.info.user_qids
    expect.equal("a group's limit by GET_DEV_INFO", queues.info.max_queues_per_group, limit)
    pairs = rings(queues, limit + 1)
    expect.accepted(ask.add(queues.group, pairs[:1]))
    expect.refused(ask.add(queues.group, pairs[1:]), f"an ADD that would make {limit + 1} pairs")
    # In ABI 2 this is one call for 31 pairs, which a limit left over from ABI 1 would refuse.
    filling, one_more = (ask.add(queues.group, x) for x in (pairs[1:limit], pairs[limit:]))
    if len(pool) >= limit:
        expect.accepted(filling, f"an ADD that fills the group's {limit} pairs")
        expect.refused(one_more, "an ADD to a full group")
    else:
        expect.refused(filling, f"an ADD up to {limit} pairs from a pool of {len(pool)}")
        expect.accepted(one_more, "an ADD of one pair after that")


def test_ring_must_be_a_map_of_the_right_kind_in_the_group(drive, queues, keep, page):
    size = queues.info.q_depth * SQ_ENTRY
    sq, cq = (queues.group.host_ring(size, k).address for k in (MapKind.RING_SQ, MapKind.RING_CQ))
    data = queues.group.host_ring(size, MapKind.DATA).address
    foreign_sq, foreign_cq = rings(keep(new_queues(drive.open())))[0]
    cases = {
        "SQ not mapped": (page, cq),
        "CQ not mapped": (sq, page),
        "SQ of another group": (foreign_sq, cq),
        "CQ of another group": (sq, foreign_cq),
        "kinds swapped": (cq, sq),
        "DATA as SQ": (data, cq),
        "DATA as CQ": (sq, data),
    }
    answers = {case: ask.add(queues.group, [pair]) for case, pair in cases.items()}
    expect.all_refused(answers, "an ADD on memory that is no such ring of the group")
    expect.refused(ask.add(queues.group, [(sq + HOST_PAGE, cq)]), "an ADD on a ring's second page")


def test_one_bad_pair_fails_the_whole_call(queues, page):
    good, (sq, _) = rings(queues, 2)
    what = "an ADD whose second pair has an unmapped CQ"
    expect.refused(ask.add(queues.group, [good, (sq, page)]), what)
    expect_nothing_taken(queues, [good], what)
    round_trip(queues)


def test_short_pool_is_eagain_and_gives_up_nothing(drive, queues):
    pool = queues.info.user_qids
    with ExitStack() as held:
        taken = take_qids(held, drive.open, len(pool) - 1)
        expect.equal("taking all qids but one", taken, list(pool[:-1]))
        pairs = rings(queues, 2)
        expect.refused(ask.add(queues.group, pairs), "an ADD of two pairs with one qid left")
        expect.equal("the qid after that", queues.attach(pairs[:1])[0].queue.qid, pool[-1])
        expect.refused(ask.add(queues.group, pairs[1:]), "an ADD with no qid left")
        round_trip(queues)


def test_unwritable_argument_deletes_the_queues_again(queues):
    pairs, what = rings(queues), "an ADD with an unwritable argument"
    number, argument = abi.add_request(queues.group.id, pairs, queues.info.abi_version)
    with ask.unwritable(argument) as copy:
        expect.refused(ask.send(queues.device, number, copy), what, "EFAULT")
    expect_nothing_taken(queues, pairs, what)
    round_trip(queues)


def test_ring_starts_at_its_map_whatever_the_offset(queues):
    """A ring must start on a page, so the offset is either dropped or refused."""
    [(sq, cq)], what = rings(queues), "an ADD with addresses just past the start of its rings"
    try:
        [queue] = queues.group.add_queues([(sq + 2 * SQ_ENTRY, cq + CQ_ENTRY)])
    except SnvmeError:
        expect_nothing_taken(queues, [(sq, cq)], what)
    else:
        Tripwire(queues, queue).expect_alive(what)


def test_unspecified_maps_serve_as_either_ring(queues):
    size = queues.info.q_depth * SQ_ENTRY
    sq, cq = (queues.group.host_ring(size, MapKind.UNSPECIFIED).address for _ in range(2))
    round_trip(queues, *queues.attach([(sq, cq)]))


@defect
@pytest.mark.hazard
def test_ring_in_use_is_refused(queues):
    size = queues.info.q_depth * SQ_ENTRY
    sq, cq, a, b, c = (queues.group.host_ring(size, MapKind.UNSPECIFIED).address for _ in range(5))
    queues.attach([(sq, cq)])
    cases = {
        "both rings": [(sq, cq)],
        "the SQ": [(sq, a)],
        "the CQ": [(a, cq)],
        "the CQ as an SQ": [(cq, a)],
        "twice in a call, by an offset": [(a, b), (a + SQ_ENTRY, c)],
    }
    answers = {case: ask.add(queues.group, pairs) for case, pairs in cases.items()}
    expect.all_refused(answers, "an ADD on a ring that is in use")
    round_trip(queues)


@defect
@pytest.mark.hazard
def test_ring_shorter_than_the_queue_is_refused(deep):
    def map_and_add(ring):
        short = deep.group.host_ring(HOST_PAGE * (ring.pages(deep.info) - 1), ring.kind)
        deep.group.add_queues([ring.paired(deep, short.address)])

    answers = {name: ask.outcome(map_and_add, ring) for name, ring in RINGS.items()}
    expect.all_refused(answers, "a MAP and an ADD of a ring that is a page too short")


def scatter(buffer):
    """Swap a buffer's last two pages, so that it is scattered even if memory came in order."""
    fd = os.memfd_create("ring")
    try:
        os.posix_fallocate(fd, 0, buffer.size)
        order = [*range(buffer.pages - 2), buffer.pages - 1, buffer.pages - 2]
        for at, source in enumerate(order):
            prot, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED | MAP_FIXED
            raw.mmap(
                HOST_PAGE, prot, flags, fd, source * HOST_PAGE, buffer.address + at * HOST_PAGE
            )
    finally:
        os.close(fd)
    return buffer


@defect
@pytest.mark.hazard
@each_ring
def test_scattered_ring_is_refused_or_works(deep, memory, ring):
    buffer = scatter(memory(ring.pages(deep.info)))
    pair = ring.paired(deep, buffer.address)
    try:
        mapping = deep.device.map_host(buffer.address, buffer.pages, ring.kind, deep.group)
        [io] = deep.attach([pair])
    except OSError:
        expect_nothing_taken(deep, rings(deep), "a scattered ring was refused")
        return
    # An IOMMU can join the pages, and some controllers take a list of them.
    takes_lists = not deep.bar.read64(Register.CAP) & CONTIGUOUS_QUEUES_REQUIRED
    expect.that(
        "a MAP and an ADD of a ring that is scattered on the bus",
        mapping.contiguous or takes_lists,
        "a refusal",
        "success, so the controller will run off the ring's first page",
    )
    io.queue.execute([commands.flush()] * (deep.info.q_depth + 8))


@pytest.mark.iommu
def test_ring_on_a_huge_page_is_contiguous_behind_an_iommu(bound, keep, huge_pages):
    huge_pages(1)
    huge, group = keep(HostBuffer(HUGE_PAGE, huge=True)), keep(bound.create_group())
    request, received = abi.map_request(huge.address, 16, MapKind.RING_SQ, group.id)
    what = "a MAP of 16 consecutive pages as a ring, behind an IOMMU"
    with unused_addresses(bound):
        expect.accepted(ask.send(bound, Ioctl.MAP_HOST_MEMORY, request), what)
    steps = sorted({after - before for before, after in itertools.pairwise(received)})
    expect.that(what, steps == [HOST_PAGE], "one run of bus addresses", f"steps of {steps} bytes")
