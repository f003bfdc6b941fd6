"""The first contact between a GPU and a drive: one new thing at a time."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import NamedTuple

import allure

from tutti_native.accel import Accelerator, Buffer, u32
from tutti_native.errors import HOST_SETUP, QualError, StuckError
from tutti_native.nvme import Opcode, Transfer, pattern
from tutti_native.nvme.identify import Register
from tutti_native.nvme.status import NvmeError
from tutti_native.snvme import DEVICE_PAGE, Device, MapKind, UserQueues
from tutti_native.snvme.group import CQ_ENTRY, SQ_ENTRY
from tutti_native.submit import PeerDrive, Volume
from tutti_native.submit.doorbells import Doorbells, register_pages
from tutti_native.submit.drive import device_allocator
from tutti_native.submit.kernels import REGISTERS, SUBMIT, WORK
from tutti_native.submit.peer import require_contiguous
from tutti_native.submit.pinning import Pinner
from tutti_native.waiting import wait_until
from tutti_qual.access.spans import scratch_span
from tutti_qual.host.doctor.suspects import Findings, name_suspects

from .expect import expect
from .submission_io import Rig, blocks

SIZE = 2 * DEVICE_PAGE
SECONDS = 10  # for each command and each kernel
RUNG_SECONDS = 120


class Rung(NamedTuple):
    method: str
    title: str
    meaning: str  # of a failure here, given that the rungs below passed
    suspects: tuple[str, ...]  # the doctor's checks


_ROUTE = ("IOMMU", "ACS", "bare metal")
RUNGS = (
    Rung(
        "pin",
        "snvme pins GPU memory",
        "No data has moved yet. Suspect the GPU driver's settings, a BAR1 that is too small or "
        "full, or a route on which the kernel allows no peer-to-peer DMA.",
        ("peer memory", "GPU driver", "ACS", "module loaded"),
    ),
    Rung(
        "drive_writes",
        "the drive writes to GPU memory",
        "The same queue works with host memory, so the drive's writes do not reach the GPU's BAR.",
        (*_ROUTE, "GPU driver"),
    ),
    Rung(
        "drive_reads",
        "the drive reads from GPU memory",
        "Many root complexes pass a peer's writes and not its reads. Put both on one PCIe switch.",
        _ROUTE,
    ),
    Rung(
        "rings",
        "the rings lie in GPU memory",
        "Data moves both ways, so the drive cannot fetch commands or post completions there.",
        (*_ROUTE, "GPU driver"),
    ),
    Rung(
        "gpu_reads",
        "the GPU reads a register of the drive",
        "This is the GPU's first access to the drive. Its driver's settings or the route stop it.",
        (*_ROUTE, "privileges", "GPU driver"),
    ),
    Rung(
        "gpu_rings",
        "the GPU rings a doorbell",
        "The CPU can ring this doorbell, so the GPU's writes do not reach the drive.",
        _ROUTE,
    ),
    Rung(
        "together",
        "a GPU kernel drives the queue",
        "Each step works alone, so suspect the order of the kernel's accesses. Test its fences "
        "with `-m gpu -k 'primitives or stale'`.",
        ("PCIe link", "ACS"),
    ),
)


class RungError(QualError):
    """A rung of the first contact failed."""


def climb(contact: "FirstContact", findings: Findings, seconds: float = RUNG_SECONDS) -> None:
    """`findings` are the doctor's, about the way between the GPU and the drive."""
    # A call into a driver cannot be interrupted, so a second thread makes them. It makes all of
    # them, because Tutti's module lets only the thread that made a map release it.
    thread = ThreadPoolExecutor(1)

    def take(step: Callable[[], object]) -> Exception | None:
        future = thread.submit(step)
        if not wait([future], seconds).done:
            return StuckError(f"a call into a driver did not return within {seconds:g} s")
        return future.exception()

    try:
        if error := take(contact.prepare):
            raise error
        for number, rung in enumerate(RUNGS, 1):
            with allure.step(f"{number}. {rung.title}"):
                if error := take(getattr(contact, rung.method)):
                    head = f"{contact} stopped at rung {number} of {len(RUNGS)} ({rung.title})"
                    lines = [f"{head}: {error}", rung.meaning]
                    _stop(contact, take, error, lines + name_suspects(rung.suspects, findings))
        if error := take(contact.close):
            raise error
    except (RungError, StuckError):
        raise
    except BaseException:  # after an interrupt too, the thread must let go of the drive first
        take(contact.close)
        raise
    finally:
        thread.shutdown(wait=False)


def _stop(contact: "FirstContact", take, error: Exception, lines: list[str]) -> None:
    """Give everything back, see how the GPU is, and raise."""
    if isinstance(error, StuckError):
        raise StuckError("\n".join([*lines, "Read the kernel log, and restart the host."]))
    if trouble := take(contact.close) or take(contact.check_gpu):
        lines.append(f"The GPU may need a reset before the next run: {trouble}")
    else:
        lines.append("The GPU still runs kernels.")
    failure = (StuckError if isinstance(trouble, StuckError) else RungError)("\n".join(lines))
    failure.category = getattr(error, "category", "") or HOST_SETUP
    raise failure from error


class FirstContact:
    """The rungs' steps. Each builds on what those before it left."""

    def __init__(self, accel: Accelerator, device: Device, name: str) -> None:
        self._accel, self._device, self._name = accel, device, name
        self._pinner, self._info = Pinner(accel, device), device.info()
        self._lba = scratch_span(self._info, SIZE).start
        self._blocks = SIZE // self._info.block_size
        for source in (SUBMIT, WORK):  # now, so that no rung's time goes on compiling
            accel.compiler.compile(source)
        self._kernels, self._stream = accel.load(REGISTERS), accel.stream()
        self._word, self._undo = accel.pinned(4), ExitStack()

    def __str__(self) -> str:
        return f"first contact of {self._accel} and {self._name}, pinned through {self._pinner},"

    def prepare(self) -> None:
        """The two do not meet yet, so a failure here is not about the way between them."""
        sizes = (SIZE, self._info.q_depth * SQ_ENTRY, self._info.q_depth * CQ_ENTRY)
        allocate, enter = device_allocator(self._accel), self._undo.enter_context
        self._memory, self._sq, self._cq = (enter(allocate(size)) for size in sizes)
        # Entered before the queues, so that no command outlives a pin.
        self._pins = enter(ExitStack())
        self._queues = enter(UserQueues(self._device, 1, timeout=SECONDS))
        self._io, self._host = self._queues[0], self._queues.allocate(SIZE)
        self._write = self._io.write_pattern(self._lba, self._blocks, self._host)
        self._io.check_pattern(self._write, self._lba, self._blocks, self._host)
        self.check_gpu()

    def check_gpu(self) -> None:
        value = os.urandom(4)
        self._run("write_one", self._word, value)
        expect("a kernel's store to host memory", self._word.read(), value)

    def close(self) -> None:
        self._undo.close()

    def _run(self, kernel: str, *arguments: Buffer | bytes) -> None:
        self._kernels[kernel].launch(self._stream, 1, 1, *arguments)
        self._stream.synchronize(SECONDS, "a kernel that makes one access")

    def pin(self) -> None:
        self._data = self._pins.enter_context(self._pinner.pin(self._memory))

    def drive_writes(self) -> None:
        self._memory.write(bytes([pattern.POISON]) * SIZE)
        self._io.read(self._lba, self._blocks, self._data)
        self._check(self._memory.read(), "a read into GPU memory")

    def drive_reads(self) -> None:
        self._write = pattern.new_write()
        self._memory.write(pattern.make(SIZE, self._lba, self._info.block_size, self._write))
        self._io.write(self._lba, self._blocks, self._data)
        self._io.check_pattern(self._write, self._lba, self._blocks, self._host)

    def rings(self) -> None:
        for ring, kind in ((self._sq, MapKind.RING_SQ), (self._cq, MapKind.RING_CQ)):
            ring.write(bytes(ring.size))
            require_contiguous(self._pinner.pin(ring, kind, self._queues.group), self._accel)
        [self._queue] = self._queues.group.add_queues([(self._sq.address, self._cq.address)])
        self._post(0)
        self._queues.bar.write32(self._queue.sq_doorbell_offset, 1)
        self._await(0)
        self._queues.bar.write32(self._queue.cq_doorbell_offset, 1)

    def gpu_reads(self) -> None:
        bar = self._queues.bar
        with register_pages(self._accel, bar, 0, Register.DOORBELLS, self._name) as registers:
            self._run("read_one", registers.part(Register.CAP, 4), self._word)
        seen = int.from_bytes(self._word.read(), "little")
        expect("the low half of CAP, read by the GPU", hex(seen), hex(bar.read32(Register.CAP)))

    def gpu_rings(self) -> None:
        self._post(1)
        with Doorbells(self._accel, self._queues.bar, self._queue.qid, self._name) as doorbells:
            tail = u32(2 % self._info.q_depth)
            self._run("write_one", doorbells.at(self._queue.sq_doorbell_offset), tail)
        self._await(1)

    def together(self) -> None:
        self.close()  # a file has one group at a time
        drive = self._undo.enter_context(PeerDrive(self._accel, self._device, self._name))
        volume = self._undo.enter_context(Volume(self._accel, [drive]))
        Rig(volume, 1, SIZE, timeout=SECONDS).round_trip(blocks(8))

    def _post(self, slot: int) -> None:
        """A read of one block into host memory. The runtime copies it to the GPU's ring."""
        pattern.poison(self._host.view)
        command = self._io.command(Transfer(Opcode.READ, self._lba, 1, self._host))
        self._sq.write(command, slot * SQ_ENTRY)

    def _await(self, slot: int) -> None:
        def status_with_phase() -> int:
            return int.from_bytes(self._cq.read(slot * CQ_ENTRY + 14, 2), "little")

        if status := wait_until(status_with_phase, SECONDS, "a completion") >> 1:
            raise NvmeError("a read from a ring in GPU memory", status)
        self._check(self._host.view[: self._info.block_size], "a read from a ring in GPU memory")

    def _check(self, data, what: str) -> None:
        pattern.check(data, self._lba, self._info.block_size, self._write, what)
