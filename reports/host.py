"""Gathers one host's results while it runs."""

import math
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

from tutti_qual.reports.allure_results import AllureResults
from tutti_qual.reports.archive import Evidence, failed_drives
from tutti_qual.reports.claims import claims_about
from tutti_qual.reports.model import GPU_FACT, RAN, HostRecord, Key, Measurement, Planned, Result
from tutti_qual.reports.text import printable
from tutti_qual.reports.waivers import lapsed

NOTHING: Mapping[str, Any] = MappingProxyType({})
Changes = dict[Key, list[Measurement] | None]  # tests, each with its figures if those are new
_NOT_REACHED = "the run ended before this test"
_IDENTITY = re.compile(
    rf"machine|kernel|module|{GPU_FACT}( driver)?|gpu \S+ uuid|(?P<drive>\S+) (serial|firmware)"
)
_MAKE_UP = re.compile(r"(drive|gpu) addresses|bios|gpu \S+ (model|serial|firmware|kernel driver)")
# The keys of an inventory entry that results rest on, with the scope of their claims if not all.
_DEPENDENTS = {
    "ssh": "",
    "vm": "",
    "module": "",
    "gds_dir": "gds gpu",
    "gds_accept_compat": "gds gpu",
}


class HostRun:
    def __init__(
        self,
        record: HostRecord,
        planned: Sequence[Planned],
        allure: AllureResults,
        before_writing: Callable[[], None],
        log: Callable[[HostRecord, Changes], None] = lambda record, changes: None,
    ) -> None:
        self.record = record
        self.evidence = Evidence()
        self.resumed = False  # the results that it has are the first part of this same run
        self._allure = allure
        self._before_writing = before_writing
        self._log = log
        self._changed: dict[Key, None] = {}  # since the last flush
        self._earlier = dict(record.results)  # what earlier runs into this folder left
        self._written: set[Key] = set()
        self._measured: dict[Key, list[Measurement]] = {}
        self._old_facts = dict(record.environment)
        for test in planned:
            self._keep(Result(**vars(test), outcome="not_run", reason=_NOT_REACHED))
        self._waiting = {(printable(test.id), test.target) for test in planned}
        for key in self._earlier.keys() - self._waiting:
            if overdue := lapsed(record.waivers, self._earlier[key]):
                self._waiting.add(self._keep(overdue).key)
        self._changed.clear()  # the run stores a host whole before any change to it

    @property
    def verdict(self) -> str:
        return self.record.verdict

    @property
    def counts(self) -> dict[str, int]:
        """By outcome. Planned tests that have no result yet count as `not_run`."""
        return self.record.counts

    def add(
        self,
        result: Result,
        allure_files: Mapping[str, bytes] = NOTHING,
        attachments: Mapping[str, str] = NOTHING,
    ) -> None:
        """Record a result, in place of any earlier one for the same test and target."""
        self._before_writing()
        now = round(max(time.time(), self.record.started), 3)
        if not result.ended:
            result = replace(result, started=round(now - result.duration, 3), ended=now)
        kept = self._keep(result)
        self._waiting.discard(kept.key)
        if result.outcome in RAN and kept is self._earlier.get(kept.key):
            self.note(f"{result.id} failed on a device, which a stand-in's result does not clear")
        if kept.outcome in RAN and kept is not self._earlier.get(kept.key):
            self._forget_figures(kept.key)
        self._write(kept, allure_files, attachments)
        self.flush()

    def flush(self) -> None:
        """Store what has changed, so that a killed run does not lose it."""
        self._before_writing()
        self._log(self.record, {key: self._measured.get(key) for key in self._changed})
        self._changed.clear()

    def write_archives(self, folder: Path) -> None:
        """One for each drive that failed in this run. Any other keeps what it has."""
        for drive, failures in failed_drives(self.record).items():
            results = self.record.results
            new = [x for x in failures if results[x.key] != self._earlier.get(x.key)]
            if self.resumed:
                new = [*filter(self._is_of_this_run, failures)]
            if new and not (self.resumed and self._has_archive(drive, new)):
                earlier = [each for each in failures if each not in new]
                self.evidence.write(folder, self.record, drive, new, earlier)
                self.record.archives = sorted({*self.record.archives, drive})

    def _is_of_this_run(self, result: Result) -> bool:
        return self.resumed and self.record.is_recent(result)

    def _has_archive(self, drive: str, failures: Sequence[Result]) -> bool:
        """One from before the run was resumed has the evidence, which did not outlast that."""
        old = (self.record.results[x.key] == self._earlier.get(x.key) for x in failures)
        return drive in self.record.archives and all(old)

    def withdraw_replaced(self) -> None:
        """Make the Allure files of the tests that are to run again say so."""
        for key in self._waiting & self._earlier.keys():
            self._write(self.record.results[key], NOTHING, NOTHING)

    def _write(self, result: Result, files: Mapping[str, bytes], texts: Mapping[str, str]) -> None:
        earlier = self._earlier.get(result.key)
        if result is earlier:
            return
        if earlier and result.key not in self._written:
            self._allure.retire(result.key, keep=earlier.outcome in RAN)
        self._written.add(result.key)
        self._allure.write(result, files, texts)

    def forget(self, key: Key) -> None:
        """Drop an earlier run's result that no longer stands for anything."""
        del self.record.results[key]
        self._changed[key] = None
        self._allure.remove(key)

    def _forget_figures(self, key: Key) -> None:
        if key in self._earlier and key not in self._measured:
            figures = self.record.measurements
            figures[:] = [each for each in figures if (each.test, each.target) != key]
        self._measured.setdefault(key, [])

    def measure(self, measurement: Measurement) -> None:
        key = printable(measurement.test), measurement.target and printable(measurement.target)
        self._forget_figures(key)
        if not math.isfinite(measurement.value):
            self.note(f"{measurement.name} came out as {measurement.value} and is not recorded")
            return
        self.record.measurements.append(
            Measurement(
                printable(measurement.name),
                measurement.value,
                printable(measurement.unit),
                measurement.target and printable(measurement.target),
                printable(measurement.test),
                _finite(measurement.spread),
                measurement.emulated or self.record.virtual,
                _finite(measurement.limit_min),
                _finite(measurement.limit_max),
            )
        )
        self._measured[key].append(self.record.measurements[-1])

    def describe(self, facts: Mapping[str, str]) -> None:
        for key, value in facts.items():
            key, value = printable(key), printable(value)
            self.record.environment[key] = value
            before = self._old_facts.pop(key, value)
            if before != value:
                change = f"{key} has changed from {before} to {value}"
                fact = _IDENTITY.fullmatch(key)
                if self.resumed and (fact or _MAKE_UP.fullmatch(key)):
                    self._take_back(change)
                elif fact:
                    self._outdate(change, fact["drive"])

    def _take_back(self, change: str) -> None:
        """One run speaks for one set-up, so of what came before a change only failures stay."""
        reason = f"{change} since this test ran. Resume the run once more to repeat it."
        self.note(f"{change}, so of the results from before that only the failures were kept")
        for key, result in self._earlier.items():
            if self.record.results.get(key) is not result or result.outcome == "failed":
                continue
            self._forget_figures(key)
            self.record.matrices.pop(result.id, None)
            if result.is_test:
                again = replace(result, outcome="not_run", reason=reason, detail="", rounds=None)
                claims = self.record.left_out.pop(key, result.claims)
                self._write(self._keep(replace(again, claims=claims)), NOTHING, NOTHING)
            else:
                self.forget(key)  # it comes back with the test that found it

    def declare(self, entry: Mapping[str, Any]) -> None:
        """Record the host's inventory entry."""
        before, self.record.inventory = self.record.inventory, entry
        for key, scope in _DEPENDENTS.items() if before else ():
            if before.get(key) != entry.get(key):
                self._outdate(f"`{key}` has changed in the inventory", scope=scope)
        if before and _scratch(entry) - _scratch(before):
            self._outdate("a scratch drive has been added", scope="drive set")

    def _outdate(self, change: str, drive: str | None = None, scope: str = "") -> None:
        """What passed on another machine, kernel, module or device must not speak for this one."""
        for key, result in self._earlier.items():
            stale = self.record.results.get(key) is result and result.outcome != "failed"
            claims = claims_about(scope).intersection(result.claims) if scope else result.claims
            if stale and claims and drive in (None, result.target):
                self.record.results[key] = replace(result, claims=())
                self._changed[key] = None
                if result.is_test:  # the doctor's results come with the tests of the set-up
                    self.record.left_out[key] = result.claims
                self.note(f"{change}, so earlier results that rest on it support no level")

    def note(self, text: str) -> None:
        if printable(text) not in self.record.notes:
            self.record.notes.append(printable(text))

    def abandon(self, reason: str) -> None:
        """Give the host up. The first cause stands; a later one becomes a note."""
        reason = printable(reason) or "the host was abandoned"
        if self.record.cause:
            if reason != self.record.cause:
                self.note(reason)
            return
        self.record.cause = reason
        for key in self._waiting:
            if self.record.results[key].outcome == "not_run":
                self.record.results[key] = replace(self.record.results[key], reason=reason)
                self._changed[key] = None

    def _keep(self, result: Result) -> Result:
        kept = replace(
            result,
            id=printable(result.id),
            target=result.target and printable(result.target),
            reason=printable(result.reason),
            category=printable(result.category),
            duration=round(result.duration, 3),
            emulated=result.emulated or self.record.virtual,
            detail=printable(result.detail),
        )
        earlier = self._earlier.get(kept.key)
        kept = kept.after(earlier)
        if earlier and not earlier.is_test and self._is_of_this_run(earlier):
            kept = replace(kept, attempts=earlier.attempts)  # a second look is no second attempt
        self.record.results[kept.key] = kept
        self._changed[kept.key] = None
        return kept


def _scratch(entry: Mapping[str, Any]) -> set[str]:
    return {each["bdf"] for each in entry.get("targets", ()) if each.get("scratch")}


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
