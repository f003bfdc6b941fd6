"""Switch each seeded fault on, and check that the ordinary tests catch it."""

import argparse
import csv
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

from tests.faults.bench import Pair, results_of, run_pairs
from tests.faults.catalogue import FAULTS, PLAIN, Fault
from tutti_native.errors import QualError, SetupError
from tutti_native.process import run
from tutti_qual.inventory.model import Host, Module
from tutti_qual.paths import SUITES_DIR
from tutti_qual.toolchain.module_build import build_module
from tutti_qual.vm.kernels import find_kernel
from tutti_qual.vm.launch import Launcher


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="FAULT", help="default: all")
    parser.add_argument("--list", action="store_true", help="show each fault and its tests")
    parser.add_argument("--vm-kernel", metavar="SERIES|PATH|host")
    parser.add_argument("--guests", type=int, choices=range(1, 65), default=2, metavar="N")
    parser.add_argument(
        "--matrix",
        nargs="?",
        type=Path,
        const=Path("reports/runs/fault-matrix.csv"),
        metavar="CSV",
        help="run every test against each fault, which takes hours (default: %(const)s)",
    )
    parser.add_argument("-k", default="", metavar="EXPRESSION", help="narrow the matrix's tests")
    args = parser.parse_args(argv)
    if unknown := set(args.names) - {fault.name for fault in FAULTS}:
        parser.error(f"there is no fault {', '.join(sorted(unknown))}. --list shows them.")
    return args


def suite_tests(markers: str, keywords: str = "") -> list[str]:
    argv = [sys.executable, "-m", "pytest", "--collect-only", "-q", "-m", markers, "-k", keywords]
    lines = run([*argv, SUITES_DIR], timeout=300, cwd=SUITES_DIR.parent).stdout.splitlines()
    return [line.removeprefix("suites/") for line in lines if "::" in line]


def shards(pairs: Sequence[Pair], guests: int) -> list[list[Pair]]:
    """A guest's worth of pairs each, longest first. Neighbours share files, so stay together."""
    plain = [pair for pair in pairs if pair.fault.vm == PLAIN]
    size = max(8, -(-len(plain) // guests))
    found = [plain[at : at + size] for at in range(0, len(plain), size)]
    others = (pair for pair in pairs if pair.fault.vm != PLAIN)
    found += [list(group) for _, group in groupby(others, key=lambda pair: pair.fault.vm)]
    return sorted(found, key=len, reverse=True)


def run_all(pairs: Sequence[Pair], kernel: str | None, guests: int) -> list[Pair]:
    module = Module(build_module(find_kernel(kernel).headers, faults=True))
    launcher = Launcher.prepare(Host("vm", vm=replace(PLAIN, kernel=kernel), module=module))

    def run_shard(shard: list[Pair]) -> list[Pair]:
        done = []
        for pair in run_pairs(shard, partial(results_of, replace(launcher, vm=shard[0].fault.vm))):
            seconds = sum(each.seconds for each in (pair.control, pair.seeded) if each)
            lines = f"{pair.verdict:7} {pair.fault.name}: {pair.test} ({seconds:.0f} s)\n"
            print(lines + f"        {pair.reason[:200]}\n" * bool(pair.reason), end="", flush=True)
            done.append(pair)
        return done

    with ThreadPoolExecutor(guests) as pool:
        return [pair for done in pool.map(run_shard, shards(pairs, guests)) for pair in done]


def escaped(faults: Sequence[Fault], pairs: Sequence[Pair]) -> list[Fault]:
    """A catch by some other test does not count."""
    caught = {(pair.fault.name, pair.test) for pair in pairs if pair.verdict == "caught"}
    return [f for f in faults if any((f.name, test) not in caught for test in f.tests)]


def write_matrix(path: Path, faults: Sequence[Fault], pairs: Sequence[Pair]) -> None:
    cells = {(pair.test, pair.fault.name): pair.verdict for pair in pairs}
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["test", *(fault.name for fault in faults)])
        for test in sorted({pair.test for pair in pairs}):
            writer.writerow([test, *(cells.get((test, fault.name), "") for fault in faults)])
    print(f"matrix: {path}")


def check(args: argparse.Namespace, faults: Sequence[Fault]) -> int:
    others = []
    if args.matrix:
        try:
            args.matrix.parent.mkdir(parents=True, exist_ok=True)
            args.matrix.touch()
        except OSError as error:
            raise SetupError(
                f"cannot write {args.matrix}: {error.strerror}. Name another."
            ) from None
        others = suite_tests("(safe or destructive) and not gpu and not shadow_doorbells", args.k)
    wanted = [Pair(f, test) for f in faults for test in dict.fromkeys([*others, *f.tests])]
    pairs = run_all(wanted, args.vm_kernel, args.guests)
    if args.matrix:
        write_matrix(args.matrix, faults, pairs)
    lost = escaped(faults, pairs)
    for fault in lost:
        own = (pair for pair in pairs if pair.fault == fault and pair.test in fault.tests)
        ends = (f"{pair.verdict}: {pair.reason[:500]}" for pair in own if pair.verdict != "caught")
        print(f"ESCAPED {fault.name}", *ends, sep="\n        ")
    print(f"caught {len(faults) - len(lost)} of {len(faults)}")
    return 1 if lost else 0


def main(argv: Sequence[str] | None = None) -> int:
    args = parse(argv)
    faults = [fault for fault in FAULTS if fault.name in args.names or not args.names]
    if args.list:
        for fault in faults:
            print(fault.name, *fault.tests, sep="\n    ")
        return 0
    try:
        return check(args, faults)
    except QualError as error:
        print(f"faults: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
