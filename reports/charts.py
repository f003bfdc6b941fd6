"""Charts of measurements and of rounds, as SVG that needs no script."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

from tutti_qual.reports.model import Measurement
from tutti_qual.reports.rounds import MOST_RANGE, WINDOW, Rounds, Series, mean
from tutti_qual.reports.text import figure, headline
from tutti_qual.reports.twins import COMPARED_SUFFIX

_ROW = 22
_BAR_WIDTH = 280
_CHARACTER = 7.3  # of 12 px monospace
_PLOT_LEFT, _PLOT_WIDTH, _PLOT_HEIGHT, _PANEL = 80, 560, 150, 220
_GOOD, _BAD, _EMULATED = "#2f6fb3", "#c62828", "#8f7cc3"


@dataclass(frozen=True)
class Bar:
    label: str
    measurement: Measurement
    slow: bool = False

    @property
    def caption(self) -> str:
        own = self.measurement
        parts = [f"{figure(own.value)} {own.unit}"]
        parts += [f"spread {own.spread:.1%}"] if own.spread else []
        parts += [f"min {figure(own.limit_min)}"] if own.limit_min is not None else []
        parts += [f"max {figure(own.limit_max)}"] if own.limit_max is not None else []
        flags = {"LIMIT MISSED": own.missed, "SLOW TWIN": self.slow, "emulated": own.emulated}
        return ", ".join(parts + [flag for flag, raised in flags.items() if raised])


def bar_chart(bars: Sequence[Bar]) -> str:
    """Bars from zero on one scale, so they must share a unit. A tick marks each limit."""
    extents = [n for bar in bars for n in (bar.measurement.value, *_limits(bar.measurement))]
    scale = _BAR_WIDTH / top if (top := max(extents)) > 0 else 0
    left = round(max(len(headline(bar.label, 70)) for bar in bars) * _CHARACTER) + 14
    width = left + _BAR_WIDTH + round(max(len(bar.caption) for bar in bars) * _CHARACTER) + 14
    height = len(bars) * _ROW + 4
    rows = "".join(_row(bar, index * _ROW + 4, left, scale) for index, bar in enumerate(bars))
    return _svg(width, height, rows)


def judged_charts(figures: Iterable[Measurement]) -> dict[str, str]:
    """By title, a chart over one host's drives of each figure that something is judged by."""
    series = defaultdict(list)
    for each in figures:
        if _limits(each) or each.name.endswith(COMPARED_SUFFIX):
            series[f"{each.name} ({each.unit})"].append(Bar(each.target or "host", each))
    return {title: bar_chart(bars) for title, bars in sorted(series.items())}


def _svg(width: int, height: int, content: str) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="monospace" font-size="12" role="img">'
        f'<rect width="100%" height="100%" fill="#fff"/>{content}</svg>'
    )


def _limits(measurement: Measurement) -> list[float]:
    return [limit for limit in (measurement.limit_min, measurement.limit_max) if limit is not None]


def _row(bar: Bar, top: int, left: int, scale: float) -> str:
    own = bar.measurement
    colour = _BAD if own.missed or bar.slow else _EMULATED if own.emulated else _GOOD
    ticks = "".join(
        f'<rect x="{left + max(limit, 0) * scale - 1:.1f}" y="{top - 2}" width="2" height="20"/>'
        for limit in _limits(own)
    )
    return (
        f'<text x="4" y="{top + 12}">{escape(headline(bar.label, 70))}</text>'
        f'<rect x="{left}" y="{top}" width="{max(own.value * scale, 1):.1f}" height="16" '
        f'fill="{colour}"/>{ticks}'
        f'<text x="{left + _BAR_WIDTH + 8}" y="{top + 12}">{escape(bar.caption)}</text>'
    )


def rounds_chart(rounds: Rounds) -> str:
    """A panel for each series: its rounds, its burst speed, and a band around its last five."""
    panels = "".join(
        f'<g transform="translate({_PLOT_LEFT} {index * _PANEL + 30})">{_panel(each, rounds)}</g>'
        for index, each in enumerate(rounds.series)
    )
    return _svg(_PLOT_LEFT + _PLOT_WIDTH + 160, max(len(rounds.series) * _PANEL, 1), panels)


def _panel(series: Series, rounds: Rounds) -> str:
    values, colour = series.values, _GOOD if rounds.steady else _BAD
    top = max((series.burst, *values)) * (1 + MOST_RANGE) or 1
    step = _PLOT_WIDTH / (max(len(values), WINDOW) + 0.5)

    def y(value: float) -> float:
        return round(_PLOT_HEIGHT * (1 - value / top), 1)

    points = [(round(step * number, 1), y(value)) for number, value in enumerate(values, 1)]
    parts = [
        _label(0, -12, f"{series.name} ({series.unit}), by round of {rounds.seconds:g} s", "start"),
        f'<path d="M0 0V{_PLOT_HEIGHT}H{_PLOT_WIDTH}" fill="none" stroke="#555"/>',
        *(_label(-6, y(top * part) + 4, figure(top * part), "end") for part in (0, 0.5, 1)),
        f'<path d="M0 {y(series.burst)}H{_PLOT_WIDTH}" stroke="#777" stroke-dasharray="5"/>',
        _label(4, y(series.burst) - 4, f"burst {figure(series.burst)}", "start"),
    ]
    if len(values) >= WINDOW:
        middle, left = mean(values[-WINDOW:]), points[-WINDOW][0] - step / 2
        high, low = (y(middle * (1 + side * MOST_RANGE / 2)) for side in (1, -1))
        caption = f"steady {figure(middle)}" if rounds.steady else "not shown steady"
        parts += [
            f'<rect x="{left:.1f}" y="{high}" width="{step * WINDOW:.1f}" '
            f'height="{low - high:.1f}" fill="{colour}" opacity=".15"/>',
            _label(_PLOT_WIDTH + 6, y(middle) + 4, caption, "start"),
        ]
    line = " ".join(f"{x},{height}" for x, height in points)
    parts.append(f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>')
    for number, ((x, height), value) in enumerate(zip(points, values, strict=True), 1):
        tip = f"<title>{figure(value)}</title>"
        parts.append(f'<circle cx="{x}" cy="{height}" r="3.5" fill="{colour}">{tip}</circle>')
        parts.append(_label(x, _PLOT_HEIGHT + 16, str(number), "middle"))
    return "".join(parts)


def _label(x: float, y: float, text: str, anchor: str) -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{escape(text)}</text>'
