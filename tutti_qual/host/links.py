"""The PCIe links between devices and their root ports: error counters, speed and width."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

from tutti_qual.host.drives import attribute
from tutti_qual.host.fabric import Function

CORRECTED = "correctable"
_SEVERITIES = (CORRECTED, "nonfatal", "fatal")
BIT_ERROR_RATE = 1e-12  # the most that PCIe allows
_BY_CHANCE = 3  # standard deviations


def tolerated(moved_bytes: float) -> int:
    """How many corrected errors a link at PCIe's limit may count, by chance, over these bytes."""
    expected = 8 * moved_bytes * BIT_ERROR_RATE
    return int(expected + _BY_CHANCE * math.sqrt(expected))


def chain_of(device: Function) -> list[Function]:
    """The device and every function above it, a VMD controller included."""
    paths = (device.path, *device.path.parents)
    return [Function(path) for path in paths if re.fullmatch(r"\w+:\w\w:\w\w\.\d", path.name)]


def aer_totals(function: Path) -> dict[str, int]:
    """By severity. Empty where the kernel keeps no counters for the function."""
    totals = {}
    for severity in _SEVERITIES:
        if rows := attribute(f"{function}/aer_dev_{severity}"):
            totals[severity] = int(rows.rpartition("TOTAL_")[2].split()[1])
    return totals


def blind_spot(device: Function) -> str:
    """Why errors on the device's link would not be counted. Empty if they would."""
    if not any(aer_totals(function.path) for function in chain_of(device)):
        return "the kernel keeps no AER counters for it"
    port = (*device.bridges, device)[0]
    # The kernel makes this service of a root port only if the firmware hands AER over.
    if port != device and not (port.path / f"{port}:pcie002/driver").exists():
        return (
            f"its AER counters stay at 0, because the firmware handles the errors below {port}; "
            "read the BMC's event log"
        )
    return ""


class FunctionWatch:
    """One function's state at the last look. What it lacks at first is not read again."""

    def __init__(self, function: Function, is_link_end: bool, may_idle: bool) -> None:
        self.function, self.may_idle = function, may_idle
        self.totals = aer_totals(function.path)
        self.link = function.link("current") if is_link_end else None
        self._is_lost = False

    def new_errors(self) -> dict[str, int]:
        if not self.totals:
            return {}
        before, self.totals = self.totals, aer_totals(self.function.path) or self.totals
        grown = {name: count - before.get(name, 0) for name, count in self.totals.items()}
        return {name: count for name, count in grown.items() if count > 0}

    def changes(self) -> Iterator[str]:
        """What has become worse. Each change is told once."""
        function = self.function
        was_lost, self._is_lost = (
            self._is_lost,
            function.is_silent or not os.path.isdir(function.path),
        )
        if self._is_lost and not was_lost:
            yield f"{function} has fallen off the bus"
        if self._is_lost or not self.link:
            return
        before, now = self.link, function.link("current")
        self.link = now
        if now is None:
            yield f"the link of {function} has gone down"
            return
        slower = now.speed < before.speed and not self.may_idle
        # amdgpu also gives up lanes while it idles.
        narrower = now.width < before.width and not (self.may_idle and self._serves_amdgpu())
        if slower or narrower:
            yield f"the link of {function} fell from {before} to {now}"

    def _serves_amdgpu(self) -> bool:
        return attribute(f"{self.function.path}/vendor") == "0x1002"

    def __str__(self) -> str:
        counts = ", ".join(f"{count} {severity}" for severity, count in self.totals.items())
        return "; ".join(filter(None, [str(self.link or ""), f"AER {counts or 'not counted'}"]))
