"""A run's folder, from its first incomplete verdict to its pages."""

import contextlib
import itertools
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from tutti_native.cache import try_lock
from tutti_native.errors import QualError
from tutti_qual.inventory.model import WaiverEntry, waivers_in
from tutti_qual.reports import layout, twins
from tutti_qual.reports.allure_results import AllureResults
from tutti_qual.reports.differences import record_differences
from tutti_qual.reports.host import NOTHING, Changes, HostRun
from tutti_qual.reports.model import HostRecord, Planned, RunRecord, names_of
from tutti_qual.reports.namesakes import judge_namesakes
from tutti_qual.reports.results_log import ResultsLog
from tutti_qual.reports.verdict import (
    dump_change,
    dump_host,
    dump_settings,
    read_verdict,
    write_verdict,
)

__all__ = ["HostRun", "Run", "rebuild"]

_SMALL_RUN = 2000  # results, which take no time to write
_REWRITES = 4  # of a larger run's verdict.json, between its start and its end


@contextlib.contextmanager
def writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise QualError(
            f"cannot write the report at {error.filename or folder}: {error.strerror}. "
            "Give --report-dir a writable folder with room."
        ) from None


def lock_folder(folder: Path) -> IO[str]:
    """Two writers would each drop the other's hosts from the verdict."""
    lock = (folder / ".lock").open("a")
    if not try_lock(lock):
        lock.close()
        raise QualError(f"another run is writing {folder}. Wait for it, or use another folder.")
    return lock


def rebuild(place: Path, html: bool = True) -> tuple[Path, RunRecord]:
    """Build the pages that an existing run lacks. Its verdict is left as it is."""
    from tutti_qual.reports.publish import publish

    read_verdict(place)  # so that no lock is left in a folder that holds no run
    folder = (place if place.is_dir() else place.parent).absolute()
    with writing(folder), lock_folder(folder):
        record = read_verdict(folder)
        publish(folder, record, html=html)
    return folder, record


class Run:
    def __init__(self, folder: Path, record: RunRecord, lock: IO[str]) -> None:
        self.folder = folder
        self.record = record
        self._lock = lock
        self._unsaved: list[HostRun] = []
        self._begun: list[HostRun] = []
        self._writing = ""  # names the latest verdict.json, which the hosts' logs follow
        self._logs: dict[str, ResultsLog] = {}
        self._size = self._news = 0  # results in verdict.json, and in the logs
        self.stored_verdict = "incomplete"

    @classmethod
    def open(cls, folder: Path | None) -> "Run":
        """Start a run in a fresh folder, or reopen the one in `folder` to rerun hosts into it."""
        with writing(folder or layout.runs_folder()), contextlib.ExitStack() as on_error:
            folder = folder.absolute() if folder else layout.fresh_folder()
            if not (folder / layout.VERDICT).exists():
                layout.refuse_foreign(folder, layout.RUN_FILES)
            folder.mkdir(parents=True, exist_ok=True)
            lock = on_error.enter_context(lock_folder(folder))
            reopened = (folder / layout.VERDICT).exists()
            run = cls(folder, read_verdict(folder) if reopened else RunRecord(time.time()), lock)
            # An Allure report that was built after a kill says so, and this run may make that good.
            stale = (*layout.HOST_SUMMARIES, *[layout.REPORT] * (not run.record.finished))
            run.record.finished = False
            run.save()
            # If this run is killed, the last one's summaries must not speak for it.
            for name in (layout.INDEX, layout.JUNIT, layout.MEASUREMENTS):
                (folder / name).unlink(missing_ok=True)
            for host, name in itertools.product(run.record.hosts, stale):
                (folder / host / name).unlink(missing_ok=True)
            on_error.pop_all()
        return run

    def begin_host(
        self,
        name: str,
        planned: Sequence[Planned],
        emulated: bool,
        waivers: Mapping[str, WaiverEntry] = NOTHING,
        resumed: bool = False,
    ) -> HostRun:
        """Start a host. What the folder holds of it stays, but for the tests that run again."""
        layout.check_host_name(name)
        if name not in self.record.hosts:
            layout.refuse_foreign(self.folder / name, layout.HOST_FILES)
        record = self.record.hosts.setdefault(name, HostRecord(name, 0))
        keys = {(test.id, test.target) for test in planned}
        if not any(x.is_test and key not in keys for key, x in record.results.items()):
            record.notes = []  # they were about results that are all being replaced
        elif record.cause:
            record.notes.append(f"an earlier run into this folder ended early: {record.cause}")
        record.virtual, record.cause, record.under_way = emulated, "", True
        if not resumed:
            record.started, record.terms, record.stops = time.time(), {}, []
        # A result that stays keeps its waiver, so that the report shows what excused it.
        kept = (x for x in record.results.values() if x.outcome == "waived" and x.key not in keys)
        excused = {name for each in kept for name in names_of(each.id)} - {twins.TEST_ID}
        record.waivers = {**{k: x for k, x in record.waivers.items() if k in excused}, **waivers}
        reasons = (each.reason for each in waivers_in(waivers.get(twins.TEST_ID, ())))
        record.twin_waiver = "; ".join(reasons)
        host = HostRun(record, planned, self._allure(name), self._save_new_hosts, self._append)
        host.resumed = resumed
        self._unsaved.append(host)
        self._begun.append(host)
        return host

    def save(self) -> None:
        """Write verdict.json as it stands. Until `finish`, it cannot say `pass`."""
        with writing(self.folder):
            name = "" if self.record.finished else uuid.uuid4().hex
            write_verdict(self.folder, self.record, name)
            self._writing, self._logs, self.stored_verdict = name, {}, self.record.verdict
            self._size, self._news = sum(len(x.results) for x in self.record.hosts.values()), 0
            for host in self.record.hosts:
                (self.folder / host / layout.RESULTS_LOG).unlink(missing_ok=True)
            self._withdraw_replaced()

    def refresh(self) -> None:
        """Bring verdict.json up to date, if the news is enough to keep each result's cost flat."""
        if self._news and (self._size <= _SMALL_RUN or self._news * _REWRITES > self._size):
            self.save()

    def end_host(self, host: HostRun) -> None:
        """Store a host as complete, so that it needs nothing more if the run is killed."""
        with writing(self.folder):
            host.write_archives(self.folder / host.record.name)
        host.record.under_way = False
        host.flush()

    def finish(self, html: bool) -> str:
        """Write everything and return the verdict. `html` adds each host's Allure report."""
        from tutti_qual.reports.publish import publish  # Jinja2 is slow to import

        with self._lock, writing(self.folder):
            self._save_new_hosts()
            for name, key in (*twins.judge_twins(self.record), *judge_namesakes(self.record)):
                self._allure(name).remove(key)
                (self.folder / name / layout.REPORT).unlink(missing_ok=True)
            for host in self._begun:
                host.record.under_way = False
                host.write_archives(self.folder / host.record.name)
            record_differences(self.record)
            self.record.finished = True
            self.save()
            publish(self.folder, self.record, html=html)
        return self.record.verdict

    def _allure(self, host: str) -> AllureResults:
        return AllureResults(self.folder / host / layout.ALLURE_RESULTS, host)

    def _save_new_hosts(self) -> None:
        with writing(self.folder):
            for host in self._unsaved:
                self._log(host.record).begin(dump_host(host.record))
            self._withdraw_replaced()

    def _withdraw_replaced(self) -> None:
        """A rerun host's old files go only once the verdict has stopped vouching for them."""
        while self._unsaved:
            host = self._unsaved.pop()
            host.withdraw_replaced()
            (self.folder / host.record.name / layout.REPORT).unlink(missing_ok=True)

    def _log(self, host: HostRecord) -> ResultsLog:
        if host.name not in self._logs:
            self._logs[host.name] = ResultsLog(self.folder / host.name, self._writing)
        return self._logs[host.name]

    def _append(self, host: HostRecord, changes: Changes) -> None:
        tests = [dump_change(host, key, figures) for key, figures in changes.items()]
        with writing(self.folder):
            self._log(host).append(dump_settings(host), tests)
        self._news += len(tests)
