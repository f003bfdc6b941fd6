"""Follows drives from one run to another by their serials."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from tutti_qual.reports.model import HostRecord, RunRecord
from tutti_qual.reports.parts import DRIVE, Parts

T = TypeVar("T")
_Table = dict[tuple[str, str | None], T]  # by a name and a drive


class Place(NamedTuple):
    host: str
    address: str


def _places(run: RunRecord) -> dict[tuple[str, ...], Place]:
    """A serial that shows twice, as a dual-port drive's does, tells nothing."""
    found = defaultdict(list)
    for name, host in run.hosts.items():
        for drive in Parts(host).of(DRIVE):
            if serial := drive.facts.get("serial"):
                # Every VM numbers its drives alike.
                found[serial, drive.model, name * host.virtual].append(Place(name, drive.slot))
    return {key: places[0] for key, places in found.items() if len(places) == 1}


def moves(old: RunRecord, new: RunRecord) -> list[tuple[str, Place, Place]]:
    """Each drive that is elsewhere now: its serial, where it was, and where it is."""
    before, after = _places(old), _places(new)
    return [(key[0], was, after[key]) for key, was in before.items() if after.get(key, was) != was]


def relocated(old: RunRecord, new: RunRecord) -> dict[str, HostRecord]:
    """The old run's hosts, with what it knew of each drive put where that drive is now."""
    moved = {was: now for _, was, now in moves(old, new)}
    if not moved:
        return old.hosts
    results = _follow(old, new, moved, lambda host: host.results)
    figures = _follow(old, new, moved, lambda x: {(y.name, y.target): y for y in x.measurements})
    facts = _follow(old, new, moved, _facts)
    return {
        name: replace(
            old.hosts.get(name) or HostRecord(name, 0),
            results={key: replace(x, target=key[1]) for key, x in results[name].items()},
            measurements=[replace(x, target=key[1]) for key, x in figures[name].items()],
            environment={f"{at} {key}" if at else key: x for (key, at), x in facts[name].items()},
        )
        for name in results
    }


def _facts(host: HostRecord) -> _Table[str]:
    split = ((key, key.partition(" "), text) for key, text in host.environment.items())
    return {(rest, at) if rest else (key, None): text for key, (at, _, rest), text in split}


def _follow(
    old: RunRecord,
    new: RunRecord,
    moved: Mapping[Any, Place],
    table_of: Callable[[HostRecord], _Table[T]],
) -> dict[str, _Table[T]]:
    later = {name: table_of(host) for name, host in new.hosts.items()}
    tables: dict[str, _Table[T]] = {name: {} for name in (*old.hosts, *new.hosts)}
    for name, host in old.hosts.items():
        for (what, drive), entry in table_of(host).items():
            now = moved.get((name, drive))
            # A test of all the drives together is filed under the first slot, whatever is in it.
            is_the_slots = (what, drive) in later.get(name, ())
            if now and ((what, now.address) in later[now.host] or not is_the_slots):
                tables[now.host][what, now.address] = entry
            else:
                tables[name].setdefault((what, drive), entry)
    return tables
