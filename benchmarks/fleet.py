"""How a run's time and memory grow with its hosts.

The supervisor is the real one, on the real `--level check`. Only the hosts are simulated: each has
four drives and eight GPUs, and answers at once. Each size runs in a process of its own.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import patch

from tutti_qual.inventory.model import Host
from tutti_qual.runner import dispatch
from tutti_qual.runner.backlog import Context
from tutti_qual.runner.outcome import Outcome
from tutti_qual.runner.plan import Plan
from tutti_qual.runner.queries import Asker
from tutti_qual.runner.start import run_suites

_DRIVES = [f"ffff:{bus:02x}:00.0" for bus in range(4)]


def _devices(asker: Asker, host: Host, *question: object) -> dict[str, Any]:
    return {"drives": _DRIVES, "gpus": 8}


def _run_host(context: Context, plan: Plan, files: object) -> None:
    for number, step in enumerate(plan.runnable):
        facts = {f"{step.address} model": "ACME 7450", f"fact {number}": "a reading " * 5}
        figure = {"name": "reads.latency_p50", "value": 80.0, "unit": "us", "spread": None}
        extras = {"environment": facts, "measurements": [figure] * ("test_reads" in step.id)}
        context.settle(step, Outcome("passed", duration=1, extras=extras))


def simulate(folder: Path, hosts: int, *words: str) -> int:
    """Run on that many hosts in this process, and return the status."""
    lab = folder / "lab.yaml"
    lab.write_text(f'hosts:\n  n[0001-{hosts:04}]: {{ssh: "{{name}}.invalid"}}\n')
    fixed = ["--level=check", f"--inventory={lab}", "--host=all", f"--report-dir={folder / 'run'}"]
    with patch.object(Asker, "_ask", _devices), patch.object(dispatch, "run_host", _run_host):
        return run_suites([*fixed, "--no-html", *words])


def bytes_written() -> int:
    counts = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return int(counts["wchar"])


def _measure(hosts: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        if status := simulate(Path(folder), hosts):
            raise AssertionError(f"the simulated run ended with status {status}")
        used = resource.getrusage(resource.RUSAGE_SELF)
        return {
            "s of CPU time": used.ru_utime + used.ru_stime,
            "MiB of memory": used.ru_maxrss / 1024,
            "MiB written": bytes_written() / 2**20,
            "MiB in verdict.json": os.path.getsize(f"{folder}/run/verdict.json") / 2**20,
        }


def main() -> None:
    costs = {}
    for hosts in (50, 500):
        argv = [sys.executable, "-m", "benchmarks.fleet", str(hosts)]
        done = subprocess.run(argv, stdout=subprocess.PIPE, text=True, timeout=1800, check=True)
        costs[hosts] = json.loads(done.stdout.splitlines()[-1])
        print(f"{hosts} hosts: " + ", ".join(f"{x:.1f} {k}" for k, x in costs[hosts].items()))
    for key, large in costs[500].items():
        print(f"ten times the hosts: {large / costs[50][key]:.1f} times the {key}")


if __name__ == "__main__":
    print(json.dumps(_measure(int(sys.argv[1])))) if sys.argv[1:] else main()
