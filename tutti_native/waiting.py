"""Polling with a deadline."""

import time
from collections.abc import Callable
from typing import TypeVar

from tutti_native.errors import DeadlineError

T = TypeVar("T")


def wait_until(probe: Callable[[], T | None], timeout: float, what: str) -> T:
    """Return the first truthy result of `probe`. `what` completes "waiting for ..."."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while True:
        expired = time.monotonic() >= deadline
        if result := probe():
            return result
        if expired:
            raise DeadlineError(f"gave up after {timeout:g} s waiting for {what}")
        time.sleep(pause)
        pause = min(pause * 2, 0.1)


class RepeatedWait:
    """A wait that many tests make. Each time it runs out, the next is shorter, until one succeeds.

    It never gets shorter than a few times the slowest success, so a slow device still has time.
    """

    def __init__(self) -> None:
        self._failures, self._slowest = 0, 0.0

    def until(self, probe: Callable[[], T | None], timeout: float, what: str) -> T:
        started = time.monotonic()
        if self._failures:
            timeout = min(timeout, round(max(1, 3 * self._slowest, timeout / 6**self._failures)))
            what += " (the wait was shortened, because it had run out before)"
        try:
            result = wait_until(probe, timeout, what)
        except DeadlineError:
            self._failures += 1
            raise
        self._failures, self._slowest = 0, max(self._slowest, time.monotonic() - started)
        return result
