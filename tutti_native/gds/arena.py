"""The staging arena: a fixed number of pinned slots, each leased to one record."""

import os
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from tutti_native.accel import Accelerator, Buffer
from tutti_native.accel.streams import WAIT_SECONDS
from tutti_native.errors import DeadlineError, QualError
from tutti_native.gds.flavours import ALIGNMENT
from tutti_native.gds.results import errno_error, require_count
from tutti_native.gds.store import Location
from tutti_native.resource import Resource

_READ_AHEAD_THREADS = 4
# Handing a smaller read to another thread costs about what it saves.
READ_AHEAD_BYTES = 256 << 10


class BusyError(QualError):
    """Every slot is leased. The caller backs off."""


@dataclass(eq=False)
class Lease:
    slot: Buffer
    location: Location
    expires: float = 0
    # A copy that outlasts the lease must not see its slot refilled.
    users: int = 1
    error: BaseException | None = None
    filling: "threading.Lock" = field(default_factory=threading.Lock)
    begun: bool = False

    @property
    def pages(self) -> Buffer:
        return self.slot.part(0, self.location.size)

    def is_over(self, now: float) -> bool:
        in_use = self.users or self.filling.locked()
        return not in_use and (self.error is not None or self.expires <= now)


class Arena(Resource):
    """A slot stays with its record for `lease_seconds` after the last hit."""

    def __init__(
        self,
        accel: Accelerator,
        slots: int = 64,
        slot_size: int = 2 << 20,
        lease_seconds: float = 0.5,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        if slots < 1 or slot_size < 1 or slot_size % ALIGNMENT:
            raise ValueError(f"an arena needs slots of whole pages, not {slots} of {slot_size}")
        self.slots, self.slot_size = slots, slot_size
        self.lease_seconds, self._clock = lease_seconds, clock
        self._memory = accel.pinned(slots * slot_size, ALIGNMENT)
        self._free = [self._memory.part(at * slot_size, slot_size) for at in range(slots)]
        self._leases: dict[int, Lease] = {}
        self._lock = threading.Lock()
        self._readers = ThreadPoolExecutor(_READ_AHEAD_THREADS, "read-ahead")

    @property
    def leased(self) -> int:
        with self._lock:
            self._sweep()
            return self.slots - len(self._free)

    def hit(self, location: Location, *, wait: bool = True) -> Lease | None:
        """The record's live lease, renewed. Give it back with `release`."""
        with self._lock:
            lease = self._share(location)
        return self._filled(lease) if lease and wait else lease

    def stage(self, location: Location, *, wait: bool = True) -> Lease:
        """Read the record into a slot, unless another reader just has. Raises BusyError.

        With `wait` off, here and in `hit`, the slot is good only after `fill`.
        """
        if location.padded_size > self.slot_size:
            raise QualError(
                f"a value of {location.size} bytes does not fit a slot of {self.slot_size}. "
                "Give the arena larger slots."
            )
        with self._lock:
            lease = self._share(location) or self._grant(location)
        return self._filled(lease) if wait else lease

    def read_ahead(self, leases: Iterable[Lease]) -> None:
        """Start the large reads together, so that the drive does not idle between them."""
        for lease in leases:
            if not lease.begun and lease.location.size >= READ_AHEAD_BYTES:
                with suppress(RuntimeError):  # no thread is to be had, so `fill` will read it
                    self._readers.submit(self._read, lease)

    def fill(self, lease: Lease) -> None:
        """Return once the slot holds its record, or raise what the read met."""
        self._read(lease)
        _await_read(lease)
        if lease.error:
            raise lease.error

    def release(self, lease: Lease) -> None:
        """The copy is over. The slot stays taken until the lease ends."""
        with self._lock:
            lease.users -= 1

    def revoke(self) -> None:
        """End every lease now. No read that its callers gave up on runs after this."""
        with self._lock:
            abandoned = [lease for lease in self._leases.values() if not lease.users]
        for lease in abandoned:
            _await_read(lease)
        with self._lock:
            for lease in self._leases.values():
                lease.expires = float("-inf")
            self._sweep()

    def _share(self, location: Location) -> Lease | None:
        lease, now = self._leases.get(location.serial), self._clock()
        if lease and lease.is_over(now):
            self._free.append(self._leases.pop(location.serial).slot)
            return None
        if lease:
            lease.users += 1
            lease.expires = now + self.lease_seconds
        return lease

    def _grant(self, location: Location) -> Lease:
        if not self._free:
            self._sweep()
        if not self._free:
            raise BusyError(f"all {self.slots} staging slots are leased")
        lease = self._leases[location.serial] = Lease(self._free.pop(), location)
        return lease

    def _sweep(self) -> None:
        now = self._clock()
        for serial, lease in list(self._leases.items()):
            if lease.is_over(now):
                self._free.append(self._leases.pop(serial).slot)

    def _read(self, lease: Lease) -> None:
        """The first thread to come does it, unless no one wants the record any more."""
        with self._lock:
            if lease.begun or not lease.users:
                return
            lease.begun = True
            lease.filling.acquire()
        fd, offset, size, padded_size, *_ = lease.location
        what = f"the staged read of {size} bytes at {offset}"
        try:
            moved = os.preadv(fd, [lease.slot.view[:padded_size]], offset)
            require_count(what, min(moved, size), size)  # the padding need not exist
            lease.expires = self._clock() + self.lease_seconds
        except OSError as error:
            lease.error = errno_error(what, error.errno or 0)
        except BaseException as error:
            lease.error = error
        finally:
            lease.filling.release()

    def _filled(self, lease: Lease) -> Lease:
        try:
            self.fill(lease)
        except BaseException:
            self.release(lease)
            raise
        return lease

    def close(self) -> None:
        """The memory stays if a read into it does not end."""
        self._readers.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            leases = list(self._leases.values())
            for lease in leases:
                if not lease.begun:
                    lease.begun, lease.error = True, ValueError("the arena is closed")
        for lease in leases:
            _await_read(lease)
        self._memory.close()


def _await_read(lease: Lease) -> None:
    if not lease.filling.acquire(timeout=WAIT_SECONDS):
        raise DeadlineError(f"gave up after {WAIT_SECONDS:g} s waiting for a staged read")
    lease.filling.release()
