"""Shows settled results through pytest's own reporters, and ends with the verdict."""

import os
import shlex
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import pytest

from tutti_qual.reports import archive, layout
from tutti_qual.reports.defects import is_known
from tutti_qual.reports.model import Key, Result
from tutti_qual.reports.run import Run
from tutti_qual.runner import internals
from tutti_qual.runner.last_failed import LastFailed
from tutti_qual.runner.outcome import Outcome
from tutti_qual.runner.plan import Step
from tutti_qual.runner.summary import summary

_AS_PYTEST: dict[str, Literal["passed", "failed", "skipped"]] = {
    "passed": "passed",
    "failed": "failed",
    "not_run": "failed",
    "skipped": "skipped",
    "waived": "skipped",
}
_OUR_STATUS = {
    "not_run": ("not run", "N", ("NOT RUN", {"red": True})),
    "waived": ("waived", "w", ("WAIVED", {"yellow": True})),
}
_LOG_LINES = 60
_FEW_HOSTS = 4  # each of which has its own lines at the end
_TERMINAL_SECONDS, _FILE_SECONDS = 0.5, 30  # between reports of progress
_FILE_WIDTH = 100  # of the summary, where no terminal has a width of its own


class Display:
    def __init__(self, config: pytest.Config, hosts: int = 1) -> None:
        self._config = config
        self.live = hosts > 1 and config.option.verbose <= 0  # one line stands for all results
        self._many = self.live and hosts > _FEW_HOSTS
        self._status = ""
        self._shown: set[tuple[str, Key, str]] = set()
        self._hidden = 0
        self._last_failed = LastFailed()
        config.pluginmanager.register(self._last_failed)
        config.pluginmanager.register(self)

    def say(self, text: str) -> None:
        if self._config.option.verbose >= 0:
            self._write(text)

    def _write(self, text: str, **markup: bool) -> None:
        if terminal := self._config.pluginmanager.get_plugin("terminalreporter"):
            if self._status and self._overwrites:
                internals.overwrite_line(terminal, "")
            internals.end_line(terminal)
            terminal.write_line(text, **markup)

    @property
    def _overwrites(self) -> bool:
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        return bool(self.live and terminal and terminal.isatty) and os.getenv("TERM") != "dumb"

    @property
    def status_seconds(self) -> float:
        return _TERMINAL_SECONDS if self._overwrites else _FILE_SECONDS

    def show_status(self, text: str, last: bool = False) -> None:
        """In place of the one before on a terminal, and elsewhere as a line of its own."""
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        if terminal and self._overwrites and not last:
            internals.end_line(terminal)
            internals.overwrite_line(terminal, text[: internals.width_of(terminal) - 1])
        elif self.live:
            self._write(text)
        self._status = "" if last else text

    def hide_file_names(self) -> None:
        if terminal := self._config.pluginmanager.get_plugin("terminalreporter"):
            internals.hide_file_names(terminal)

    def warn(self, event: dict[str, Any]) -> None:
        """Repeat a warning that a test raised on a worker."""
        data = event["warning_message_data"]
        kind = type(data["category_class_name"] or "Warning", (Warning,), {})
        text = kind(data["message_str"])
        message = warnings.WarningMessage(text, kind, data["filename"], data["lineno"])
        fields = {"warning_message": message, "when": "runtest", "nodeid": event["nodeid"]}
        self._config.hook.pytest_warning_recorded.call_historic(kwargs={**fields, "location": None})

    def show(
        self,
        host: str,
        result: Result,
        step: Step | None = None,
        outcome: Outcome | None = None,
        plain_id: bool = False,
    ) -> None:
        """Replay a result, unless it has been shown."""
        if (host, result.key, result.outcome) in self._shown:
            return
        self._shown.add((host, result.key, result.outcome))
        # In brackets, because elsewhere in an id pytest shows the dot of an address as `::`.
        where = "" if plain_id else f" [{'/'.join(filter(None, (host, result.target)))}]"
        path, _, name = result.id.partition("::")
        nodeid, line = result.id + where, None
        if step and step.item.path.is_relative_to(self._config.rootpath):
            nodeid, (path, line, name) = step.item.nodeid + where, step.item.location
        elif step:  # pytest leaves the file out of such a test's id
            path = str(step.item.path)
            nodeid = f"{path}::{name}{where}"
        last = outcome.last if outcome else None
        properties = [("host", host), ("emulated", result.emulated)]
        if last and self._config.option.capture in ("no", "tee-sys"):
            for line_of_output in (last.capstdout + last.capstderr).splitlines():
                self._write(line_of_output)
        for when in ("call", "teardown"):
            report = pytest.TestReport(
                nodeid,
                (path, line, name + where),
                {},
                "passed",
                None,
                when,
                user_properties=[*properties, *(last.user_properties if last else ())],
                settled="passed",
            )
            if when == "call":
                _fill(report, result, outcome or Outcome(result.outcome))
                if step:
                    self._last_failed.add(report, step.item.nodeid, nodeid.removesuffix(where))
            self._config.hook.pytest_runtest_logreport(report=report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> object:
        status = _OUR_STATUS.get(getattr(report, "settled", ""))
        if self.live and getattr(report, "when", "") == "call":
            return status[0] if status else report.outcome, "", ""
        return status

    @contextmanager
    def without_known_failures(self, terminal: pytest.TerminalReporter) -> Iterator[None]:
        """Keep them from pytest's tracebacks and short summary, unless -v or --tb asks.

        So too, among many hosts, a failure whose test has already been shown failing.
        """
        given, self.live = self._config.option, False
        brief = given.verbose <= 0 and given.tbstyle == "auto"
        first: dict[str, pytest.TestReport] = {}

        def hide(report: pytest.TestReport) -> bool:
            self._hidden += (known := brief and getattr(report, "known", False))
            test = report.nodeid.partition("[")[0].strip()
            return known or (brief and self._many and first.setdefault(test, report) is not report)

        with internals.failures_hidden(terminal, hide):
            yield

    def summarise(self, run: Run, hosts: list[str]) -> None:
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        width = internals.width_of(terminal) if terminal and terminal.hasmarkup else _FILE_WIDTH
        records = [run.record.hosts[name] for name in hosts]
        for line in summary(records, width, together=self._many):
            self._write(line, bold=not line.startswith(" "))
        if self._hidden:
            self._write(f"{self._hidden} failures are known defects; -v adds their tracebacks")
        for name in () if self._many else hosts:  # the overview links to all of these
            if (page := run.folder / name / layout.REPORT).exists():
                self._write(f"report: {page}")
            if (page := run.folder / name / layout.MATRIX).exists():
                self._write(f"matrix: {page}")
            for file, label in archive.links(run.record.hosts[name]).items():
                self._write(f"{label}: {run.folder / name / file}")
        if invocation := run.record.invocation:
            self._write(f"{invocation.selection}, by {invocation.tool}")
        if any(host.cause for host in records):
            self._write(f"to run what is missing: {resuming(run)}")
        verdict = run.record.verdict
        self._write(f"overview: {run.folder / layout.INDEX}")
        self._write(
            f"verdict: {verdict}", bold=True, green=verdict == "pass", red=verdict != "pass"
        )


def resuming(run: Run) -> str:
    return shlex.join(["tutti-qual", "run", "--resume", str(run.folder)])


def _fill(report: pytest.TestReport, result: Result, outcome: Outcome) -> None:
    report.__dict__.update(settled=result.outcome, known=is_known(result))
    report.outcome, report.duration = _AS_PYTEST[result.outcome], result.duration
    if report.passed and outcome.last:
        report.sections = list(outcome.last.sections)
    elif report.skipped:
        report.longrepr = (report.location[0], (report.location[1] or 0) + 1, result.reason)
    elif report.failed:
        report.longrepr = result.reason
        failures = list(outcome.failures)
        if failures and not outcome.attachments:
            report.longrepr, report.sections = failures[0].longrepr, list(failures[-1].sections)
            failures.pop(0)
        report.sections += [(f"failure in {each.when}", each.longreprtext) for each in failures]
        for name, text in outcome.attachments.items():
            if text not in result.reason:
                report.sections.append((name, "\n".join(text.splitlines()[-_LOG_LINES:])))
