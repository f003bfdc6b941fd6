"""Runs in the VM: ours and fio take turns on one drive and one core. Prints one line of JSON."""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import fio
from tutti_native.nvme import pattern
from tutti_native.nvme.metrics import Shape
from tutti_native.pci import Bdf
from tutti_qual.access.base import DriveAccess
from tutti_qual.access.snvme import SnvmeAccess
from tutti_qual.access.stock import StockAccess
from tutti_qual.drive.session import DriveSession
from tutti_qual.drive.target import GuardedDrive
from tutti_qual.inventory.model import Host, Module, Target
from tutti_qual.recorder import Recorder
from tutti_qual.site import Site

Round = tuple[float, float, str]  # our bytes a second, fio's, and fio's setting

CPU = 1
SECONDS = 1.0
FINALISTS = {"iops": 2, "bandwidth": 2, "verified": 1}
SHAPES = {"iops": Shape("randread", 4096, 256), "bandwidth": Shape("seqread", 131072, 32)}
VERIFIED = Shape("seqwrite", 131072, 16), Shape("seqread", 131072, 16)


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextmanager
def guarded(target: Target, module: Path) -> Iterator[GuardedDrive]:
    host = Host("bench", module=Module(module), targets=(target,))
    drive_session = DriveSession(Site(host, target, in_vm=True), Recorder())
    try:
        drive_session.await_turn(alone=True)
        drive_session.begin(destructive=True)
        yield drive_session.drive
        drive_session.end(passed=True)
    finally:
        drive_session.finish()


def ours(access: DriveAccess, workloads: list[str]) -> dict[str, float]:
    """Bytes a second for each workload. `verified` leaves the span written for the others."""
    rates = {}
    with access.timed([CPU], 1) as io:
        io.span = range(fio.START // io.info.block_size, fio.END // io.info.block_size)
        if "verified" in workloads:
            write = pattern.new_write()
            passes = [io.run([io.workload(x, write=write)], nap=io.nap)[0] for x in VERIFIED]
            rates["verified"] = passes[1].bytes / sum(each.seconds for each in passes)
        for name in SHAPES.keys() & workloads:
            (sample,) = io.run([io.workload(SHAPES[name])], SECONDS, warm_up=0.1, nap=io.nap)
            rates[name] = sample.bytes / sample.seconds
    prefix = "" if access.name == "snvme" else f"{access.name}_"
    return {prefix + name: rate for name, rate in rates.items()}


def theirs(
    drive: GuardedDrive, jobs: list[tuple[str, fio.Setting]], seconds: float
) -> dict[str, list[tuple[float, fio.Setting]]]:
    """For each workload, its settings with their bytes a second, best first."""
    drive.stock()
    ranked: dict[str, list[tuple[float, fio.Setting]]] = {name: [] for name, _ in jobs}
    for (name, setting), rate in zip(
        jobs, fio.measure(drive.disk, CPU, seconds, jobs), strict=True
    ):
        ranked[name].append((rate, setting))
    return {name: sorted(each, reverse=True) for name, each in ranked.items()}


def contest(drive: GuardedDrive, workloads: list[str], rounds: int) -> dict[str, list[Round]]:
    snvme, stock = (kind(drive.bdf, drive, emulated=True) for kind in (SnvmeAccess, StockAccess))
    ours(snvme, workloads)
    jobs = [(name, setting) for name in workloads for setting in fio.settings(name)]
    say(f"{drive.bdf}: trying {len(jobs)} fio settings")
    ranked = theirs(drive, jobs, SECONDS / 2)
    jobs = [(name, each[1]) for name in workloads for each in ranked[name][: FINALISTS[name]]]
    results: dict[str, list[Round]] = defaultdict(list)
    last = ours(snvme, workloads)
    for number in range(rounds):
        say(f"{drive.bdf}: round {number + 1} of {rounds}")
        # Ours on both sides of fio's, so that a change in the machine's load cancels out.
        before = last | ours(stock, workloads)
        ranked = theirs(drive, jobs, SECONDS)
        after = ours(stock, workloads) | (last := ours(snvme, workloads))
        for name in before:
            rate, setting = ranked[name.removeprefix("stock_")][0]
            results[name].append(((before[name] + after[name]) / 2, rate, " ".join(setting)))
    return results


def main(module: str, rounds: str, plan: str) -> None:
    """`plan` is JSON: each drive's address, serial and workloads."""
    results = []
    for address, serial, workloads in json.loads(plan):
        with guarded(Target(Bdf.parse(address), serial, scratch=True), Path(module)) as drive:
            # From the stock driver's next probe on, this lets fio's `hipri` poll.
            Path("/sys/module/nvme/parameters/poll_queues").write_text("1")
            results.append(contest(drive, workloads, int(rounds)))
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
