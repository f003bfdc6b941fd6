"""Timed passes over a store's records, each into its own place in device memory."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from tutti_native import numa, traffic
from tutti_native.accel import Accelerator, Buffer
from tutti_native.errors import QualError
from tutti_native.gds._gds import ffi, lib
from tutti_native.gds.engines import Files
from tutti_native.gds.library import Driver
from tutti_native.gds.load.lane import Lane, host_memory, release, run_lanes
from tutti_native.gds.store import Location
from tutti_native.resource import Resource


class Records(Resource):
    """One thread, which asks for `batch` records at a time. First choose how they are read."""

    def __init__(
        self, accel: Accelerator, places: Sequence[Location], device: Buffer, batch: int
    ) -> None:
        self._accel, self._places, self._device = accel, places, device
        self._cpus = numa.cpus_near(accel.bdf.sysfs) if accel.bdf else os.sched_getaffinity(0)
        self._stack, self._lanes = ExitStack(), list[Lane]()
        self._size, self._step = places[0].size, places[0].padded_size
        self._reads = ffi.new("struct tl_transfer[]", len(places))
        self._struct = struct = ffi.new("struct tl_records *")
        struct.reads, struct.count, struct.batch = self._reads, len(places), batch
        struct.size, struct.step = self._size, self._step

    def _start(self, lane: Lane, files: dict[int, Any], base: Any, skip: int = 0) -> None:
        self._lanes.append(lane)
        lane.struct.base = ffi.cast("char *", base)
        for index, (read, place) in enumerate(zip(self._reads, self._places, strict=True)):
            read.file, read.size = ffi.cast("void *", files[place.fd]), self._size
            read.offset, read.skip = place.offset, skip + index * self._step

    def read_directly(self, files: Files) -> None:
        if not all(place.is_direct for place in self._places):
            raise QualError("the folder has no O_DIRECT, so nothing can be read directly.")
        stack, fds = self._stack, {place.fd for place in self._places}
        self._struct.batch = 1
        self._accel.activate()
        if isinstance(files, Driver):
            handles = {fd: stack.enter_context(files.register_file(fd)).handle for fd in fds}
            self._start(Lane(stack, self._accel, files), handles, *files.base_of(self._device))
            return
        handles = {fd: fd for fd in fds}
        if self._size != self._step:  # O_DIRECT reads no part of a page
            opened = {fd: stack.enter_context(open(f"/proc/self/fd/{fd}", "rb")) for fd in fds}  # noqa: SIM115
            handles = {fd: file.fileno() for fd, file in opened.items()}
        self._start(Lane(stack, self._accel, None), handles, self._device.address)

    def stage(self, slots: int, lease_seconds: float) -> None:
        """Through that many pinned slots. A record waits for the lease on its slot to end."""
        struct, slots = self._struct, min(slots, len(self._places))
        struct.batch = min(struct.batch, slots, lib.TL_SLOTS)
        struct.slots, struct.lease_ns = slots, int(min(lease_seconds, 1e6) * 1e9)
        struct.device = ffi.cast("char *", self._device.address)
        with numa.running_on(self._cpus):
            host = host_memory(slots * self._step, self._accel, self._stack)
        call = "batch" if struct.batch > 1 else "plain"
        lane = Lane(self._stack, self._accel, None, call, struct.batch)
        self._start(lane, {place.fd: place.fd for place in self._places}, host)
        self.revoke()

    def revoke(self) -> None:
        """End every lease."""
        if self._struct.slots:
            self._struct.leases = self._leases = ffi.new("struct tl_lease[]", self._struct.slots)

    def read(self, what: str) -> tuple[float, int]:
        """The seconds that a pass took, and how many of its records a lease served."""
        (lane,), struct = self._lanes, self._struct
        loop = partial(lib.tl_read_records, lane.struct, struct)
        run_lanes([(lane, self._cpus, loop)], struct.lease_ns / 1e9)
        lane.check(what)
        traffic.add(self._size * len(self._places))
        return (lane.struct.finished_at - lane.struct.started_at) / 1e9, struct.hits

    def close(self) -> None:
        release(self._stack, self._lanes, self)
