"""Follows the temperature and throttling of drives under any load."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from tutti_native.errors import LIMIT_MISSED, QualError
from tutti_native.nvme.admin import Controller
from tutti_native.nvme.logs import Abilities, Smart
from tutti_native.nvme.ocp import ExtendedHealth
from tutti_native.nvme.status import NvmeError
from tutti_native.pci import Bdf
from tutti_qual.drive.asking import ANSWER_SECONDS, finishes
from tutti_qual.drive.condition import Figure, beyond, hottest_allowed
from tutti_qual.host.drives import describe
from tutti_qual.inventory.model import Limit

# A log read can hold up a drive's I/O for a moment, which the load's tail latency would show.
INTERVAL_SECONDS = 10
# A format may keep the drive from answering, and a timeout would reset it part-way.
_PATIENT_MS = 24 * 3600 * 1000


class HeatError(QualError):
    category = LIMIT_MISSED
    blames = ("drive",)


class Reading(NamedTuple):
    seconds: float
    celsius: int | None
    throttles: int  # these three count over the drive's life
    throttled_seconds: int
    ocp_throttles: int
    ocp_level: int  # how hard it is throttled now, from 0 to 3


@dataclass
class Trace:
    """One drive's readings."""

    abilities: Abilities | None = None
    has_ocp: bool = True  # until it is found not to
    readings: list[Reading] = field(default_factory=list)

    def read(self, controller: Controller, seconds: float) -> None:
        self.abilities = self.abilities or controller.abilities()
        log: Smart = controller.smart()
        ocp: ExtendedHealth | None = controller.extended_health() if self.has_ocp else None
        if not self.readings:
            self.has_ocp = ocp is not None
        self.readings.append(
            Reading(
                round(seconds, 1),
                log.celsius,
                log.light_throttles + log.heavy_throttles,
                log.light_throttle_seconds + log.heavy_throttle_seconds,
                ocp.throttles if ocp else 0,
                ocp.throttle_level if ocp else 0,
            )
        )

    def figures(self) -> list[Figure]:
        """None without a reading at each end of the load."""
        if len(self.readings) < 2:
            return []
        first = self.readings[0]
        most = Reading(*(max(x or 0 for x in each) for each in zip(*self.readings, strict=True)))
        seconds = most.throttled_seconds - first.throttled_seconds
        # One that began before the load, or a counter at its maximum, shows only as time or level.
        throttles = max(
            most.throttles - first.throttles,
            most.ocp_throttles - first.ocp_throttles,
            int(bool(seconds or most.ocp_level)),
        )
        known = [each.celsius for each in self.readings if each.celsius is not None]
        return [
            *([Figure("heat.peak", max(known), "°C")] if known else []),
            Figure("heat.throttles", throttles, "times"),
            Figure("heat.throttled_seconds", seconds, "s"),
        ]

    def problems(self, given: Mapping[str, Limit]) -> list[str]:
        usual = {"heat.peak": Limit(max=hottest_allowed(self.abilities))}
        if "heat.throttled_seconds" not in given:
            usual["heat.throttles"] = Limit(max=0)
        missed = (beyond(each, usual.get(each.name, Limit()), given) for each in self.figures())
        return [text for text in missed if text]

    def csv(self) -> str:
        rows = (",".join("" if x is None else str(x) for x in each) for each in self.readings)
        return "\n".join([",".join(Reading._fields), *rows, ""])


def _reach(bdf: Bdf, driver: str | None) -> Controller | None:
    drive = describe(bdf)
    if drive.controller_node and drive.state in ("live", None) and driver in (None, drive.driver):
        return Controller(drive.controller_node, _PATIENT_MS)
    return None


@contextmanager
def following(
    drives: Callable[[], Iterable[Bdf]], driver: str | None = None
) -> Iterator[dict[Bdf, Trace]]:
    """Read each drive at both ends of the block, and at intervals within it.

    Within it, a drive is read only once `driver` has it, so that no reading gets in a bind's way.
    """
    traces: dict[Bdf, Trace] = {}
    started, ended = time.monotonic(), threading.Event()

    def read_all(driver: str | None = None) -> None:
        for bdf in drives():
            trace = traces.setdefault(bdf, Trace())
            with suppress(OSError, NvmeError):  # the load meets the same, and says more
                if controller := _reach(bdf, driver):
                    trace.read(controller, time.monotonic() - started)

    def follow() -> None:
        while not ended.wait(INTERVAL_SECONDS):
            read_all(driver)
        read_all()

    finishes(read_all, ANSWER_SECONDS)
    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield traces
    finally:
        ended.set()
        thread.join(ANSWER_SECONDS)
