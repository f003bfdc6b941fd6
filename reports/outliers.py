"""Each measurement's distribution among like devices, and the figures that stand apart from it.

docs/fleet.md gives the rule, and how often it errs.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median_high, median_low

from tutti_qual.reports import scales
from tutti_qual.reports.model import Measurement
from tutti_qual.reports.parts import Parts, Source, general_name
from tutti_qual.reports.scales import EITHER, LOWER, SPEED, Scale

BAR = 6  # in standard deviations
_MAD_TO_DEVIATION = 1.4826
_LEAST_FOR_A_SLOT = 5
_LEAST_WITNESSES = 3
# An emulated device's speed follows the load on the machine that emulates it. Its latencies
# follow little else.
_LEAST_EMULATED = math.log(5)


@dataclass(slots=True)
class Point:
    host: str
    source: Source
    measurement: Measurement
    usual: float = 0
    distance: float = 0  # from the usual, in deviations; negative on the better side
    outlier: bool = False

    @property
    def device(self) -> str | None:
        return self.source.device

    @property
    def value(self) -> float:
        return self.measurement.value


@dataclass
class Distribution:
    name: str  # see `general_name`
    unit: str
    model: str
    hosts: str  # the name of the group of like hosts
    emulated: bool
    points: list[Point] = field(default_factory=list)
    scale: Scale = scales.UNKNOWN
    usual: float = 0
    deviation: float = math.inf  # on its scale; infinite if nothing can be told from it
    lone_bar: float = BAR  # what a figure must pass if no others of its device bear it out

    @property
    def group(self) -> str:
        return f"{self.model or 'unknown model'} in {self.hosts}"

    @property
    def outliers(self) -> list[Point]:
        return [point for point in self.points if point.outlier]

    @property
    def higher_is_better(self) -> bool | None:
        return None if self.scale.worse == EITHER else self.scale.worse == LOWER


def distributions(hosts: Iterable[Parts], title: str) -> list[Distribution]:
    """Of hosts that are alike. A figure that a host has twice counts once."""
    found: dict[tuple[str, str, str, bool], Distribution] = {}
    for parts in hosts:
        latest = {(x.name, x.target, x.emulated): x for x in parts.host.measurements}
        for each in latest.values():
            source = parts.source(each)
            key = general_name(each.name), each.unit, source.model, each.emulated
            if key not in found:
                found[key] = Distribution(*key[:3], title, each.emulated)
            found[key].points.append(Point(parts.host.name, source, each))
    kinds: dict[tuple[Scale, str, bool], list[Distribution]] = defaultdict(list)
    for one in found.values():
        _place(one)
        kinds[one.scale, one.model, one.emulated].append(one)
    for kind in kinds.values():
        if kind[0].emulated and len(kind) >= _LEAST_WITNESSES:
            for one in kind:
                one.lone_bar = 2 * BAR
        _name_outliers([one for one in kind if one.deviation < math.inf])
    return [found[key] for key in sorted(found)]


def _place(one: Distribution) -> None:
    """Give each point its usual value, and its distance from that."""
    scale = scales.scale_of(one.name, one.unit)
    if scale is scales.UNKNOWN and min(point.value for point in one.points) <= 0:
        scale = scales.SIGNED
    one.scale = scale
    # Of two middle values the better is the usual, so in an even split the worse half is named.
    middle = median_high if scale.worse == LOWER else median_low
    one.usual = middle(point.value for point in one.points)
    slots = defaultdict(list)
    for point in one.points:
        slots[point.source.slot].append(point)
    judged = []
    for (drive, gpu), points in slots.items():
        # A slot may be slower by design, and so may the path between one drive and one GPU.
        has_own = len(points) >= _LEAST_FOR_A_SLOT or bool(drive and gpu)
        usual = middle(point.value for point in points) if has_own else one.usual
        for point in points:
            point.usual = usual
        judged += points if len(points) > 1 or not has_own else []
    if len(judged) > 1 and one.model:
        gaps = [scale.position(x.value) - scale.position(x.usual) for x in judged]
        one.deviation = _deviation(one, gaps)
        for point, gap in zip(judged, gaps, strict=True):
            point.distance = (gap * scale.worse if scale.worse else abs(gap)) / one.deviation


def _deviation(one: Distribution, gaps: Sequence[float]) -> float:
    """It is taken to be larger, the fewer there are to learn it from."""
    others = len(gaps) - 1
    if all(one.points[0].source.slot):  # each path is held against its own slots
        others = max(len(gaps) // len({point.source.slot for point in one.points}) - 1, 1)
    seen = _MAD_TO_DEVIATION * median_low(map(abs, gaps)) * (1 + 2 / others)
    is_load = one.emulated and one.scale.topic == SPEED
    return max(0 if is_load else seen, least_deviation(one, others))


def least_deviation(one: Distribution, others: int) -> float:
    """However well the others agree, a trifle does not count."""
    scale = one.scale
    if one.emulated and scale.topic == SPEED:
        return _LEAST_EMULATED / BAR if scale is scales.RATE else math.inf
    least = scale.least or max(abs(one.usual) / 4, 1e-9)
    return least * (1 + 4 / others * (scale.topic in (SPEED, scales.OTHER))) / BAR


def _name_outliers(kind: Sequence[Distribution]) -> None:
    """Among hundreds of figures some lie far out by chance. The usual device shows how far."""
    devices: dict[tuple[str, Source], list[tuple[Distribution, Point]]] = defaultdict(list)
    for one in kind:
        for point in one.points:
            devices[point.host, point.source].append((one, point))
    if not devices:
        return
    furthest = sorted(max(point.distance for _, point in own) for own in devices.values())
    lone_bar = kind[0].lone_bar
    if not kind[0].emulated:
        lone_bar = max(lone_bar, _reach_of_chance(furthest, kind[0].scale))
    for one in kind:
        one.lone_bar = lone_bar
    for own in devices.values():
        far = [(x, _sure_distance(one, x)) for one, x in own if abs(x.distance) > BAR]
        witnesses = sum(distance > BAR for _, distance in far)
        bar = BAR if witnesses >= max(_LEAST_WITNESSES, len(own) / 4) else lone_bar
        for point, distance in far:
            point.outlier = distance > bar


def _reach_of_chance(furthest: Sequence[float], scale: Scale) -> float:
    """How far one device in some thousands lies, given how far one in two and one in ten do.

    It assumes the heaviest likely tail, a power law. Bad devices cannot raise it beyond a cap.
    """
    half = max(median_low(furthest), 1)
    growth = max(furthest[len(furthest) * 9 // 10] / half, 1.25)
    return half * min(growth**5, scale.lone)


def _sure_distance(one: Distribution, point: Point) -> float:
    """What is left of its distance once the disagreement between its own repeats is taken off."""
    scale, spread = one.scale, 2 * abs(point.measurement.spread or 0)  # their whole range
    doubt = abs(point.value) * spread if scale.offset is None else math.log1p(spread)
    distance = abs(point.distance) - doubt / one.deviation
    if point.distance > 0:
        return distance
    # Far too fast is suspect as well, or else it shows that most of the group is slow.
    return distance / 2 if scale in (scales.RATE, scales.TIME) and not one.emulated else 0
