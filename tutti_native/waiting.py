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
