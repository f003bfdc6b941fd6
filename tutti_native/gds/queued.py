"""Transfers that end later: batches, and calls on a stream."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from tutti_native.accel import Buffer, Stream
from tutti_native.accel.streams import WAIT_SECONDS
from tutti_native.errors import DeadlineError
from tutti_native.gds._gds import ffi
from tutti_native.gds.library import SHADOW_BUFFER, Driver, File
from tutti_native.gds.results import Cause, GdsError, require_count
from tutti_native.resource import Resource

BATCH_MODE = 1
_POLL_NANOSECONDS = 50_000_000
# No library returns this, so a result that was never stored cannot pass for a count.
_UNSET = -(1 << 62)
# Memory that a library may still use, after a wait for it ran out.
_abandoned: list[object] = []


class State(IntEnum):
    WAITING = 1
    PENDING = 2
    INVALID = 4
    CANCELED = 8
    COMPLETE = 16
    TIMEOUT = 32
    FAILED = 64


def queued_count(driver: Driver, what: str, result: int, state: int) -> int:
    """The bytes that a queued transfer moved. Raises GdsError if it failed."""
    if result == _UNSET:
        raise GdsError(what, Cause.UNDOCUMENTED, 0, "no result was stored")
    moved = driver.library.count(what, result)
    if state != State.COMPLETE:
        name = next((each.name.lower() for each in State if each == state), "unknown")
        raise GdsError(what, Cause.LIBRARY, state, f"its state is {name}")
    return moved


@dataclass
class Transfer:
    """All of `buffer`, at `offset` in the file. Once it has ended, it holds its outcome."""

    file: File
    buffer: Buffer
    offset: int
    is_write: bool = False
    moved: int | None = None
    error: GdsError | None = None

    def __str__(self) -> str:
        verb = "write" if self.is_write else "read"
        return f"the queued {verb} of {self.buffer.size} bytes at {self.offset}"

    def require(self, count: int | None = None) -> None:
        """Raise GdsError unless it moved `count` bytes; by default, all."""
        if self.error:
            raise self.error
        if self.moved is None:
            raise ValueError(f"{self} has not been waited for")
        require_count(str(self), self.moved, self.buffer.size if count is None else count)

    def settle(self, driver: Driver, result: int, state: int = State.COMPLETE) -> None:
        try:
            self.moved = queued_count(driver, str(self), result, state)
        except GdsError as error:
            self.error = error


class Batch(Resource):
    """Room for `capacity` transfers at a time."""

    def __init__(self, driver: Driver, capacity: int) -> None:
        driver.library.require("batches")
        handle = ffi.new("void **")
        driver.library.call("BatchIOSetUp", handle, capacity)
        self._driver, self._handle, self._capacity = driver, handle[0], capacity
        self._pending: dict[int, Transfer] = {}
        self._requests: list[Any] = []
        self._cookie = 0
        self._pool = driver.bounce_pool()
        driver.own(self)

    def _call(self, call: str, *arguments: Any) -> None:
        if self._handle is None:
            raise ValueError("the batch is closed")
        self._driver.library.call(call, self._handle, *arguments)

    def room_for(self, transfers: Sequence[Transfer]) -> int:
        """How many of these, from the first, can be submitted now.

        In compatibility mode each transfer holds a bounce buffer until it is reaped, and cuFile
        waits for ever for one more: github.com/ai-dynamo/nixl/pull/2070. On either path, cuFile
        1.15 also cuts every transfer but the first short at the size of a buffer.
        """
        wanted = [*self._pending.values(), *transfers][: self._capacity]
        free, library = dict(self._pool), self._driver.library
        cut = SHADOW_BUFFER if library.version < library.flavour.cuts_batches_before else math.inf
        for index, transfer in enumerate(wanted):
            size = transfer.buffer.size
            slab = min((each for each in free if each >= size), default=max(free, default=size))
            if free:
                free[slab] -= -(-size // slab)
            if free.get(slab, 0) < 0 or (index and size > min(slab, cut)):
                return index - len(self._pending)
        return len(wanted) - len(self._pending)

    def submit(self, transfers: Sequence[Transfer]) -> None:
        room = self.room_for(transfers)
        if not 0 < len(transfers) <= room:
            raise ValueError(
                f"the batch has room and bounce buffers for {room} of these transfers now, "
                f"not {len(transfers)}. Submit `room_for` them, and wait."
            )
        requests = ffi.new("struct gds_request[]", len(transfers))
        by_cookie = dict(enumerate(transfers, self._cookie + 1))
        for request, (cookie, transfer) in zip(requests, by_cookie.items(), strict=True):
            request.mode, request.opcode, request.cookie = BATCH_MODE, transfer.is_write, cookie
            request.base, request.buffer_offset = self._driver.batch_base_of(transfer.buffer)
            request.file, request.file_offset = transfer.file.handle, transfer.offset
            request.size = transfer.buffer.size
            transfer.moved = transfer.error = None
        self._cookie += len(transfers)
        self._requests.append(requests)
        self._call("BatchIOSubmit", len(transfers), requests, 0)
        self._pending.update(by_cookie)

    def wait(self, timeout: float = WAIT_SECONDS) -> None:
        """Wait until every transfer has its outcome."""
        deadline = time.monotonic() + timeout
        while self._pending:
            self._reap()
            if self._pending and time.monotonic() > deadline:
                raise DeadlineError(
                    f"gave up after {timeout:g} s waiting for {len(self._pending)} transfers of "
                    f"a batch, among them {next(iter(self._pending.values()))}"
                )
        self._requests.clear()

    def _reap(self) -> None:
        events = ffi.new("struct gds_event[]", self._capacity)
        count = ffi.new("unsigned *", len(self._pending))
        pause = ffi.new("struct gds_timeout *", (0, _POLL_NANOSECONDS))
        self._call("BatchIOGetStatus", 1, count, events, pause)
        for event in events[0 : count[0]]:
            if event.status in (State.WAITING, State.PENDING):
                continue
            if not (transfer := self._pending.pop(event.cookie, None)):
                text = "it is the cookie of no transfer under way"
                raise GdsError("polling a batch", Cause.UNDOCUMENTED, event.cookie, text)
            transfer.settle(self._driver, event.result, event.status)

    def close(self) -> None:
        """Cancels what is still under way."""
        if self._driver.disown(self):
            try:
                if self._pending:
                    _abandoned.append(self._requests)
                    self._call("BatchIOCancel")
            finally:
                handle, self._handle = self._handle, None
                self._driver.library.function("BatchIODestroy")(handle)


class FileStream(Resource):
    """Queues transfers on an accelerator's stream, in order with its other work."""

    def __init__(self, driver: Driver, stream: Stream) -> None:
        driver.library.require("streams")
        driver.library.call("StreamRegister", stream.handle, driver.library.flavour.stream_flags)
        self._driver, self._stream = driver, stream
        # The library reads and writes each transfer's four numbers when the stream reaches it.
        self._pending: list[tuple[Transfer, Any]] = []
        driver.own(self)

    def submit(self, transfers: Sequence[Transfer]) -> None:
        library = self._driver.library
        unit = library.flavour.stream_alignment
        if any((x.buffer.address | x.buffer.size | x.offset) % unit for x in transfers):
            raise ValueError(f"on a stream, {library} takes only multiples of {unit} bytes")
        for transfer in transfers:
            base, skip = self._driver.base_of(transfer.buffer)
            cells = ffi.new("int64_t[]", [transfer.buffer.size, transfer.offset, skip, _UNSET])
            pointers = (ffi.cast("size_t *", cells), cells + 1, cells + 2, cells + 3)
            call = "WriteAsync" if transfer.is_write else "ReadAsync"
            transfer.moved = transfer.error = None
            self._pending.append((transfer, cells))
            file, stream = transfer.file.handle, self._stream.handle
            library.call(call, file, base, *pointers, stream)

    def wait(self, timeout: float = WAIT_SECONDS) -> None:
        """Wait until every transfer has its outcome."""
        try:
            self._stream.synchronize(timeout, f"{len(self._pending)} queued file transfers")
        except BaseException:
            _abandoned.append(self._pending)
            raise
        pending, self._pending = self._pending, []
        for transfer, cells in pending:
            transfer.settle(self._driver, cells[3])

    def close(self) -> None:
        if self._driver.disown(self):
            self.wait()
            self._driver.library.call("StreamDeregister", self._stream.handle)
