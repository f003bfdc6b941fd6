"""The load generator's peers: NVIDIA's gdsio, and bare pread from C."""

import re
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

from tutti_native import numa
from tutti_native.accel import Accelerator, pointer
from tutti_native.accel.library import Library
from tutti_native.errors import DeadlineError, QualError, SetupError
from tutti_native.gds.load import Job, Load, LoadFile
from tutti_native.gds.load.lane import host_memory
from tutti_native.gds.load.result import GIB
from tutti_native.nvme.metrics import MIB
from tutti_native.process import kill_group, run, text_of

_TRANSFER_TYPES = {"direct": 0, "cpu": 1, "staged": 2}
_SUMMARY = re.compile(
    r"DataSetSize: (\d+)/\d+\(KiB\).* Throughput: ([\d.]+) GiB/sec.* ([\d.]+) secs"
)
_PATIENCE = 600


class Figure(NamedTuple):
    mib_s: float
    cpu_per_gib: float  # in seconds; 0 if it is not known


class Moment(NamedTuple):
    time: float
    cpu: float
    read: int


def build_pread() -> Any:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-pthread"]
        source, built = Path(__file__).with_suffix(".c"), Path(folder, "peers.so")
        run(["cc", *flags, source, "-o", built], timeout=120)
        types = "int, void *, size_t, size_t, size_t, double"
        return Library(built).function("read_pieces", types, "int64_t")


def pread(function: Any, ours: Load, accel: Accelerator, seconds: float) -> Figure:
    """On the same CPUs and into the same kind of memory, since either could flatter us."""
    size, threads, file = ours.job.size, ours.job.threads, ours.target
    with numa.running_on(ours.cpus), ExitStack() as stack:
        buffers = pointer(host_memory(size * threads, accel, stack))
        start, cpu = time.monotonic(), time.process_time()
        moved = size * function(file.fd, buffers, size, file.size // size, threads, seconds)
        seconds, cpu = time.monotonic() - start, time.process_time() - cpu
    if not moved:
        raise QualError("a read from C failed or came up short")
    return Figure(moved / MIB / seconds, cpu * GIB / moved)


class Gdsio:
    def __init__(self, program: str, file: LoadFile, accel: Accelerator) -> None:
        self._program, self._file, self._own = program, file, dict[tuple[int, int], Path]()
        self._place = ["-d", str(accel.index)]
        with suppress(OSError):
            if accel.bdf and (node := int((accel.bdf.sysfs / "numa_node").read_text())) >= 0:
                self._place += ["-n", str(node)]

    def read(self, job: Job, seconds: float) -> Figure:
        """Its start-up is left out: the rate is the better of its own and what the kernel saw."""
        path = self._verifiable(job) if job.verify else self._file.path
        # It stops when the clock's second changes, so `-T 1` can be over at once.
        for whole in (int(seconds) + 1, int(seconds) + 2):
            text, moments = self._run(job, path, "-I", "0", "-T", str(whole))
            if not (summary := _SUMMARY.search(text)) or not float(summary[2]):
                raise SetupError(f"gdsio gave no throughput for {job}:\n{text}")
            if float(summary[3]) >= seconds / 2:
                break
        steady = steady_part(moments, int(summary[1]) << 10)
        return Figure(max(float(summary[2]) * 1024, steady.mib_s), steady.cpu_per_gib)

    def _verifiable(self, job: Job) -> Path:
        """gdsio verifies only what it wrote itself, in the same pieces."""
        if (key := (job.size, job.threads)) not in self._own:
            while self._own:
                self._own.popitem()[1].unlink()
            self._own[key] = self._file.scratch.file()
            self._run(job, self._own[key], "-I", "1")
        return self._own[key]

    def _run(self, job: Job, path: Path, *words: str) -> tuple[str, list[Moment]]:
        command = [self._program, "-f", str(path), *self._place, "-w", str(job.threads), *words]
        command += ["-s", f"{self._file.size >> 10}K", "-i", f"{job.size >> 10}K"]
        command += ["-x", str(_TRANSFER_TYPES[job.mode]), *["-V"] * job.verify]
        with tempfile.TemporaryFile() as output:
            child = subprocess.Popen(
                command, stdout=output, stderr=output, cwd=path.parent, start_new_session=True
            )
            try:
                moments = _watch(child)
            except BaseException:
                kill_group(child)
                raise
            text = text_of(output)
        if child.returncode or "verification failed" in text:
            raise SetupError(f"gdsio failed on {job}, with status {child.returncode}:\n{text}")
        return text, moments


def _watch(child: "subprocess.Popen[bytes]") -> list[Moment]:
    moments, deadline = [], time.monotonic() + _PATIENCE
    cpu_clock = ~child.pid << 3 | 2  # what clock_getcpuclockid gives
    while child.poll() is None:
        if time.monotonic() > deadline:
            raise DeadlineError(f"gave up after {_PATIENCE} s waiting for gdsio")
        with suppress(OSError):
            counts = dict(
                x.split(": ") for x in Path(f"/proc/{child.pid}/io").read_text().splitlines()
            )
            cpu = time.clock_gettime(cpu_clock)
            moments.append(Moment(time.monotonic(), cpu, int(counts["read_bytes"])))
        time.sleep(0.02)
    return moments


def steady_part(moments: Sequence[Moment], moved: int) -> Figure:
    """Of a process that ended by reading `moved` bytes, without their first and last tenths."""
    end = max((each.read for each in moments), default=0)
    inner = [each for each in moments if 0.1 * moved < end - each.read < 0.9 * moved]
    if not inner or inner[-1].read - inner[0].read < moved / 4:
        return Figure(0, 0)
    seconds, cpu, read = (last - first for first, last in zip(inner[0], inner[-1], strict=True))
    return Figure(read / MIB / seconds, cpu * GIB / read)
