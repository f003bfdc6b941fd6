"""A worker process: serves pytest-xdist sessions over its standard streams, one at a time."""

import contextlib
import gc
import os
import queue
import signal
import sys
import threading
import time
import traceback
from typing import Any, NoReturn

from execnet import Channel

from tutti_qual.paths import PACKAGES_DIR, SUITES_DIR
from tutti_qual.runner import internals
from tutti_qual.runner.job import (
    CLEAN_UP_SECONDS,
    GREETING,
    HEARTBEAT_SECONDS,
    SILENCE_SECONDS,
    command,
)
from tutti_qual.runner.stops import RELAYED, Stop

_INTERRUPTS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_disconnected = threading.Event()


def main() -> None:
    gc.set_threshold(50_000)  # collections are a tenth of pytest's start-up in an emulated guest
    os.environ.pop("PYTEST_ADDOPTS", None)  # the job has every option
    os.write(1, GREETING)
    internals.serve_gateway(_disconnected.set)


def _ignore_interrupts() -> None:
    for each in _INTERRUPTS:
        signal.signal(each, lambda *_: None)


def _interrupt_once(signum: int, frame: object) -> NoReturn:
    """A second signal must not cut the clean-up short."""
    _ignore_interrupts()
    raise KeyboardInterrupt


def _interrupt_main_thread() -> None:
    """Interrupt it, and return when its time to clean up is over.

    A signal that lands just before a blocking call does not end that call, and Python runs the
    handler only afterwards. So the signal is repeated until the handler has run.
    """
    thread = threading.main_thread().ident or 0
    signal.pthread_kill(thread, signal.SIGINT)
    for _ in range(CLEAN_UP_SECONDS):
        time.sleep(1)
        if signal.getsignal(signal.SIGINT) is _interrupt_once:
            signal.pthread_kill(thread, signal.SIGINT)


class Worker:
    """The supervisor starts this in the main thread, and talks to it over `control`."""

    def __init__(self, control: Channel, over_network: bool) -> None:
        self._control = control
        self._over_network = over_network
        self._heard = time.monotonic()
        self._sessions: queue.Queue[tuple[Channel, str | None, str]] = queue.Queue()
        self._unrestored: str | None = None  # the target of a session that has not ended well
        self._leaving = threading.Lock()

    def serve(self) -> NoReturn:
        try:
            self._run_sessions()
        except KeyboardInterrupt:
            pass
        except BaseException as error:
            traceback.print_exception(error.__cause__ or error)
        finally:
            self._leave()  # even if printing failed: stderr dies with the connection

    def _run_sessions(self) -> None:
        try:
            for each in _INTERRUPTS:
                signal.signal(each, _interrupt_once)
            self._control.send(
                {"path": sys.path, "root": str(PACKAGES_DIR), "suites": str(SUITES_DIR)}
            )
            self._control.setcallback(self._receive)
            for duty in (self._beat, self._listen):
                threading.Thread(target=duty, daemon=True).start()
            while not _disconnected.is_set():
                with contextlib.suppress(queue.Empty):
                    self._run_session(*self._sessions.get(timeout=0.2))
        finally:
            _ignore_interrupts()  # a late one must not keep the worker from leaving

    def _run_session(self, channel: Channel, target: str | None, folder: str) -> None:
        with contextlib.suppress(OSError):  # a host that needs none of the user's files may lack it
            os.chdir(folder)
        self._unrestored = target
        if internals.run_session(channel) not in (0, 1, 5):
            raise KeyboardInterrupt  # it may not have cleaned up
        self._unrestored = None
        channel.close()

    def _receive(self, message: tuple[Any, ...]) -> None:
        self._heard = time.monotonic()
        if message[0] == "session":
            self._sessions.put(message[1:])
        elif message[0] == "stop":
            RELAYED.append(Stop(*message[1:]))
        elif message[0] == "interrupt":
            threading.Thread(target=_interrupt_main_thread, daemon=True).start()

    def _beat(self) -> None:
        with contextlib.suppress(OSError):
            while not _disconnected.wait(HEARTBEAT_SECONDS):
                self._control.send("alive")

    def _listen(self) -> None:
        """Clean up unasked once the supervisor is gone. sshd does not notice a cut network."""
        while not _disconnected.wait(1):
            if self._over_network and time.monotonic() - self._heard > SILENCE_SECONDS:
                _disconnected.set()
        _interrupt_main_thread()
        self._leave()

    def _leave(self) -> NoReturn:
        """Exit, or become `recover`, which also drops this process's locks and descriptors."""
        with self._leaving:
            if self._unrestored:
                argv = command(sys.executable, PACKAGES_DIR, "tutti_qual.cli")
                os.execv(argv[0], [*argv, "recover", "--recorded", self._unrestored])
            os._exit(0 if _disconnected.is_set() else 1)
