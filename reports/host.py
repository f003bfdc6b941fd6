"""Gathers one host's results while it runs."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from tutti_qual.reports.allure_results import AllureResults
from tutti_qual.reports.model import HostRecord, Measurement, Planned, Result
from tutti_qual.reports.text import printable

NOTHING: Mapping[str, Any] = MappingProxyType({})
_NOT_REACHED = "the run ended before this test"


class HostRun:
    def __init__(
        self,
        record: HostRecord,
        planned: Sequence[Planned],
        allure: AllureResults,
        before_writing: Callable[[], None],
    ) -> None:
        self.record = record
        self._allure = allure
        self._before_writing = before_writing
        for test in planned:
            self._keep(Result(**vars(test), outcome="not_run", reason=_NOT_REACHED))
        self._waiting = set(record.results)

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
        kept = self._keep(result)
        self._waiting.discard(kept.key)
        self._allure.write(kept, allure_files, attachments)

    def measure(self, measurement: Measurement) -> None:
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

    def describe(self, facts: Mapping[str, str]) -> None:
        for key, value in facts.items():
            self.record.environment[printable(key)] = printable(value)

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
            self.record.results[key] = replace(self.record.results[key], reason=reason)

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
        self.record.results[kept.key] = kept
        return kept


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
