"""Checks whose failure says what was done, what was expected and what was seen."""

from collections.abc import Iterator
from contextlib import contextmanager

import pytest


def said(done: str, expected: object, seen: object) -> str:
    return f"{done}: expected {expected}, saw {seen}"


def expect(done: str, seen: object, expected: object) -> None:
    __tracebackhide__ = True
    if seen != expected:
        raise AssertionError(said(done, expected, seen))


def expect_errno(done: str, answer: str) -> None:
    """A refusal for which the ABI promises no particular errno."""
    __tracebackhide__ = True
    if not answer.startswith("E"):
        raise AssertionError(said(done, "a refusal, with any errno", answer))


@contextmanager
def expect_error(
    done: str, kind: type[Exception], match: str | None = None
) -> Iterator[pytest.ExceptionInfo[Exception]]:
    """Like pytest.raises."""
    __tracebackhide__ = True
    with pytest.raises(kind, match=match) as caught:
        yield caught
        pytest.fail(said(done, kind.__name__, "success"))
