"""`make test`: every check that needs no hardware, one stage on each core at a time.

Arguments name the stages to run, and `check` names the quick ones. The default is all of them.
"""

import os
import re
import shutil
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tutti_native.errors import DeadlineError
from tutti_native.process import run
from tutti_qual.vm.kernels import find_kernel, known_series

FOLDER = Path("reports/runs/test")
STAGE_SECONDS = 3600
DRIVES = "safe or destructive"
OWN_STAGE = ("faults", "guest", "guides", "lab", "packaging", "vm")  # folders of tests/


def suites(name, *words):
    return name, ["pytest", "-q", *words, f"--report-dir={FOLDER / name}"]


def unit_files():
    files = sorted(Path("tests").rglob("test_*.py"))
    return [str(file) for file in files if file.parts[1] not in OWN_STAGE]


def quick_stages():
    """`make check`. The unit tests come in two halves, for two cores."""
    for half in (0, 1):
        yield f"unit-{half + 1}", ["pytest", "-q", "-m", "not slow", *unit_files()[half::2]]
    yield suites("gate", "-m", "host or contract")


def long_stages():
    """Longest first, so that the last ones to start are short."""
    yield "vm", ["pytest", "-q", "tests/vm"]
    yield "faults", ["tests.faults"]
    yield suites("qualify", "--vm", "-m", DRIVES)
    profiles = ["pytest", "-q", "tests/faults/test_profiles.py", "-k"]
    yield "tutti", [*profiles, "not no_cure"]
    yield "cured", [*profiles, "no_cure"]
    yield suites("guest", "--vm", "-n1", "tests/guest", "--no-html")
    yield "guides", ["pytest", "-q", "tests/guides"]
    yield "slow", ["pytest", "-q", "-m", "slow", *unit_files()]
    for series in known_series():
        if find_kernel(series) != find_kernel(None):
            kernel = ["--vm", "-n1", "--vm-kernel", series, "--tgt", "00:04.0", "--no-html"]
            kernel += ["--via=snvme", "--via=stock"]
            kernel += ["-k", "not submission_standin"]  # test_submission_gpu.py does as much
            yield suites(f"linux-{series}", *kernel, "-m", f"({DRIVES}) and not (perf or iommu)")
    yield "packaging", ["pytest", "-q", "tests/packaging"]
    yield "lab", ["pytest", "-q", "tests/lab"]
    profile = ["--inventory=inventory/profiles.yaml", "--no-html", "--host"]
    yield suites(
        "odd-controllers",
        *profile,
        "odd-controllers",
        "-m",
        f"({DRIVES}) and not (once or perf or gpu)",
    )
    yield suites(
        "iommu", *profile, "iommu", "-m", f"({DRIVES}) and not perf", "-k", "ladder or peer"
    )
    moves = "test_udev or smoke_bind or test_bind or test_reload or test_filesystem"
    yield suites("udev", *profile, "udev", "-n1", "-m", DRIVES, "-k", moves)


def run_stage(name, words):
    started = time.monotonic()
    try:
        done = run([sys.executable, "-m", *words], timeout=STAGE_SECONDS, check=False)
        passed, output = done.returncode == 0, done.stderr + done.stdout
    except DeadlineError as error:
        passed, output = False, str(error)
    (FOLDER / f"{name}.log").write_text(output)
    last = (output.strip().splitlines() or ["no output"])[-1]
    seconds = time.monotonic() - started
    head = f"--- {name} {'ok' if passed else 'FAILED'} after {seconds:.0f} s"
    print(f"{head}: {last}" if passed else f"{head}\n{output}", flush=True)
    counts = Counter({word: int(n) for n, word in re.findall(r"(\d+) (passed|failed)", last)})
    counts["failed"] = max(counts["failed"], not passed)
    return counts


def main(names):
    known = dict(quick_stages())
    names = [each for name in names for each in (known if name == "check" else [name])]
    if not names or set(names) - set(known):
        known.update(long_stages())
    if unknown := set(names) - set(known):
        sys.exit(f"there is no stage {unknown.pop()}. Choose from check, {', '.join(known)}.")
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    print(f"each stage's output goes to {FOLDER}/STAGE.log", flush=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        total = sum(pool.map(lambda name: run_stage(name, known[name]), names or known), Counter())
    print(f"{total['passed']} passed, {total['failed']} failed")
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
