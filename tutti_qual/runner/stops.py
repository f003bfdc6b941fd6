"""Which later tests a failure makes unsafe or meaningless."""

from collections.abc import Iterable
from typing import NamedTuple

import pytest

from tutti_qual.host.drives import describe
from tutti_qual.reports.defects import HARMLESS_TO_WRITES, explain
from tutti_qual.reports.waivers import rule
from tutti_qual.runner.marks import has, rung, subject_of
from tutti_qual.runner.outcome import Outcome
from tutti_qual.site import Site


class Stop(NamedTuple):
    above: int  # the last rung that may still run
    reason: str
    subject: str = ""  # the only one that it stops, if not all
    whole_host: bool = False  # else only the target on which it happened


def stop_after(item: pytest.Item, test_id: str, outcome: Outcome, site: Site) -> Stop | None:
    if outcome.outcome != "failed" or not site.target:
        return None
    # On a real drive, each further write is a riskier rung.
    writes = not site.in_vm and has(item, "destructive") and not has(item, "hazard")
    above = rung(item) - writes
    if not site.in_vm and outcome.corrupts:
        return Stop(above, f"{test_id} found corrupt data, which stops further writes.")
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
    return Stop(above, reason, "gpu" if subject_of(item) == "gpu" else "")


def _rung_holds(test_id: str, outcome: Outcome) -> bool:
    """The rung did its work, or failed only for a defect that puts no later test in doubt."""
    if all(report.when == "teardown" for report in outcome.failures):
        return outcome.waivable and not (outcome.corrupts or outcome.crashed)
    defects, unexplained = explain(test_id, outcome.reason)
    return not unexplained and all(each.severity in HARMLESS_TO_WRITES for each in defects)


def reason_to_stop(item: pytest.Item, stops: Iterable[Stop]) -> str:
    applying = (stop for stop in stops if stop.subject in ("", subject_of(item)))
    return next((stop.reason for stop in applying if rung(item) > stop.above), "")
