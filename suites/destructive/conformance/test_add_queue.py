"""ADD_USER_QUEUE on a bound drive. Each request is sound but for the one thing under test."""

import mmap
import os
from contextlib import ExitStack

import pytest

from tutti_native.nvme import commands
from tutti_native.nvme.identify import Capabilities, Register
from tutti_native.snvme import HOST_PAGE, MapKind, abi, raw
from tutti_native.snvme.group import CQ_ENTRY, SQ_ENTRY

from ...safe.conformance import ask
from ...safe.conformance.holding import abi_rule, defect
from .probes import RINGS, Tripwire, each_ring, new_queues, rings, round_trip, take_qids

pytestmark = [pytest.mark.destructive, pytest.mark.once, abi_rule]

MAP_FIXED = 0x10
CONTIGUOUS_QUEUES_REQUIRED = 1 << 16  # CAP.CQR


def next_qid(queues):
    """Shows that refused requests took nothing."""
    return queues.add(1)[0].queue.qid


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
    assert ask.send(queues.device, number, argument) == ask.OK
    capabilities = Capabilities.parse(queues.bar.read64(Register.CAP))
    expected = [(*capabilities.doorbells(q), q, untouched[3]) for q in info.user_qids[:count]]
    assert [
        (out.sq_doorbell_offset, out.cq_doorbell_offset, out.qid, out.reserved)
        for out in argument.out_pairs[0:16]
    ] == expected + [untouched] * (16 - count)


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
    assert answers == dict.fromkeys(cases, "EINVAL")
    assert next_qid(queues) == queues.info.start_cq_idx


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
    assert answers == dict.fromkeys(cases, "EINVAL")


def test_add_to_a_group_that_the_file_does_not_own_is_enoent(drive, queues, keep):
    other = keep(new_queues(drive.open()))
    own, foreign = rings(queues), rings(other)
    assert ask.add(queues.group, own, group_id=0) == "ENOENT"
    assert ask.add(queues.group, own, group_id=0x7FFFFFF0) == "ENOENT"
    assert ask.add(queues.group, foreign, group_id=other.group.id) == "ENOENT"


def test_group_holds_its_advertised_pairs_and_no_more(queues):
    limit, pool = queues.group.max_queues, queues.info.user_qids
    assert limit == queues.info.max_queues_per_group
    pairs = rings(queues, limit + 1)
    assert ask.add(queues.group, pairs[:1]) == ask.OK
    assert ask.add(queues.group, pairs[1:]) == "EBUSY"
    # In ABI 2 this is one call for 31 pairs, which a limit left over from ABI 1 would refuse.
    assert ask.add(queues.group, pairs[1:limit]) == (ask.OK if len(pool) >= limit else "EAGAIN")
    assert ask.add(queues.group, pairs[limit:]) == ("EBUSY" if len(pool) >= limit else ask.OK)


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
        "beyond the first page": (sq + HOST_PAGE, cq),
    }
    answers = {case: ask.add(queues.group, [pair]) for case, pair in cases.items()}
    assert answers == dict.fromkeys(cases, "ENOENT")


def test_one_bad_pair_fails_the_whole_call(queues, page):
    good, (sq, _) = rings(queues, 2)
    assert ask.add(queues.group, [good, (sq, page)]) == "ENOENT"
    assert queues.attach([good])[0].queue.qid == queues.info.start_cq_idx
    round_trip(queues)


def test_short_pool_is_eagain_and_gives_up_nothing(drive, queues):
    pool = queues.info.user_qids
    with ExitStack() as held:
        assert take_qids(held, drive.open, len(pool) - 1) == list(pool[:-1])
        pairs = rings(queues, 2)
        assert ask.add(queues.group, pairs) == "EAGAIN"
        assert queues.attach(pairs[:1])[0].queue.qid == pool[-1]
        assert ask.add(queues.group, pairs[1:]) == "EAGAIN"
        round_trip(queues)


def test_unwritable_argument_deletes_the_queues_again(queues):
    pairs = rings(queues)
    number, argument = abi.add_request(queues.group.id, pairs, queues.info.abi_version)
    with ask.unwritable(argument) as copy:
        assert ask.send(queues.device, number, copy) == "EFAULT"
    assert queues.attach(pairs)[0].queue.qid == queues.info.start_cq_idx
    round_trip(queues)


def test_ring_starts_at_its_map_whatever_the_offset(queues):
    [(sq, cq)] = rings(queues)
    [queue] = queues.group.add_queues([(sq + 2 * SQ_ENTRY, cq + CQ_ENTRY)])
    assert Tripwire(queues, queue).trips()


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
    accepted = [
        case for case, pairs in cases.items() if not ask.refused(ask.add(queues.group, pairs))
    ]
    assert not accepted, "two queues would share a ring"
    round_trip(queues)


@defect
@pytest.mark.hazard
def test_ring_shorter_than_the_queue_is_refused(deep):
    for ring in RINGS.values():
        pages = ring.pages(deep.info) - 1
        with pytest.raises(OSError):  # from the map or from the ADD
            short = deep.group.host_ring(pages * HOST_PAGE, ring.kind)
            deep.group.add_queues([ring.paired(deep, short.address)])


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
        assert next_qid(deep) == deep.info.start_cq_idx
        return
    # An IOMMU can join the pages, and some controllers take a list of them.
    takes_lists = not deep.bar.read64(Register.CAP) & CONTIGUOUS_QUEUES_REQUIRED
    assert mapping.contiguous or takes_lists, "the controller will run off the ring's first page"
    io.queue.execute([commands.flush()] * (deep.info.q_depth + 8))
