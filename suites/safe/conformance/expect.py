"""Checks whose failure says what was done, what was expected and what was seen.

An errno is required only where Tutti's own programs rely on it, or where it means the same in every
driver. Its header promises none of the others, so any refusal will do for those.
"""

from collections.abc import Mapping

from tutti_native.errors import QualError

from ...common.expect import said
from . import ask
from .actors import DENIED


class MismatchError(QualError, AssertionError):
    """The module did something else than the test expected."""


def that(what: str, holds: object, expected: str, seen: object) -> None:
    __tracebackhide__ = True
    if not holds:
        raise MismatchError(said(what, expected, seen))


def equal(what: str, seen: object, expected: object) -> None:
    __tracebackhide__ = True
    that(what, seen == expected, str(expected), seen)


def _worded(answer: str) -> str:
    if answer.startswith("+"):
        return f"the positive return value {answer[1:]}"
    return "success" if answer == ask.OK else answer


def _call(answer: str, what: str) -> str:
    return what or getattr(answer, "call", "the call")


def accepted(answer: str, what: str = "") -> None:
    __tracebackhide__ = True
    that(_call(answer, what), answer == ask.OK, "success", _worded(answer))


def refused(answer: str, what: str = "", *errnos: str) -> None:
    """With no `errnos`, -1 with any errno will do."""
    __tracebackhide__ = True
    right = answer in errnos if errnos else ask.refused(answer)
    that(_call(answer, what), right, " or ".join(errnos) or "a refusal", _worded(answer))


def denied(answer: str, what: str) -> None:
    __tracebackhide__ = True
    refused(answer, f"{what} by a user without privilege", *DENIED)


def either(answer: str, what: str = "") -> bool:
    """For a call that a module may accept or refuse. Returns whether it was accepted."""
    __tracebackhide__ = True
    proper = answer == ask.OK or ask.refused(answer)
    that(_call(answer, what), proper, "success or a refusal", _worded(answer))
    return answer == ask.OK


def all_refused(answers: Mapping[str, str], what: str, *errnos: str) -> None:
    """`answers` are by case."""
    __tracebackhide__ = True
    wrong = [
        f"{_worded(answer)} for {case}"
        for case, answer in answers.items()
        if not (answer in errnos if errnos else ask.refused(answer))
    ]
    that(what, not wrong, " or ".join(errnos) or "a refusal", "; ".join(wrong))


def not_mapped(answer: str, after: str) -> None:
    """`answer` is that of an UNMAP, which is the only call that shows whether a map is there."""
    __tracebackhide__ = True
    refused(answer, f"UNMAP after {after}, which should have left no map")
