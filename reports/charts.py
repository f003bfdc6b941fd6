"""Bar charts of measurements, as SVG that needs no script."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from tutti_qual.reports.model import Measurement
from tutti_qual.reports.text import figure, headline

_ROW = 22
_BAR_WIDTH = 280
_CHARACTER = 7.3  # of 12 px monospace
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
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="monospace" font-size="12" role="img">'
        f'<rect width="100%" height="100%" fill="#fff"/>{rows}</svg>'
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
