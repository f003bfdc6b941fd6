"""Runs in the guest: ordinary tests, one after another, each with a fault on or off.

Standard input brings the pickled sessions. Standard output takes a line of JSON per event.
"""

import json
import os
import pickle
import sys
from collections.abc import Sequence
from functools import partial
from typing import IO, Any, NamedTuple

import pytest

from tests.faults.gpu import GPU_FAULTS
from tutti_qual.drive import module
from tutti_qual.drive.session import DriveSession
from tutti_qual.fixtures.options import pytest_addoption as add_options
from tutti_qual.paths import SUITES_DIR
from tutti_qual.runner.ids import qualified_id
from tutti_qual.runner.observer import Observer
from tutti_qual.runner.outcome import fold
from tutti_qual.runner.state import SITE
from tutti_qual.site import Site

TEST_SECONDS = 300
NO_FAULT = "none"


class Trial(NamedTuple):
    test: str
    fault: str = NO_FAULT  # in the module or the GPU


class Trials:
    """A pytest plugin in the supervisor's place, which would stop at a failed rung."""

    def __init__(self, site: Site, trials: Sequence[Trial], events: IO[str]) -> None:
        self._site, self._trials, self._events = site, trials, events
        self._fault = NO_FAULT
        self._reports: list[pytest.TestReport] = []

    def pytest_addoption(self, parser: pytest.Parser) -> None:
        """The options alone, without the hooks beside them that would start a supervisor."""
        add_options(parser)

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        config.stash[SITE] = self._site
        Observer(config)

    @pytest.fixture(autouse=True)
    def _seeded(self, drive_session: DriveSession, monkeypatch: pytest.MonkeyPatch) -> None:
        if self._fault in GPU_FAULTS:
            GPU_FAULTS[self._fault](monkeypatch)
            return
        module.write_parameter("fault", self._fault)
        # A test that reloads the module keeps its fault.
        monkeypatch.setattr(
            drive_session.module, "load", partial(drive_session.module.load, fault=self._fault)
        )

    @pytest.fixture(autouse=True)
    def _fresh_bind(self, request: pytest.FixtureRequest, drive_session: DriveSession) -> None:
        """Some faults act at bind, and tests would otherwise share one."""
        if request.node.get_closest_marker("destructive"):
            drive_session.drive.distrust()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        items = {qualified_id(item, SUITES_DIR): item for item in session.items}
        for test, fault in self._trials:
            if test not in items:
                self._say(outcome="not_run", reason="there is no such test")
                continue
            self._say(begun=test)
            self._fault, self._reports = fault, []
            # Anything but None as the next item keeps the module loaded and the drive claimed.
            session.config.hook.pytest_runtest_protocol(item=items[test], nextitem=session)
            if module.is_loaded():
                module.write_parameter("fault", NO_FAULT)
            result = fold(self._reports, {})
            self._say(outcome=result.outcome, reason=result.reason, seconds=result.duration)
        return True

    def _say(self, **event: Any) -> None:
        print(json.dumps(event), file=self._events, flush=True)


def main() -> None:
    events = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    options = ["-q", "--tb=line", f"--timeout={TEST_SECONDS}"]
    options += ["-ppytest_timeout", "-pno:cacheprovider", "-pno:tutti_qual.fixtures.options"]
    for site, trials in pickle.load(sys.stdin.buffer):
        files = sorted({str(SUITES_DIR / trial.test.partition("::")[0]) for trial in trials})
        if pytest.main([*options, *files], [Trials(site, trials, events)]) not in (0, 1):
            sys.exit("pytest could not run the trials")
