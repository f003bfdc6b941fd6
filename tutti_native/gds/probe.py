"""One checked read in a process of its own, since the libraries read their settings once.

Run as a program with a request and the path for the answer, which it saves before the exit:
libraries have crashed there.
"""

import json
import os
import signal
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from tutti_native.accel import Accelerator
from tutti_native.accel.detect import PROBE_SECONDS, child_environment
from tutti_native.errors import DeadlineError, QualError
from tutti_native.gds import log
from tutti_native.gds.counters import Counters, counters, open_counting
from tutti_native.gds.files import open_direct
from tutti_native.gds.flavours import FLAVOURS
from tutti_native.gds.library import Driver, GdsLibrary
from tutti_native.gds.results import Cause, GdsError, require_count
from tutti_native.gds.verify import Landing
from tutti_native.process import run


@dataclass(frozen=True)
class Subject:
    """Which library reads which file into which GPU."""

    path: str
    profile: str
    index: int = 0
    library: str = ""  # another profile's, to try a library against the HOST profile
    skew: int = 0  # takes the read off its alignment
    tidy: bool = True  # False exits with the driver open, as many programs do


@dataclass
class Observation:
    library: str = ""
    emulated: bool = False
    error: str = "the process ended before the read did"  # empty: the right bytes arrived
    category: str = ""
    refused: bool = False  # the library itself declined, as opposed to giving wrong data
    counts: Counters | None = None
    reports_nvme: bool | None = None
    ending: str = ""  # empty: exit status 0
    log: str = ""


def observe(
    subject: Subject, environment: Mapping[str, str] | None = None, timeout: float = PROBE_SECONDS
) -> Observation:
    with tempfile.TemporaryDirectory(prefix="tutti-qual-probe-") as folder:
        answer, log_file = Path(folder, "answer"), Path(folder, "log")
        command = [sys.executable, "-m", __name__, json.dumps(asdict(subject)), str(answer)]
        settings = {
            **child_environment(),
            log.VARIABLE: str(log_file),
            "CUFILE_LOGGING_LEVEL": "WARN",
            "HIPFILE_STATS_LEVEL": "1",
            **(environment or {}),
        }
        try:
            child = run(command, timeout=timeout, check=False, env=settings)
            output, code = child.stdout + child.stderr, child.returncode
            ending = signal.strsignal(-code) if code < 0 else f"status {code}" * bool(code)
        except DeadlineError:
            output, ending = "", f"a hang of {timeout:g} s"
        seen = Observation(**json.loads(answer.read_text())) if answer.exists() else Observation()
        seen.counts = seen.counts and Counters(*seen.counts)
        seen.ending = ending or ""
        seen.log = output + (log_file.read_text(errors="replace") if log_file.exists() else "")
        return seen


def _read(subject: Subject, accel: Accelerator, driver: Driver, seen: Observation) -> None:
    library = driver.library
    if properties := driver.properties():
        seen.reports_nvme = properties.nvme or properties.nvme_p2pdma
    size = os.path.getsize(subject.path) - subject.skew
    landing = Landing(accel, size, subject.skew)
    file = driver.register_file(open_direct(Path(subject.path), os.O_RDONLY)[0])
    driver.register_buffer(landing.whole)
    before = counters(library) if library.has("statistics") else None
    require_count("the read", file.read(landing.buffer, subject.skew), size)
    if before is not None:
        seen.counts = counters(library).since(before)
    # Only now: pages in the cache can change the path that a read takes.
    with open(subject.path, "rb") as witness:
        landing.check(witness.read()[subject.skew :])
        os.posix_fadvise(witness.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def main(request: str, answer: str) -> None:
    subject, seen, driver = Subject(**json.loads(request)), Observation(), None
    try:
        accel = Accelerator(subject.profile, subject.index)
        library = GdsLibrary(FLAVOURS[subject.library or subject.profile])
        seen.library, seen.emulated = str(library), library.emulated or accel.emulated
        driver = open_counting(library)
        _read(subject, accel, driver, seen)
        seen.error = ""
    except QualError as error:
        seen.error, seen.category = str(error), error.category
        seen.refused = isinstance(error, GdsError) and error.cause in (Cause.ERRNO, Cause.LIBRARY)
    Path(answer).write_text(json.dumps(asdict(seen)))
    if driver and subject.tidy:
        driver.close()
        accel.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
