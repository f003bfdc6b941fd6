"""Checked transfers in a process of their own, since the libraries read their settings once.

Run as a program with a request and the path for the answer, which it saves after each transfer:
libraries have hung, and have crashed at exit.
"""

import json
import os
import signal
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from tutti_native.accel import Accelerator, Buffer
from tutti_native.accel.detect import PROBE_SECONDS, child_environment
from tutti_native.errors import DeadlineError, QualError
from tutti_native.gds import log
from tutti_native.gds.counters import Counters, Tally, nvidia_fs_mib, open_counting
from tutti_native.gds.files import Scratch
from tutti_native.gds.flavours import FLAVOURS, Version
from tutti_native.gds.kinds import CALL_FEATURES, Kind
from tutti_native.gds.library import Driver, File, GdsLibrary
from tutti_native.gds.queued import Batch, FileStream, Transfer
from tutti_native.gds.results import Cause, GdsError, require_count
from tutti_native.gds.verify import Landing, fresh_data, require_same
from tutti_native.process import run

# Without compatibility mode, cuFile takes no batch entry above 960 KiB.
_ENTRY_BYTES = 512 << 10
_WAIT_SECONDS = 30


@dataclass(frozen=True)
class Subject:
    """Which library reads which file into which GPU. Writes go to a new file beside it."""

    path: str
    profile: str
    index: int = 0
    library: str = ""  # another profile's, to try a library against the HOST profile
    skew: int = 0  # takes the transfer off its alignment
    tidy: bool = True  # False exits with the driver open, as many programs do
    kinds: tuple[Kind, ...] = (Kind(),)


@dataclass
class Observation:
    library: str = ""
    emulated: bool = False
    error: str = "the process ended before the read did"  # empty: the right bytes arrived
    category: str = ""
    refused: bool = False  # the library itself declined, as opposed to giving wrong data
    counts: Counters | None = None  # of that GPU
    reports_nvme: bool | None = None
    ending: str = ""  # empty: exit status 0
    log: str = ""
    version: Version = ()
    blind: str = ""  # why there are no counts
    applies: bool = True  # False: the library has no such call
    may_bounce: bool | None = None  # whether the library says that compatibility mode is allowed
    logged_bounce: bool = False
    nvidia_fs_mib: int | None = None  # None also where P2PDMA may go round the module


def observe_each(
    subject: Subject, environment: Mapping[str, str] | None = None, timeout: float = PROBE_SECONDS
) -> dict[Kind, Observation]:
    with tempfile.TemporaryDirectory(prefix="tutti-qual-probe-") as folder:
        answer = Path(folder, "answer")
        command = [sys.executable, "-m", __name__, json.dumps(asdict(subject)), str(answer)]
        settings = {
            **child_environment(),
            log.VARIABLE: str(Path(folder, "log")),
            "CUFILE_LOGGING_LEVEL": "DEBUG",
            "HIPFILE_STATS_LEVEL": "1",
            **(environment or {}),
        }
        try:
            child = run(command, timeout=timeout, check=False, env=settings)
            output, code = child.stdout + child.stderr, child.returncode
            ending = signal.strsignal(-code) if code < 0 else f"status {code}" * bool(code)
        except DeadlineError:
            output, ending = "", f"a hang of {timeout:g} s"
        saved = json.loads(answer.read_text()) if answer.exists() else [{}] * len(subject.kinds)
    found = [Observation(**each) for each in saved]
    for seen in found:
        seen.counts, seen.version = seen.counts and Counters(*seen.counts), tuple(seen.version)
        seen.ending, seen.log = ending or "", output + seen.log
    return dict(zip(subject.kinds, found, strict=True))


def observe(
    subject: Subject, environment: Mapping[str, str] | None = None, timeout: float = PROBE_SECONDS
) -> Observation:
    """The first of the subject's kinds."""
    return observe_each(subject, environment, timeout)[subject.kinds[0]]


def _move(kind: Kind, accel: Accelerator, driver: Driver, file: File, to: Buffer, at: int) -> None:
    if kind.call == "plain":
        require_count(f"the {kind}", (file.write if kind.writes else file.read)(to, at), to.size)
        return
    step = _ENTRY_BYTES if kind.call == "batch" else to.size
    parts = {skip: to.part(skip, min(step, to.size - skip)) for skip in range(0, to.size, step)}
    transfers = [Transfer(file, part, at + skip, kind.writes) for skip, part in parts.items()]
    queue = (
        Batch(driver, len(parts)) if kind.call == "batch" else FileStream(driver, accel.stream())
    )
    with queue:
        queue.submit(transfers)
        queue.wait(_WAIT_SECONDS)
    for transfer in transfers:
        transfer.require()


def _transfer(
    subject: Subject, kind: Kind, accel: Accelerator, driver: Driver, seen: Observation
) -> None:
    path, skew = Path(subject.path), subject.skew
    size = path.stat().st_size - skew
    landing, data = Landing(accel, size, skew), fresh_data(size)
    with Scratch(path.parent) as scratch, ExitStack() as stack:
        if kind.writes:
            path = scratch.file(bytes(skew + size))
            landing.buffer.write(data)
        fd = scratch.open(path, os.O_RDWR if kind.writes else os.O_RDONLY)
        file = stack.enter_context(driver.register_file(fd))
        if kind.registered:
            stack.enter_context(driver.register_buffer(landing.whole))
        with _witnessed(driver, accel.index, seen):
            _move(kind, accel, driver, file, landing.buffer, skew)
        # Only now: pages in the cache can change the path that a read takes.
        with path.open("rb") as witness:
            if kind.writes:
                require_same(witness.read()[skew:], data, "the written file")
            else:
                landing.check(witness.read()[skew:])
            os.posix_fadvise(witness.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextmanager
def _witnessed(driver: Driver, gpu: int, seen: Observation) -> Iterator[None]:
    library, properties = driver.library, driver.properties()
    tally, before = Tally(library, gpu), nvidia_fs_mib()
    seen.log += library.log.news() if library.log else ""
    yield
    news, after = library.log.news() if library.log else "", nvidia_fs_mib()
    seen.counts, seen.blind = tally.counts(), tally.blind
    seen.log, seen.logged_bounce = seen.log + news, log.tells_of_a_bounce(news)
    if before is not None and after is not None and properties and not properties.nvme_p2pdma:
        seen.nvidia_fs_mib = after - before


@contextmanager
def _noting_failure(library: GdsLibrary | None, *failing: Observation) -> Iterator[None]:
    try:
        yield
    except QualError as error:
        news = library.log.news() if library and library.log else ""
        for seen in failing:
            seen.error, seen.category, seen.log = str(error), error.category, seen.log + news
            declined = (Cause.ERRNO, Cause.LIBRARY)
            seen.refused = isinstance(error, GdsError) and error.cause in declined


def _open(library: GdsLibrary, kinds: Mapping[Kind, Observation]) -> Driver:
    for kind, seen in kinds.items():
        seen.library, seen.version, feature = (
            str(library),
            library.version,
            CALL_FEATURES[kind.call],
        )
        seen.applies = not feature or library.has(feature)
    driver = open_counting(library)
    if properties := driver.properties():
        for seen in kinds.values():
            seen.reports_nvme = properties.nvme or properties.nvme_p2pdma
            seen.may_bounce = properties.compatibility_allowed
    return driver


def main(request: str, answer: str) -> None:
    subject, library, driver = Subject(**json.loads(request)), None, None
    kinds = {Kind(*each): Observation() for each in subject.kinds}

    def save() -> None:
        Path(answer).write_text(json.dumps([asdict(seen) for seen in kinds.values()]))

    with _noting_failure(None, *kinds.values()):
        accel = Accelerator(subject.profile, subject.index)
        library = GdsLibrary(FLAVOURS[subject.library or subject.profile])
        emulated = library.emulated or accel.emulated
        kinds = {kind: replace(seen, emulated=emulated) for kind, seen in kinds.items()}
        with _noting_failure(library, *kinds.values()):
            driver = _open(library, kinds)
    for kind, seen in kinds.items():
        save()
        if driver and seen.applies:
            with _noting_failure(library, seen):
                _transfer(subject, kind, accel, driver, seen)
                seen.error = ""
    save()
    if driver and subject.tidy:
        driver.close()
        accel.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
