"""One target's tests on a worker, and what becomes of them when the worker does not last."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pytest

from tutti_native.errors import HOST_SETUP, KERNEL_DEFECT
from tutti_native.pci import Bdf
from tutti_qual.reports.model import join_parts
from tutti_qual.reports.text import headline
from tutti_qual.runner.connection import Connection, WorkerLostError
from tutti_qual.runner.job import Job
from tutti_qual.runner.links import Death
from tutti_qual.runner.outcome import Outcome, fold
from tutti_qual.runner.plan import Step
from tutti_qual.runner.state import TEST_SECONDS
from tutti_qual.runner.stops import Stop
from tutti_qual.runner.unjudged_logs import pages_among
from tutti_qual.runner.user_setup import UserSetup
from tutti_qual.site import Site


@dataclass(frozen=True)
class Context:
    """What every backlog of a host shares. The callbacks may be called from any thread."""

    config: pytest.Config
    site: Site
    settle: Callable[[Step, Outcome], None]
    note: Callable[[str], None]
    say: Callable[[str], None]
    cancelled: Callable[[], bool]
    stops: list[Stop] = field(default_factory=list)  # those that bind the whole host
    setup: UserSetup = field(default_factory=UserSetup)
    warn: Callable[[dict[str, Any]], None] = lambda event: None
    at_work: set[Connection] = field(default_factory=set)
    logs: dict[str, dict[str, dict[str, bytes]]] = field(default_factory=dict)  # as in Site
    # By target, the stops that the run had met before it was resumed.
    earlier_stops: Sequence[tuple[str | None, Stop]] = ()


class Backlog:
    def __init__(self, context: Context, steps: Sequence[Step]) -> None:
        self._context = context
        self.target = steps[0].target
        self.pending = list(steps)
        self.reached_a_test_body = False
        self.unfit = False  # no test on another target may borrow this one
        self._held: list[Step] = []
        self._stops = [
            x for at, x in context.earlier_stops if x.whole_host or at == steps[0].address
        ]
        self._running = False
        self._previous: tuple[Step, Outcome] | None = None
        self._reports: list[pytest.TestReport] = []
        self._errors: list[str] = []
        self._left: dict[str, Any] = {}  # the extras of a worker that got stuck

    def run(
        self, connection: Connection, together: tuple[Bdf, ...] = (), unfit: tuple[Bdf, ...] = ()
    ) -> Death | None:
        """Run the pending tests. If the worker dies, say why; those not begun stay pending."""
        self._context.at_work.add(connection)
        self._running, self._previous = False, None
        config = self._context.config
        site = replace(self._context.site, earlier_logs=self._context.logs.copy())
        closed = (Bdf.parse(at) for at, x in self._context.earlier_stops if at and x.ends_writes)
        unfit = tuple(sorted({*unfit, *closed})) if not site.in_vm else unfit
        job = Job(
            replace(site, target=self.target, together=together, unfit=unfit),
            tuple(step.id for step in self.pending),
            config.invocation_params.dir.resolve(),
            config.option.timeout or TEST_SECONDS,
            stops=(*self._context.stops, *self._stops),
            setup=self._context.setup,
        )
        files = list(dict.fromkeys(step.item.path.resolve() for step in self.pending))
        # A worker cannot tell which failures are waived. With waivers, only the supervisor counts.
        most_failures = 0 if job.site.host.waivers else config.option.maxfail or 0
        try:
            for name, data in connection.session(job, files, [f"--maxfail={most_failures}"]):
                if name == "tutti_stuck":
                    self._left = {"evidence": data["evidence"]}
                    raise WorkerLostError(_stuck(data["stacks"]))
                self._handle(name, data)
            if self.pending:
                raise connection.lost()
        except WorkerLostError as error:
            death = error.death
            if self._errors:
                death = replace(death, logs={**death.logs, "pytest": "\n".join(self._errors)})
            if death.blame_test and not self._context.cancelled():
                self._blame(death)
            self.unfit = True
            return death
        finally:
            self._context.at_work.remove(connection)
        return None

    def take_up(self, chosen: Container[Step]) -> bool:
        """Make the chosen steps the pending ones, and keep the rest. False if there are none."""
        left = self.pending + self._held
        self.pending = [step for step in left if step in chosen]
        self._held = [step for step in left if step not in chosen]
        return bool(self.pending)

    def give_up(self, reason: str, category: str = "") -> None:
        for step in self.drop():
            self._context.settle(step, Outcome("not_run", reason, category))

    def drop(self) -> list[Step]:
        """Run nothing more on this target, and return what is left."""
        left, self.pending, self._held = self.pending + self._held, [], []
        self.unfit = True
        return left

    def _keep(self, stop: Stop) -> None:
        """For later workers. One that binds the whole host cannot wait for those."""
        self.unfit |= stop.ends_writes
        (self._context.stops if stop.whole_host else self._stops).append(stop)
        for connection in tuple(self._context.at_work) if stop.whole_host else ():
            connection.relay(stop)

    def _keep_logs(self, evidence: dict[str, dict[str, dict[str, bytes]]]) -> None:
        """A drive's first and latest pages. Each guest has drives of its own, so needs none."""
        logs = self._context.logs
        for drive, stages in () if self._context.site.in_vm else evidence.items():
            for stage in ("before", "after"):
                pages = pages_among(stages.get(stage, {}))
                if pages and not (stage == "before" and stage in logs.get(drive, ())):
                    logs[drive] = {**logs.get(drive, {}), stage: pages}

    def _handle(self, name: str, data: dict[str, Any]) -> None:
        if name == "logstart":
            self._running, self._reports = True, []
        elif name == "testreport":
            self._reports.append(self._report(data))
            self.reached_a_test_body = True
        elif name == "tutti_finished":
            self._running = False
            if stop := data["stop"] and Stop(*data["stop"]):
                self._keep(stop)
            self._keep_logs(data["extras"].get("evidence", {}))
            outcome = replace(fold(self._reports, data["extras"]), stop=stop)
            self._previous = self.pending.pop(0), outcome
            self._context.settle(*self._previous)
        elif name == "tutti_collected":
            self._drop_all_but(set(data["ids"]))
        elif name == "tutti_progress":
            whose = str(self.target.bdf) if self.target else ""
            self._context.say(data["text"] if whose in data["text"] else f"{whose} {data['text']}")
        elif name == "collectreport":
            self._errors.append(self._report(data).longreprtext)
        elif name == "internal_error":
            self._errors.append(data["formatted_error"])
        elif name == "warning_recorded" and data["when"] == "runtest":
            self._context.warn(data)
        elif name == "workerfinished":
            output = data["workeroutput"]
            self._errors += output.get("usage_error", [])
            if reason := output["shouldfail"] or output["shouldstop"]:
                self.give_up(str(reason))

    def _report(self, data: dict[str, Any]) -> pytest.TestReport:
        config = self._context.config
        hook = config.hook.pytest_report_from_serializable
        report: pytest.TestReport = hook(config=config, data=data["data"])
        return report

    def _drop_all_but(self, collected: set[str]) -> None:
        why = "\n".join(self._errors).strip().splitlines()[-1:] or ["its file differs there"]
        missing = Outcome("not_run", f"the host could not load this test: {why[0]}", HOST_SETUP)
        for step in self.pending:
            if step.id not in collected:
                self._context.settle(step, missing)
        self.pending = [step for step in self.pending if step.id in collected]

    def _blame(self, death: Death) -> None:
        """Fail the test that was running or, between tests, the one that ran last."""
        if self._running:
            step, outcome = self.pending.pop(0), fold(self._reports, {})
        elif self._previous:
            step, outcome = self._previous
        else:
            return
        crashed = replace(
            outcome,
            outcome="failed",
            reason=join_parts([death.reason, outcome.reason if outcome.failures else ""]),
            category=outcome.category if outcome.corrupts else death.category,
            waivable=outcome.waivable and self._context.site.in_vm,
            blames=(*outcome.blames, ""),
            extras=self._left,
            stop=outcome.stop if self._context.site.in_vm else _after_death(step, death),
            attachments={name: text for name, text in death.logs.items() if text.strip()},
        )
        self._context.settle(step, crashed)


def _after_death(step: Step, death: Death) -> Stop:
    return Stop(-1, f"nothing more runs where {step.id} ended so: {headline(death.reason)}")


def _stuck(stacks: str) -> Death:
    reason = f"a call is stuck past the test's deadline, and no signal ends it:\n{stacks}"
    return Death(reason, KERNEL_DEFECT, {"stacks": stacks})
