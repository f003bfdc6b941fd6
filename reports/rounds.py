"""A test's rounds, and SNIA's rule for when they are steady."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tutti_qual.reports.text import printable

WINDOW, MOST_ROUNDS = 5, 25
# The two workloads then take the 56 minutes of one of SNIA's rounds between them.
FULL_ROUND_SECONDS = 28 * 60
MOST_RANGE, MOST_SLOPE = 0.20, 0.10  # of the window's mean


def mean(values: Sequence[float]) -> float:
    return sum(values) / len(values)


def slope(values: Sequence[float]) -> float:
    """Of the least-squares line, for each round."""
    places = [index - (len(values) - 1) / 2 for index in range(len(values))]
    return sum(x * y for x, y in zip(places, values, strict=True)) / sum(x * x for x in places)


def unsteadiness(values: Sequence[float]) -> str:
    """Why the last five rounds are not steady, or nothing."""
    window = values[-WINDOW:]
    if len(window) < WINDOW:
        return f"only {len(window)} of {WINDOW} rounds ran"
    if not (middle := mean(window)) > 0:
        return "no command completed"
    span, rise = (max(window) - min(window)) / middle, slope(window) * (WINDOW - 1) / middle
    faults = []
    # Rounded, so that a figure right at the limit does not fail by its last bit.
    if round(span, 9) > MOST_RANGE:
        faults.append(f"they range over {span:.1%} of their mean, and {MOST_RANGE:.0%} is allowed")
    if round(abs(rise), 9) > MOST_SLOPE:
        way = "rises" if rise > 0 else "falls"
        faults.append(f"their trend {way} by {abs(rise):.1%}, and {MOST_SLOPE:.0%} is allowed")
    return "; ".join(faults)


@dataclass(frozen=True)
class Series:
    name: str
    unit: str
    burst: float  # on the purged drive, before the fill
    values: tuple[float, ...]  # one for each round


@dataclass(frozen=True)
class Rounds:
    seconds: float  # of each
    steady: bool  # whether the test gave its last five as steady figures
    outcome: str  # in words
    series: tuple[Series, ...] = ()
    deviations: tuple[str, ...] = ()  # from SNIA's procedure

    @property
    def window_seconds(self) -> float:
        return self.seconds * min(WINDOW, max((len(x.values) for x in self.series), default=0))

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> "Rounds":
        """From what `dataclasses.asdict` made of one."""
        series = (
            Series(
                printable(each["name"]),
                printable(each["unit"]),
                float(each["burst"]),
                tuple(map(float, each["values"])),
            )
            for each in data["series"]
        )
        return cls(
            float(data["seconds"]),
            bool(data["steady"]),
            printable(data["outcome"]),
            tuple(series),
            tuple(map(printable, data["deviations"])),
        )
