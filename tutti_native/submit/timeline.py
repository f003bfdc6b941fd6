"""When each step of the layerwise workload ran, and a picture of that."""

from itertools import pairwise
from typing import NamedTuple

from tutti_native.nvme.metrics import median

LANES = {"read": "#0072b2", "compute": "#009e73", "write": "#d55e00"}
CLOSE_UP_LAYERS = 6
_WIDTH, _LEFT, _RIGHT, _ROW, _PANEL = 960, 76, 40, 28, 150


class Span(NamedTuple):
    lane: str
    request: int
    layer: int
    start: float  # seconds
    end: float


class Timeline(NamedTuple):
    spans: list[Span]

    @property
    def wall(self) -> float:
        return max((span.end for span in self.spans), default=0)

    def _lengths(self, lane: str) -> list[float]:
        return [span.end - span.start for span in self.spans if span.lane == lane]

    def busy(self, lane: str) -> float:
        return sum(self._lengths(lane))

    def median(self, lane: str) -> float:
        return median(self._lengths(lane))

    def covered(self) -> float:
        """The share of the time in reads and writes during which compute ran too."""
        computes = [span for span in self.spans if span.lane == "compute"]
        both = sum(
            max(min(io.end, compute.end) - max(io.start, compute.start), 0)
            for io in self.spans
            if io.lane != "compute"
            for compute in computes
        )
        return both / (self.busy("read") + self.busy("write"))

    def request_lengths(self) -> list[float]:
        requests = sorted({span.request for span in self.spans})
        ends = [max(x.end for x in self.spans if x.request == request) for request in requests]
        return [end - start for start, end in pairwise([0.0, *ends])]

    def then(self, later: "Timeline") -> "Timeline":
        wall = self.wall
        moved = [
            span._replace(start=span.start + wall, end=span.end + wall) for span in later.spans
        ]
        return Timeline(self.spans + moved)

    def svg(self) -> str:
        """The whole run, and below it the first layers, large enough to read."""
        first = [span for span in self.spans if not span.request and span.layer < CLOSE_UP_LAYERS]
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {2 * _PANEL}" '
            f'width="{_WIDTH}" font-family="sans-serif" font-size="12">'
            '<rect width="100%" height="100%" fill="white"/>'
            f"{self._panel('The whole run', 0)}"
            f"{Timeline(first)._panel('The first layers, by number', _PANEL)}</svg>"
        )

    def _panel(self, title: str, top: int) -> str:
        wall = self.wall
        scale = (_WIDTH - _LEFT - _RIGHT) / wall
        rows = {lane: top + 28 + index * _ROW for index, lane in enumerate(LANES)}
        axis = top + 28 + len(LANES) * _ROW
        parts = [f'<text x="8" y="{top + 18}" font-weight="bold">{title}</text>']
        parts += [f'<text x="8" y="{y + 16}">{lane}</text>' for lane, y in rows.items()]
        for seconds in (wall * tick / 5 for tick in range(6)):
            x = _LEFT + seconds * scale
            parts.append(f'<path d="M{x:.1f} {top + 26}V{axis}" stroke="#ccc"/>')
            parts.append(_centred(x, axis + 14, f"{seconds * 1000:,.1f} ms", "black"))
        for span in self.spans:
            x, y, width = (
                _LEFT + span.start * scale,
                rows[span.lane],
                (span.end - span.start) * scale,
            )
            parts.append(
                f'<rect x="{x:.2f}" y="{y}" width="{width:.2f}" height="{_ROW - 4}" '
                f'fill="{LANES[span.lane]}" opacity="{1 - span.layer % 2 / 4}"><title>{span.lane} '
                f"of layer {span.layer}, request {span.request}: "
                f"{(span.end - span.start) * 1000:.3f} ms</title></rect>"
            )
            if width > 10:
                parts.append(_centred(x + width / 2, y + 16, str(span.layer), "white"))
        return "".join(parts)


def _centred(x: float, y: float, text: str, colour: str) -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="middle" fill="{colour}">{text}</text>'
