"""What a matrix concludes, and the words for it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tutti_qual.matrix.layout import Device, Link
from tutti_qual.reports.text import figure

_MOST_NAMED = 4


class Finding(NamedTuple):
    kind: str  # device, route, path, shared, or unclear where the figures single out no cause
    devices: Sequence[Device]
    text: str
    links: Sequence[Link] = ()
    fault: bool = False  # the devices fall short of their like, which no design explains


def joined(words: Iterable[object], last: str = "and") -> str:
    *first, final = map(str, words)
    return f"{', '.join(first)} {last} {final}" if first else final


def named(devices: Sequence[Device]) -> str:
    """Devices of one noun."""
    labels = [device.label for device in devices]
    if len(labels) > _MOST_NAMED:
        labels[_MOST_NAMED - 1 :] = [f"{len(labels) - _MOST_NAMED + 1} more"]
    return f"{devices[0].noun}{'s' * (len(devices) > 1)} {joined(labels)}"


def verb(subjects: Sequence[object], one: str, several: str) -> str:
    return one if len(subjects) == 1 else several


def speed(rate: float) -> str:
    return f"{figure(rate if rate >= 1000 else float(f'{rate:.3g}'))} MiB/s"


def sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."
