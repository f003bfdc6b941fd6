"""One host's account: limits and waivers applied to outcomes, and the results recorded."""

import difflib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import pytest

from tutti_native.errors import HOST_SETUP, LIMIT_MISSED
from tutti_qual.inventory.baseline import Baseline
from tutti_qual.inventory.model import SOURCES
from tutti_qual.inventory.normalise import entry_of
from tutti_qual.reports import culprit
from tutti_qual.reports.baseline import Coverage, limit_on
from tutti_qual.reports.limits import BASELINE_CHECK, misses
from tutti_qual.reports.model import RAN, Key, Measurement, Result, join_parts, names_of
from tutti_qual.reports.parts import Parts
from tutti_qual.reports.provenance import Hardware, Invocation
from tutti_qual.reports.rounds import Rounds
from tutti_qual.reports.run import Run
from tutti_qual.reports.twins import TEST_ID as TWIN_CHECK
from tutti_qual.reports.waivers import idle, rule
from tutti_qual.runner.intent import (
    declared,
    is_ours,
    needs_hardware,
    repeating_options,
    with_fair_claims,
)
from tutti_qual.runner.marks import has
from tutti_qual.runner.measurement_names import can_be_measured
from tutti_qual.runner.outcome import Outcome
from tutti_qual.runner.plan import Plan, Step
from tutti_qual.runner.resume import finished_tests, is_complete
from tutti_qual.runner.selection import claims_of
from tutti_qual.runner.unjudged_logs import UnjudgedLogs

# The notes that `close` makes.
_LAST_WORDS = re.compile("matched no failure;|no selected test measured|limited no figure")


class Ledger:
    def __init__(
        self,
        run: Run,
        plan: Plan,
        invocation: Invocation | None = None,
        baseline: Baseline | None = None,
        resumed: bool = False,
    ) -> None:
        invocation = invocation or Invocation([], len(plan.steps), 0, every_file=False)
        self.plan, self._baseline = plan, baseline
        self.host = plan.site.host
        earlier = run.record.hosts.get(self.host.name)
        done = finished_tests(earlier) if resumed and earlier else set()
        self.to_do = plan.without(done) if done else plan
        self._planned = with_fair_claims(self.to_do, earlier, invocation.every_file)
        tests, emulated = [*self._planned.values()], self.host.vm is not None
        self.report = run.begin_host(self.host.name, tests, emulated, self.host.waivers, resumed)
        self.logs = UnjudgedLogs(run.folder / self.host.name, resumed)
        self.report.evidence.options = repeating_options(plan)
        record = self.report.record
        entry = entry_of(plan.site.entry or self.host)
        commands = {each.command for each in record.invocations}
        same = commands == {invocation.command} and record.inventory == entry and not resumed
        self._is_repeat = same and invocation.every_file
        record.invocations.append(invocation)
        self.report.declare(entry)
        record.asked = tuple(dict.fromkeys(record.asked + plan.site.levels))
        record.hardware |= declared(plan.site)
        record.needs_hardware |= any(map(needs_hardware, plan.steps))
        self._measured: set[tuple[str, str | None]] = set()
        self._used_waivers = {TWIN_CHECK}
        self._failed_extras: set[Key] = set()
        self._perf_ran = False
        if resumed:
            self._recall(done)

    def _recall(self, done: Collection[Key]) -> None:
        """Know what this run knew when it was cut short."""
        record = self.report.record
        record.notes = [note for note in record.notes if not _LAST_WORDS.search(note)]
        for figure in record.measurements:
            if (figure.test, figure.target) in done:
                self._measured |= {(figure.name, None), (figure.name, figure.target)}
        for result in (record.results[key] for key in done):
            if result.outcome in ("failed", "waived"):
                self._used_waivers.update(names_of(result.id))
                self._failed_extras.add(result.key)
        perf = (step.key for step in self.plan.steps if has(step.item, "perf"))
        self._perf_ran = any(
            key in done and record.results[key].outcome == "passed" for key in perf
        )

    def drop_vanished(self, omitted: Iterable[Step]) -> None:
        """A test that the same command neither runs nor omits has ceased to exist.

        So it is with a port's findings, which are tests only until they are mended.
        """
        existing = {step.key for step in (*self.plan.steps, *omitted)}
        placed = {(test_id, None) for test_id, target in existing if target} - existing
        for key, result in list(self.report.record.results.items()):
            unseen = self.plan.site.targets_found and result.target  # its drive may have died
            if key in placed and result.outcome not in RAN:  # the host's drives were not known
                self.report.forget(key)
            elif self._is_repeat and result.is_test and key not in existing and not unseen:
                self.report.forget(key)
                if result.outcome == "failed":
                    self.report.note(f"{result.id} failed earlier, and no longer exists")

    def leave_out(self, steps: Iterable[Step]) -> None:
        """Note the tests that a level needs and that neither this run nor an earlier one had."""
        record = self.report.record
        have = {key for key, result in record.results.items() if result.claims}
        have |= {(test_id, None) for test_id, _ in have}
        for step in steps:
            if claims := claims_of(step.item):
                record.left_out[step.id, None if has(step.item, "once") else step.address] = claims
        record.left_out = {key: each for key, each in record.left_out.items() if key not in have}

    def settle(self, step: Step, outcome: Outcome) -> Result:
        extras = outcome.extras
        emulated = self.host.vm is not None or extras.get("is_emulated", False)
        result = Result(
            **vars(self._planned[step]),
            outcome=outcome.outcome,
            reason=outcome.reason,
            category=outcome.category,
            duration=outcome.duration,
            emulated=emulated,
            detail=outcome.detail,
            rounds=Rounds.parse(extras["rounds"]) if extras.get("rounds") else None,
        )
        if any(outcome.blames):
            blamed = {name or result.subject for name in outcome.blames}
            result = replace(result, blames=tuple(sorted(blamed)))
        if outcome.left_out and result.claims:
            self.report.record.left_out[result.key] = result.claims
            result = replace(result, claims=())
        self.report.describe(extras.get("environment", {}))
        if result.outcome in RAN:
            self.report.record.matrices.pop(step.id, None)
        if extras.get("matrix"):
            self.report.record.matrices[step.id] = extras["matrix"]
        self.report.evidence.take(extras.get("evidence", {}))
        self.report.record.hardware |= Hardware(**extras.get("hardware", {}))
        self._perf_ran |= has(step.item, "perf") and result.outcome == "passed"
        figures = [*self._measure(step, extras.get("measurements", ()), emulated)]
        missed = [
            *misses(figures, {*self.host.limits, *(step.target.limits if step.target else ())})
        ]
        if missed and result.outcome == "failed":
            result = replace(result, reason=join_parts([result.reason, *missed]))
        elif missed:
            result = replace(
                result, outcome="failed", reason=join_parts(missed), category=LIMIT_MISSED
            )
        result = self._waived(result, outcome.waivable)
        for each in extras.get("results", ()):
            fields = dict(each)
            only_updates, extra = fields.pop("only_updates"), Result(**fields, suite="")
            # What a drive lost under one load is not made good by a lighter one.
            may_clear = extra.subject != "drive" or self._is_repeat
            if not only_updates or (may_clear and extra.key in self.report.record.results):
                self._settle_extra(extra)
        for note in extras.get("notes", ()):
            self.report.note(note)
        if outcome.stop and outcome.outcome == "failed":  # a refusal may not be met again
            self.report.record.stops.append({"target": step.address, "stop": list(outcome.stop)})
        self.report.add(result, extras.get("allure", {}), outcome.attachments)
        if not self.host.vm:  # each guest has drives of its own
            self.logs.take(extras.get("evidence", {}))
        return result

    def _settle_extra(self, result: Result) -> None:
        """Several workers may give the same one, and none of them takes back a failure."""
        if result.key not in self._failed_extras:
            if result.outcome == "failed":
                self._failed_extras.add(result.key)
                result = replace(result, category=result.category or HOST_SETUP)
            self.report.add(self._waived(result, waivable=True))

    def _waived(self, result: Result, waivable: bool) -> Result:
        if result.outcome != "failed":
            return result
        listed = (each.serial for each in self.host.targets if str(each.bdf) == result.target)
        serial = self.report.record.environment.get(f"{result.target} serial", "unknown")
        ruling = rule(
            self.host.waivers,
            result.id,
            result.reason,
            result.category,
            next(listed, None) if serial == "unknown" else serial,
        )
        self._used_waivers.update(ruling.keys)
        if ruling.objection:
            self.report.note(f"the waiver for {result.id} does not apply: {ruling.objection}")
        if not (ruling.reason and waivable):
            return result
        detail = f"{result.reason}\n\n{result.detail}"
        return replace(result, outcome="waived", reason=ruling.reason, detail=detail)

    def _measure(
        self, step: Step, taken: Collection[Mapping[str, Any]], emulated: bool
    ) -> Iterator[Measurement]:
        limits = {**self.host.limits, **(step.target.limits if step.target else {})}
        parts = Parts(self.report.record) if self._baseline and taken else None
        for data in taken:
            figure = Measurement(target=step.address, test=step.id, emulated=emulated, **data)
            learnt = limit_on(figure, self._baseline, parts) if self._baseline and parts else None
            if limit := limits.get(figure.name, learnt):
                figure = replace(figure, limit_min=limit.min, limit_max=limit.max)
            self._measured |= {(figure.name, None), (figure.name, step.address)}
            self.report.measure(figure)
            if is_ours(step) and not can_be_measured(figure.name, [step.item]):
                self.report.note(f"{step.id} should declare {figure.name} in its `measures` marker")
            yield figure

    def close(
        self,
        deselected: Collection[str],
        every_perf_test: bool,
        items: Collection[pytest.Item] = (),
    ) -> None:
        """Report the waivers and limits that had no effect. `items` are all that were collected."""
        for drive in (str(each.bdf) for each in self.host.targets):
            if judged := culprit.pace(self.report.record, drive):
                result = Result(culprit.PACE_CHECK, drive, "", *judged, subject="module")
                self.report.add(self._waived(result, waivable=True))
        self._close_baseline(items)
        if is_complete(self.report.record):
            self.logs.drop()
        selected = [step.id for step in self.plan.steps]
        for note in idle(self.host.waivers, self._used_waivers, selected, deselected):
            self.report.note(note)
        wanted: list[tuple[str, str | None]] = [(name, None) for name in self.host.limits]
        wanted += [(name, str(each.bdf)) for each in self.host.targets for name in each.limits]
        for test, target in list(self.report.record.results):
            limit = test.removeprefix("limits::"), target
            if test.startswith("limits::") and (limit not in wanted or limit in self._measured):
                self.report.forget((test, target))  # an earlier run's, and mended since
        used = tuple(f"{SOURCES[name]}." for name in self.host.accesses)
        for name, target in wanted:
            if (name, target) not in self._measured:
                due = every_perf_test and self._perf_ran and name.startswith(used)
                self._unmeasured(name, target, is_error=due or not can_be_measured(name, items))

    def _close_baseline(self, items: Collection[pytest.Item]) -> None:
        record = self.report.record
        if self._baseline:
            coverage = Coverage(record, self._baseline)
            result = coverage.result(lambda name: can_be_measured(name, items))
            self.report.add(self._waived(result, waivable=True))
            if models := coverage.unlimited():
                self.report.note(f"the baseline limited no figure of {'; '.join(models)}")
            if unchecked := coverage.unmeasured():
                self.report.note(
                    f"no selected test measured {len(unchecked)} of the baseline's limits, "
                    f"such as the one on {unchecked[0]}"
                )
        elif (old := record.results.get((BASELINE_CHECK, None))) and old.outcome != "failed":
            self.report.forget(old.key)  # it does not speak for this run's figures

    def _unmeasured(self, name: str, target: str | None, is_error: bool) -> None:
        if not is_error:
            self.report.note(f"the limit on {name} was not checked: no selected test measured it")
            return
        near = difflib.get_close_matches(name, {known for known, _ in self._measured} - {name}, 1)
        advice = f"Did you mean {near[0]}?" if near else "A run's measurements.csv lists the names."
        reason = f"the limit on {name} names no measurement of this run. {advice}"
        self.report.add(Result(f"limits::{name}", target, "", "failed", reason, HOST_SETUP))
