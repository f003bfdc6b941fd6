"""A job, made ready to run."""

import math
import os
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tutti_native import numa, traffic
from tutti_native.accel import Accelerator, Buffer
from tutti_native.gds._gds import ffi, lib
from tutti_native.gds.engines import Files
from tutti_native.gds.kinds import Kind
from tutti_native.gds.library import Driver
from tutti_native.gds.load.admission import admit
from tutti_native.gds.load.job import Job, JobError
from tutti_native.gds.load.lane import Lane, Work, host_memory, release, run_lanes
from tutti_native.gds.load.result import Result
from tutti_native.gds.load.targets import Target
from tutti_native.gds.proof import Proof
from tutti_native.gds.verify import GUARD, WrongDataError, fresh_data
from tutti_native.gds.witness import Witness
from tutti_native.nvme import pattern
from tutti_native.nvme.metrics import Histogram, Sample
from tutti_native.resource import Resource

KERNEL = Path(__file__).with_name("turn.cu")
# Small transfers share a copy and a launch, up to this many bytes.
BANK_BYTES = 512 << 10
BANKS = 2
# Small staged transfers have one bank, of this size: keeping the buffers in the CPU's cache gains
# more than overlapping so short a copy.
STAGING_BYTES = 256 << 10
_REGISTERED_SLOTS = 16
_BLOCK_THREADS, _MOST_BLOCKS = 128, 256
# An accelerator's and a library's lists of what they own are for one thread at a time.
_setting_up = threading.RLock()


class _Thread(NamedTuple):
    lane: Lane
    loop: Any
    damage: Any


class Load(Resource):
    """The threads' buffers for a job. Each thread has its own part of the target.

    The `cpu` mode needs no `accel`. The `direct` mode needs `files`: a library's `Driver`, or on
    the HOST profile `HostFiles`. With `proofs`, as a `Witness` takes them, each direct run is
    watched for its path. Loads may be made, run and closed by several threads at once.
    """

    def __init__(
        self,
        job: Job,
        target: Target,
        accel: Accelerator | None = None,
        files: Files | None = None,
        proofs: Mapping[Kind, Proof] | None = None,
    ) -> None:
        self.job, self.target, self._proofs = job, target, proofs
        self._accel = None if job.mode == "cpu" else accel
        self._driver = files if job.mode == "direct" and isinstance(files, Driver) else None
        self._blocks = target.size // job.size
        admit(job, target, accel, files)
        near = accel.bdf.sysfs if accel and accel.bdf else target.sysfs
        self.cpus = numa.cpus_near(near) if job.node is None else numa.cpus_of(job.node)
        # A bank is whole batches, and never holds a block twice.
        uses_gpu = self._accel and (job.verify or job.mode == "staged")
        most = _REGISTERED_SLOTS if self._driver and job.call == "batch" else lib.TL_SLOTS
        stays_cached = job.mode == "staged" and job.size * job.depth < STAGING_BYTES
        bank = STAGING_BYTES if stays_cached else BANK_BYTES
        room = min(bank // job.size, most, self._blocks // job.threads)
        self._slots = max(room // job.depth if uses_gpu else 1, 1) * job.depth
        self._banks = BANKS if uses_gpu and not stays_cached else 1
        self._threads: list[_Thread] = []
        self._failed = False
        with _setting_up, numa.running_on(self.cpus), ExitStack() as self._stack:
            self._set_up()
            self._stack = self._stack.pop_all()

    @property
    def emulated(self) -> bool:
        """Whether a stand-in has a part in it."""
        library = self._driver and self._driver.library
        return any(each.emulated for each in (self._accel, library) if each)

    def _set_up(self) -> None:
        job, accel, stack = self.job, self._accel, self._stack
        share = self._banks * self._slots * job.size
        share += -share % GUARD
        fd = os.dup(self.target.fd)  # a library takes each fd only once
        stack.callback(os.close, fd)
        common: dict[str, Any] = {"file": ffi.cast("void *", fd)}
        host = job.mode != "direct" and host_memory(share * job.threads, accel, stack)
        if host and job.write_percent:
            pattern.fill(ffi.buffer(ffi.cast("char *", host), share * job.threads), 0, 1, 0)
        if accel:
            accel.activate()
            device = stack.enter_context(accel.malloc(share * job.threads, GUARD))
            if job.verify:
                common["kernel"] = stack.enter_context(accel.load(KERNEL))["turn_bank"].handle
        if self._driver:
            common["file"] = stack.enter_context(self._driver.register_file(fd)).handle
        for index in range(job.threads):
            loop = self._new_loop(index, common)
            loop.host = ffi.cast("char *", host and host + index * share)
            if accel:
                self._use_device(loop, device.part(index * share, share))
            loop.lane.base = loop.host or loop.device
        if accel and job.verify:
            self._report_to_host(accel)

    def _new_loop(self, index: int, common: dict[str, Any]) -> Any:
        job, loop = self.job, ffi.new("struct tl_loop *", common)
        lane = Lane(self._stack, self._accel, self._driver, job.call, job.depth)
        self._threads.append(_Thread(lane, loop, ffi.new("struct tl_damage *")))
        loop.lane, loop.turn.damage = lane.struct, self._threads[-1].damage
        loop.first = self._blocks * index // job.threads
        loop.blocks = self._blocks * (index + 1) // job.threads - loop.first
        loop.dice = int.from_bytes(os.urandom(8), "little")
        loop.key = loop.dice | 1 if job.random else 0
        loop.write_percent, loop.depth, loop.verifies = job.write_percent, job.depth, job.verify
        loop.slots = loop.turn.slots = self._slots
        loop.bank_count = self._banks
        loop.turn.origin, loop.turn.size = self.target.offset, job.size
        for bank in loop.banks[0 : self._banks]:
            bank.event = lane.new_event()
        return loop

    def _use_device(self, loop: Any, buffer: Buffer) -> None:
        loop.device = ffi.cast("char *", buffer.address)
        if self.job.write_percent and not self.job.verify:
            buffer.write(fresh_data(buffer.size))  # a drive may take zeros faster
        if not self._driver or not self.job.registered:
            return
        # In a batch, cuFile reaches only so far from a registered base.
        used = self._banks * self._slots * self.job.size
        step = self.job.size if self.job.call == "batch" else used
        for part in (buffer.part(at, step) for at in range(0, used, step)):
            if not self._driver.can_register(part):
                raise JobError(
                    f"{self._driver.library} cannot register {step} bytes at once. "
                    "Ask for a smaller size or depth, or for unregistered buffers."
                )
            self._stack.enter_context(self._driver.register_buffer(part))

    def _report_to_host(self, accel: Accelerator) -> None:
        """Shape the kernel's launches, and give it a place for what it finds."""
        size, count = ffi.sizeof("struct tl_damage"), self.job.threads
        reports = self._stack.enter_context(accel.pinned(size * count, 8))
        claims = self._stack.enter_context(accel.zeros(4 * count, 4))
        sectors = self._slots * self.job.size // pattern.SECTOR
        shape = min(math.ceil(sectors / _BLOCK_THREADS), _MOST_BLOCKS), _BLOCK_THREADS
        on_host, on_device = (
            ffi.cast("struct tl_damage *", at) for at in (reports.host_address, reports.address)
        )
        for index, (lane, loop, _) in enumerate(self._threads):
            loop.grid, loop.block = (1, 2) if accel.emulated else shape
            loop.turn.threads, loop.turn.damage = loop.grid * loop.block, on_device + index
            loop.turn.claim = ffi.cast("uint32_t *", claims.address) + index
            self._threads[index] = _Thread(lane, loop, on_host + index)

    def run(self, seconds: float | None = None) -> Result:
        """For that long, from where the last run stopped; by default, over each block once.

        Raises on any failed transfer or wrong byte. Verified writes are read back afterwards.
        """
        return run_together([self], seconds)[0]

    def _begin(self, nanoseconds: int) -> list[Work]:
        if self._failed or not self._threads:
            raise ValueError("the load has failed, or is closed")
        self._rewrites = self.target.prepare(self.job)
        self._failed = True  # until it is known to have ended well
        for lane, loop, _ in self._threads:
            lane.reset()
            loop.rewrites, loop.turn.write = self._rewrites, ((self.target.write or 0) - 1) % 2**64
        return [
            (lane, self.cpus, partial(lib.tl_run, loop, nanoseconds, damage))
            for lane, loop, damage in self._threads
        ]

    def _witness(self) -> Witness | None:
        if not self._driver or not self._accel or self._proofs is None:
            return None
        return Witness(self._driver, self._accel.index, self.job.kinds, self._proofs)

    def _samples(self, what: str) -> list[Sample]:
        """Of the reads and of the writes."""
        lanes = [thread.lane for thread in self._threads]
        for lane, _, damage in self._threads:
            lane.check(what)
            if damage.found:
                raise WrongDataError(f"{what}: {_explain(damage)}")
        start = min(lane.struct.started_at for lane in lanes)
        seconds = (max(lane.struct.finished_at for lane in lanes) - start) / 1e9
        both = [Histogram.merged(lane.latencies[writes] for lane in lanes) for writes in (0, 1)]
        traffic.add(sum(map(len, both)) * self.job.size)
        self._failed = False
        return [Sample(len(each), len(each) * self.job.size, seconds, each) for each in both]

    def _read_back(self) -> None:
        """By another path than the writes took, and all of it: a write may have gone astray."""
        os.fdatasync(self.target.fd)
        with Load(Job("cpu", self.job.size, self.job.threads, verify=True), self.target) as reader:
            run_lanes(reader._begin(0))
            reader._samples(f"reading back {self}")

    def __str__(self) -> str:
        return f"{self.job} on {self.target.name}"

    def close(self) -> None:
        threads, self._threads = self._threads, []
        with _setting_up:
            if threads and self._accel:
                self._accel.activate()
            release(self._stack, [thread.lane for thread in threads], threads, self)


def run_together(loads: Sequence[Load], seconds: float | None = None) -> list[Result]:
    """Start all at one moment. They share the process's CPU time by their bytes."""
    if seconds is not None and not 0 < seconds < 1e9:
        raise JobError(f"a run lasts a positive number of seconds, not {seconds}.")
    writers = [load for load in loads if load.job.write_percent]
    if any(sum(each.target is writer.target for each in loads) > 1 for writer in writers):
        raise JobError("a job that writes cannot share its file. Give it one of its own.")
    try:
        for load in loads:  # a file that must be filled anew, before anyone relies on it
            load.target.prepare(load.job)
        work = [each for load in loads for each in load._begin(math.ceil((seconds or 0) * 1e9))]
        witnesses = [load._witness() for load in loads]
        before = time.process_time()
        run_lanes(work)
        cpu = time.process_time() - before
        samples = [load._samples(str(load)) for load in loads]
        for writer in writers:
            if writer.job.verify:
                writer._read_back()
    except BaseException:
        for writer in writers:
            writer.target.forget()
        raise
    moved = [reads.bytes + writes.bytes for reads, writes in samples]
    return [
        Result(load.job, reads, writes, cpu * size / sum(moved), seen.taken(size) if seen else None)
        for load, (reads, writes), size, seen in zip(loads, samples, moved, witnesses, strict=True)
    ]


def _explain(damage: Any) -> str:
    sector, lba = ffi.buffer(damage.words), damage.offset // pattern.SECTOR
    found = pattern.find_mismatch(sector, lba, pattern.SECTOR, damage.write)
    text = found or "the data was still arriving while it was checked"
    return f"the sector at byte {damage.offset} is wrong: {text}"
