"""What changed between two runs."""

from collections.abc import Iterator
from dataclasses import dataclass

from tutti_qual.reports.model import RAN, HostRecord, Measurement, Result, RunRecord
from tutti_qual.reports.moves import moves, relocated
from tutti_qual.reports.text import figure, headline

NEW_FAILURES = "New failures"
NO_LONGER_RUN = "No longer run"
FIXED = "Now passing"
OTHER_OUTCOMES = "Other outcomes"
MEASUREMENTS = "Measurements"
ENVIRONMENT = "Environment"
HOSTS = "Hosts"
MOVED = "Moved drives"
KINDS = (
    HOSTS,
    MOVED,
    NEW_FAILURES,
    NO_LONGER_RUN,
    FIXED,
    OTHER_OUTCOMES,
    MEASUREMENTS,
    ENVIRONMENT,
)

_ABSENT = "absent"


@dataclass(frozen=True)
class Change:
    kind: str
    host: str
    subject: str
    before: str
    after: str
    target: str | None = None
    remark: str = ""
    emulated: bool = False

    def __str__(self) -> str:
        what = " ".join(filter(None, [self.host, self.target, self.subject]))
        remark = f" ({headline(self.remark)})" if self.remark else ""
        text = f"{what}: {self.before} -> {self.after}{remark}{' [emulated]' * self.emulated}"
        return text.replace("\n", "\\n")


def compare(old: RunRecord, new: RunRecord, threshold: float) -> list[Change]:
    """A measurement has changed if it moved by more than `threshold` and than its spread."""
    changes = [
        Change(MOVED, now.host, f"drive {serial}", " ".join(was), " ".join(now))
        for serial, was, now in moves(old, new)
    ]
    earlier = relocated(old, new)
    for name in {**old.hosts, **new.hosts}:
        before, after = old.hosts.get(name), new.hosts.get(name)
        if _standing(before) != _standing(after):
            cause = after.cause if after else ""
            changes.append(
                Change(HOSTS, name, "verdict", _standing(before), _standing(after), None, cause)
            )
        if after:
            known = earlier.get(name) or HostRecord(name, 0)
            changes += _tests(known, after)
            found = [*_measurements(known, after, threshold), *_environment(known, after)]
            # Of a new host, only the drives that came from another have a past.
            changes += [change for change in found if before or change.before != _ABSENT]
    return sorted(changes, key=lambda change: KINDS.index(change.kind))


def _standing(host: HostRecord | None) -> str:
    return host.verdict + " [emulated]" * host.emulated if host else _ABSENT


def _tests(old: HostRecord, new: HostRecord) -> Iterator[Change]:
    for key, known in {**old.results, **new.results}.items():
        before, after = old.results.get(key), new.results.get(key)
        was, now = _outcome(before), _outcome(after)
        if kind := _kind(was, now):
            reason = after.reason if after else ""
            yield Change(kind, new.name, known.id, was, now, known.target, reason, known.emulated)


def _outcome(result: Result | None) -> str:
    return result.outcome if result else _ABSENT


def _kind(was: str, now: str) -> str:
    if was == now:
        return ""
    if now == "failed":
        return NEW_FAILURES
    if was in RAN and now not in RAN:
        return NO_LONGER_RUN
    if now == "passed" and was in RAN:
        return FIXED
    # A test that is simply new would bury the rest when a run selects more than the last.
    return "" if was == _ABSENT and now in ("passed", "skipped") else OTHER_OUTCOMES


def _measurements(old: HostRecord, new: HostRecord, threshold: float) -> Iterator[Change]:
    earlier, later = (
        {(each.name, each.target): each for each in host.measurements} for host in (old, new)
    )
    for key, known in {**earlier, **later}.items():
        before, after = earlier.get(key), later.get(key)
        remark = ""
        if before and after and (before.unit, before.emulated) == (after.unit, after.emulated):
            moved = after.value - before.value
            noise = max(threshold, before.spread or 0, after.spread or 0) * abs(before.value)
            if abs(moved) <= noise and before.missed == after.missed:
                continue
            remark = f"{moved / abs(before.value):+.1%}" if before.value else ""
        was, now = _figure(before), _figure(after)
        yield Change(MEASUREMENTS, new.name, known.name, was, now, known.target, remark)


def _figure(measurement: Measurement | None) -> str:
    if not measurement:
        return _ABSENT
    marks = " [limit missed]" * measurement.missed + " [emulated]" * measurement.emulated
    return f"{figure(measurement.value)} {measurement.unit}{marks}"


def _environment(old: HostRecord, new: HostRecord) -> Iterator[Change]:
    for key in {**old.environment, **new.environment}:
        before, after = (host.environment.get(key, _ABSENT) for host in (old, new))
        if before != after:
            yield Change(ENVIRONMENT, new.name, key, before, after)
