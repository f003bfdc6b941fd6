"""The peer: fio on the stock driver, and the io_uring settings among which its best is sought."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tutti_native.process import run

Setting = tuple[str, ...]

# Patterns stay clear of the first megabytes, where the guard looks for signatures.
START, END = 16 << 20, 32 << 20
_TIMED = ("time_based", "gtod_reduce=1", "norandommap", "randrepeat=0", "ramp_time=100ms")
_WORKLOADS = {
    "iops": ("rw=randread", "bs=4k", *_TIMED),
    "bandwidth": ("rw=read", "bs=128k", *_TIMED),
    "verified": ("rw=write", "bs=128k", "verify=crc32c", "verify_state_save=0"),
}
_DEPTHS = {"iops": (32, 128, 512), "bandwidth": (16, 64), "verified": (16,)}
_ENGINES = (
    ("ioengine=io_uring",),
    ("ioengine=io_uring", "hipri"),
    ("ioengine=io_uring_cmd", "cmd_type=nvme"),
    ("ioengine=io_uring_cmd", "cmd_type=nvme", "hipri"),
)


def settings(workload: str) -> list[Setting]:
    """Interrupts or polling, the block layer or passthrough, at several depths; always batched."""
    return [
        (
            *engine,
            f"iodepth={depth}",
            f"iodepth_batch_submit={depth // 4}",
            f"iodepth_batch_complete_max={depth}",
            "fixedbufs",
            "registerfiles",
        )
        for engine in _ENGINES
        for depth in _DEPTHS[workload]
    ]


def measure(
    disk: Path, cpu: int, seconds: float, jobs: Sequence[tuple[str, Setting]]
) -> list[float]:
    """Bytes a second for each (workload, setting), run one after another by one fio."""
    words = ["fio", "--output-format=json", "--eta=never", f"--max-jobs={len(jobs) + 1}"]
    words += [
        "--thread",
        f"--offset={START}",
        f"--size={END - START}",
        f"--cpus_allowed={cpu}",
        "--disk_util=0",
    ]
    for workload, setting in jobs:
        if "cmd_type=nvme" in setting:
            options = [f"filename={disk.with_name(disk.name.replace('nvme', 'ng'))}"]
        else:
            options = [f"filename={disk}", "direct=1"]
        if workload != "verified":
            options.append(f"runtime={round(seconds * 1000)}ms")
        options = [f"name={workload}", "stonewall", *setting, *options, *_WORKLOADS[workload]]
        words += [f"--{option}" for option in options]
    text = run(words, timeout=600 + 30 * len(jobs)).stdout
    return [_rate(job) for job in json.loads(text[text.index("{") :])["jobs"]]


def _rate(job: dict[str, Any]) -> float:
    """A byte that is written and then verified counts once, over the time of both."""
    read, write = job["read"], job["write"]
    return float(read["io_bytes"] * 1000 / max(read["runtime"] + write["runtime"], 1))
