"""Learns a baseline from runs, and writes it for a person to read and edit."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from tutti_native.errors import QualError
from tutti_qual.reports.model import HostRecord, RunRecord
from tutti_qual.reports.outliers import BAR, Distribution, distributions, least_deviation
from tutti_qual.reports.parts import Parts, like_hosts
from tutti_qual.reports.scales import HIGHER, LOWER, RATE
from tutti_qual.reports.text import counted, figure, printable

_ADVICE = "Change or delete any limit. `tutti-qual run --baseline FILE` applies the rest."


def learn(runs: Sequence[RunRecord], origin: str) -> str:
    """The text of a baseline file."""
    hosts = [_without_failures(host) for run in runs for host in run.hosts.values()]
    left_out: dict[str, None] = {}
    found: list[Distribution] = []
    for title, group in like_hosts(hosts).items():
        found += distributions([*_without_outliers(group, left_out)], title)
    found = [one for one in found if one.model and one.scale.learnt]
    emulated = all(one.emulated for one in found)
    models: dict[str, dict[str, list[Distribution]]] = defaultdict(lambda: defaultdict(list))
    for one in found:
        if one.emulated == emulated and least_deviation(one, 1) < math.inf:
            models[one.model][one.name].append(one)
    if not models:
        raise QualError(
            f"{origin} holds no speed or latency that a passed test measured on a known model. "
            "Name a run of --level check or accept."
        )
    comments = [f"Learnt from {counted(len(hosts), 'host')} in {origin}.", _ADVICE]
    comments += [f"Left out as an outlier: {device}" for device in left_out]
    comments += ["These figures are emulated, so they set no limit for hardware."] * emulated
    lines = [*map(_comment, comments), "version: 1", "emulated:" if emulated else "models:"]
    for model, limits in sorted(models.items()):
        lines.append(f"  {_quoted(model)}:")
        lines += [f"    {_quoted(name)}: {_limit(groups)}" for name, groups in limits.items()]
    return "\n".join(lines) + "\n"


def _without_failures(host: HostRecord) -> HostRecord:
    """What a failed test measured is no example to follow, even if the failure was waived."""
    failed = {key for key, each in host.results.items() if each.outcome in ("failed", "waived")}
    kept = [each for each in host.measurements if (each.test, each.target) not in failed]
    return replace(host, measurements=kept)


def _without_outliers(hosts: Sequence[Parts], left_out: dict[str, None]) -> Iterator[Parts]:
    """A device that stands out in one figure is trusted in none."""
    learnt = (one for one in distributions(hosts, "") if one.scale.learnt)
    odd = {(point.host, point.source) for one in learnt for point in one.outliers}
    devices = {(host, source.device) for host, source in odd}
    for name, source in sorted(odd, key=str):
        is_path = source.drive and source.gpu
        if not is_path or devices.isdisjoint([(name, source.drive), (name, source.gpu)]):
            left_out[f"{name} {source.device or ''}".rstrip()] = None
    for parts in hosts:
        host = parts.host
        kept = [each for each in host.measurements if (host.name, parts.source(each)) not in odd]
        yield Parts(replace(host, measurements=kept))


def _limit(groups: Sequence[Distribution]) -> str:
    """One that every slot, and every sizeable group of hosts, can meet."""
    main = max(groups, key=lambda one: len(one.points))
    ends = [end for x in groups if 4 * len(x.points) >= len(main.points) for end in _ends(x)]
    bounds = [f"min: {_rounded(min(ends), ROUND_FLOOR)}"] * (main.scale.worse != HIGHER)
    bounds += [f"max: {_rounded(max(ends), ROUND_CEILING)}"] * (main.scale.worse != LOWER)
    usual = f"usually {figure(main.usual)} {main.unit}, from {counted(len(main.points), 'figure')}"
    return f"{{{', '.join(bounds)}}}  {_comment(usual)}"


def _ends(one: Distribution) -> Iterator[float]:
    # A limit fails a figure alone, whatever its spread. Other work on the host can lower any
    # rate but a peak, which is the best of its repeats.
    bar = one.lone_bar
    if one.scale is RATE:
        bar = (BAR if one.emulated else bar) * (1 if "peak" in one.name else 2)
    margin = bar * (one.deviation if one.deviation < math.inf else least_deviation(one, 1))
    for usual in {point.usual for point in one.points}:
        yield from (one.scale.value(one.scale.position(usual) + x) for x in (-margin, margin))


def _rounded(value: float, way: str) -> str:
    return f"{Context(prec=3, rounding=way).create_decimal_from_float(float(value)):f}"


def _quoted(text: str) -> str:
    return text if re.fullmatch(r"\w[\w .+-]*", text) else json.dumps(text, ensure_ascii=False)


def _comment(text: str) -> str:
    return "# " + " ".join(printable(text).split())
