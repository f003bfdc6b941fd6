"""Checks whose failure says what was done, what was expected and what was seen."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pytest


def said(done: str, expected: object, seen: object) -> str:
    return f"{done}: expected {expected}, saw {seen}"


def expect(done: str, seen: object, expected: object) -> None:
    __tracebackhide__ = True
    if seen != expected:
        raise AssertionError(said(done, expected, seen))


def expect_each(done: str, seen: Sequence[object], expected: Sequence[object]) -> None:
    """For long sequences. With -v or in CI, pytest takes minutes to explain a plain assert."""
    __tracebackhide__ = True
    expect(f"{done}, and counted the values", len(seen), len(expected))
    if wrong := [at for at in range(len(seen)) if seen[at] != expected[at]]:
        text = said(f"{done}, at index {wrong[0]}", expected[wrong[0]], seen[wrong[0]])
        raise AssertionError(f"{text} ({len(wrong)} of {len(seen)} are wrong)")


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
