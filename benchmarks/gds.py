"""The load generator beside gdsio and beside bare pread from C, in turns on one file.

It exits 1 if a ratio is under its floor. With --csv it runs the sweep of direct against staged
reads instead.
"""

import argparse
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.gds_peers import Figure, Gdsio, build_pread, pread
from tutti_native.accel import Accelerator
from tutti_native.errors import QualError
from tutti_native.gds.counters import open_counting
from tutti_native.gds.flavours import FLAVOURS
from tutti_native.gds.kinds import Kind
from tutti_native.gds.library import Driver, GdsLibrary
from tutti_native.gds.load import MODES, Job, Load, LoadFile, Result
from tutti_native.gds.load.result import path_of
from tutti_native.gds.proof import prove
from tutti_native.gds.sweep import as_csv, sweep
from tutti_native.gds.witness import Witness
from tutti_native.nvme.metrics import MIB, median
from tutti_native.process import which

_LARGEST_KIB = 256 << 10
_WARM_UP_SECONDS = 0.1


class Peer(NamedTuple):
    name: str
    run: Callable[[], Figure]
    least: float
    aim: float
    within_spread: bool = False  # whether one round at the floor is enough


def judge(peer: Peer, ratios: Sequence[float]) -> str:
    if median(ratios) >= peer.least:
        return "aim met" if median(ratios) >= peer.aim else "met"
    return "met within the spread" if peer.within_spread and max(ratios) >= peer.least else "MISSED"


def _in_words(figures: Sequence[Figure]) -> str:
    known = [each.cpu_per_gib for each in figures if each.cpu_per_gib]
    cpu = f"{median(known):.3f} CPU s/GiB" if known else "an unknown CPU time"
    return f"{median([each.mib_s for each in figures]):,.0f} MiB/s and {cpu}"


def compare(load: Load, peers: Sequence[Peer], seconds: float, rounds: int) -> bool:
    """They take turns to go first."""
    results: list[Result] = []
    theirs: dict[Peer, list[Figure]] = {peer: [] for peer in peers}
    for index in range(rounds):
        for peer in (None, *peers)[:: -1 if index % 2 else 1]:
            if peer:
                theirs[peer].append(peer.run())
            else:
                load.run(min(seconds, _WARM_UP_SECONDS))
                results.append(load.run(seconds))
    ours = [Figure(each.total.mib_s, each.cpu_per_gib) for each in results]
    path, verdicts = path_of(results), []
    print(f"{load.job}{f' ({path.verdict.value})' if path else ''}: {_in_words(ours)}", flush=True)
    for peer, figures in theirs.items():
        ratios = [a.mib_s / b.mib_s for a, b in zip(ours, figures, strict=True)]
        verdicts.append(judge(peer, ratios))
        print(
            f"  against {peer.name}, at {_in_words(figures)}: {median(ratios):.2f} "
            f"({min(ratios):.2f} to {max(ratios):.2f}); at least {peer.least:g}, "
            f"aim {peer.aim:g}: {verdicts[-1]}",
            flush=True,
        )
    return "MISSED" not in verdicts


def _jobs(options: argparse.Namespace) -> Iterator[Job]:
    for kib, threads in itertools.product(options.kib or [64, 4096], options.threads):
        plain = [Job(mode, kib << 10, threads) for mode in options.modes]
        yield from plain
        yield from (replace(job, verify=True) for job in plain if job.mode in options.verify)
        for job, depth in itertools.product(plain, options.batch):
            if depth > 1 and job.mode != "direct":
                yield replace(job, call="batch", depth=depth)


def run_contests(accel: Accelerator, driver: Driver, options: argparse.Namespace) -> bool:
    program = options.gdsio or (options.accel == "cuda" and which("gdsio"))
    if not program:
        print("gdsio is not compared: it needs CUDA, and must be on PATH or named with --gdsio.")
    proofs, met = {Kind(): prove(options.gds_dir, options.accel, options.gpu)}, []
    in_c, seconds = build_pread(), options.seconds
    with LoadFile(options.gds_dir, (options.mib or 1024) * MIB) as file:
        gdsio = program and Gdsio(str(Path(program).absolute()), file, accel)
        for job in _jobs(options):
            with Load(job, file, accel, driver, proofs) as load:
                peers = []
                if gdsio and job.depth == 1:
                    theirs = partial(gdsio.read, job, seconds)
                    peers.append(Peer("gdsio", theirs, 1, 2 if job.verify else 1.2, not job.verify))
                if job.mode == "staged" and not job.verify:
                    peers.append(Peer("pread", partial(pread, in_c, load, accel, seconds), 0.9, 1))
                met.append(compare(load, peers, seconds, options.rounds))
    return all(met)


def run_sweep(accel: Accelerator, driver: Driver, options: argparse.Namespace) -> bool:
    proofs = {Kind(): prove(options.gds_dir, options.accel, options.gpu)}
    witness = Witness(driver, options.gpu, proofs=proofs)
    chosen = {"sizes": [kib << 10 for kib in options.kib], "batches": options.batch}
    given: dict[str, Any] = {name: values for name, values in chosen.items() if values}
    given.update(total=(options.mib or 256) * MIB, slots=options.slots, repeats=options.rounds)
    with options.csv.open("w") as file:
        rows = sweep(accel, driver, options.gds_dir, **given)
        verdict = witness.taken().verdict.value
        file.write(as_csv(rows, verdict, driver.library.emulated or accel.emulated))
    print(f"The library's path is {verdict}. Saved {len(rows)} rows in {options.csv}")
    return True


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def _options(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gds", description=__doc__)
    add = parser.add_argument
    add("--gds-dir", type=Path, required=True, help="where to make files")
    add("--accel", choices=list(FLAVOURS), default="cuda", help="the profile; default: cuda")
    add("--gpu", type=int, default=0, help="its device")
    add("--mib", type=positive, help="the file's size; default: 1024, or 256 for the sweep")
    add("--rounds", type=positive, default=9, help="default: 9")
    add("--seconds", type=float, default=1, help="of each run, roughly; default: 1")
    add("--gdsio", metavar="FILE", help="NVIDIA's load generator; default: the one on PATH")
    add("--modes", choices=MODES, nargs="+", default=MODES, help="default: all")
    add("--verify", choices=MODES, nargs="*", default=MODES[:2], help="those also run verified")
    add("--kib", type=positive, nargs="+", default=[], help="object sizes, in multiples of 4")
    add("--batch", type=positive, nargs="+", default=[], help="objects in a request or a batch")
    add("--threads", type=positive, nargs="+", default=[8], help="for the ratios; default: 8")
    add("--slots", type=positive, nargs="+", default=[], help="for the sweep; default: all, half")
    add("--csv", type=Path, metavar="FILE", help="run the sweep, and save it here")
    options = parser.parse_args(argv)
    if any(kib % 4 or kib > _LARGEST_KIB for kib in options.kib):
        parser.error(f"--kib takes multiples of 4, up to {_LARGEST_KIB}")
    return options


def main(argv: Sequence[str] | None = None) -> int:
    options = _options(argv)
    try:
        with Accelerator(options.accel, options.gpu) as accel:
            library = GdsLibrary(FLAVOURS[options.accel])
            emulated = " (emulated)" * (library.emulated or accel.emulated)
            print(f"{accel.name}, {library}{emulated}, in {options.gds_dir}")
            with open_counting(library) as driver:
                return int(not (run_sweep if options.csv else run_contests)(accel, driver, options))
    except (QualError, OSError) as error:
        print(error, file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
