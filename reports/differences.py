"""How each host of a run departs from its like. It needs only what every verdict.json holds."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tutti_qual.reports import scales
from tutti_qual.reports.configuration import departures
from tutti_qual.reports.model import Difference, HostRecord, RunRecord
from tutti_qual.reports.outliers import Distribution, Point, distributions
from tutti_qual.reports.parts import like_hosts
from tutti_qual.reports.text import counted, figure

__all__ = ["Difference", "Distribution", "Fleet", "Point", "record_differences", "study"]

KIND = "measurement"
_Outlier = tuple[Distribution, Point]
# Of a device's outliers, the one that is easiest to read and to repeat speaks for the rest.
_PLAINEST = (scales.RATE, scales.TIME, scales.TAIL)


@dataclass(frozen=True)
class Fleet:
    groups: dict[str, list[str]]  # the names of like hosts, under a title
    differences: dict[str, list[Difference]]  # for every host
    distributions: list[Distribution]


def study(run: RunRecord) -> Fleet:
    fleet = Fleet({}, {name: [] for name in run.hosts}, [])
    for title, hosts in like_hosts(run.hosts.values()).items():
        fleet.groups[title] = [parts.host.name for parts in hosts]
        figures = distributions(hosts, title)
        fleet.distributions.extend(figures)
        for host, difference in (*departures(hosts), *_of_measurements(figures)):
            fleet.differences[host].append(difference)
    return fleet


def record_differences(run: RunRecord) -> None:
    """Give each host its `differences`. They change no verdict."""
    for name, found in study(run).differences.items():
        run.hosts[name].differences = found


def difference_lines(hosts: Iterable[HostRecord]) -> list[str]:
    """For a terminal. What several hosts or devices share takes one line."""
    shared: dict[tuple[object, ...], list[tuple[str, Difference]]] = defaultdict(list)
    for host in hosts:
        for each in host.differences:
            own = (host.name, each.device) if each.kind == KIND else ()
            shared[(each.name, each.value, each.usual, *own)].append((host.name, each))
    lines = []
    for (name, first), *rest in sorted(shared.values(), key=len):
        others = len({host for host, _ in rest} - {name})
        more = counted(others, "more host") if others else counted(len(rest), "more device")
        lines.append(f"{name}{f' (and {more})' * bool(rest)}: {first.text}")
    return lines


def _of_measurements(figures: Iterable[Distribution]) -> Iterator[tuple[str, Difference]]:
    """One for each device and topic, since a slow drive is slow in a hundred figures."""
    hosts: dict[tuple[str, str], list[_Outlier]] = defaultdict(list)
    for one in figures:
        for point in one.outliers:
            topic = one.name if one.scale.topic == scales.OTHER else one.scale.topic
            hosts[point.host, topic].append((one, point))
    for (host, _), outliers in hosts.items():
        for device, own in _by_device(outliers).items():
            yield host, _difference(device, own)


def _by_device(outliers: Sequence[_Outlier]) -> dict[str | None, list[_Outlier]]:
    """A slow path is put down to the end that is also slow alone, or with other partners."""
    partners: dict[str | None, set[str | None]] = defaultdict(set)
    for _, point in outliers:
        partners[point.source.drive].add(point.source.gpu)
        partners[point.source.gpu].add(point.source.drive)
    devices = defaultdict(list)
    for one, point in outliers:
        device, ends = point.device, (point.source.drive, point.source.gpu)
        if all(ends):
            end = max(ends, key=lambda each: (None in partners[each], len(partners[each])))
            device = end if len(partners[end]) > 1 else device
        devices[device].append((one, point))
    return devices


def _difference(device: str | None, outliers: Sequence[_Outlier]) -> Difference:
    def rank(outlier: _Outlier) -> tuple[bool, int, bool, float]:
        one, point = outlier
        plainness = _PLAINEST.index(one.scale) if one.scale in _PLAINEST else len(_PLAINEST)
        return point.device != device, plainness, "peak" not in one.name, -abs(point.distance)

    one, point = min(outliers, key=rank)
    name, like = point.measurement.name, len(one.points) - 1
    others = tuple(sorted({each.measurement.name for _, each in outliers} - {name}))
    text = f"{name}{f' of {point.device}' * bool(point.device)} is {figure(point.value)} {one.unit}"
    text += f", {_against(point)} the usual {figure(point.usual)} {one.unit} of "
    text += counted(like, "like device" if device else "like host")
    text += " (emulated)" * one.emulated
    if others:
        text += f", and {counted(len(others), 'more figure')} of {device or 'the host'} "
        text += "stand out" if len(others) > 1 else "stands out"
    return Difference(KIND, name, device, point.value, point.usual, like, text + ".", others)


def _against(point: Point) -> str:
    if point.usual <= 0 or point.value < 0 or point.measurement.unit in ("%", "°C"):
        return "against"
    ratio = point.value / point.usual
    if ratio >= 2:
        return f"{ratio:,.1f} times"
    if ratio < 0.1:
        return f"{ratio:.1%} of"
    return f"{abs(ratio - 1):.0%} {'above' if ratio > 1 else 'below'}"
