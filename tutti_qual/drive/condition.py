"""A drive's logs at one moment, held against what a buyer would accept."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from tutti_native.errors import LIMIT_MISSED, QualError
from tutti_native.nvme import status
from tutti_native.nvme.identify import Controller as Identity
from tutti_native.nvme.identify import ErrorEntry
from tutti_native.nvme.logs import (
    DATA_UNIT,
    ZERO_CELSIUS,
    Abilities,
    ErrorLog,
    FirmwareSlots,
    SelfTestLog,
    Smart,
)
from tutti_native.nvme.ocp import NO_CAPACITOR, ExtendedHealth, LatencyMonitor
from tutti_native.nvme.snapshot import Snapshot, name_of
from tutti_native.pci import Bdf
from tutti_qual.inventory.model import Limit
from tutti_qual.recorder import NEXT_PART
from tutti_qual.site import Site

_USUAL_WARNING_CELSIUS = 75  # for a drive that names no temperature of its own
_LEAST_SPARE = 10
_ADVICE = "Mend that or replace the drive, or give that name a limit in the inventory"
USED = {
    "smart.percentage_used": Limit(max=99),
    "ocp.spare_blocks": Limit(min=_LEAST_SPARE),
    "ocp.capacitor_health": Limit(min=1),
}
NEW = {
    "smart.power_on_hours": Limit(max=100),  # a factory and a vendor test a drive too
    "smart.percentage_used": Limit(max=1),
    "smart.available_spare": Limit(min=98),
    "smart.media_errors": Limit(max=0),
    "smart.logged_media_failures": Limit(max=0),
    "ocp.uncorrectable_reads": Limit(max=0),
}


class UnhealthyError(QualError):
    category = LIMIT_MISSED

    def __init__(self, bdf: Bdf, problems: Iterable[str]) -> None:
        """Each problem is a part of its own, so that a waiver for one covers no other."""
        super().__init__(NEXT_PART.join(f"{bdf}: {each}." for each in problems))


class Figure(NamedTuple):
    name: str
    value: float
    unit: str


def limits_at(site: Site) -> dict[str, Limit]:
    return {**site.host.limits, **(site.target.limits if site.target else {})}


def is_sold_as_new(site: Site) -> bool:
    own = site.target.new if site.target else None
    return bool(site.host.new_drives if own is None else own)


def hottest_allowed(abilities: Abilities | None) -> int:
    """In °C: just under the temperature that the drive itself warns of."""
    kelvin = abilities.warning_kelvin if abilities else 0
    return (kelvin - ZERO_CELSIUS if kelvin else _USUAL_WARNING_CELSIUS) - 1


def beyond(figure: Figure, usual: Limit, given: Mapping[str, Limit]) -> str:
    """How a figure misses our limit. A bound that the inventory gives replaces ours."""
    own = given.get(figure.name, Limit())
    said = f"{figure.name} is {figure.value:g} {figure.unit}"
    if own.min is None and usual.min is not None and figure.value < usual.min:
        return f"{said}, under the minimum of {usual.min:g}"
    if own.max is None and usual.max is not None and figure.value > usual.max:
        return f"{said}, over the maximum of {usual.max:g}"
    return ""


def is_media_failure(entry: ErrorEntry) -> bool:
    """A write fault, an unrecovered read or a vendor's own. A host can cause the other statuses."""
    code = entry.status & 0x7FF
    return code in (0x280, 0x281) or 0x2C0 <= code <= 0x2FF


def worded(entry: ErrorEntry) -> str:
    return f"{status.describe(entry.status)} at block {entry.lba} of namespace {entry.nsid}"


def vital_signs(log: Smart) -> Iterator[Figure]:
    """Without those that the drive leaves blank."""
    if log.celsius is not None:
        yield Figure("smart.temperature", log.celsius, "°C")
    # A drive that has run out of spare has a threshold to be under, or a warning.
    if log.available_spare or log.spare_threshold or log.critical_warning & 1:
        yield Figure("smart.available_spare", log.available_spare, "%")
    yield Figure("smart.percentage_used", log.percentage_used, "%")
    yield Figure("smart.media_errors", log.media_errors, "errors")


class Condition:
    """`vitals` and `figures` hold only what the drive reported. `gaps` names the rest."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.gaps = sorted(map(name_of, snapshot.absent))
        self.remarks: list[str] = []
        self._flaws = [f"{name_of(k)} cannot be read: {why}" for k, why in snapshot.unread.items()]
        self.vitals: list[Figure] = []
        self.figures = [*self._smart(), *self._errors(), *self._ocp(), *self._latency()]
        self._firmware()
        self._self_tests()

    def problems(self, given: Mapping[str, Limit], new: bool) -> list[str]:
        smart = self._snapshot.get(Smart)
        least_spare = max(_LEAST_SPARE, smart.spare_threshold if smart else 0)
        usual = USED | {
            "smart.temperature": Limit(max=hottest_allowed(self._snapshot.get(Abilities))),
            "smart.available_spare": Limit(min=least_spare),
        }
        found = list(self._flaws)
        for each in self.vitals + self.figures:
            if text := beyond(each, usual.get(each.name, Limit()), given):
                found.append(f"{text}. {_ADVICE}")
            elif new and (text := beyond(each, NEW.get(each.name, Limit()), given)):
                found.append(f"{text} for a drive sold as new. {_ADVICE}")
        return found

    def _smart(self) -> Iterator[Figure]:
        if not (log := self._snapshot.get(Smart)):
            return
        self.vitals = list(vital_signs(log))
        named = {each.name for each in self.vitals}
        self.gaps += [x for x in ("temperature", "available_spare") if f"smart.{x}" not in named]
        yield Figure("smart.power_on_hours", log.power_on_hours, "h")
        yield Figure("smart.power_cycles", log.power_cycles, "cycles")
        yield Figure("smart.unsafe_shutdowns", log.unsafe_shutdowns, "shutdowns")
        yield Figure("smart.written", log.data_units_written * DATA_UNIT / 1e12, "TB")
        yield Figure("smart.overheated", log.warning_minutes + log.critical_minutes, "min")
        if log.media_errors:
            self.remarks.append(f"it has counted {log.media_errors} media errors in its life")
        if log.critical_minutes:
            self.remarks.append(f"it has spent {log.critical_minutes} min at critical temperature")

    def _errors(self) -> Iterator[Figure]:
        if log := self._snapshot.get(ErrorLog):
            failures = list(filter(is_media_failure, log.entries))
            yield Figure("smart.logged_media_failures", len(failures), "errors")
            if failures:
                self.remarks.append(f"its error log holds {worded(failures[0])}")

    def _ocp(self) -> Iterator[Figure]:
        if not (log := self._snapshot.get(ExtendedHealth)):
            return
        yield Figure("ocp.media_written", log.media_bytes_written / 1e12, "TB")
        yield Figure("ocp.retired_blocks", log.retired_user_blocks, "blocks")
        yield Figure("ocp.uncorrectable_reads", log.uncorrectable_reads, "errors")
        yield Figure("ocp.incomplete_shutdowns", log.incomplete_shutdowns, "shutdowns")
        if not (log.spare_user_blocks or log.retired_user_blocks):  # no drive can be in that state
            self.gaps += ["spare_blocks", "capacitor_health"]
            return
        yield Figure("ocp.spare_blocks", log.spare_user_blocks, "%")
        if log.capacitor_health == NO_CAPACITOR:
            self.gaps.append("capacitor_health")
        else:
            yield Figure("ocp.capacitor_health", log.capacitor_health, "%")

    def _latency(self) -> Iterator[Figure]:
        log = self._snapshot.get(LatencyMonitor)
        if log and log.enabled:
            slow = sum(map(sum, log.active_counts + log.static_counts))
            yield Figure("ocp.slow_commands", slow, "commands")
            yield Figure("ocp.worst_latency", max(log.active_worst_ms, log.static_worst_ms), "ms")
        elif log:
            self.gaps.append("slow_commands (its monitor is off)")

    def _firmware(self) -> None:
        slots, abilities = self._snapshot.get(FirmwareSlots), self._snapshot.get(Abilities)
        if not (slots and abilities):
            return
        running = Identity.parse(abilities.raw).firmware
        waiting = slots.revision(slots.after_reset)
        if not slots.after_reset or waiting == running:
            return
        if slots.after_reset == slots.active:  # some drives always say so, and spell it otherwise
            self.remarks.append(f"it runs firmware {running}, and its active slot holds {waiting}")
        else:
            self._flaws.append(
                f"it runs firmware {running}, and its next reset starts {waiting or 'another'} "
                f"from slot {slots.after_reset}. Reset it first, to qualify the one that will serve"
            )

    def _self_tests(self) -> None:
        """A pass clears an earlier failure, unless the failure came from a longer test."""
        log = self._snapshot.get(SelfTestLog)
        longest_passed = 0
        for each in log.results if log else ():
            if each.failed:
                text = f"its self-test at {each.power_on_hours} h {each.outcome}"
                (self._flaws if each.code > longest_passed else self.remarks).append(text)
                return
            if not each.result and each.code in (1, 2):
                longest_passed = max(longest_passed, each.code)
