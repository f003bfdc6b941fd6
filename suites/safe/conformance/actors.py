"""Other callers: threads, forked children and an unprivileged user. Every wait has a deadline."""

import errno
import os
import signal
import threading
import time
import traceback
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from tutti_native.errors import QualError, StuckError
from tutti_native.resource import Resource
from tutti_native.waiting import wait_until

T = TypeVar("T")
Report = Callable[[str], None]

PATIENCE = 120.0
NOBODY = 65534
DENIED = ("EACCES", "EPERM")


def together(*calls: Callable[[], Any], patience: float | None = None) -> list[Any]:
    """Start each call in a thread of its own at the same moment, and return the results."""
    start = threading.Barrier(len(calls))
    results: list[Any] = [None] * len(calls)
    errors: list[BaseException] = []

    def act(index: int) -> None:
        try:
            start.wait(PATIENCE)
            results[index] = calls[index]()
        except BaseException as error:
            errors.append(error)

    threads = [threading.Thread(target=act, args=(i,), daemon=True) for i in range(len(calls))]
    for thread in threads:
        thread.start()
    patience = patience or PATIENCE
    deadline = time.monotonic() + patience
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
        if thread.is_alive():
            raise StuckError(f"a call into snvme did not return within {patience:g} s")
    if errors:
        raise errors[0]
    return results


def in_thread(call: Callable[[], T]) -> T:
    result: T = together(call)[0]
    return result


class Child(Resource):
    """A forked process that runs `work(report)` and then idles. Closing it sends SIGKILL."""

    def __init__(self, work: Callable[[Report], object]) -> None:
        reading, writing = os.pipe()
        with warnings.catch_warnings():
            # The worker's other threads only carry messages, and the child touches none of that.
            warnings.simplefilter("ignore", DeprecationWarning)
            self.pid = os.fork()
        if not self.pid:
            _serve(work, writing)
        os.close(writing)
        os.set_blocking(reading, False)
        self._pipe = os.fdopen(reading, "rb", buffering=0)
        self._heard = b""

    def said(self) -> str:
        """The child's next report."""
        wait_until(self._has_report, PATIENCE, "a child process to report")
        line, _, self._heard = self._heard.partition(b"\0")
        if line.startswith(b"Traceback"):
            raise QualError(f"a child process failed:\n{line.decode()}")
        return line.decode()

    def _has_report(self) -> bool:
        data = self._pipe.read(65536)
        self._heard += data or b""
        if data == b"" and b"\0" not in self._heard:
            raise QualError("a child process died before it reported. Read the kernel log.")
        return b"\0" in self._heard

    def close(self) -> None:
        pid, self.pid = self.pid, 0
        if pid:
            self._pipe.close()
            os.kill(pid, signal.SIGKILL)
            wait_until(lambda: os.waitpid(pid, os.WNOHANG)[0], PATIENCE, "a killed child to end")


def _serve(work: Callable[[Report], object], pipe: int) -> None:
    def report(text: str) -> None:
        os.write(pipe, text.encode() + b"\0")

    try:
        # The fork copied the run's locks, which must not outlive a run that is killed.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(int(PATIENCE))
        work(report)
        time.sleep(PATIENCE)
    except BaseException:
        report(traceback.format_exc())
    finally:
        os._exit(1)


def in_child(call: Callable[[], str]) -> str:
    with Child(lambda report: report(call())) as child:
        return child.said()


def as_nobody(call: Callable[[], str]) -> str:
    """The answer that a user without privilege gets. Being unable to open a node is one."""

    def attempt() -> str:
        os.setgroups([])
        os.setresgid(NOBODY, NOBODY, NOBODY)
        os.setresuid(NOBODY, NOBODY, NOBODY)
        try:
            return call()
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EPERM):
                raise
            return errno.errorcode[error.errno]

    return in_child(attempt)
