"""Ours beside a peer in one run. Writes reports/runs/bench.json; exits 1 if a ratio is missed."""

import argparse
import json
import os
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryFile

from benchmarks import inventory, patterns
from benchmarks.ratios import Comparison, document
from tutti_native.errors import QualError, SetupError
from tutti_native.nvme import pattern
from tutti_native.process import which
from tutti_qual.inventory.model import Host, Vm, VmDrive
from tutti_qual.vm import hardware
from tutti_qual.vm.launch import Launcher
from tutti_qual.vm.relay import relay

ROOT = Path(__file__).resolve().parent.parent
OUTPUT = ROOT / "reports/runs/bench.json"
# Each drive, its workloads and the end of their keys. The second stores nothing, which takes most
# of QEMU's own cost out of the comparison.
DRIVES = (
    (VmDrive(block_size=4096), ["iops", "bandwidth", "verified"], ""),
    (VmDrive(block_size=4096, fault="lost-writes"), ["iops"], "_null_drive"),
)


def against_memcpy(rounds: int) -> Comparison:
    """The worse of the two buffer sizes counts."""
    width = pattern.limit_vectors()
    found = [
        Comparison(
            "verify_vs_memcpy",
            patterns.compare(size, 2 * rounds + 1),
            f"{size >> 10} KiB {where}, {width}-byte vectors",
        )
        for where, size in patterns.SIZES.items()
    ]
    return min(found, key=lambda each: each.ratio)


def against_fio(launcher: Launcher, rounds: int) -> list[Comparison]:
    plan = [
        (str(slot.target.bdf), slot.target.serial, workloads)
        for slot, (_, workloads, _) in zip(hardware.slots(launcher.vm), DRIVES, strict=True)
    ]
    argv = [sys.executable, "-m", "benchmarks.guest", str(launcher.module_dir), str(rounds)]
    results = json.loads(_output_of(launcher, [*argv, json.dumps(plan)]))
    return [
        Comparison(
            f"{name}_vs_fio{suffix}",
            [(ours, peer) for ours, peer, _ in found],
            Counter(setting for *_, setting in found).most_common(1)[0][0],
        )
        for (*_, suffix), workloads in zip(DRIVES, results, strict=True)
        for name, found in workloads.items()
    ]


def _output_of(launcher: Launcher, argv: list[str]) -> bytes:
    """The guest's standard output. Its standard error, which shows progress, passes through."""
    sys.stdout.flush()
    terminal = os.dup(1)
    with TemporaryFile() as output, closing(launcher.boot(argv)) as guest:
        os.dup2(output.fileno(), 1)
        try:
            status = relay(guest, 3600)
        finally:
            os.dup2(terminal, 1)
            os.close(terminal)
        if status:
            raise QualError(f"the benchmark in the VM ended with status {status}; see above.")
        output.seek(0)
        return output.read()


def machine(launcher: Launcher) -> dict[str, object]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return {
        "cpu": next((x.partition(": ")[2] for x in lines if x.startswith("model name")), ""),
        "cpus": len(os.sched_getaffinity(0)),
        "load": os.getloadavg()[0],
        "kvm": hardware.has_kvm(),
        "guest_kernel": launcher.kernel.release,
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    rounds = parser.parse_args().rounds
    if rounds < 1:
        parser.error("--rounds must be at least 1")
    if not which("fio"):
        raise SetupError("fio is not installed. Run `make setup`.")
    os.chdir(ROOT)  # the guest starts in this folder, and imports the benchmarks from it
    OUTPUT.unlink(missing_ok=True)
    # Slab debugging would slow the stock driver, and not the user queues.
    vm = Vm(drives=tuple(drive for drive, *_ in DRIVES), slub_debug=False)
    launcher = Launcher.prepare(Host("bench", vm=vm))
    comparisons = [*against_fio(launcher, rounds), against_memcpy(rounds)]
    OUTPUT.parent.mkdir(exist_ok=True)
    OUTPUT.write_text(json.dumps(document(comparisons, machine(launcher)), indent=2) + "\n")
    inventory.main()
    print("\nOurs over the peer's: the median round, and the range of the rounds.")
    print(*comparisons, sep="\n")
    print(f"Figures from a VM compare software only. Saved in {OUTPUT}")
    return 0 if all(each.met for each in comparisons) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except QualError as error:
        sys.exit(f"benchmarks: {error}")
