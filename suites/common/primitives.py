"""What each TUTTI_* macro promises."""

import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest

from tutti_native.accel import u32, u64
from tutti_native.waiting import wait_until

SOURCE = Path(__file__).with_name("primitives.cu")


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


class PrimitivesContract:
    @pytest.fixture
    def kernels(self, accel):
        return accel.load(SOURCE)

    def test_device_host_and_global_functions_are_callable(self, accel, kernels):
        word = accel.upload(u32(20))
        kernels["qualifiers"].run(1, 1, word)
        assert numbers(word) == [42]

    def test_forceinline_leaves_no_function_behind(self, accel, kernels):
        words = accel.upload(u32(2) + bytes(12))
        kernels["inlined"].run(1, 1, words)
        assert numbers(words)[1:] == [(3**64 - 1) % 2**32] * 3
        left_behind = b"must_leave_no_symbol" in accel.compiler.compile(SOURCE).read_bytes()
        assert not left_behind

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
        assert numbers(out) == [
            (block + 1) * threads - 1 - thread
            for block in range(blocks)
            for thread in range(threads)
        ]

    def test_sync_threads_holds_everyone_for_the_last(self, accel, kernels):
        blocks, threads = grid(accel)
        marks, early = accel.zeros(4 * blocks), accel.zeros(4)
        kernels["barrier"].run(blocks, threads, marks, early, u64(accel.ticks(0.005)))
        assert numbers(early) == [0], "a thread passed the barrier before the last had arrived"
        assert set(numbers(marks)) == {4}

    def test_atomic_add_gives_every_ticket_once_across_blocks(self, accel, kernels):
        blocks, threads = grid(accel)
        rounds = max(4, (1 << 18) // (blocks * threads))
        total = blocks * threads * rounds
        counter, wide, drawn = accel.zeros(4), accel.zeros(8), accel.zeros(4 * total)
        kernels["atomic_add"].run(blocks, threads, counter, wide, drawn, u32(rounds))
        assert (numbers(counter), numbers(wide, "Q")) == ([total], [total * 0x100000001])
        assert len(set(range(total)) - set(numbers(drawn))) == 0, "some tickets were never drawn"

    def test_atomic_cas_has_one_winner_across_blocks(self, accel, kernels):
        blocks, threads = grid(accel)
        slots, wins = accel.zeros(4 * 4096), accel.zeros(4 * blocks * threads)
        kernels["atomic_cas"].run(blocks, threads, slots, u32(4096), wins)
        claimed = {name: won for name, won in enumerate(numbers(wins), 1) if won}
        assert claimed == Counter(numbers(slots))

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

    @pytest.mark.measures("gpu{n}.threadfence.(reads|stale_unfenced)")
    def test_threadfence_orders_writes_between_blocks(self, accel, kernels, record):
        blocks, threads = grid(accel)
        seen = {}
        for fenced in (1, 0):
            data, flags = accel.zeros(64 * blocks * threads), accel.zeros(2 * blocks * threads)
            counts = accel.zeros(16)
            kernels["pass_messages"].run(
                blocks, threads, data, flags, u32(5000), u32(fenced), counts
            )
            seen[fenced] = numbers(counts, "Q")
        if not accel.emulated:
            if_none = "unfenced: an empty fence would pass too."
            record_control(accel, record, "threadfence", seen[1][1], seen[0][0], if_none)
        assert seen[1][0] == 0, "data was older than the flag that followed it"

    @pytest.mark.measures("gpu{n}.threadfence_system.(reads|stale_unfenced)")
    def test_threadfence_system_orders_writes_for_the_cpu(self, accel, kernels, record):
        stale, looks = watch_publications(accel, kernels, fenced=1)
        assert stale == 0, f"the CPU saw the flag before the data in {stale} of {looks} looks"
        if not accel.emulated:
            unfenced, _ = watch_publications(accel, kernels, fenced=0)
            if_none = "on its way to the CPU: an empty system fence would pass this test too."
            record_control(accel, record, "threadfence_system", looks, unfenced, if_none)
