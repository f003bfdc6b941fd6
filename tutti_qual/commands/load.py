"""Put a verified load on the paths between folders and GPUs, and print its figures.

It makes a file of its own in each folder, and removes it. Folders and GPUs are paired in order,
the shorter list repeating, and all pairs run at once. The status is 1 if data was wrong or a
direct load was not proven direct, and 2 after any other error.
"""

import argparse
import itertools
import json
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from tutti_native.accel import Accelerator
from tutti_native.gds.kinds import Verdict
from tutti_native.gds.load import MODES, Job, Load, LoadFile, Result, run_together
from tutti_native.gds.load.job import CALLS
from tutti_native.gds.load.result import GIB, path_of
from tutti_native.gds.verify import WrongDataError
from tutti_native.nvme.metrics import PERCENTILES, Sample
from tutti_qual.host.gds import GdsHost
from tutti_qual.host.gpus import Gpus
from tutti_qual.inventory.model import Gpu, Host
from tutti_qual.site import Site

_COLUMNS = {"mib_s": "MiB/s", "iops": "IOPS", **{f"{x}_us": f"{x} us" for x in PERCENTILES}}


class Pair(NamedTuple):
    folder: Path
    file: LoadFile
    accel: Accelerator | None


def size(text: str) -> int:
    if not (match := re.fullmatch(r"(\d+) ?(?:([kmgt])i?)?b?", text.strip().lower())):
        raise argparse.ArgumentTypeError(f"{text!r} is no size. Write it like 64K, 4M or 1G.")
    return int(match[1]) << 10 * " kmgt".index(match[2] or " ")


def seconds(text: str) -> float:
    if not 0 <= float(text) < 1e9:
        raise ValueError(text)
    return float(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", type=Path, nargs="+", metavar="DIR", help="where to make a file")
    add("--gpu", type=int, action="append", metavar="N", help="repeatable; default: 0")
    add("--accel", type=str.lower, metavar="PROFILE", help="the GPUs' profile; default: detected")
    add("--mode", choices=MODES, action="append", help="repeatable; default: direct")
    add("--size", type=size, action="append", help="of one transfer; repeatable; default: 1M")
    add("--file-size", type=size, default=GIB, metavar="SIZE", help="default: 1G")
    add("--threads", type=int, default=8, metavar="N", help="for each pair; default: 8")
    add("--seconds", type=seconds, default=5.0, help="default: 5; 0 moves each block once")
    add("--random", action="store_true", help="default: sequential")
    add("--write-percent", type=int, default=0, metavar="N", help="of the transfers; default: 0")
    add("--call", choices=CALLS, help="default: plain, or batch with a depth above 1")
    add("--depth", type=int, default=1, metavar="N", help="transfers in a batch or on a stream")
    add("--unregistered", action="store_true", help="do not register buffers with the library")
    add("--no-verify", action="store_true", help="do not check the data")
    add("--node", type=int, metavar="N", help="the NUMA node of the threads; default: the GPU's")
    add("--accept-compat", action="store_true", help="exit 0 whatever path a direct load took")
    add("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    jobs = [
        _job(args, *each)
        for each in itertools.product(args.mode or ["direct"], args.size or [1 << 20])
    ]
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that the files are removed
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    rows, status = [], 0
    try:
        for row in _rows(args, jobs):
            rows.append(row)
            if not args.json:
                print(_as_text(row), flush=True)
    except WrongDataError as error:
        print(f"tutti-qual: {error}", file=sys.stderr)
        status = 1
    finally:
        if args.json:
            print(json.dumps(rows, indent=2))
    if not args.accept_compat and any(
        row["reason"] and row["path"] != Verdict.DIRECT.value for row in rows
    ):
        print(
            "tutti-qual: a direct load was not proven direct. `tutti-qual doctor --gds-dir DIR` "
            "names what is missing, and --accept-compat accepts this.",
            file=sys.stderr,
        )
        status = 1
    return status


def _job(args: argparse.Namespace, mode: str, size: int) -> Job:
    return Job(
        mode,
        size,
        args.threads,
        random=args.random,
        write_percent=args.write_percent,
        call=args.call or ("batch" if args.depth > 1 else "plain"),
        depth=args.depth,
        verify=not args.no_verify,
        registered=not args.unregistered,
        node=args.node,
    )


def _pairs(args: argparse.Namespace, gpus: Gpus | None, stack: ExitStack) -> list[Pair]:
    indexes = args.gpu or [0]
    accels = {
        n: stack.enter_context(Accelerator(gpus.runtime(gpus.profile_of(n)), n)) if gpus else None
        for n in sorted(set(indexes))
    }
    both = zip(itertools.cycle(args.folders), itertools.cycle(indexes))
    return [
        Pair(folder, stack.enter_context(LoadFile(folder, args.file_size)), accels[index])
        for folder, index in itertools.islice(both, max(len(args.folders), len(indexes)))
    ]


def _rows(args: argparse.Namespace, jobs: Sequence[Job]) -> Iterator[dict[str, Any]]:
    listed = tuple(Gpu(index) for index in args.gpu or [0])
    gpus = Gpus(Site(Host("localhost", gpus=listed), accel=args.accel))
    needs_gpu = args.gpu or any(job.mode != "cpu" for job in jobs)
    with ExitStack() as stack:
        pairs = _pairs(args, gpus if needs_gpu else None, stack)
        host = GdsHost(args.folders[0], gpus, stack)
        for job in jobs:
            with ExitStack() as running:
                loads = [running.enter_context(_load(job, pair, host)) for pair in pairs]
                results = run_together(loads, args.seconds or None)
            emulated = any(load.emulated for load in loads)
            for (folder, _, accel), result in zip(pairs, results, strict=True):
                yield _row([result], str(folder), accel.index if accel else None, emulated)
            if len(pairs) > 1:
                yield _row(results, None, None, emulated)


def _load(job: Job, pair: Pair, host: GdsHost) -> Load:
    folder, file, accel = pair
    if job.mode != "direct" or not accel:
        return Load(job, file, accel)
    driver = host.driver(accel.index, file.scratch)
    return Load(job, file, accel, driver, host.proofs(accel.index, folder))


def _row(
    results: Sequence[Result], folder: str | None, gpu: int | None, emulated: bool
) -> dict[str, Any]:
    job, path = results[0].job, path_of(results)
    moved = sum(each.total.bytes for each in results)
    ways = {way: Sample.together([getattr(x, way) for x in results]) for way in ("reads", "writes")}
    return {
        "job": str(job),
        "folder": folder,
        "gpu": gpu,
        "path": path.verdict.value if path else job.mode,
        "reason": path.reason if path else "",
        "emulated": emulated,
        "cpu_seconds_per_gib": sum(each.cpu_seconds for each in results) * GIB / moved,
        **{way: _figures(sample) for way, sample in ways.items() if sample.commands},
    }


def _figures(sample: Sample) -> dict[str, float]:
    latencies = {
        f"{name}_us": sample.latency.percentile(x) / 1000 for name, x in PERCENTILES.items()
    }
    counts = {"bytes": sample.bytes, "seconds": sample.seconds}
    return {**counts, "mib_s": sample.mib_s, "iops": sample.iops, **latencies}


def _as_text(row: dict[str, Any]) -> str:
    where = f"in {row['folder']}" if row["folder"] else "on all pairs together"
    gpu = f" with GPU {row['gpu']}" * (row["gpu"] is not None)
    lines = [f"{row['job']} {where}{gpu}{' (emulated)' * row['emulated']}"]
    lines.append(" " * 8 + "".join(f"{title:>11}" for title in _COLUMNS.values()))
    for way in filter(row.get, ("reads", "writes")):
        lines.append(f"  {way:6}" + "".join(f"{row[way][key]:11,.0f}" for key in _COLUMNS))
    lines.append(f"  CPU time: {row['cpu_seconds_per_gib']:.3f} s for each GiB")
    lines.append(f"  path: {row['path']}{': ' * bool(row['reason'])}{row['reason']}")
    return "\n".join(lines)
