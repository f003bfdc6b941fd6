"""GDS reads beside their peers: our binding against plain C, and staging against bare pread.

With --csv it runs the sweep of direct against staged reads instead.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tutti_native.accel import Accelerator, Buffer, ffi, pointer
from tutti_native.accel.library import Library
from tutti_native.errors import QualError
from tutti_native.gds.arena import Arena
from tutti_native.gds.flavours import ALIGNMENT, FLAVOURS
from tutti_native.gds.library import Driver, GdsLibrary
from tutti_native.gds.proof import prove
from tutti_native.gds.reader import Reader
from tutti_native.gds.results import require_count
from tutti_native.gds.sweep import WorkingSet, as_csv, sweep
from tutti_native.nvme.metrics import MIB, median
from tutti_native.process import run

# Ours, its peer, and the least acceptable ratio.
PAIRS = [
    ("binding", "plain C", 0.95),
    ("staged", "pread", 0.9),
    # No floor. Some disks fill one reused buffer faster than many, and a lease forbids reuse.
    ("staged", "pread in turn", 0),
]
_SEGMENT = 256 * MIB


def build_peers() -> Any:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-pthread"]
        source, built = Path(__file__).with_name("gds_peers.c"), Path(folder, "peers.so")
        run(["cc", *flags, source, "-o", built], timeout=120)
        types = "void *, void *, void *, int64_t, size_t, size_t, size_t, size_t"
        return Library(built).function("read_pieces", types)


class Contest:
    """Five ways to read every record of one segment file."""

    def __init__(self, data: WorkingSet, driver: Driver, threads: int, batch: int) -> None:
        self._data, self._driver, self._threads, self._batch = data, driver, threads, batch
        location = data.store.locate("0")
        assert location
        self._fd = location.fd
        self._file = driver.register_file(self._fd)
        self._arena = Arena(data.accel, 2 * threads * batch, data.size, lease_seconds=0)
        self._reader = Reader(data.accel, data.store, self._arena, direct=False)
        self._pool = ThreadPoolExecutor(threads, initializer=data.accel.activate)
        self._peers = build_peers()
        # Pinned like the arena: into ordinary memory pread is slower, which would flatter us.
        self._host = data.accel.pinned(threads * data.size, ALIGNMENT)
        self._slots = data.accel.pinned(self._arena.slots * data.size, ALIGNMENT)

    def _binding(self, index: int) -> None:
        size = self._data.size
        for at in range(index, len(self._data.requests), self._threads):
            moved = self._file.read(self._data.requests[at].destination, at * size)
            require_count("a read", moved, size)

    def _staged(self, index: int) -> None:
        share = self._data.requests[index :: self._threads]
        for at in range(0, len(share), self._batch):
            self._reader.read_all(share[at : at + self._batch])

    def _in_c(self, *target: Any, buffers: int = 0) -> None:
        if self._peers(*target, self._data.size, len(self._data.requests), self._threads, buffers):
            raise QualError("a read from C failed or came up short")

    def _pread(self, memory: Buffer) -> None:
        target = ffi.NULL, pointer(self._fd), pointer(memory.host_address or 0), 0
        self._in_c(*target, buffers=memory.size // self._data.size)

    def rate(self, way: str) -> float:
        """MiB/s. What reached the device is verified afterwards."""
        data, threads = self._data, range(self._threads)
        read = ffi.cast("void *", self._driver.library.function("Read"))
        base, skip = self._driver.base_of(data.landing.buffer)
        ways: dict[str, Callable[[], object]] = {
            "binding": lambda: list(self._pool.map(self._binding, threads)),
            "plain C": lambda: self._in_c(read, self._file.handle, base, skip),
            "staged": lambda: list(self._pool.map(self._staged, threads)),
            "pread": lambda: self._pread(self._host),
            "pread in turn": lambda: self._pread(self._slots),
        }
        start = time.perf_counter()
        ways[way]()
        seconds = time.perf_counter() - start
        if not way.startswith("pread"):
            data.check(way)
        return data.landing.buffer.size / MIB / seconds

    def close(self) -> None:
        self._pool.shutdown()
        for resource in (self._reader, self._arena, self._file, self._host, self._slots):
            resource.close()


def compare(contest: Contest, ours: str, peer: str, least: float, rounds: int) -> bool:
    """The two take turns to go first. The first round only warms up."""
    orders = [(ours, peer) if index % 2 else (peer, ours) for index in range(rounds + 1)]
    rates = [{way: contest.rate(way) for way in order} for order in orders][1:]
    ratios = [each[ours] / each[peer] for each in rates]
    speeds = " against ".join(
        f"{median([each[way] for each in rates]):,.0f}" for way in (ours, peer)
    )
    met = median(ratios) >= least
    floor = f"  at least {least}: {'met' if met else 'MISSED'}" if least else ""
    print(
        f"  {f'{ours} / {peer}':23}{median(ratios):5.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        f"  {speeds} MiB/s{floor}"
    )
    return met


def run_contests(accel: Accelerator, driver: Driver, options: argparse.Namespace) -> bool:
    met = []
    for kib in options.kib or [4096]:
        count = min(options.mib * MIB, _SEGMENT) // (kib << 10)
        with WorkingSet(accel, driver, options.gds_dir, kib << 10, max(count, 1)) as data:
            for threads in options.threads:
                for batch in options.batch or [8]:
                    print(f"{kib} KiB reads on {threads} threads, staged in batches of {batch}")
                    contest = Contest(data, driver, threads, batch)
                    try:
                        met += [compare(contest, *pair, options.rounds) for pair in PAIRS]
                    finally:
                        contest.close()
    return all(met)


def run_sweep(accel: Accelerator, driver: Driver, options: argparse.Namespace) -> bool:
    verdict = prove(options.gds_dir, options.accel, options.gpu).verdict.value
    chosen = {"sizes": [kib << 10 for kib in options.kib], "batches": options.batch}
    given: dict[str, Any] = {name: values for name, values in chosen.items() if values}
    given.update(total=options.mib * MIB, slots=options.slots, repeats=options.rounds)
    with options.csv.open("w") as file:
        rows = sweep(accel, driver, options.gds_dir, **given)
        file.write(as_csv(rows, verdict, driver.library.emulated))
    print(f"The library's path is {verdict}. Saved {len(rows)} rows in {options.csv}")
    return True


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gds", description=__doc__)
    add = parser.add_argument
    add("--gds-dir", type=Path, required=True, help="where to make files")
    add("--accel", choices=list(FLAVOURS), default="cuda", help="the profile; default: cuda")
    add("--gpu", type=int, default=0, help="its device")
    add("--mib", type=positive, default=256, help="read in each pass; a ratio uses at most 256")
    add("--rounds", type=positive, default=9, help="default: 9")
    add("--kib", type=positive, nargs="+", default=[], help="object sizes, in multiples of 4")
    add("--batch", type=positive, nargs="+", default=[], help="objects in a request")
    add("--threads", type=positive, nargs="+", default=[8], help="for the ratios; default: 8")
    add("--slots", type=positive, nargs="+", default=[], help="for the sweep; default: all, half")
    add("--csv", type=Path, metavar="FILE", help="run the sweep, and save it here")
    options = parser.parse_args(argv)
    if any(kib % 4 or kib << 10 > _SEGMENT for kib in options.kib):
        parser.error(f"--kib takes multiples of 4, up to {_SEGMENT >> 10}")
    try:
        with Accelerator(options.accel, options.gpu) as accel:
            library = GdsLibrary(FLAVOURS[options.accel])
            print(
                f"{accel.name}, {library}{' (emulated)' * library.emulated}, in {options.gds_dir}"
            )
            with Driver(library) as driver:
                return int(not (run_sweep if options.csv else run_contests)(accel, driver, options))
    except (QualError, OSError) as error:
        print(error, file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
