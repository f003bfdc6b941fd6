"""Each measurement's distribution, drawn at a size that does not grow with the fleet."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tutti_qual.reports.differences import Distribution, Fleet, Point
from tutti_qual.reports.parts import general_name
from tutti_qual.reports.twins import COMPARED_SUFFIX

BINS, HEIGHT = 60, 40  # of the drawing, which the page stretches
_LOWEST_BAR, _MARK = 2, 16
_LEAST_SPAN = 0.1  # of the usual value on either side, so that a trifle does not look wide


@dataclass(frozen=True)
class Histogram:
    of: Distribution
    low: float
    high: float
    bars: str  # an SVG path, like the next two
    marks: str
    middle: str
    named: list[Point]  # the outliers and missed limits, furthest first
    leads: bool  # the page shows it unfolded


def histograms(fleet: Fleet) -> list[Histogram]:
    """Those with something to name come first. A single figure has no distribution."""
    telling = {general_name(x.name) for own in fleet.differences.values() for x in own}
    drawn = [_draw(one, one.name in telling) for one in fleet.distributions if len(one.points) > 1]
    return sorted(drawn, key=lambda each: (not each.leads, not each.named))


def _draw(one: Distribution, tells: bool) -> Histogram:
    values = [point.value for point in one.points]
    margin = abs(one.usual) * _LEAST_SPAN
    low, high = min(*values, one.usual - margin), max(*values, one.usual + margin)

    def bin_of(value: float) -> int:
        share = (value - low) / (high - low) if high > low else 0.5
        return min(int(share * BINS), BINS - 1)

    named = [point for point in one.points if point.outlier or point.measurement.missed]
    named.sort(key=lambda point: -abs(point.distance))
    bins, marked = Counter(map(bin_of, values)), Counter(bin_of(x.value) for x in named)
    scale = HEIGHT / max(bins.values())
    is_missed = any(point.measurement.missed for point in named)
    return Histogram(
        one,
        low,
        high,
        _path([(x, max(number * scale, _LOWEST_BAR)) for x, number in bins.items()]),
        _path([(x, max(number * scale, _MARK)) for x, number in marked.items()]),
        f"M{bin_of(one.usual) + 0.5} 0V{HEIGHT}",
        named,
        (tells and bool(named)) or is_missed or one.name.endswith(COMPARED_SUFFIX),
    )


def _path(bars: Sequence[tuple[int, float]]) -> str:
    return "".join(f"M{x} {HEIGHT}v-{height:.0f}h.9V{HEIGHT}" for x, height in bars)
