"""One queue pair, driven from the CPU."""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from tutti_native.errors import DeadlineError, QualError
from tutti_native.nvme import commands
from tutti_native.nvme._nvme import ffi, lib
from tutti_native.nvme.status import NvmeError

TIMEOUT = 30.0

_CQE = struct.Struct("<I4xHHHH")
_ARRIVAL = struct.Struct("<16si")  # struct tq_completion


class NoCompletionError(DeadlineError):
    """A command was submitted, and no completion came."""


class QueueError(QualError):
    """The controller broke the queue protocol, or the queue can no longer be used."""


class Completion(NamedTuple):
    cid: int
    status: int  # without the phase bit
    sq_head: int
    sqid: int
    dw0: int


def _completion(entry: bytes) -> Completion:
    dw0, sq_head, sqid, cid, status = _CQE.unpack(entry)
    return Completion(cid, status >> 1, sq_head, sqid, dw0)


class QueuePair:
    """Drives a new queue pair whose CQ is zeroed. It owns no memory, and serves one thread.

    The rings and doorbells are plain addresses that the CPU can reach, wherever they lie. Each
    completion must match a command in flight and, unless it is 0, `qid`. A wait fails after
    `timeout` seconds with no completion; the commands then stay in flight, and `reap` may be
    tried again. Delete the queue before freeing memory that such commands point to.
    """

    def __init__(
        self,
        *,
        sq: int,
        cq: int,
        sq_doorbell: int,
        cq_doorbell: int,
        depth: int,
        qid: int = 0,
        timeout: float = TIMEOUT,
        name: str = "",
    ) -> None:
        if not 2 <= depth <= 65536:
            raise ValueError(f"a queue has 2 to 65536 entries, not {depth}")
        self.depth, self.qid, self.timeout = depth, qid, timeout
        self.name = name or f"queue {qid}"
        self._unusable = ""
        self._cids, self._tags = ffi.new("uint16_t[]", depth), ffi.new("int32_t[]", depth)
        self.struct = ffi.new("struct tq_queue *", (sq, cq, sq_doorbell, cq_doorbell, depth, qid))
        self.struct.free_cids, self.struct.tags = self._cids, self._tags
        lib.tq_queue_init(self.struct)

    @property
    def capacity(self) -> int:
        return self.depth - 1

    @property
    def in_flight(self) -> int:
        return int(self.struct.in_flight)

    @property
    def phase(self) -> int:
        """The phase that the next completion must have: 1 at first, flipping at each wrap."""
        return int(self.struct.phase)

    def retire(self, reason: str) -> None:
        """Refuse all further use, for instance because the rings are about to be freed."""
        self._unusable = self._unusable or reason

    def require_usable(self, *, idle: bool = False) -> None:
        if self._unusable:
            raise QueueError(f"{self.name} cannot be used: {self._unusable}")
        if idle and self.in_flight:
            raise QueueError(f"{self.name} still has {self.in_flight} command(s) in flight")

    def submit(self, entries: Sequence[bytes]) -> list[int]:
        """Queue the commands, ring once, and return their ids without waiting."""
        if len(entries) > self.capacity - self.in_flight:
            raise ValueError(f"{self.name} has room for {self.capacity - self.in_flight} commands")
        sent, _ = self._run(entries, 0, self.capacity, None)
        return [entry.cid for entry in sent]

    def reap(self, count: int | None = None, timeout: float | None = None) -> list[Completion]:
        """Wait for `count` completions, or all, in order of arrival. Statuses are not judged."""
        count = self.in_flight if count is None else count
        if not 0 <= count <= self.in_flight:
            raise ValueError(f"{self.name} has {self.in_flight} command(s) in flight, not {count}")
        _, arrived = self._run((), count, 0, timeout)
        return [_completion(entry) for entry, _ in arrived]

    def execute(
        self,
        entries: Sequence[bytes],
        *,
        window: int | None = None,
        check: bool = True,
        timeout: float | None = None,
    ) -> list[Completion]:
        """Run any number of commands, `window` at a time. Completions are in the commands' order.

        With `check`, the first failed command raises NvmeError once all have completed.
        """
        self.require_usable(idle=True)
        window = self.capacity if window is None else min(window, self.capacity)
        if window < 1:
            raise ValueError(f"at least one command must be in flight, not {window}")
        _, arrived = self._run(entries, len(entries), window, timeout)
        by_tag = {tag: entry for entry, tag in arrived}
        completions = [_completion(by_tag[tag]) for tag in range(len(entries))]
        for entry, completion in zip(entries, completions, strict=True):
            if check and completion.status:
                raise NvmeError(f"{commands.describe(entry)} on {self.name}", completion.status)
        return completions

    def _run(
        self, entries: Sequence[bytes], wanted: int, window: int, timeout: float | None
    ) -> tuple[Any, list[tuple[bytes, int]]]:
        self.require_usable()
        if set(map(len, entries)) - {64}:
            raise ValueError("a command has 64 bytes")
        timeout = self.timeout if timeout is None else timeout
        sent = ffi.from_buffer("struct tq_command[]", bytearray().join(entries))
        arrived = ffi.new("struct tq_completion[]", wanted)
        batch = ffi.new("struct tq_batch *", (sent, arrived, len(entries), wanted, window))
        batch.timeout_ns = int(timeout * 1e9)
        while (outcome := lib.tq_execute(self.struct, batch)) == lib.TQ_AGAIN:
            pass
        if outcome != lib.TQ_DONE:
            raise self.protocol_error(outcome, timeout)
        return sent, list(_ARRIVAL.iter_unpack(ffi.buffer(arrived)))

    def protocol_error(self, outcome: int, timeout: float) -> QualError:
        """Words for the engine's TQ_TIMEOUT and TQ_UNEXPECTED."""
        state = self.struct
        if outcome == lib.TQ_TIMEOUT:
            return NoCompletionError(
                f"gave up after {timeout:g} s waiting for {self.in_flight} command(s) on "
                f"{self.name} (SQ tail {state.sq_tail}, CQ head {state.cq_head}, phase "
                f"{state.phase}). Look in the kernel log for a reset or an IOMMU fault. A module "
                "that turns on shadow doorbells also starves user queues."
            )
        last = _completion(ffi.buffer(ffi.addressof(state.last))[:])
        cause = f"CQ entry {state.cq_head} matches no command in flight: {last}"
        self.retire(cause)
        return QueueError(f"{self.name}: {cause}")
