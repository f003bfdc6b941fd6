"""Reads a store's records into memory, directly or through the staging arena."""

import os
import threading
import time
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from tutti_native.accel import Accelerator, Buffer
from tutti_native.accel.streams import WAIT_SECONDS
from tutti_native.errors import DeadlineError, QualError
from tutti_native.gds.arena import Arena, BusyError, Lease
from tutti_native.gds.engines import (
    CopyEngine,
    DirectEngine,
    Engine,
    FileRef,
    Files,
    Item,
    Job,
    is_device,
)
from tutti_native.gds.store import Location, Store
from tutti_native.resource import Resource

SWITCH = "UMBP_ENABLE_GDS"
_ON = ("1", "true", "TRUE", "on", "ON")
_BACK_OFF_SECONDS = 0.002


class Route(Enum):
    """The engine's choice. What the library did with a FILE read is a matter for the proof."""

    LEASE = "lease"
    FILE = "file"
    STAGED = "staged"


class MissError(QualError):
    """The store has no such key."""


class Range(NamedTuple):
    offset: int  # in the value
    size: int
    destination_offset: int = 0


class Request(NamedTuple):
    key: str
    destination: Buffer
    ranges: Sequence[Range] | None = None  # None: the whole value


class Outcome(NamedTuple):
    route: Route | None
    error: QualError | None = None


class _Resolved(NamedTuple):
    route: Route
    source: Lease | FileRef
    destination: Buffer
    ranges: Sequence[Range]


class Reader(Resource):
    """`direct` switches the direct path on or off; by default $UMBP_ENABLE_GDS does, once.

    Each of `libraries` gets an engine, and a file goes to the first that accepts it.
    """

    def __init__(
        self,
        accel: Accelerator,
        store: Store,
        arena: Arena,
        *libraries: Files,
        direct: bool | None = None,
    ) -> None:
        self.direct = os.environ.get(SWITCH) in _ON if direct is None else direct
        self._store, self._arena = store, arena
        self.engines: list[Engine] = [CopyEngine(accel)]
        self.engines += [DirectEngine(accel, files) for files in libraries if self.direct]
        self._files: dict[int, FileRef] = {}  # an invalid one marks an fd that was refused
        self._lock = threading.Lock()
        store.before_clearing.append(self._forget)

    def exists(self, key: str) -> bool:
        return self._store.locate(key) is not None

    def fetch(self, key: str) -> bytes:
        """The value, for a remote reader, who can use neither our fds nor our GPU."""
        with self._store.reading():
            _, lease = self._resolve(key, self._locate(key), wants_file=False)
            assert isinstance(lease, Lease)
            try:
                self._arena.fill(lease)
                return lease.pages.read()
            finally:
                self._arena.release(lease)

    def read(self, requests: Sequence[Request]) -> list[Outcome]:
        """One outcome for each request. Those with a BusyError can be tried again."""
        job = Job(self.engines)
        leases: list[Lease] = []
        with self._store.reading():
            try:
                resolved = [self._prepare(request, leases) for request in requests]
                if len(leases) > 1:
                    self._arena.read_ahead(leases)
                outcomes = [self._start(job, *each) for each in enumerate(resolved)]
            finally:
                # If this wait runs out, a copy may still be reading its slot, which stays taken.
                failures = job.wait()
                for lease in leases:
                    self._arena.release(lease)
        for item, error in failures:
            outcomes[item.tag] = Outcome(outcomes[item.tag].route, error)
        return outcomes

    def read_all(self, requests: Sequence[Request], timeout: float = WAIT_SECONDS) -> list[Route]:
        """As `read`, but backs off while the arena is busy, and raises any other failure."""
        deadline = time.monotonic() + timeout
        routes: dict[int, Route] = {}
        while waiting := [at for at in range(len(requests)) if at not in routes]:
            outcomes = self.read([requests[at] for at in waiting])
            for at, (route, error) in zip(waiting, outcomes, strict=True):
                if error and not isinstance(error, BusyError):
                    raise error
                if route:
                    routes[at] = route
            if len(routes) < len(requests):
                if time.monotonic() > deadline:
                    raise DeadlineError(f"gave up after {timeout:g} s waiting for a staging slot")
                time.sleep(_BACK_OFF_SECONDS)
        return [routes[at] for at in range(len(requests))]

    def _prepare(self, request: Request, leases: list[Lease]) -> _Resolved | QualError:
        key, destination, ranges = request
        try:
            location = self._locate(key)
            ranges = [Range(0, location.size)] if ranges is None else ranges
            for offset, size, _ in ranges:
                if min(offset, size) < 0 or offset + size > location.size:
                    raise QualError(
                        f"{key!r} has {location.size} bytes, so not {size} at offset {offset}"
                    )
            route, found = self._resolve(key, location, wants_file=is_device(destination))
        except QualError as error:
            return error
        if isinstance(found, Lease):
            leases.append(found)
        return _Resolved(route, found, destination, ranges)

    def _start(self, job: Job, tag: int, resolved: _Resolved | QualError) -> Outcome:
        if isinstance(resolved, QualError):
            return Outcome(None, resolved)
        route, found, destination, ranges = resolved
        if isinstance(found, Lease):
            try:
                self._arena.fill(found)
            except QualError as error:
                return Outcome(None, error)
        source = found.slot if isinstance(found, Lease) else found
        job.submit([Item(source, destination, size, at, to, tag) for at, size, to in ranges])
        return Outcome(route)

    def _locate(self, key: str) -> Location:
        if not (location := self._store.locate(key)):
            raise MissError(f"the store has no {key!r}")
        return location

    def _resolve(
        self, key: str, location: Location, *, wants_file: bool
    ) -> tuple[Route, Lease | FileRef]:
        self._store.touch(key)
        if lease := self._arena.hit(location, wait=False):
            return Route.LEASE, lease
        if wants_file and self.direct and location.is_direct:
            file = self._register(location.fd)
            if file.valid:
                ref = file._replace(offset=location.offset, padded_size=location.padded_size)
                return Route.FILE, ref
        return Route.STAGED, self._arena.stage(location, wait=False)

    def _register(self, fd: int) -> FileRef:
        with self._lock:
            if fd not in self._files:
                offers = (engine.register_file(fd, 0, 0) for engine in self.engines)
                self._files[fd] = next((ref for ref in offers if ref.valid), FileRef())
            return self._files[fd]

    def _forget(self) -> None:
        with self._lock:
            while self._files:
                _, ref = self._files.popitem()
                for engine in self.engines:
                    engine.release(ref)
        self._arena.revoke()

    def close(self) -> None:
        if self._forget in self._store.before_clearing:
            self._store.before_clearing.remove(self._forget)
            self._forget()
            for engine in self.engines:
                engine.close()
