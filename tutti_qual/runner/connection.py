"""The supervisor's end of one worker, speaking pytest-xdist's worker protocol.

xdist's own controller is not used: it loses the tests of a dead worker, aborts every host when
one cannot start, and pushes this machine's paths onto the others.
"""

import pickle
import queue
import socket
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import execnet

from tutti_qual.paths import PACKAGES_DIR, SUITES_DIR
from tutti_qual.runner import internals
from tutti_qual.runner.ids import file_id
from tutti_qual.runner.job import (
    CLEAN_UP_SECONDS,
    GREETING,
    HEARTBEAT_SECONDS,
    SILENCE_SECONDS,
    Job,
)
from tutti_qual.runner.links import WORKER, Death, Link
from tutti_qual.runner.stops import Stop
from tutti_qual.runner.user_setup import UserSetup

Event = tuple[str, dict[str, Any]]

_START_SECONDS = 300
_BETWEEN_TESTS_SECONDS = 4 * 3600  # behind the host lock, whose own wait has a deadline


class WorkerLostError(Exception):
    def __init__(self, death: Death) -> None:
        super().__init__(death.reason)
        self.death = death


class Connection:
    def __init__(self, link: Link, over_network: bool, cancelled: Callable[[], bool]) -> None:
        self._link = link
        self._cancelled = cancelled
        self._heard = self._pinged = time.monotonic()
        self._give_up_at: float | None = None
        self._streams = link.stdin.makefile("wb"), link.stdout.makefile("rb")
        try:
            self._await_greeting()
            self._gateway = internals.connect_gateway(*self._streams)
            self._control = self._gateway.remote_exec(
                f"from {WORKER} import Worker; Worker(channel, {over_network}).serve()"
            )
            self._far = self._control.receive(_START_SECONDS)
            self._control.setcallback(self._hear)
        except (OSError, EOFError, execnet.RemoteError):
            death = link.postmortem()
            self.close(0)
            raise WorkerLostError(death) from None
        self._hear()

    def _await_greeting(self) -> None:
        """Skip whatever a login script prints first."""
        deadline, seen = time.monotonic() + _START_SECONDS, b""
        self._link.stdout.settimeout(0.5)
        while seen != GREETING:
            if time.monotonic() > deadline or self._cancelled():
                raise TimeoutError
            with suppress(TimeoutError):
                if not (byte := self._link.stdout.recv(1)):
                    raise EOFError
                seen = (seen + byte)[-len(GREETING) :]
        self._link.stdout.settimeout(None)

    def _hear(self, message: object = None) -> None:
        self._heard = time.monotonic()

    def session(self, job: Job, files: Sequence[Path], options: Sequence[str]) -> Iterator[Event]:
        """Run the job as one xdist session and yield its events. Raises WorkerLostError."""
        events: queue.Queue[Event | None] = queue.Queue()
        setup, target = job.setup, job.site.target
        job = replace(job, files={self._locate(setup, x): str(file_id(x, job.base)) for x in files})
        worker_input = {
            **setup.worker_input,
            "workerid": "gw0",
            "workercount": 1,
            "testrunuid": job.site.run_id,
            "mainargv": sys.argv,
            "tutti_job": pickle.dumps(job),
        }
        words = [*setup.arguments(partial(self._locate, setup)), *options, *map(str, job.files)]
        words += [f"--timeout={job.timeout}", "--timeout-method=signal"]
        words.append("--continue-on-collection-errors")
        path = dict.fromkeys([*self._far["path"], *map(str, setup.import_paths)])
        try:
            channel = self._gateway.newchannel()
            channel.setcallback(events.put, endmarker=None)
            folder = str(setup.on_host(job.base))
            self._control.send(("session", channel, str(target.bdf) if target else None, folder))
            internals.request_session(channel, worker_input, words, list(path))
        except OSError:
            raise self.lost() from None
        finished = False
        while event := self._next(events, job.timeout + job.site.soak_seconds):
            finished = finished or event[0] == "workerfinished"
            yield event
        if not finished or not self._gateway.hasreceiver():
            raise self.lost()

    def _locate(self, setup: UserSetup, path: Path) -> Path:
        if path.is_relative_to(SUITES_DIR):
            return Path(self._far["suites"], path.relative_to(SUITES_DIR))
        return Path(self._far["root"]) if path == PACKAGES_DIR else setup.on_host(path)

    def _next(self, events: "queue.Queue[Event | None]", longest_test: float) -> Event | None:
        deadline = time.monotonic() + longest_test + _BETWEEN_TESTS_SECONDS
        while True:
            now = time.monotonic()
            with suppress(OSError):  # a dead link ends the queue, after the events still in it
                if self._cancelled() and self._give_up_at is None:
                    self._give_up_at = now + CLEAN_UP_SECONDS
                    self._control.send(("interrupt",))
                if now - self._pinged > HEARTBEAT_SECONDS:
                    if now - self._pinged > 3 * HEARTBEAT_SECONDS:
                        self._hear()  # this process was suspended, so the silence was ours
                    self._pinged = now
                    self._control.send(("alive",))
            with suppress(queue.Empty):
                return events.get(timeout=0.2)
            if now > min(deadline, self._heard + SILENCE_SECONDS, self._give_up_at or deadline):
                raise self.lost()

    def relay(self, stop: Stop) -> None:
        with suppress(OSError):  # its own thread finds the link dead
            self._control.send(("stop", *stop))

    def lost(self) -> WorkerLostError:
        return WorkerLostError(self._link.postmortem())

    def close(self, grace: float) -> None:
        self._link.close(grace)
        for end in (self._link.stdin, self._link.stdout):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()
        for stream in self._streams:
            with suppress(OSError):
                stream.close()
