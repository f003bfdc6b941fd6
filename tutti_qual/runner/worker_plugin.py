"""The plugin inside a worker: runs the job's tests, stops risky rungs, reports a stuck call."""

import contextlib
import math
import pickle
import sys
import threading
import time
import traceback
from collections.abc import Generator
from pathlib import Path

import pytest

from tutti_native.errors import SetupError, StuckError
from tutti_native.extensions import declared
from tutti_qual.drive.locks import QUEUED
from tutti_qual.runner import internals
from tutti_qual.runner.job import Job, time_limit
from tutti_qual.runner.observer import Observer
from tutti_qual.runner.outcome import fold
from tutti_qual.runner.state import DRIVE_SESSION, NO_ASSERTS, SITE, recorder_of
from tutti_qual.runner.stops import RELAYED, Stop, reason_to_stop, stop_after


def read_job(config: pytest.Config) -> None:
    """Call it before any plugin is configured."""
    job = _job_of(config)
    wanted = job.setup.extensions
    if missing := wanted and wanted - {each.value for each in declared()}:
        raise pytest.UsageError(f"the host lacks {min(missing)}. Install its package with pip.")
    vars(config.option).update({name: pickle.loads(x) for name, x in job.setup.options.items()})
    config.args = [str(file) for file in job.files]  # the command line names conftest files too


def configure_worker(config: pytest.Config) -> None:
    job = _job_of(config)
    config.stash[SITE] = job.site
    config.pluginmanager.register(WorkerPlugin(config, job))


def _job_of(config: pytest.Config) -> Job:
    job: Job = pickle.loads(config.workerinput["tutti_job"])  # type: ignore[attr-defined]
    return job


class WorkerPlugin:
    def __init__(self, config: pytest.Config, job: Job) -> None:
        self._job, self._stash = job, config.stash
        self._stops = [Stop(*each) for each in (job.stop, *job.stops) if each]
        self._observer = Observer(config)
        self._items: list[pytest.Item] = []  # the running test first
        self._reports: list[pytest.TestReport] = []
        self._deadline = math.inf
        self._collected: dict[str, pytest.Item] = {}
        self._files = {file.resolve(): name for file, name in job.files.items()}
        self._send = internals.event_sender(config)
        self._record = recorder_of(config)
        self._record.progress = lambda text: self._send("tutti_progress", text=text)
        self._ended = threading.Event()
        config.add_cleanup(self._ended.set)
        threading.Thread(target=self._watch, daemon=True).start()

    def _id_of(self, item: pytest.Item) -> str:
        return f"{self._files.get(item.path.resolve())}::{item.nodeid.partition('::')[2]}"

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected[self._id_of(item)] = item

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        """The supervisor has chosen the tests and their order, whatever a plugin chooses here."""
        yield
        found = self._collected | {self._id_of(item): item for item in items}
        ids = [each for each in self._job.ids if each in found]
        items[:] = [found[each] for each in ids]
        self._items = list(items)
        self._send("tutti_collected", ids=ids)

    def pytest_runtest_logstart(self) -> None:
        self._reports = []
        self._start_phase()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if sys.flags.optimize:
            raise SetupError(NO_ASSERTS)
        if reason := reason_to_stop(item, self._id_of(item), [*self._stops, *RELAYED]):
            raise SetupError(reason)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None]:
        try:
            yield
        except StuckError as error:  # the teardown would only wait behind the same call
            self._say_stuck(f"{error}\n{_stacks()}")
            raise

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)
        self._start_phase()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self) -> Generator[None, object, object]:
        """A test ends here and not at its logfinish, which a plugin that retries sends twice."""
        handled = yield
        self._deadline = math.inf
        item, extras = self._items.pop(0), self._observer.drain()
        test_id = self._id_of(item)
        if stop := stop_after(item, test_id, fold(self._reports, extras), self._job.site):
            self._stops.append(stop)
        self._send("tutti_finished", extras=extras, stop=stop and tuple(stop))
        return handled

    def _say_stuck(self, stacks: str) -> None:
        """This worker is about to be killed, with what the drive's vendor would want."""
        if drive_session := self._stash.get(DRIVE_SESSION, None):
            drive_session.host.lock.abandon()  # the kernel may never let this process end
        if target := self._job.site.target:
            from tutti_qual.drive.surroundings import surroundings_of

            with contextlib.suppress(OSError):
                self._record.keep(target.bdf, "failure", surroundings_of(target.bdf))
        self._send("tutti_stuck", stacks=stacks, evidence=self._record.evidence)

    def _start_phase(self) -> None:
        in_body = [(each.when, each.passed) for each in self._reports] == [("setup", True)]
        self._deadline = _working_time() + time_limit(self._items[0], self._job.timeout, in_body)

    def _watch(self) -> None:
        while not self._ended.wait(1):
            if _working_time() > self._deadline:
                with contextlib.suppress(OSError):
                    self._say_stuck(_stacks())
                return


def _working_time() -> float:
    return time.monotonic() - QUEUED.seconds


def _stacks() -> str:
    """Where the test is in Python, and where this process and its children are in the kernel."""
    frame = sys._current_frames()[threading.main_thread().ident or 0]
    parts = []
    tasks = list(Path("/proc/self/task").iterdir())
    for task in tasks:
        with contextlib.suppress(OSError):
            for child in (task / "children").read_text().split():
                tasks.extend(Path("/proc", child, "task").iterdir())
        with contextlib.suppress(OSError):
            name, _, rest = (task / "stat").read_text().partition("(")[2].rpartition(") ")
            parts.append(f"{name} [{task.name}], state {rest[0]}:\n{_kernel_stack(task)}")
    return "\n".join([*parts, "Python:\n" + "".join(traceback.format_stack(frame, 8))])


def _kernel_stack(task: Path) -> str:
    try:
        return (task / "stack").read_text()
    except OSError:
        return f"in {(task / 'wchan').read_text()} (only root can read the whole stack)\n"
