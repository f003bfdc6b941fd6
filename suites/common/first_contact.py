"""The first contact between a GPU and a drive: one new thing at a time."""

from contextlib import ExitStack
from typing import NamedTuple

import allure

from tutti_native.accel import Accelerator, Buffer, u32
from tutti_native.errors import HOST_SETUP, QualError
from tutti_native.nvme import Opcode, Transfer, pattern
from tutti_native.nvme.identify import Register
from tutti_native.nvme.status import NvmeError
from tutti_native.snvme import DEVICE_PAGE, Device, MapKind, UserQueues
from tutti_native.snvme.group import CQ_ENTRY, SQ_ENTRY
from tutti_native.submit import PeerDrive, Volume
from tutti_native.submit.doorbells import Doorbells, register_pages
from tutti_native.submit.drive import device_allocator
from tutti_native.submit.kernels import REGISTERS
from tutti_native.submit.peer import require_contiguous
from tutti_native.submit.pinning import Pinner
from tutti_native.waiting import wait_until
from tutti_qual.access.spans import scratch_span
from tutti_qual.host.doctor.suspects import Findings, name_suspects

from .expect import expect
from .submission_io import Rig, blocks

SIZE = 2 * DEVICE_PAGE
SECONDS = 10  # for each wait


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
        "No data has moved yet. The cause lies in the GPU driver's settings, or in a BAR1 that is "
        "too small or full.",
        ("peer memory", "GPU driver", "module loaded"),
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
    def __init__(self, text: str, number: int, cause: Exception) -> None:
        super().__init__(text)
        self.number = number
        self.category = getattr(cause, "category", "") or HOST_SETUP


class FirstContact:
    def __init__(self, accel: Accelerator, device: Device, name: str, seconds: float = SECONDS):
        self._accel, self._device, self._name, self._seconds = accel, device, name, seconds
        self.pinner, self._info = Pinner(accel, device), device.info()
        self._lba = scratch_span(self._info, SIZE).start
        self._blocks = SIZE // self._info.block_size
        self._kernels, self._stream = accel.load(REGISTERS), accel.stream()
        self._word, self._undo = accel.pinned(4), ExitStack()

    def climb(self, findings: Findings) -> None:
        """`findings` are the doctor's, about the way between the two."""
        with self._undo:
            self._prepare()
            for number, rung in enumerate(RUNGS, 1):
                with allure.step(f"{number}. {rung.title}"):
                    try:
                        getattr(self, f"_{rung.method}")()
                    except (QualError, AssertionError) as error:
                        text = self._explain(number, rung, error, findings)
                        raise RungError(text, number, error) from None

    def _prepare(self) -> None:
        """No GPU is involved yet, so a failure here is the drive's or the module's."""
        sizes = (SIZE, self._info.q_depth * SQ_ENTRY, self._info.q_depth * CQ_ENTRY)
        allocate, enter = device_allocator(self._accel), self._undo.enter_context
        self._memory, self._sq, self._cq = (enter(allocate(size)) for size in sizes)
        # Entered before the queues, so that no command outlives a pin.
        self._pins = enter(ExitStack())
        self._queues = enter(UserQueues(self._device, 1, timeout=self._seconds))
        self._io, self._host = self._queues[0], self._queues.allocate(SIZE)
        self._write = self._io.write_pattern(self._lba, self._blocks, self._host)
        self._io.check_pattern(self._write, self._lba, self._blocks, self._host)

    def _explain(self, number: int, rung: Rung, error: Exception, findings: Findings) -> str:
        try:
            self._run("write_one", self._word, u32(number))
            expect("a store to host memory", self._word.read(), u32(number))
            state = "The GPU still runs kernels."
        except (QualError, AssertionError) as after:
            state = f"The GPU no longer runs kernels ({after}). Reset it before the next run."
        head = (
            f"first contact between {self._accel} and {self._name}, pinned through {self.pinner}, "
            f"stopped at rung {number} of {len(RUNGS)} ({rung.title}): {error}"
        )
        return "\n".join([head, rung.meaning, *name_suspects(rung.suspects, findings), state])

    def _run(self, kernel: str, *arguments: Buffer | bytes) -> None:
        self._kernels[kernel].launch(self._stream, 1, 1, *arguments)
        self._stream.synchronize(self._seconds, "a kernel that makes one access")

    def _pin(self) -> None:
        self._data = self._pins.enter_context(self.pinner.pin(self._memory))

    def _drive_writes(self) -> None:
        self._memory.write(bytes([pattern.POISON]) * SIZE)
        self._io.read(self._lba, self._blocks, self._data)
        self._check(self._memory.read(), "a read into GPU memory")

    def _drive_reads(self) -> None:
        self._write = pattern.new_write()
        self._memory.write(pattern.make(SIZE, self._lba, self._info.block_size, self._write))
        self._io.write(self._lba, self._blocks, self._data)
        self._io.check_pattern(self._write, self._lba, self._blocks, self._host)

    def _rings(self) -> None:
        for ring, kind in ((self._sq, MapKind.RING_SQ), (self._cq, MapKind.RING_CQ)):
            ring.write(bytes(ring.size))
            require_contiguous(self.pinner.pin(ring, kind, self._queues.group), self._accel)
        [self._queue] = self._queues.group.add_queues([(self._sq.address, self._cq.address)])
        self._post(0)
        self._queues.bar.write32(self._queue.sq_doorbell_offset, 1)
        self._await(0)
        self._queues.bar.write32(self._queue.cq_doorbell_offset, 1)

    def _gpu_reads(self) -> None:
        bar = self._queues.bar
        with register_pages(self._accel, bar, 0, Register.DOORBELLS, self._name) as registers:
            self._run("read_one", registers.part(Register.CAP, 4), self._word)
        seen = int.from_bytes(self._word.read(), "little")
        expect("the low half of CAP, read by the GPU", hex(seen), hex(bar.read32(Register.CAP)))

    def _gpu_rings(self) -> None:
        self._post(1)
        with Doorbells(self._accel, self._queues.bar, self._queue.qid, self._name) as doorbells:
            tail = u32(2 % self._info.q_depth)
            self._run("write_one", doorbells.at(self._queue.sq_doorbell_offset), tail)
        self._await(1)

    def _together(self) -> None:
        self._undo.close()  # a file has one group at a time
        drive = self._undo.enter_context(PeerDrive(self._accel, self._device, self._name))
        volume = self._undo.enter_context(Volume(self._accel, [drive]))
        Rig(volume, 1, SIZE, timeout=self._seconds).round_trip(blocks(8))

    def _post(self, slot: int) -> None:
        """A read of one block into host memory. The runtime copies it to the GPU's ring."""
        pattern.poison(self._host.view)
        command = self._io.command(Transfer(Opcode.READ, self._lba, 1, self._host))
        self._sq.write(command, slot * SQ_ENTRY)

    def _await(self, slot: int) -> None:
        def status_with_phase() -> int:
            return int.from_bytes(self._cq.read(slot * CQ_ENTRY + 14, 2), "little")

        if status := wait_until(status_with_phase, self._seconds, "a completion") >> 1:
            raise NvmeError("a read from a ring in GPU memory", status)
        self._check(self._host.view[: self._info.block_size], "a read from a ring in GPU memory")

    def _check(self, data, what: str) -> None:
        pattern.check(data, self._lba, self._info.block_size, self._write, what)
