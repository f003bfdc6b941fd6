"""One thread's way to the storage and to the GPU, and running such threads under a deadline."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from tutti_native import numa
from tutti_native.accel import Accelerator
from tutti_native.accel.streams import WAIT_SECONDS
from tutti_native.errors import DeadlineError, SetupError
from tutti_native.gds._gds import ffi, lib
from tutti_native.gds.library import Driver
from tutti_native.gds.queued import queued_count
from tutti_native.gds.results import Cause, GdsError, code_error, errno_error, require_count
from tutti_native.nvme import pattern
from tutti_native.nvme.metrics import Histogram

_RUNTIME_CALLS = {
    "copy": "MemcpyAsync",
    "record": "EventRecord",
    "query": "EventQuery",
    "launch": "ModuleLaunchKernel",
}
# What a transfer that never ended may still use.
_abandoned: list[object] = []


def host_memory(size: int, accel: Accelerator | None, stack: ExitStack) -> int:
    """The address of memory on the calling thread's node, pinned if there is a GPU."""
    memory = stack.enter_context(numa.huge_memory(size))
    pattern.poison(memory)
    with ffi.from_buffer(memory) as data:
        address = int(ffi.cast("uintptr_t", data))
    address += -address % numa.HUGE_PAGE
    if accel:
        stack.enter_context(accel.register(address, size))
    return address


class Lane:
    """`driver` makes the calls, or else the kernel. `stack` receives what must be released."""

    def __init__(
        self,
        stack: ExitStack,
        accel: Accelerator | None,
        driver: Driver | None,
        call: str = "plain",
        depth: int = 1,
    ) -> None:
        self.accel, self._driver, self._stack = accel, driver, stack
        self.struct = ffi.new("struct tl_lane *", {"timeout_ns": int(WAIT_SECONDS * 1e9)})
        self.idle = threading.Event()
        self.idle.set()
        self.reset()
        if accel:
            self._use_gpu(accel)
        if driver:
            self._use_library(driver, call, depth)
        elif call == "batch":
            if number := lib.tl_open_aio(self.struct, depth):
                raise SetupError(
                    f"the kernel refuses asynchronous I/O: {os.strerror(number)}. "
                    "Raise fs.aio-max-nr, or ask for plain calls."
                )
            stack.callback(lib.tl_close_aio, self.struct)
            self.struct.way = lib.TL_AIO

    def _use_gpu(self, accel: Accelerator) -> None:
        lane, constants = self.struct, accel.runtime.constants
        for field, call in _RUNTIME_CALLS.items():
            kind = ffi.typeof(getattr(lane, field))
            setattr(lane, field, ffi.cast(kind, accel.runtime.address(call)))
        lane.to_device = constants["MemcpyHostToDevice"]
        lane.to_host = constants["MemcpyDeviceToHost"]
        lane.not_ready = constants["ErrorNotReady"]
        lane.stream = self._stack.enter_context(accel.stream()).handle
        lane.event = self.new_event()

    def new_event(self) -> Any:
        if not self.accel:
            return ffi.NULL
        return self._stack.enter_context(self.accel.event(timing=False)).handle

    def _use_library(self, driver: Driver, call: str, depth: int) -> None:
        lane, library = self.struct, driver.library

        def like(field: Any, name: str) -> Any:
            return ffi.cast(ffi.typeof(field), library.function(name))

        if call == "plain":
            lane.way = lib.TL_PLAIN
            lane.plain = [like(lane.plain[0], name) for name in ("Read", "Write")]
        elif call == "batch":
            library.require("batches")
            lane.way = lib.TL_BATCH
            lane.submit = like(lane.submit, "BatchIOSubmit")
            lane.poll = like(lane.poll, "BatchIOGetStatus")
            library.call("BatchIOSetUp", ffi.addressof(lane, "batch"), depth)
            self._stack.callback(library.function("BatchIODestroy"), lane.batch)
        else:
            library.require("streams")
            lane.way = lib.TL_STREAM
            lane.queue = [like(lane.queue[0], name) for name in ("ReadAsync", "WriteAsync")]
            library.call("StreamRegister", lane.stream, library.flavour.stream_flags)
            self._stack.callback(library.call, "StreamDeregister", lane.stream)

    def reset(self) -> None:
        """Start the latencies of reads and of writes afresh."""
        self.latencies = Histogram(), Histogram()
        self.struct.latency = [ffi.cast("void *", each.struct) for each in self.latencies]

    @property
    def is_stuck(self) -> bool:
        lane = self.struct
        return not self.idle.is_set() or lane.failure >= lib.TL_COOKIE or lane.unfinished > 0

    def abandon(self) -> None:
        """Its accelerator and its driver would otherwise release all that it uses."""
        for owner in (self.accel, self._driver):
            if owner:
                owner.abandon()

    def wait(self, timeout: float) -> None:
        """For as long as transfers keep ending. The loop's own waits end first, and say more."""
        done = self.struct.done
        while not self.idle.wait(1.1 * timeout):
            if done == (done := self.struct.done):
                raise DeadlineError(f"gave up after {timeout:g} s waiting for a read or write")

    def check(self, what: str) -> None:
        """Raise what the lane met, other than wrong data."""
        lane = self.struct
        call, code = ffi.string(lane.call).decode() if lane.call else "", lane.error.code
        if lane.failure == lib.TL_TRANSFER:
            self._check_transfer(what)
        elif lane.failure == lib.TL_SYSTEM:
            raise errno_error(f"{what}: {call}", code)
        elif lane.failure == lib.TL_GPU and self.accel:
            self.accel.runtime.check(call, code)
        elif lane.failure == lib.TL_LIBRARY and self._driver:
            library = self._driver.library
            call = f"{what}: {library.symbol(call)}"
            raise code_error(library.flavour, call, code, lane.error.driver_code)
        elif lane.failure == lib.TL_COOKIE:
            text = "it is the cookie of no transfer under way"
            raise GdsError(f"{what}: polling a batch", Cause.UNDOCUMENTED, code, text)
        elif lane.failure == lib.TL_LATE:
            raise DeadlineError(f"{what}: gave up after {WAIT_SECONDS:g} s waiting for {call}")

    def _check_transfer(self, what: str) -> None:
        failed, driver = self.struct.failed, self._driver
        verb = "write" if failed.writes else "read"
        what = f"{what}: the {verb} of {failed.size} bytes at {failed.offset}"
        if driver and self.struct.way != lib.TL_PLAIN:
            queued_count(driver, what, failed.result, failed.state)
        elif driver:
            driver.library.count(what, failed.result, failed.number)
        elif failed.result < 0:
            raise errno_error(what, failed.number)
        require_count(what, failed.result, failed.size)


Work = tuple[Lane, set[int], Callable[[Any], None]]


def release(stack: ExitStack, lanes: Sequence[Lane], *in_use: object) -> None:
    """Close `stack`, unless a transfer may still be using what it holds."""
    for lane in (each for each in lanes if each.is_stuck):
        lane.abandon()
        _abandoned.append((stack.pop_all(), lanes, in_use))
    stack.close()


def run_lanes(work: Sequence[Work], patience: float = 0) -> None:
    """Call each function with a stop flag, all at once, on a thread that stays on its CPUs.

    A lane may go for `patience` seconds longer than usual without a transfer.
    """
    stop, gate = ffi.new("int *"), threading.Barrier(len(work) + 1, timeout=WAIT_SECONDS)
    errors: list[Exception] = []

    def serve(lane: Lane, cpus: set[int], function: Callable[[Any], None]) -> None:
        try:
            os.sched_setaffinity(0, cpus)
            if lane.accel:
                lane.accel.activate()
            lane.idle.clear()
            gate.wait()
            function(stop)
        except Exception as error:
            errors.append(error)
            gate.abort()
        finally:
            lane.idle.set()

    try:
        for each in work:
            threading.Thread(target=serve, args=each, daemon=True).start()
        with suppress(threading.BrokenBarrierError):
            gate.wait()
        for lane, _, _ in work:
            lane.wait(WAIT_SECONDS + patience)
    except BaseException as error:
        stop[0] = 1
        gate.abort()
        for lane, _, _ in work:
            lane.idle.wait(0 if isinstance(error, DeadlineError) else WAIT_SECONDS)
        raise
    if errors:
        raise errors[0]
