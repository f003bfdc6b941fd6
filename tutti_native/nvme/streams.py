"""Sustained I/O, generated, timed and checked in C, on threads that do not hold the GIL."""

import os
import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from tutti_native import traffic
from tutti_native.errors import QualError
from tutti_native.nvme import commands, pattern
from tutti_native.nvme._nvme import ffi, lib
from tutti_native.nvme.blockio import BlockIo, list_bytes
from tutti_native.nvme.commands import Opcode
from tutti_native.nvme.metrics import Histogram, Sample, Shape
from tutti_native.nvme.region import PAGE, NativeRegion, Region, view
from tutti_native.nvme.status import NvmeError

Allocate = Callable[[int], Region]

MODES = ("seqread", "seqwrite", "randread", "randwrite", "mixed")
_FOREVER = 1 << 63


class Stream:
    """One queue's share of a workload: `shape.depth` commands in flight within the LBAs `span`.

    Given `write`, writes carry that write's pattern and reads are checked against it. Without,
    the data is arbitrary and unchecked.

    The mode `mixed` reads and writes up to `shape.size` bytes at any block and buffer offset.
    The span must hold `write` at first; the stream remembers each block's last write, checks
    every read, and issues a sequence of commands that depends only on `seed`.
    """

    def __init__(
        self,
        io: BlockIo,
        allocate: Allocate,
        shape: Shape,
        span: range,
        *,
        write: int | None = None,
        seed: int = 0,
        sgl: bool = False,
    ) -> None:
        _validate(io, shape, span, write)
        self.io, self.shape, self.span = io, shape, span
        mixed = shape.mode == "mixed"
        state = self.struct = ffi.new("struct tq_stream *")
        state.data_stride = (-(-shape.size // PAGE) + mixed) * PAGE
        state.list_stride = list_bytes(shape.size, sgl=sgl)
        data = self.data = allocate(shape.depth * state.data_stride)
        self._data = NativeRegion(data)
        self._lists = NativeRegion(allocate(shape.depth * state.list_stride))
        self._slots = ffi.new("struct tq_slot[]", shape.depth)
        self._idle = ffi.new("uint32_t[]", shape.depth)
        state.shape = {
            "opcode": Opcode.WRITE if shape.writes else Opcode.READ,
            "sgl": sgl,
            "nsid": io.nsid,
            "block_size": io.block_size,
            "blocks": shape.size // io.block_size,
            "lba": span.start,
            "data": self._data.struct,
            "lists": self._lists.struct,
        }
        state.queue, state.slots, state.idle = io.queue.struct, self._slots, self._idle
        state.span_blocks, state.depth, state.random = len(span), shape.depth, shape.random
        state.verify, state.write, state.rng = write is not None, write or 0, seed % (1 << 64)
        self._seed = state.rng
        self.to_read_back: int | None = None
        if mixed:
            self._remember_writes(seed)
        elif shape.writes and write is None:
            # Some drives take a short cut for zeroes.
            pattern.fill(view(data), 0, io.block_size, pattern.new_write())
        if lib.tq_stream_init(state) != lib.TQ_DONE:
            raise ValueError(f"the memory that was allocated is too small for {shape}")

    def _remember_writes(self, seed: int) -> None:
        state, blocks = self.struct, len(self.span)
        self._table = bytearray(state.write.to_bytes(8, "little")) * blocks
        state.writes = self._writes = ffi.from_buffer("uint64_t[]", self._table)
        state.busy = self._busy = ffi.new("uint8_t[]", blocks)
        # A write's number is its command's number plus this, so a replay writes the same bytes.
        state.write = (seed % (1 << 22) | 1 << 22) << 40

    @property
    def issued(self) -> int:
        return int(self.struct.issued)

    def audit(self) -> None:
        """Make each further run one checked read: of the span if `mixed`, else of what it wrote."""
        state = self.struct
        if self.shape.mode == "mixed":
            state.audit, state.cursor, state.next.blocks = True, 0, 0
        elif not (self.shape.writes and state.verify):
            raise ValueError(f"{self.shape} has written no pattern to read back")
        elif self.to_read_back is None:
            self.io.queue.require_usable(idle=True)
            state.shape.opcode, self.to_read_back = Opcode.READ, self.issued
            lib.tq_stream_init(state)

    def prepare(self, limit: int | None) -> Histogram:
        """Reset the counters for a run of `limit` more commands, or of any number."""
        self.io.queue.require_usable(idle=True)
        state, latency = self.struct, Histogram()
        state.latency, state.commands, state.bytes = latency.struct, 0, 0
        if self.to_read_back is not None:  # the same seed draws the same blocks
            state.rng, state.cursor = self._seed, 0
        state.limit = _FOREVER if limit is None else state.issued + limit
        if state.outcome:
            raise QualError(f"the stream on {self.io.queue.name} has already failed")
        return latency

    def error(self, timeout: float) -> QualError | None:
        state, queue = self.struct, self.io.queue
        if state.outcome == lib.TQ_DONE:
            return None
        if state.outcome not in (lib.TQ_FAILED, lib.TQ_MISMATCH):
            error = queue.protocol_error(state.outcome, timeout)
        else:
            entry = commands.describe(bytes(ffi.buffer(ffi.addressof(state.failed.command))))
            what = f"{entry}, command {state.failed.number} on {queue.name}"
            if state.outcome == lib.TQ_FAILED:
                error = NvmeError(what, queue.struct.last.status >> 1)
            else:
                mismatch = pattern.Mismatch.parse(state.mismatch, self.io.block_size)
                error = pattern.CorruptionError(what, mismatch)
        queue.retire("a workload failed on it")
        return error


def _validate(io: BlockIo, shape: Shape, span: range, write: int | None) -> None:
    blocks, rest = divmod(shape.size, io.block_size)
    if shape.mode not in MODES:
        raise ValueError(f"{shape.mode!r} is not one of {', '.join(MODES)}")
    if rest or not 1 <= blocks <= io.max_blocks:
        raise ValueError(f"{shape}: a command moves 1 to {io.max_blocks} x {io.block_size} bytes")
    if not 1 <= shape.depth <= io.queue.capacity:
        raise ValueError(f"{shape}: {io.queue.name} holds 1 to {io.queue.capacity} commands")
    if span.step != 1 or span.start < 0 or len(span) < blocks:
        raise ValueError(f"{shape}: {span} is not a run of at least {blocks} blocks")
    if shape.mode == "mixed" and write is None:
        raise ValueError("a mixed stream must be told which write its span holds")


class Lane(NamedTuple):
    """The streams that one thread serves, and the CPUs that it keeps to, if any."""

    streams: Sequence[Stream]
    cpus: Collection[int] = ()


def run(
    lanes: Sequence[Lane],
    seconds: float | None = None,
    *,
    warm_up: float = 0,
    count: int | None = None,
    nap: float = 0,
) -> list[Sample]:
    """Run all lanes together and return a sample for each stream, in order.

    With `seconds`, only what completes in that time after `warm_up` counts. Without, each stream
    issues `count` commands, or enough to cover its span once. A thread with nothing to do spins,
    or sleeps for `nap` seconds, which helps where the controller is emulated on the same CPUs.
    The first failure stops every stream and is raised.
    """
    streams = [stream for lane in lanes for stream in lane.streams]
    if not streams or len({id(stream.io.queue) for stream in streams}) < len(streams):
        raise ValueError("a run needs streams, each on a queue of its own")
    latencies = [stream.prepare(_limit(stream, seconds, count)) for stream in streams]
    timeout = max(stream.io.queue.timeout for stream in streams)
    schedule = ffi.new("struct tq_schedule *")
    schedule.timeout_ns, schedule.nap_ns = int(timeout * 1e9), int(nap * 1e9)

    def begin() -> None:
        schedule.count_from = lib.tq_now() + int(warm_up * 1e9)
        schedule.until = _FOREVER if seconds is None else schedule.count_from + int(seconds * 1e9)

    _in_threads(lanes, schedule, threading.Barrier(len(lanes), begin, timeout + 60))
    traffic.add(sum(stream.struct.bytes for stream in streams))
    for error in [stream.error(timeout) for stream in streams]:
        if error:
            raise error
    elapsed = (max(stream.struct.finished_at for stream in streams) - schedule.count_from) / 1e9
    return [
        Sample(stream.struct.commands, stream.struct.bytes, seconds or elapsed, latency)
        for stream, latency in zip(streams, latencies, strict=True)
    ]


def _limit(stream: Stream, seconds: float | None, count: int | None) -> int | None:
    if stream.to_read_back is not None:
        return stream.to_read_back
    if seconds is None and count is None and not stream.struct.audit:
        return len(stream.span) * stream.io.block_size // stream.shape.size
    return count


def _in_threads(lanes: Sequence[Lane], schedule: Any, start: threading.Barrier) -> None:
    # An interrupt can leave Thread.start, Thread.join and Event.wait wrong about a live thread, so
    # the threads keep count themselves.
    begun: list[Lane] = []
    ended: list[Lane] = []
    errors: list[Exception] = []
    news: SimpleQueue[None] = SimpleQueue()

    def serve(lane: Lane) -> None:
        begun.append(lane)
        try:
            if lane.cpus:
                os.sched_setaffinity(0, lane.cpus)
            structs = [stream.struct for stream in lane.streams]
            start.wait()
            lib.tq_run(structs, len(structs), schedule)
        except Exception as error:
            errors.append(error)
            start.abort()
        finally:
            ended.append(lane)
            news.put(None)

    def await_end(of: Sequence[Lane]) -> None:
        """The C loop has the deadline. A signal just before a wait is seen only after it."""
        while len(ended) < len(of):
            with suppress(Empty):
                news.get(timeout=0.25)

    try:
        for lane in lanes:
            threading.Thread(target=serve, args=(lane,), daemon=True).start()
        await_end(lanes)
    finally:
        schedule.stop = 1
        start.abort()  # a thread that has not yet begun sends nothing
        await_end(begun)
    if errors:
        raise errors[0]
