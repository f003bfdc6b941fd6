"""Checked transfers in a process of their own, since the libraries read their settings once.

Run as a program with a request and the path for the answer, to which it adds a line after each
step: libraries have hung, and have crashed at exit.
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
_LAST_WORDS = 8000  # of the log of a process that did not finish
Case = tuple[str, Kind]  # the file to read, or to write beside


@dataclass(frozen=True)
class Subject:
    """Which library reads which file into which GPU."""

    path: str
    profile: str
    index: int = 0
    library: str = ""  # another profile's, to try a library against the HOST profile
    skew: int = 0  # takes the transfer off its alignment
    tidy: bool = True  # False exits with the driver open, as many programs do
    cases: tuple[Case, ...] = ()  # in place of a plain read of `path`

    @property
    def each_case(self) -> list[Case]:
        return [(path, Kind(*kind)) for path, kind in self.cases] or [(self.path, Kind())]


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
) -> dict[Case, Observation]:
    """The first one's log begins with what the process printed, and logged while it opened."""
    with tempfile.TemporaryDirectory(prefix="tutti-qual-probe-") as folder:
        answer, log_file = Path(folder, "answer"), Path(folder, "log")
        answer.touch()
        command = [sys.executable, "-m", __name__, json.dumps(asdict(subject)), str(answer)]
        settings = {
            **child_environment(),
            log.VARIABLE: str(log_file),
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
        opened, *done = [*map(_restored, answer.read_text().split("\n")[:-1])] or [Observation()]
        unfinished = replace(opened, log="")
        if len(done) < len(subject.each_case) and ending and log_file.exists():
            unfinished.log = log_file.read_text(errors="replace")[-_LAST_WORDS:]
    done += [replace(unfinished) for _ in subject.each_case[len(done) :]]
    done[0].log = output + opened.log + done[0].log
    ended = (replace(seen, ending=ending or "") for seen in done)
    return dict(zip(subject.each_case, ended, strict=True))


def _restored(line: str) -> Observation:
    seen = Observation(**json.loads(line))
    return replace(seen, counts=seen.counts and Counters(*seen.counts), version=(*seen.version,))


def observe(
    subject: Subject, environment: Mapping[str, str] | None = None, timeout: float = PROBE_SECONDS
) -> Observation:
    """The subject's first case."""
    return observe_each(subject, environment, timeout)[subject.each_case[0]]


def _parts(kind: Kind, buffer: Buffer) -> dict[int, Buffer]:
    size, step = buffer.size, _ENTRY_BYTES if kind.call == "batch" else buffer.size
    return {skip: buffer.part(skip, min(step, size - skip)) for skip in range(0, size, step)}


def _move(kind: Kind, accel: Accelerator, driver: Driver, file: File, to: Buffer, at: int) -> None:
    if kind.call == "plain":
        moved = (file.write if kind.writes else file.read)(to, at)
        require_count(f"the {kind.verb}", moved, to.size)
        return
    is_batch, parts = kind.call == "batch", _parts(kind, to)
    transfers = [Transfer(file, part, at + skip, kind.writes) for skip, part in parts.items()]
    left = transfers
    capacity = min(len(transfers), driver.largest_batch)
    with Batch(driver, capacity) if is_batch else FileStream(driver, accel.stream()) as queue:
        while left:
            count = queue.room_for(left) if isinstance(queue, Batch) else len(left)
            queue.submit(left[:count])
            queue.wait(_WAIT_SECONDS)
            left = left[count:]
    for transfer in transfers:
        transfer.require()


def _transfer(case: Case, skew: int, accel: Accelerator, driver: Driver, seen: Observation) -> None:
    path, kind = Path(case[0]), case[1]
    size = (kind.mib << 20 if kind.call == "batch" else path.stat().st_size) - skew
    landing, data = Landing(accel, size, skew), fresh_data(size * kind.writes)
    with landing.whole, Scratch(path.parent) as scratch, ExitStack() as stack:
        if kind.writes:
            path = scratch.file(bytes(skew + size))
            landing.buffer.write(data)
        fd = scratch.open(path, os.O_RDWR if kind.writes else os.O_RDONLY)
        file = stack.enter_context(driver.register_file(fd))
        # cuFile treats an entry as unregistered while another one uses its registration.
        wanted = _parts(kind, landing.buffer).values() if kind.call == "batch" else [landing.whole]
        for buffer in wanted if kind.registered else ():
            stack.enter_context(driver.register_buffer(buffer))
        with _witnessed(driver, accel.index, kind, seen):
            _move(kind, accel, driver, file, landing.buffer, skew)
        # Only now: pages in the cache can change the path that a read takes.
        with path.open("rb") as witness:
            stored = witness.read(None if kind.writes else skew + size)[skew:]
            os.posix_fadvise(witness.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        if kind.writes:
            require_same(stored, data, "the written file")
        else:
            landing.check(stored)


@contextmanager
def _witnessed(driver: Driver, gpu: int, kind: Kind, seen: Observation) -> Iterator[None]:
    properties = driver.properties()
    tally, before, logged = Tally(driver.library, gpu), nvidia_fs_mib(), log.Log()
    yield
    news, after = logged.news(), nvidia_fs_mib()
    seen.counts, seen.blind = tally.counts(), tally.blind
    seen.logged_bounce = log.tells_of_a_bounce(news, is_batch=kind.call == "batch")
    if before is not None and after is not None and properties and not properties.nvme_p2pdma:
        seen.nvidia_fs_mib = after - before


@contextmanager
def _saving(seen: Observation, answer: str) -> Iterator[None]:
    logged = log.Log()
    try:
        yield
    except QualError as error:
        seen.error, seen.category = str(error), error.category
        seen.refused = isinstance(error, GdsError) and error.cause in (Cause.ERRNO, Cause.LIBRARY)
    seen.log = logged.news()
    with open(answer, "a") as file:
        print(json.dumps(asdict(seen)), file=file)


def main(request: str, answer: str) -> None:
    subject, opened, driver = Subject(**json.loads(request)), Observation(), None
    with _saving(opened, answer):
        accel = Accelerator(subject.profile, subject.index)
        library = GdsLibrary(FLAVOURS[subject.library or subject.profile])
        opened.library, opened.version = str(library), library.version
        opened.emulated = library.emulated or accel.emulated
        driver = open_counting(library)
        if properties := driver.properties():
            opened.reports_nvme = properties.nvme or properties.nvme_p2pdma
            opened.may_bounce = properties.compatibility_allowed
    if not driver:
        return
    for case in subject.each_case:
        feature = CALL_FEATURES[case[1].call]
        seen = replace(opened, applies=not feature or library.has(feature))
        with _saving(seen, answer):
            if seen.applies:
                _transfer(case, subject.skew, accel, driver, seen)
                seen.error = ""
    if subject.tidy:
        driver.close()
        accel.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
