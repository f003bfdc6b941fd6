"""Whether a host's waivers cover a failure."""

import datetime
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from tutti_native.errors import DATA_CORRUPTION
from tutti_qual.inventory.model import Waiver, WaiverEntry, waivers_in
from tutti_qual.reports.model import Result, names_of, split_parts


@dataclass(frozen=True)
class Ruling:
    reason: str = ""  # the waivers' own, if they cover the failure
    keys: tuple[str, ...] = ()  # of those that name the test
    objection: str = ""  # why those do not cover it


def expired(waiver: Waiver) -> bool:
    """`until` is the last day on which it holds."""
    return waiver.until is not None and waiver.until < datetime.date.today()


def rule(
    waivers: Mapping[str, WaiverEntry], test_id: str, reason: str, category: str, serial: str | None
) -> Ruling:
    """Every part of the failure needs a waiver, so that a known one cannot carry a new one in."""
    keys = tuple(dict.fromkeys(key for key in names_of(test_id) if key in waivers))
    named = [waiver for key in keys for waiver in waivers_in(waivers[key])]
    if not named:
        return Ruling()
    reasons = []
    for part in split_parts(reason):
        objections = [_objection(each, part, category, serial) for each in named]
        if all(objections):
            return Ruling("", keys, objections[0])
        reasons.append(named[objections.index("")].reason)
    return Ruling("; ".join(dict.fromkeys(reasons)), keys)


def _objection(waiver: Waiver, part: str, category: str, serial: str | None) -> str:
    if expired(waiver):
        return f"it expired after {waiver.until}"
    if waiver.serial and waiver.serial != (serial or "").strip():
        return f"it is for the drive {waiver.serial}"
    if waiver.match and " ".join(waiver.match.split()) not in " ".join(part.split()):
        return f"it failed with something other than {waiver.match!r}"
    if category == DATA_CORRUPTION and not (waiver.match and waiver.serial):
        return "a waiver covers data corruption only with both `match` and `serial`"
    return ""


def lapsed(waivers: Mapping[str, WaiverEntry], result: Result) -> Result | None:
    """An earlier run's waived failure as a failure again, if its waiver has expired since."""
    named = [each for key in names_of(result.id) for each in waivers_in(waivers.get(key, ()))]
    used = [each for each in named if f"; {each.reason}; " in f"; {result.reason}; "]
    if result.outcome != "waived" or not (ended := [x.until for x in used if expired(x)]):
        return None
    failure = result.detail.partition("\n\n")[0]
    return replace(
        result, outcome="failed", reason=f"its waiver expired after {ended[0]}: {failure}"
    )


def idle(
    waivers: Mapping[str, WaiverEntry],
    used: Container[str],
    selected: Iterable[str],
    deselected: Iterable[str],
) -> Iterator[str]:
    """A note for each waiver that had no effect, unless its test was left out."""
    if not waivers:
        return
    chosen = {name for test_id in selected for name in names_of(test_id)}
    excused = {name for test_id in deselected for name in names_of(test_id)} - chosen
    for key, entry in waivers.items():
        if ended := [waiver.until for waiver in waivers_in(entry) if expired(waiver)]:
            yield f"the waiver for {key} expired after {ended[0]}, and covers nothing"
        elif key not in used and key not in excused:
            # pytest's own lines put folders before an id, and the host after it.
            path = "/" + key.partition(" [")[0]
            meant = [name for name in chosen | excused if path.endswith(f"/{name}")]
            advice = "remove it if it is stale"
            if meant and key not in meant:
                advice = f"write its id as {max(meant, key=len)}"
            yield f"the waiver for {key} matched no failure; {advice}"


def described(waiver: Waiver) -> str:
    ending = "EXPIRED after" if expired(waiver) else "until"
    limits = {"for the text": waiver.match, "on": waiver.serial, ending: waiver.until}
    terms = ", ".join(f"{word} {value}" for word, value in limits.items() if value)
    return f"{waiver.reason} ({terms})" if terms else waiver.reason
