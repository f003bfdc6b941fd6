"""Runs hosts on threads, and brings their results back to the main one."""

import queue
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import pytest

from tutti_native.errors import QualError
from tutti_qual.reports.run import Run
from tutti_qual.runner.backlog import Context
from tutti_qual.runner.display import Display
from tutti_qual.runner.host_runner import run_host
from tutti_qual.runner.ledger import Ledger
from tutti_qual.runner.outcome import Outcome
from tutti_qual.runner.plan import Step
from tutti_qual.runner.progress import Progress
from tutti_qual.runner.remote.user_files import UserFiles
from tutti_qual.runner.signals import interrupts
from tutti_qual.runner.stops import Stop
from tutti_qual.runner.summary import host_line
from tutti_qual.runner.user_setup import UserSetup

_SAVE_SECONDS = 5


class Dispatcher:
    def __init__(
        self,
        session: pytest.Session,
        run: Run,
        display: Display,
        setup: UserSetup | None = None,
        close: Callable[[Ledger], None] = lambda ledger: None,  # for a host that reaches its end
    ) -> None:
        self._close = close
        self._progress = Progress(0, 0)
        self._setup = setup or UserSetup()
        self._files: UserFiles | None = None
        self._plain = False
        self._session, self._run, self._display = session, run, display
        self._calls: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._active: dict[Ledger, int] = {}  # with the number of tests settled
        self._cancelled = False
        self.interrupted = False

    def run(self, ledgers: Sequence[Ledger]) -> None:
        if any(x.host.ssh and not x.report.record.cause for x in ledgers):
            tests = {item.path.resolve() for item in self._session.items}
            self._files = UserFiles(self._session.config, self._setup, tests)
        # With one host and no hardware, the terminal looks like that of any pytest run.
        self._plain = len(ledgers) == 1 and ledgers[0].plan.in_process and not self._display.live
        self._progress = Progress(len(ledgers), sum(len(x.to_do.runnable) for x in ledgers))
        if not self._plain:
            self._display.hide_file_names()
        try:
            with interrupts(self._interrupt):
                self._serve_all(deque(ledgers))
            self._display.show_status(self._progress.line(0), last=True)
        finally:
            self._cancelled = True

    def _serve_all(self, waiting: deque[Ledger]) -> None:
        saved = reported = time.monotonic()
        while self._active or (waiting and not self._cancelled):
            if waiting and waiting[0].report.record.cause:  # given up before it began
                self._end(waiting.popleft(), "")
                continue
            if waiting and not self._cancelled and len(self._active) < self._max_hosts:
                self._start(waiting.popleft())
                continue
            with suppress(queue.Empty):
                self._calls.get(timeout=0.5)()
            self._cancelled |= bool(self._session.shouldfail or self._session.shouldstop)
            if time.monotonic() - saved > _SAVE_SECONDS:
                self._run.refresh()
                saved = time.monotonic()
            if time.monotonic() - reported > self._display.status_seconds and not self._plain:
                self._show_progress()
                reported = time.monotonic()

    @property
    def _max_hosts(self) -> int:
        return int(self._session.config.option.max_hosts)

    def _interrupt(self) -> None:
        """The first signal lets workers restore their hosts. After a second they do so alone."""
        if self.interrupted:
            raise KeyboardInterrupt
        self.interrupted = self._cancelled = True
        self._calls.put(partial(self._display.say, "interrupted: restoring the hosts"))

    def _start(self, ledger: Ledger) -> None:
        self._active[ledger] = 0
        if not self._plain:
            self._say_of(ledger, f"starting {len(ledger.to_do.runnable)} tests")
        stops = [(each["target"], Stop(*each["stop"])) for each in ledger.report.record.stops]
        threading.Thread(target=self._serve, args=(ledger, stops), daemon=True).start()

    def _say_of(self, ledger: Ledger, text: str) -> None:
        if not self._display.live:
            self._display.say(f"{ledger.host.name}: {text}")

    def _serve(self, ledger: Ledger, stops: Sequence[tuple[str | None, Stop]]) -> None:
        context = Context(
            self._session.config,
            ledger.plan.site,
            lambda step, outcome: self._calls.put(partial(self._settle, ledger, step, outcome)),
            lambda text: self._calls.put(partial(ledger.report.note, text)),
            lambda text: self._calls.put(partial(self._say_of, ledger, text)),
            lambda: self._cancelled,
            setup=self._setup,
            warn=lambda event: self._calls.put(partial(self._display.warn, event)),
            earlier_stops=stops,
            logs={drive: {"resumed": pages} for drive, pages in ledger.logs.pages.items()},
        )
        cause = ""
        try:
            run_host(context, ledger.to_do, self._files)
        except QualError as error:
            cause = str(error)
        except Exception:
            cause = f"tutti-qual itself failed; please report this:\n{traceback.format_exc()}"
        finally:
            self._calls.put(partial(self._end, ledger, cause))

    def _settle(self, ledger: Ledger, step: Step, outcome: Outcome) -> None:
        self._active[ledger] += 1
        result = ledger.settle(step, outcome)
        self._progress.settle(result.outcome)
        self._display.show(ledger.host.name, result, step, outcome, self._plain)

    def _end(self, ledger: Ledger, cause: str) -> None:
        self._active.pop(ledger, None)
        if not self._cancelled:
            if cause:
                ledger.report.abandon(cause)
            self._close(ledger)
        self._progress.end(ledger.report.record)
        if len(self._run.record.hosts) > 1 and not self._display.live:
            self._display.say(host_line(ledger.report.record))

    def _show_progress(self) -> None:
        self._display.show_status(self._progress.line(len(self._active)))
        for ledger, done in self._active.items():
            self._say_of(ledger, f"{done} of {len(ledger.to_do.runnable)} tests")
