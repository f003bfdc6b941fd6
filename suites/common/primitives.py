"""What each TUTTI_* macro promises."""

import time
from collections import Counter
from itertools import accumulate, pairwise
from pathlib import Path

import pytest

from tutti_native.accel import CompileError, u32, u64
from tutti_native.errors import DeadlineError
from tutti_native.waiting import wait_until

from .expect import expect_each

SOURCE = Path(__file__).with_name("primitives.cu")
WEAKENED = {"WEAKENED": 1}
CLOCK_WATCH_SECONDS = 10
TIMER_STEP_NS = 2000  # the coarsest known is about a microsecond


def numbers(buffer, code="I"):
    return list(memoryview(buffer.read()).cast(code))


def grid(accel):
    """Blocks and threads: more blocks than multiprocessors, and several warps in each."""
    return 2 * accel.attribute("MultiProcessorCount"), 4 * accel.attribute("WarpSize")


def watch_publications(accel, kernels, fenced):
    """How often the CPU saw a block's flag ahead of its words, and how often it looked."""
    # Stores overtake each other reliably only when the whole GPU crowds the way to the host.
    blocks, threads = accel.attribute("MultiProcessorCount"), 8 * accel.attribute("WarpSize")
    data, flags = accel.pinned(64 * blocks * threads), accel.pinned(64 * blocks)
    words, announced = data.view.cast("I")[::16], flags.view.cast("I")[::16]
    stop, stream, limit = accel.pinned(4), accel.stream(), u64(accel.ticks(20))
    kernels["publish"].launch(stream, blocks, threads, data, flags, stop, u32(fenced), limit)
    stale = looks = 0
    try:
        wait_until(lambda: any(announced), 20, "the first publication")
        until = time.monotonic() + 0.2
        while time.monotonic() < until or looks < 1000:
            block = looks % blocks
            stale += announced[block] > min(words[block * threads : (block + 1) * threads])
            looks += 1
    finally:
        stop.write(u32(1))
    stream.synchronize()
    return stale, looks


def record_control(accel, record, fence, reads, stale_unfenced, if_none):
    record.measure(f"gpu{accel.index}.{fence}.reads", reads, "reads")
    record.measure(f"gpu{accel.index}.{fence}.stale_unfenced", stale_unfenced, "reads")
    if not stale_unfenced:
        record.note(f"{accel} reordered nothing {if_none}")


def inlines(accel, defines=None):
    return b"must_leave_no_symbol" not in accel.compiler.compile(SOURCE, defines).read_bytes()


def check_atomic_add(accel, kernels):
    blocks, threads = grid(accel)
    rounds = max(4, (1 << 18) // (blocks * threads))
    total = blocks * threads * rounds
    counter, wide, drawn = accel.zeros(4), accel.zeros(8), accel.zeros(4 * total)
    kernels["atomic_add"].run(blocks, threads, counter, wide, drawn, u32(rounds))
    assert (numbers(counter), numbers(wide, "Q")) == ([total], [total * 0x100000001])
    assert len(set(range(total)) - set(numbers(drawn))) == 0, "some tickets were never drawn"


def check_atomic_cas(accel, kernels):
    blocks, threads = grid(accel)
    slots, wins = accel.zeros(4 * 4096), accel.zeros(4 * blocks * threads)
    kernels["atomic_cas"].run(blocks, threads, slots, u32(4096), wins)
    claimed, held = [0, *numbers(wins)], Counter(numbers(slots))  # threads are named from 1
    assert max(held) < len(claimed), "a slot holds the name of no thread"
    expect_each("the slots that each thread won", claimed, [held[x] for x in range(len(claimed))])


def pass_messages(accel, kernels, fenced):
    """Stale reads, and reads that were made while the writer ran."""
    blocks, threads = grid(accel)
    data, flags = accel.zeros(64 * blocks * threads), accel.zeros(2 * blocks * threads)
    counts = accel.zeros(16)
    kernels["pass_messages"].run(blocks, threads, data, flags, u32(5000), u32(fenced), counts)
    return numbers(counts, "Q")


def check_threadfence(accel, kernels):
    assert not pass_messages(accel, kernels, 1)[0]


def check_inlining(accel, kernels):
    assert inlines(accel, WEAKENED)


def note_if_unobservable(accel, record, check, mistake):
    """Try a test's check on weakened.cuh, and say so if that passes it."""
    if accel.emulated:
        return
    try:
        check(accel, accel.load(SOURCE, WEAKENED))
    except AssertionError:
        return
    except (CompileError, DeadlineError):
        record.note(f"No control could be run on {accel}, so {mistake} might pass the tests too.")
        return
    record.note(f"On {accel}, {mistake} passes the tests too. Check its definition by reading it.")


def read_global_timer(accel, kernels, blocks, seconds):
    """A row of three readings for each block, in the order of their tickets, and the time taken."""
    tickets, rows, stream = accel.zeros(4), accel.zeros(24 * blocks), accel.stream()
    ticks = u64(accel.ticks(seconds))
    began = time.monotonic()
    kernels["global_timer"].launch(stream, blocks, 1, tickets, rows, ticks)
    stream.synchronize(what="the kernel that reads the global timer")
    taken, flat = time.monotonic() - began, numbers(rows, "Q")[: 3 * numbers(tickets)[0]]
    return [flat[at : at + 3] for at in range(0, len(flat), 3)], taken


class PrimitivesContract:
    @pytest.fixture
    def kernels(self, accel):
        return accel.load(SOURCE)

    @pytest.fixture
    def inline_control(self, accel, record):
        note_if_unobservable(accel, record, check_inlining, "a TUTTI_FORCEINLINE that only hints")

    @pytest.fixture
    def add_control(self, accel, record):
        note_if_unobservable(accel, record, check_atomic_add, "a TUTTI_ATOMIC_ADD of block scope")

    @pytest.fixture
    def swap_control(self, accel, record):
        note_if_unobservable(accel, record, check_atomic_cas, "a TUTTI_ATOMIC_CAS of block scope")

    def test_device_host_and_global_functions_are_callable(self, accel, kernels):
        word = accel.upload(u32(20))
        kernels["qualifiers"].run(1, 1, word)
        assert numbers(word) == [42]

    @pytest.mark.usefixtures("inline_control")
    def test_forceinline_leaves_no_function_behind(self, accel, kernels):
        words = accel.upload(u32(2) + bytes(12))
        kernels["inlined"].run(1, 1, words)
        assert numbers(words)[1:] == [(3**64 - 1) % 2**32] * 3
        assert inlines(accel), "a TUTTI_FORCEINLINE function is still a function"

    def test_indices_count_from_zero(self, accel, kernels):
        blocks, threads = 5, accel.attribute("WarpSize") + 3
        rows = accel.zeros(12 * blocks * threads)
        kernels["indices"].run(blocks, threads, accel.zeros(4), rows)
        flat = numbers(rows)
        assert sorted(zip(flat[0::3], flat[1::3], flat[2::3], strict=True)) == [
            (block, thread, threads) for block in range(blocks) for thread in range(threads)
        ]

    def test_shared_memory_is_one_copy_for_each_block(self, accel, kernels):
        blocks, threads = grid(accel)
        out = accel.zeros(4 * blocks * threads)
        kernels["shared"].run(blocks, threads, out, u64(accel.ticks(0.01)))
        mirrors = [
            (block + 1) * threads - 1 - thread
            for block in range(blocks)
            for thread in range(threads)
        ]
        expect_each("each thread read its mirror's shared word", numbers(out), mirrors)

    def test_sync_threads_holds_everyone_for_the_last(self, accel, kernels):
        blocks, threads = grid(accel)
        marks, early = accel.zeros(4 * blocks), accel.zeros(4)
        kernels["barrier"].run(blocks, threads, marks, early, u64(accel.ticks(0.005)))
        assert numbers(early) == [0], "a thread passed the barrier before the last had arrived"
        assert set(numbers(marks)) == {4}

    @pytest.mark.usefixtures("add_control")
    def test_atomic_add_gives_every_ticket_once_across_blocks(self, accel, kernels):
        check_atomic_add(accel, kernels)

    @pytest.mark.usefixtures("swap_control")
    def test_atomic_cas_has_one_winner_across_blocks(self, accel, kernels):
        check_atomic_cas(accel, kernels)

    @pytest.mark.parametrize("groups", [1, 2], ids=["warp", "half-warps"])
    def test_shuffle_takes_the_value_of_a_lane_within_its_width(self, accel, kernels, groups):
        width, threads = accel.attribute("WarpSize") // groups, grid(accel)[1]
        out = accel.zeros(4 * threads)
        kernels["shuffle"].run(1, threads, out, u32(width))
        assert numbers(out) == [
            100 + at // width * width + (at + 1) % width for at in range(threads)
        ]

    def test_ballot_gives_one_bit_for_each_lane(self, accel, kernels):
        warp, threads = accel.attribute("WarpSize"), grid(accel)[1]
        out = accel.zeros(8 * threads)
        kernels["ballot"].run(1, threads, out)
        # No vendor's mask is wider than 64 bits, whatever its warp.
        lanes = range(min(warp, 64))
        assert numbers(out, "Q") == [
            sum(((at // warp * warp + lane) % 3 == 1) << lane for lane in lanes)
            for at in range(threads)
        ]

    def test_nanosleep_returns(self, accel, kernels, record):
        stream, woken = accel.stream(), accel.pinned(4)
        start = stream.record()
        kernels["sleep_often"].launch(stream, 1, 1, u32(100), u32(100_000), woken)
        end = stream.record()
        end.synchronize(60, "100 sleeps of 0.1 ms")
        assert numbers(woken) == [100]
        if end.seconds_since(start) < 0.001:
            record.note(f"TUTTI_NANOSLEEP hardly pauses on {accel}: waits will spin.")

    def test_clocks_advance(self, accel, kernels):
        rows, wide_bytes = accel.zeros(16 * 32), accel.zeros(4)
        kernels["clocks"].run(1, 1, rows, u32(32), wide_bytes)
        flat = numbers(rows, "Q")
        assert numbers(wide_bytes) == [8], "TUTTI_CLOCK64 is not 64 bits wide"
        assert all(earlier < later for earlier, later in pairwise(flat[0::2])), "TUTTI_CLOCK64"
        assert all(earlier != later for earlier, later in pairwise(flat[1::2])), "TUTTI_CLOCK"

    def test_wide_clock_counts_past_32_bits(self, accel, kernels, record):
        readings = accel.zeros(16)
        kernels["watch_clock"].run(1, 1, readings, u64(accel.ticks(CLOCK_WATCH_SECONDS)))
        last, now = numbers(readings, "q")
        assert 0 <= last <= now, (
            f"TUTTI_CLOCK64 went from {last:#x} to {now:#x}: it has a 64-bit type, and fewer bits. "
            "Every time limit on the device depends on it."
        )
        if not now >> 32:
            record.note(
                f"TUTTI_CLOCK64 did not reach 2^32 on {accel} in {CLOCK_WATCH_SECONDS} s, so one "
                "of 32 bits passes the tests too."
            )

    @pytest.fixture
    def lacks_a_global_timer(self, accel, kernels):
        if not read_global_timer(accel, kernels, 1, 0)[0]:
            header = accel.primitives or f"our header for {accel.arch or accel}"
            return f"{header} has no TUTTI_GLOBALTIMER_NS, which only newer Tutti checkouts call"

    @pytest.mark.needs("a_global_timer")
    def test_global_timer_counts_nanoseconds_on_one_base(self, accel, kernels):
        rows, _ = read_global_timer(accel, kernels, grid(accel)[0], 0)
        latest = accumulate((row[0] for row in rows), max)
        behind = max(earlier - row[1] for earlier, row in zip(latest, rows, strict=True))
        assert behind < TIMER_STEP_NS, (
            f"TUTTI_GLOBALTIMER_NS read {behind} ns less in one block than it had in another"
        )
        # The host's clock bounds the span from above, and the device's from below. A busy host
        # only widens those bounds.
        seconds = 0.05 if accel.emulated else 0.25
        [(_, start, end)], taken = read_global_timer(accel, kernels, 1, seconds)
        assert 0.7 * min(seconds, taken) <= (end - start) / 1e9 <= 1.05 * taken, (
            f"TUTTI_GLOBALTIMER_NS advanced by {end - start} in {seconds} to {taken:.3f} s"
        )
        assert 1 << 32 <= end < 1 << 63, f"TUTTI_GLOBALTIMER_NS read {end:#x}: it has only 32 bits"

    @pytest.mark.measures("gpu{n}.threadfence.(reads|stale_unfenced)")
    def test_threadfence_orders_writes_between_blocks(self, accel, kernels, record):
        stale, reads = pass_messages(accel, kernels, fenced=1)
        if not accel.emulated:
            unfenced, _ = pass_messages(accel, kernels, fenced=0)
            if_none = "unfenced: an empty fence would pass too."
            record_control(accel, record, "threadfence", reads, unfenced, if_none)
        assert stale == 0, "data was older than the flag that followed it"
        note_if_unobservable(accel, record, check_threadfence, "a TUTTI_THREADFENCE of block scope")

    @pytest.mark.measures("gpu{n}.threadfence_system.(reads|stale_unfenced)")
    def test_threadfence_system_orders_writes_for_the_cpu(self, accel, kernels, record):
        stale, looks = watch_publications(accel, kernels, fenced=1)
        assert stale == 0, f"the CPU saw the flag before the data in {stale} of {looks} looks"
        if not accel.emulated:
            unfenced, _ = watch_publications(accel, kernels, fenced=0)
            if_none = "on its way to the CPU: an empty system fence would pass this test too."
            record_control(accel, record, "threadfence_system", looks, unfenced, if_none)
