"""Drafts the inventory of many hosts. It never marks a drive scratch: a person decides that."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import yaml

from tutti_qual.host.doctor.expect import judge, readings
from tutti_qual.host.doctor.finding import Status
from tutti_qual.host.makeup import Makeup, Part
from tutti_qual.inventory.fleet import NAME, NAMED_KEYS
from tutti_qual.inventory.loader import VERSION
from tutti_qual.inventory.model import Expect, Host, Models
from tutti_qual.inventory.normalise import entry_of, plain
from tutti_qual.inventory.ranges import fold

# The others change with each update of the software, so a lab pins them only if it wants to.
_DRAFTED = ("drives", "drive_model", "drive_firmware", "gpus", "gpu_model", "gpu_firmware")
_HEAD = [f"version: {VERSION}", "hosts:"]


@dataclass(frozen=True)
class Sketch:
    product: str
    makeup: Makeup
    lines: Sequence[str] = ()  # those that list its GPUs and drives

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> "Sketch":
        makeup = dict(data["makeup"])
        makeup |= {key: tuple(Part(**each) for each in makeup[key]) for key in ("drives", "gpus")}
        return cls(data["product"], Makeup(**makeup), data["lines"])


def compact(hosts: Sequence[Host], found: Mapping[str, Sketch]) -> str:
    """One entry for the hosts of each product, which expects what most of them have.

    The odd and the silent hosts stay in it, so that a run cannot overlook them.
    """
    lines = list(_HEAD)
    for product, kind, expect in _kinds(hosts, found):
        lines += [_comment(product)] if product else []
        entries: dict[tuple[str, ...], list[Host]] = defaultdict(list)
        for host in kind:
            entries[tuple(_settings(host, expect, templated=len(kind) > 1))].append(host)
        for settings, alike in entries.items():
            lines += _remarks(alike, expect, found)
            first, *others = map(_key, fold(host.name for host in alike))
            anchor = f"like-{len(lines)}"
            lines += [f"  {first}:" + f" &{anchor}" * bool(others), *(settings or ["    {}"])]
            lines += [f"  {name}: *{anchor}" for name in others]
    return "\n".join(lines) + "\n"


def in_full(hosts: Sequence[Host], found: Mapping[str, Sketch]) -> str:
    """An entry for each host, with its GPUs and drives."""
    lines = list(_HEAD)
    for _, kind, expect in _kinds(hosts, found):
        for host in kind:
            lines += [*_remarks([host], expect, found), f"  {_key(host.name)}:"]
            if host.name in found and not host.vm:  # a VM's targets are its own drives
                lines += _settings(replace(host, gpus=()), expect, templated=False)
                lines += found[host.name].lines
            else:
                lines += _settings(host, expect, templated=False)
    return "\n".join(lines) + "\n"


def _kinds(
    hosts: Sequence[Host], found: Mapping[str, Sketch]
) -> Iterator[tuple[str, list[Host], Expect]]:
    """The hosts of each product, with what to expect of them. Silent ones join the commonest."""
    products = Counter(each.product for each in found.values())
    usual = max(products, key=products.__getitem__, default="")
    kinds: dict[str, list[Host]] = defaultdict(list)
    for host in hosts:
        kinds[found[host.name].product if host.name in found else usual].append(host)
    for product, kind in kinds.items():
        yield product, kind, _usual_bill([found[x.name].makeup for x in kind if x.name in found])


def _usual_bill(alike: Sequence[Makeup]) -> Expect:
    """The commonest value of each key. In a tie, the host with more devices wins."""
    values: dict[str, Any] = {}
    fullest = sorted(alike, key=lambda each: -len(each.drives) - len(each.gpus))
    for key in _DRAFTED:
        # Only hosts with the usual devices vote on the details, so that the keys agree.
        votes = [_value(key, list(readings(each, key).values())) for each in fullest]
        tally = Counter(map(repr, votes))
        if known := [vote for vote in votes if vote is not None]:
            values[key] = max(known, key=lambda vote: tally[repr(vote)])
            fullest = [x for x, vote in zip(fullest, votes, strict=True) if vote == values[key]]
    return Expect(**values)


def _value(key: str, found: list[str | None]) -> int | Models | None:
    if key in ("drives", "gpus"):
        return len(found)
    texts = sorted(text for text in found if text and text.isprintable())
    if not texts or len(texts) < len(found):
        return None
    if texts[0] == texts[-1]:
        return texts[0]
    return dict(Counter(texts)) if key.endswith("model") else tuple(dict.fromkeys(texts))


def _settings(host: Host, expect: Expect, templated: bool) -> Iterator[str]:
    """What the host's entry said already, but for its targets, and what to expect of it."""
    blank = entry_of(Host(host.name))
    for key, value in entry_of(replace(host, targets=(), expect=None)).items():
        if value != blank.get(key):
            named = templated and key in NAMED_KEYS
            yield f"    {key}: {_flow(_template(value, host.name) if named else value)}"
    if wanted := plain(host.expect or expect):
        yield "    expect:"
        yield from (f"      {key}: {_flow(value)}" for key, value in wanted.items())


def _template(value: Any, name: str) -> Any:
    if isinstance(value, dict):
        return {key: _template(each, name) for key, each in value.items()}
    if isinstance(value, list):
        return [_template(each, name) for each in value]
    if isinstance(value, str):
        return re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_]|@)", NAME, value)
    return value


def _flow(value: Any) -> str:
    """On one line, with quotes where YAML needs them."""
    text = yaml.safe_dump(
        [value], default_flow_style=True, width=math.inf, allow_unicode=True, sort_keys=False
    ).strip()[1:-1]
    return json.dumps(value) if "\n" in text else text


def _key(names: str) -> str:
    """Quoted unless it is plainly a name to any reader of YAML."""
    return names if re.fullmatch(r"[a-zA-Z].*[0-9].*", names) else json.dumps(names)


def _remarks(hosts: Sequence[Host], expect: Expect, found: Mapping[str, Sketch]) -> Iterator[str]:
    """Two lines at most, however many hosts are odd."""
    odd = [x.name for x in hosts if x.name in found and _oddity(x, expect, found[x.name])]
    silent = [host.name for host in hosts if host.name not in found]
    for label, names in (("NOT AS EXPECTED", odd), ("NOT SEEN", silent)):
        if names:
            yield _comment(f"{label}: {', '.join(fold(names))}")


def oddities(hosts: Sequence[Host], found: Mapping[str, Sketch]) -> dict[str, str]:
    """How each host that answered departs from what the draft expects of it, if it does."""
    return {
        host.name: text
        for _, kind, expect in _kinds(hosts, found)
        for host in kind
        if host.name in found and (text := _oddity(host, expect, found[host.name]))
    }


def _oddity(host: Host, expect: Expect, sketch: Sketch) -> str:
    findings = judge(host.expect or expect, sketch.makeup)
    return "; ".join(each.text for each in findings if each.status is Status.PROBLEM)


def _comment(text: str) -> str:
    return "  # " + "".join(c if c.isprintable() else " " for c in text)
