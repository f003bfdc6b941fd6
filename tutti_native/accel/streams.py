"""Streams and events. Their waits poll, so that each has a deadline."""

import time
from typing import TYPE_CHECKING, Any

from tutti_native.accel._accel import ffi
from tutti_native.accel.runtime import address_of, pointer
from tutti_native.resource import Resource
from tutti_native.waiting import wait_until

if TYPE_CHECKING:
    from tutti_native.accel.accelerator import Accelerator
    from tutti_native.accel.memory import Buffer

WAIT_SECONDS = 120.0
# Most waits are over within this, sooner than a sleep would notice.
_SPIN_SECONDS = 0.002


class _Handle(Resource):
    """What a stream and an event have in common."""

    _kind: str

    def __init__(self, accel: "Accelerator", handle: Any) -> None:
        self._accel, self._handle = accel, handle
        accel.own(self)

    @property
    def handle(self) -> Any:
        """The vendor's handle, as a `void *`."""
        if self._handle is None:
            raise ValueError(f"the {self._kind.lower()} is closed")
        return self._handle

    @property
    def address(self) -> int:
        return address_of(self.handle)

    def done(self) -> bool:
        """Whether the work is over. Raises AccelError if it failed."""
        query, runtime = f"{self._kind}Query", self._accel.runtime
        code = self._accel.status(query, self.handle)
        if code and code == runtime.constants["ErrorNotReady"]:
            return False
        runtime.check(query, code)
        return True

    def synchronize(self, timeout: float = WAIT_SECONDS, what: str = "") -> None:
        """Wait for the work. `what` names it in the DeadlineError."""
        spin_until = time.monotonic() + _SPIN_SECONDS
        while time.monotonic() < spin_until:
            if self.done():
                return
        wait_until(self.done, timeout, f"{what or self._kind.lower()} on {self._accel}")

    def close(self) -> None:
        if self._handle is not None:
            handle, self._handle = self._handle, None
            self._accel.disown(self)
            self._accel.call(f"{self._kind}Destroy", handle)


class Event(_Handle):
    """A point in a stream."""

    _kind = "Event"

    def seconds_since(self, start: "Event") -> float:
        """The device's time between two events that are both done."""
        milliseconds = ffi.new("float *")
        self._accel.call("EventElapsedTime", milliseconds, start.handle, self.handle)
        return float(milliseconds[0]) / 1000


class Stream(_Handle):
    """A non-blocking stream: its work runs in order, and independently of other streams'."""

    _kind = "Stream"

    def record(self, event: Event | None = None) -> Event:
        """Mark this point, with a new timing event unless one is given."""
        event = event or self._accel.event()
        self._accel.call("EventRecord", event.handle, self.handle)
        return event

    def wait(self, event: Event) -> None:
        """Hold back later work until the event is done."""
        self._accel.call("StreamWaitEvent", self.handle, event.handle, 0)

    def copy(self, to: "Buffer", source: "Buffer") -> None:
        """Queue a copy of all of `source` to the start of `to`."""
        to = to.part(0, source.size)
        ends = [end.host_address or end.address for end in (to, source)]
        self.copy_raw(ends[0], ends[1], source.size)

    def copy_raw(self, to: int, source: int, size: int) -> None:
        """Queue a copy between any two addresses."""
        kind = self._accel.runtime.constants["MemcpyDefault"]
        self._accel.call("MemcpyAsync", pointer(to), pointer(source), size, kind, self.handle)

    def fill(self, buffer: "Buffer", byte: int = 0) -> None:
        self._accel.call("MemsetAsync", pointer(buffer.address), byte, buffer.size, self.handle)
