"""Launches, and how streams and events order them."""

import mmap
import struct
import time
from pathlib import Path

import pytest

from tutti_native.accel import ffi, u32, u64
from tutti_native.accel.runtime import address_of

LIMIT = 30


class LaunchContract:
    @pytest.fixture
    def kernels(self, accel):
        return accel.load(Path(__file__).with_name("launch.cu"))

    @pytest.fixture
    def flag(self, accel):
        """A word that `await_flag` waits for. It is set when the test ends, whatever happened."""
        word = accel.pinned(4)
        yield word
        word.write(u32(1))

    def test_arguments_arrive_by_value(self, accel, kernels):
        out, pair = accel.zeros(40), struct.pack("<I4xQ", 3, 1 << 50)
        kernels["echo_arguments"].run(1, 1, u32(0xFFFFFFFF), u64(1 << 40), pair, None, out)
        assert struct.unpack("<5Q", out.read()) == (0xFFFFFFFF, 1 << 40, 3, 1 << 50, 1)

    def test_launch_returns_while_the_kernel_runs(self, accel, kernels, flag):
        stream, seen = accel.stream(), accel.pinned(4)
        kernels["await_flag"].launch(stream, 1, 1, flag, u64(accel.ticks(LIMIT)), seen)
        after = stream.record()
        assert (stream.done(), after.done()) == (False, False)
        flag.write(u32(7))
        after.synchronize()
        assert seen.read() == u32(7)

    def test_kernels_on_two_streams_overlap(self, accel, kernels, flag):
        waiter, setter = map(accel.stream, accel.priority_range())
        seen = accel.pinned(4)
        kernels["await_flag"].launch(waiter, 1, 1, flag, u64(accel.ticks(LIMIT)), seen)
        kernels["set_flag"].launch(setter, 1, 1, flag, u32(9))
        waiter.synchronize()
        assert seen.read() == u32(9)

    def test_copy_reaches_a_running_kernel(self, accel, kernels):
        stream, word, seen = accel.stream(), accel.zeros(4), accel.pinned(4)
        kernels["await_flag"].launch(stream, 1, 1, word, u64(accel.ticks(LIMIT)), seen)
        word.write(u32(5))
        stream.synchronize()
        assert seen.read() == u32(5)

    def test_stream_waits_for_an_event_of_another(self, accel, kernels, flag):
        first, second = accel.stream(), accel.stream()
        seen, landing = accel.zeros(4), accel.pinned(4)
        kernels["await_flag"].launch(first, 1, 1, flag, u64(accel.ticks(LIMIT)), seen)
        second.wait(first.record(accel.event(timing=False)))
        second.copy(landing, seen)
        time.sleep(0.02)  # time enough for a copy that did not wait
        assert not second.done()
        flag.write(u32(3))
        second.synchronize()
        assert landing.read() == u32(3)

    def test_events_time_a_kernel_that_gives_up(self, accel, kernels, flag):
        stream, seen, ticks = accel.stream(), accel.pinned(4), u64(accel.ticks(0.05))
        began = time.monotonic()
        start = stream.record()
        kernels["await_flag"].launch(stream, 1, 1, flag, ticks, seen)
        end = stream.record()
        end.synchronize()
        # A GPU's clock rate varies with its load, hence the wide lower bound.
        assert 0.005 < end.seconds_since(start) < (time.monotonic() - began) * 1.05

    def test_kernel_writes_registered_memory(self, accel, kernels):
        pages = ffi.from_buffer(mmap.mmap(-1, mmap.PAGESIZE))
        with accel.register(address_of(pages), mmap.PAGESIZE) as mapped:
            kernels["set_flag"].run(1, 1, mapped.part(8), u32(0xABCD))
        assert ffi.buffer(pages, 16)[:] == bytes(8) + u32(0xABCD) + bytes(4)
