"""The submission kernel on a GPU, against the software controller.

Shows its command rate and cost, the resident kernel beside a launch, and the layerwise overlap.
"""

import argparse
import dataclasses
import sys
from collections.abc import Sequence
from contextlib import ExitStack

from tutti_native.accel import VENDORS, Accelerator
from tutti_native.cuda.context import smallest_context
from tutti_native.errors import QualError
from tutti_native.nvme.metrics import median, spread
from tutti_native.submit import SoftDrive
from tutti_native.submit.cost import command_cost, resident_figures
from tutti_native.submit.layerwise import Layerwise
from tutti_native.submit.rate import command_rates
from tutti_native.submit.workload import ObjectWorkload, Workload

LEAST_MILLIONS = 20  # enough for several of the fastest SSDs
LEAST_OVERLAP = 40
LEAST_SPEED_UP = 2  # of a lone request, resident against launched. The aim is 4
LEAST_COMPUTE_KEPT = 90


def show(name: str, values: Sequence[float], least: float | None = None) -> bool:
    """Print one row. Returns whether its median reaches `least`."""
    met = least is None or median(values) >= least
    verdict = "" if least is None else f"  at least {least}: {'met' if met else 'MISSED'}"
    print(f"  {name:28}{median(values):8.2f} +-{spread(values):5.1%}{verdict}")
    return met


def show_rates(accel: Accelerator, commands: int, repeats: int) -> bool:
    runs = command_rates(accel, commands, repeats)
    met = show("completed, million/s", [run.completed / 1e6 for run in runs], LEAST_MILLIONS)
    costs = command_cost(accel, repeats, min(commands, 65535))
    show("one block, ns a command", [cost * 1e9 for cost in costs])
    return met


def show_resident(accel: Accelerator, repeats: int) -> bool:
    with smallest_context(accel) as context:
        print(f"the resident kernel, in {context or 'an ordinary stream'}")
        figures, met = resident_figures(accel, context, repeats), True
    for name in ("flush", "read"):
        resident = figures[f"lone_{name}.resident"]
        show(f"lone {name}, resident, us", resident)
        for way, least in (("launched", LEAST_SPEED_UP), ("bare_launch", None)):
            times = figures[f"lone_{name}.{way}"]
            show(f"  {way.replace('_', ' ')}, us", times)
            speed_ups = [slow / fast for slow, fast in zip(times, resident, strict=True)]
            met &= show("    over resident", speed_ups, least)
    show("read beside compute, us", figures["lone_read.beside_compute"])
    return show("compute kept beside it, %", figures["compute_kept"], LEAST_COMPUTE_KEPT) and met


def show_layerwise(accel: Accelerator, workload: Workload, drive_size: int, repeats: int) -> bool:
    with ExitStack() as undo:
        drives = [undo.enter_context(SoftDrive(accel, drive_size)) for _ in range(4)]
        layerwise = undo.enter_context(Layerwise(accel, drives, workload))
        layerwise.prepare()
        runs = [layerwise.run() for _ in range(repeats)]
    print(f"layerwise on 4 controllers, verified: {layerwise.workload}")
    for name in runs[0].bandwidths():
        show(f"{name.replace('_', ' ')}, GB/s", [run.bandwidths()[name] / 1e9 for run in runs])
    show("I/O covered by compute, %", [100 * run.timeline.covered() for run in runs])
    least = None if workload.compute_us else LEAST_OVERLAP
    return show("overlap, %", [100 * run.overlap for run in runs], least)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--accel", choices=list(VENDORS), default="cuda", help="the profile")
    parser.add_argument("--gpu", type=int, default=0, help="its device")
    parser.add_argument("--commands", type=int, default=100_000_000, help="in each rate run")
    parser.add_argument("--repeats", type=int, default=5, help="of each run")
    parser.add_argument("--drive-mib", type=int, default=1024, help="pinned for each controller")
    for field in dataclasses.fields(ObjectWorkload):
        option = f"--{field.name.replace('_', '-')}"
        parser.add_argument(option, type=int, default=field.default, help="as in Tutti's workload")
    options = parser.parse_args(argv)
    if min(options.commands, options.repeats, options.drive_mib) < 1:
        parser.error("--commands, --repeats and --drive-mib must be positive")
    try:
        workloads = [
            kind(**{field.name: getattr(options, field.name) for field in dataclasses.fields(kind)})
            for kind in (Workload, ObjectWorkload)
        ]
    except ValueError as error:
        parser.error(str(error))
    try:
        with Accelerator(options.accel, options.gpu) as accel:
            print(f"{accel.name}, software controller (emulated), median of {options.repeats}")
            met = show_rates(accel, options.commands, options.repeats)
            met &= show_resident(accel, options.repeats)
            for workload in workloads:
                met &= show_layerwise(accel, workload, options.drive_mib << 20, options.repeats)
    except QualError as error:
        print(error, file=sys.stderr)
        return 2
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
