"""The supervisor: holds the list of tests that should run, and gives the verdict on them."""

import shutil
from collections.abc import Generator, Sequence
from dataclasses import replace
from pathlib import Path

import pytest

from tutti_native.errors import QualError
from tutti_qual.inventory.baseline import load_baseline
from tutti_qual.reports import layout
from tutti_qual.reports.model import RunRecord
from tutti_qual.reports.run import Run
from tutti_qual.runner import resume
from tutti_qual.runner.dispatch import Dispatcher
from tutti_qual.runner.display import Display, resuming
from tutti_qual.runner.ids import qualified_id
from tutti_qual.runner.ledger import Ledger
from tutti_qual.runner.marks import has, needs_target
from tutti_qual.runner.outcome import Outcome
from tutti_qual.runner.plan import NO_TARGET, Plan, plan_hosts
from tutti_qual.runner.selection import Selection
from tutti_qual.runner.signals import interrupts, outlive_terminal
from tutti_qual.runner.sites import reached_by, why_not_here
from tutti_qual.runner.state import OPTIONS, RUN, SITE
from tutti_qual.runner.unlisted import lists_too_little, with_found_devices
from tutti_qual.runner.user_setup import UserSetup, gather
from tutti_qual.site import Site


def _interrupt() -> None:
    raise KeyboardInterrupt


def _without_serials(site: Site) -> Site:
    targets = tuple(replace(target, serial=None) for target in site.host.targets)
    return replace(site, host=replace(site.host, targets=targets))


class Supervisor:
    def __init__(self, config: pytest.Config, sites: Sequence[Site]) -> None:
        self._config, self._sites = config, sites
        self._base = config.invocation_params.dir.resolve()
        self._allure_copy = config.option.allure_report_dir
        config.option.allure_report_dir = None  # the workers write Allure's files
        self._display = Display(config, len(sites))
        self._selection = Selection(config, sites[0].levels)
        self._deselected: list[pytest.Item] = []
        self._deselected_ids: list[str] = []
        self._every_perf_test = True
        self._terms = {site.host.name: resume.own_terms(site) for site in sites}
        self._unreached: dict[str, str] = {}  # why a host could not say which devices it has
        self._earlier: RunRecord | None = None  # the run to resume
        self._run: Run | None = None
        self._trouble = ""
        self._passed = False

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self) -> None:
        """Before collection, since each GPU that is found has tests of its own."""
        given = self._config.option
        self._earlier = resume.earlier_run(given.resume) if given.resume else None
        only_lists = given.collectonly or given.showfixtures or given.show_fixtures_per_test
        if not only_lists and any(map(lists_too_little, self._sites)):
            hosts = self._earlier.hosts if self._earlier else {}
            known = {name: host.hardware for name, host in hosts.items()}
            done = {name for name, host in hosts.items() if resume.is_complete(host)}
            if len(self._sites) > 1:
                self._display.say("asking the hosts which drives and GPUs they have")
            self._sites, self._unreached = with_found_devices(self._sites, given, known, done)
            self._config.stash[SITE] = self._sites[0]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        if self._config.option.collectonly:
            return None
        self._require_a_target(session.items)
        plans = plan_hosts(self._sites, session.items, self._base)
        self._refuse_misleading(plans)
        setup = gather(self._config, self._config.stash.get(OPTIONS, {}))
        self._deselected = self._selection.left_out(session.items)
        self._deselected_ids = [qualified_id(item, self._base) for item in self._deselected]
        of_drives = (item for item in self._deselected if not has(item, "gpu"))
        self._every_perf_test = not any(has(item, "perf") for item in of_drives)
        try:
            run, ledgers = self._open(session, plans)
        except QualError as error:
            raise pytest.UsageError(str(error)) from None
        self._run = self._config.stash[RUN] = run
        session.testscollected = sum(len(plan.steps) for plan in plans)
        outlive_terminal(self._config)
        cause = "the run ended early"
        try:
            with interrupts(_interrupt):
                cause = self._run_all(session, run, ledgers, setup)
        except KeyboardInterrupt:
            cause = "the run was interrupted"
            raise pytest.exit.Exception(cause, pytest.ExitCode.INTERRUPTED) from None
        finally:
            with interrupts(_interrupt, hang_up=False):
                self._finish(session, run, plans, ledgers, cause)
        return True

    def _terms_of(self, session: pytest.Session, baseline: str) -> dict[str, dict[str, str]]:
        """By host. A run that cannot be resumed is refused here, before its folder is touched."""
        ids = (qualified_id(item, self._base) for item in session.items)
        shared = resume.shared_terms(ids, self._config.stash.get(OPTIONS, {}), baseline)
        terms = {name: shared | own for name, own in self._terms.items()}
        if self._earlier:
            resume.require_same(self._earlier, terms, self._config.option.resume)
        self._earlier = None  # it is large, and is read again under the folder's lock
        return terms

    def _open(self, session: pytest.Session, plans: Sequence[Plan]) -> tuple[Run, list[Ledger]]:
        given = self._config.option
        invocation = self._selection.invocation(session.items, self._base)
        baseline = given.baseline and load_baseline(given.baseline)
        invocation = replace(invocation, baseline=str(baseline or ""))
        terms = self._terms_of(session, invocation.baseline)
        of_any_drive = [_without_serials(site) for site in self._sites]
        omitted = {
            x.site.host.name: x for x in plan_hosts(of_any_drive, self._deselected, self._base)
        }
        run = Run.open(given.report_dir)
        if given.resume:
            resume.require_same(run.record, terms, run.folder)
            plans = [plan for plan in plans if not resume.has_run(run.record, plan)]
        else:
            run.record.invocation = invocation
        ledgers = [Ledger(run, plan, invocation, baseline, bool(given.resume)) for plan in plans]
        for ledger in ledgers:
            others = omitted[ledger.host.name]
            ledger.report.record.terms = terms[ledger.host.name]
            ledger.drop_vanished(others.steps)
            ledger.leave_out(others.runnable)
            ledger.report.record.reached_by = reached_by(ledger.plan.site, self._config.option)
        run.save()
        return run, ledgers

    def _require_a_target(self, items: Sequence[pytest.Item]) -> None:
        """A host listed with no drive, or in a GPU run, only skips the tests that need one."""
        host = self._sites[0].host
        if len(self._sites) > 1 or host.targets or host.vm or self._sites[0].levels:
            return
        needing = [item for item in items if needs_target(item)]
        excused = self._config.option.inventory or all(has(item, "gpu") for item in needing)
        if needing and (len(needing) == len(items) or not excused):
            raise pytest.UsageError(NO_TARGET)

    def _refuse_misleading(self, plans: Sequence[Plan]) -> None:
        folder = self._config.option.report_dir
        if folder and not any(plan.steps for plan in plans) and (folder / layout.VERDICT).exists():
            raise pytest.UsageError(
                f"no test is selected, so the results in {folder} are kept. Check -m and -k."
            )
        hosts = [plan.site.host for plan in plans if plan.uses_hardware]
        local = [host.name for host in hosts if not (host.ssh or host.vm)]
        if len(local) > 1:
            raise pytest.UsageError(
                f"{local[0]} and {local[1]} have no `ssh:`, so both mean this machine. "
                "Give each other host its `ssh:`, or choose one with --host."
            )

    def _run_all(
        self, session: pytest.Session, run: Run, ledgers: Sequence[Ledger], setup: UserSetup
    ) -> str:
        """Returns why the run was cut short, if it was."""
        if session.testsfailed:
            return "some test files could not be loaded; see the errors above"
        for ledger in ledgers:
            mistake = why_not_here(ledger.plan.site.entry or ledger.host)
            if mistake := mistake or self._unreached.get(ledger.host.name, ""):
                ledger.report.abandon(mistake)
        if self._display.live:
            self._display.say(f"if this run is cut short: {resuming(run)}")
        for ledger in (each for each in ledgers if not each.report.record.cause):
            for step, reason in ledger.to_do.inapplicable:
                ledger.settle(step, Outcome("skipped", reason))
                if reason == NO_TARGET:
                    ledger.report.note("no target was given, so no drive was qualified")

        def close(ledger: Ledger) -> None:
            self._close(session, ledger)
            run.end_host(ledger.report)

        dispatcher = Dispatcher(session, run, self._display, setup, close)
        dispatcher.run(ledgers)
        if dispatcher.interrupted:
            raise KeyboardInterrupt
        return str(session.shouldfail or session.shouldstop or "")

    def _close(self, session: pytest.Session, ledger: Ledger) -> None:
        """The checks that need all of a host's results."""
        complete = self._every_perf_test and not ledger.report.counts["not_run"]
        ledger.close(self._deselected_ids, complete, [*session.items, *self._deselected])

    def _finish(
        self,
        session: pytest.Session,
        run: Run,
        plans: Sequence[Plan],
        ledgers: Sequence[Ledger],
        cause: str,
    ) -> None:
        for ledger in ledgers:
            if (host := ledger.report.record).under_way:
                if cause and not host.cause and (host.counts["not_run"] or not host.results):
                    ledger.report.abandon(cause)
                self._close(session, ledger)
        try:
            hardware = any(plan.uses_hardware for plan in plans)
            run.finish(html=hardware and not self._config.option.no_html)
        except QualError as error:
            self._trouble = str(error)
        self._passed = run.stored_verdict == "pass"  # one that could not be written down is none
        for plan in plans:
            self._show_the_rest(session, run, plan)

    def _show_the_rest(self, session: pytest.Session, run: Run, plan: Plan) -> None:
        name = plan.site.host.name
        steps = {(step.id, step.address): step for step in plan.steps}
        for result in run.record.hosts[name].results.values():
            if result.key in steps or not result.is_test or result.outcome in ("failed", "not_run"):
                session.testscollected += result.key not in steps
                self._display.show(name, result, steps.get(result.key))
        results = run.folder / name / layout.ALLURE_RESULTS
        if self._allure_copy and results.is_dir():
            shutil.copytree(results, Path(self._allure_copy), dirs_exist_ok=True)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Only `pass` exits 0."""
        if self._run and session.exitstatus == pytest.ExitCode.OK and not self._passed:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> Generator[None]:
        with self._display.without_known_failures(terminalreporter):
            yield
        if self._run:
            terminalreporter.section("tutti-qual")
            if self._trouble:
                terminalreporter.write_line(self._trouble, yellow=True)
            names = [site.host.name for site in self._sites]
            self._display.summarise(self._run, names)
