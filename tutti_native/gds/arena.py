"""The staging arena: a fixed number of pinned slots, each leased to one record."""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from tutti_native.accel import Accelerator, Buffer
from tutti_native.accel.streams import WAIT_SECONDS
from tutti_native.errors import DeadlineError, QualError
from tutti_native.gds.flavours import ALIGNMENT
from tutti_native.gds.results import errno_error, require_count
from tutti_native.gds.store import Location
from tutti_native.resource import Resource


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

    @property
    def pages(self) -> Buffer:
        return self.slot.part(0, self.location.size)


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

    @property
    def leased(self) -> int:
        with self._lock:
            self._sweep()
            return self.slots - len(self._free)

    def hit(self, location: Location) -> Lease | None:
        """The record's live lease, renewed. Give it back with `release`."""
        with self._lock:
            lease = self._share(location)
        return lease and self._await_fill(lease)

    def stage(self, location: Location) -> Lease:
        """Read the record into a slot, unless another reader just has. Raises BusyError."""
        if location.padded_size > self.slot_size:
            raise QualError(
                f"a value of {location.size} bytes does not fit a slot of {self.slot_size}. "
                "Give the arena larger slots."
            )
        with self._lock:
            shared = self._share(location)
            lease = shared or self._grant(location)
        if not shared:
            self._fill(lease)
        return self._await_fill(lease)

    def release(self, lease: Lease) -> None:
        """The copy is over. The slot stays taken until the lease ends."""
        with self._lock:
            lease.users -= 1

    def revoke(self) -> None:
        """End every lease now."""
        with self._lock:
            for lease in self._leases.values():
                lease.expires = float("-inf")
            self._sweep()

    def _share(self, location: Location) -> Lease | None:
        lease, now = self._leases.get(location.serial), self._clock()
        if lease and not lease.users and (lease.error or lease.expires <= now):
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
        lease.filling.acquire()
        return lease

    def _sweep(self) -> None:
        now = self._clock()
        for serial, lease in list(self._leases.items()):
            if not lease.users and (lease.error or lease.expires <= now):
                self._free.append(self._leases.pop(serial).slot)

    def _fill(self, lease: Lease) -> None:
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

    def _await_fill(self, lease: Lease) -> Lease:
        if not lease.filling.acquire(timeout=WAIT_SECONDS):
            self.release(lease)
            raise DeadlineError(f"gave up after {WAIT_SECONDS:g} s waiting for a staged read")
        lease.filling.release()
        if lease.error:
            self.release(lease)
            raise lease.error
        return lease

    def close(self) -> None:
        self._memory.close()
