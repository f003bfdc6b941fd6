"""What a drive's logs say has happened to it between two moments."""

from tutti_native.nvme.admin import Controller
from tutti_native.nvme.identify import Controller as Identity
from tutti_native.nvme.logs import DATA_UNIT, Abilities, ErrorLog, SelfTestLog, Smart
from tutti_native.nvme.ocp import NO_CAPACITOR, ExtendedHealth, LatencyMonitor
from tutti_native.nvme.snapshot import Snapshot, name_of
from tutti_qual.drive.condition import is_media_failure, worded
from tutti_qual.host.links import tolerated

_INTERNAL_ERROR = 0x006
_MOST_PCIE_ERRORS = 50
_LONGEST_COMMAND_MS = 8000  # OCP's CTO-3
# How far each counter of log C0h may rise, as in OCP's own SSD tests.
_OCP_RISES = {
    "retired_user_blocks": 3,
    "retired_system_blocks": 3,
    "end_to_end_detected": 2,
    "end_to_end_corrected": 2,
    "uncorrectable_reads": 0,
}


class Ageing:
    """`provoked` says that tests sent bad commands, which a drive may call internal errors."""

    def __init__(self, before: Snapshot, after: Snapshot, provoked: bool = False) -> None:
        self.media: list[str] = []  # signs that data was lost
        self.problems: list[str] = []
        self.remarks: list[str] = []
        self._provoked, self._moved = provoked, 0
        if lost := [kind for kind in before.pages if kind not in after.pages]:
            why = after.unread.get(lost[0], "the drive now denies having it")
            self.problems.append(f"{', '.join(map(name_of, lost))} can no longer be read: {why}")
        comparisons = {
            Abilities: self._identity,
            Smart: self._smart,
            ErrorLog: self._errors,
            SelfTestLog: self._self_tests,
            ExtendedHealth: self._ocp,
            LatencyMonitor: self._latency,
        }
        for kind, compare in comparisons.items():
            if kind in before.pages and kind in after.pages:
                compare(before.pages[kind], after.pages[kind])  # type: ignore[operator]

    def _identity(self, before: Abilities, after: Abilities) -> None:
        for field in ("serial", "model", "firmware"):
            was, now = (getattr(Identity.parse(each.raw), field) for each in (before, after))
            if was != now:
                self.problems.append(f"its {field} changed from {was} to {now}")

    def _smart(self, before: Smart, after: Smart) -> None:
        def change(field: str) -> str:
            was, now = getattr(before, field), getattr(after, field)
            return f"its {field} {'rose' if now > was else 'fell'} from {was} to {now}"

        units = (each.data_units_read + each.data_units_written for each in (after, before))
        self._moved = max(next(units) - next(units), 0) * DATA_UNIT
        if after.media_errors > before.media_errors:
            was, now = before.media_errors, after.media_errors
            self.media.append(f"its media error count rose from {was} to {now}")
        known = Controller.warnings(before)
        raised = [each for each in Controller.warnings(after) if each not in known]
        self.problems += [f"it now reports that {each}" for each in raised]
        for field in ("percentage_used", "power_on_hours", "media_errors"):
            if getattr(after, field) < getattr(before, field):
                self.problems.append(f"{change(field)}, which a true count cannot")
        if spare := max(before.available_spare - after.available_spare, 0):
            (self.problems if spare > 1 else self.remarks).append(change("available_spare"))
        if after.critical_minutes > before.critical_minutes:
            self.problems.append(f"it overheated: {change('critical_minutes')}")
        for field in ("percentage_used", "warning_minutes", "power_cycles", "unsafe_shutdowns"):
            if getattr(after, field) > getattr(before, field):
                self.remarks.append(change(field))

    def _errors(self, before: ErrorLog, after: ErrorLog) -> None:
        """The count of entries is not judged: any tool's refused command adds to it."""
        old = set(before.entries)
        new = [each for each in after.entries if each not in old]
        if failures := list(filter(is_media_failure, new)):
            self.media.append(f"it logged {worded(failures[0])}")
        # On the admin queue, that is also how some drives refuse a log that they lack.
        if internal := [x for x in new if x.status & 0x7FF == _INTERNAL_ERROR and x.sqid]:
            text = f"it logged {worded(internal[0])}"
            if self._provoked:
                self.remarks.append(f"{text}, which a test's own bad command may have caused")
            else:
                self.problems.append(text)

    def _self_tests(self, before: SelfTestLog, after: SelfTestLog) -> None:
        old = set(before.results)
        failed = (each for each in after.results if each.failed and each not in old)
        self.problems += [f"a self-test {each.outcome}" for each in failed]

    def _ocp(self, before: ExtendedHealth, after: ExtendedHealth) -> None:
        on_the_link = max(_MOST_PCIE_ERRORS, tolerated(self._moved))
        allowed = _OCP_RISES | {"pcie_correctable_errors": on_the_link}
        for field in (*allowed, "link_retrainings", "incomplete_shutdowns", "throttles"):
            if (rise := getattr(after, field) - getattr(before, field)) > 0:
                text = f"its {field} rose by {rise}"
                if rise > allowed.get(field, rise):
                    self.problems.append(f"{text}, where {allowed[field]} are allowed")
                else:
                    self.remarks.append(text)
        if before.capacitor_health not in (0, NO_CAPACITOR) and not after.capacitor_health:
            self.problems.append("its capacitor can no longer save its data at a power loss")

    def _latency(self, before: LatencyMonitor, after: LatencyMonitor) -> None:
        if not after.enabled:
            return
        slow, worst = sum(map(sum, after.active_counts)), after.active_worst_ms
        slow -= sum(map(sum, before.active_counts))
        if after.static_counts != before.static_counts:  # the active buckets have been moved there
            slow += sum(map(sum, after.static_counts))
            worst = max(worst, after.static_worst_ms)
        if worst > max(_LONGEST_COMMAND_MS, before.active_worst_ms):
            self.problems.append(f"it took {worst} ms over one command, by its own monitor")
        elif slow > 0:
            self.remarks.append(f"it counted {slow} commands over {after.thresholds_ms[0]} ms")
