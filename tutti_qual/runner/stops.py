"""Which later tests a failure makes unsafe or meaningless."""

from collections.abc import Iterable
from typing import NamedTuple

import pytest

from tutti_qual.host.drives import describe
from tutti_qual.reports.culprit import through_snvme
from tutti_qual.reports.defects import HARMLESS_TO_WRITES, explain
from tutti_qual.reports.waivers import rule
from tutti_qual.runner.marks import SUITES, has, rung, subject_of
from tutti_qual.runner.outcome import Outcome
from tutti_qual.site import Site


class Stop(NamedTuple):
    above: int  # the last rung that may still run
    reason: str
    subject: str = ""  # the only one that it stops, if not all
    whole_host: bool = False  # else only the target on which it happened
    spares: str = ""  # a marker whose tests may still run
    test: str = ""  # the one that failed, which may still run through snvme, to place the blame

    @property
    def ends_writes(self) -> bool:
        of_drive = not self.subject and self.spares != "stock"
        return of_drive and self.above < list(SUITES).index("destructive")


RELAYED: list[Stop] = []  # in a worker: what other workers have met since it began


def stop_after(item: pytest.Item, test_id: str, outcome: Outcome, site: Site) -> Stop | None:
    if has(item, "ladder") and not site.in_vm and _was_refused(outcome):
        # The drive may be free by the next phase, which must not begin halfway up the ladder.
        return Stop(rung(item) - 1, outcome.reason, "gpu" if subject_of(item) == "gpu" else "")
    if outcome.outcome != "failed" or not site.target:
        return None
    # On a real drive, each further write is a riskier rung.
    writes = not site.in_vm and has(item, "destructive") and not has(item, "hazard")
    above = rung(item) - writes
    if not site.in_vm and outcome.corrupts:
        reason = f"{test_id} found corrupt data, which stops further writes."
        return Stop(above, reason, spares="recheck", test=test_id)
    if site.host.waivers and outcome.waivable:
        serial = site.target.serial or describe(site.target.bdf).serial
        if rule(site.host.waivers, test_id, outcome.reason, outcome.category, serial).reason:
            return None
    if not site.in_vm and outcome.crashed:
        reason = f"the kernel crashed in {test_id}, which stops further writes. Reboot the host."
        return Stop(above, reason, whole_host=True)
    if not has(item, "ladder") or _rung_holds(test_id, outcome):
        return None
    reason = f"{test_id} failed, which stops the riskier rungs. Fix that first."
    spares = "" if has(item, "stock") else "stock"
    return Stop(above, reason, "gpu" if subject_of(item) == "gpu" else "", False, spares, test_id)


def _was_refused(outcome: Outcome) -> bool:
    failures = outcome.extras.get("failures", ())
    return outcome.outcome == "not_run" and not all(each["waivable"] for each in failures)


def _rung_holds(test_id: str, outcome: Outcome) -> bool:
    """The rung did its work, or failed only for a defect that puts no later test in doubt."""
    if all(report.when == "teardown" for report in outcome.failures):
        return outcome.waivable and not (outcome.corrupts or outcome.crashed)
    defects, unexplained = explain(test_id, outcome.reason)
    return not unexplained and all(each.severity in HARMLESS_TO_WRITES for each in defects)


def reason_to_stop(item: pytest.Item, test_id: str, stops: Iterable[Stop]) -> str:
    return next((stop.reason for stop in stops if _binds(stop, item, test_id)), "")


def _binds(stop: Stop, item: pytest.Item, test_id: str) -> bool:
    if stop.subject not in ("", subject_of(item)) or rung(item) <= stop.above:
        return False
    again = through_snvme(stop.test) == test_id != stop.test
    return not (again or has(item, stop.spares))
