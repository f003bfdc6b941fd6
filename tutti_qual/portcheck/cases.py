"""Turns what the user asked for into a checkout, and each rule's findings into test cases."""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from pathlib import Path
from typing import Protocol

from tutti_native.errors import QualError, SetupError
from tutti_qual.portcheck.checkout import Checkout, Finding, layout_of, on_every_core


class Request(Protocol):
    """What the user asked for: the part of the `site` fixture that these checks read."""

    @property
    def accel(self) -> str | None: ...
    @property
    def allow_destructive(self) -> bool: ...
    @property
    def tutti_src(self) -> Path | None: ...
    @property
    def tutti_build(self) -> Path | None: ...
    @property
    def tutti_tests(self) -> tuple[str, ...]: ...


Cases = dict[str, list[Finding] | QualError]  # an error stands for a check that cannot run


def by_id(scope: str, findings: Iterable[Finding]) -> dict[str, list[Finding]]:
    """One failing case for each subject, or one passing case for the scope."""
    cases: dict[str, list[Finding]] = {}
    for finding in dict.fromkeys(findings):
        cases.setdefault("-".join(filter(None, [scope, finding.subject])), []).append(finding)
    return cases or {scope or "tree": []}


def _judged(tree: Checkout, scope: str, rule: Callable[[], Iterable[Finding]]) -> Cases:
    try:
        return {**by_id(scope, map(tree.located, rule()))}
    except QualError as error:
        return {scope or "tree": error}


def for_tree(rule: Callable[[Checkout], Iterable[Finding]]) -> Callable[[Request], Cases]:
    def cases(request: Request) -> Cases:
        tree = checkout_of(request)
        return _judged(tree, "", partial(rule, tree)) if tree else {}

    return cases


def for_profiles(
    rule: Callable[[Checkout, str], Iterable[Finding]], but: tuple[str, ...] = ()
) -> Callable[[Request], Cases]:
    def cases(request: Request) -> Cases:
        if not (tree := checkout_of(request)):
            return {}
        chosen = [name for name in tree.profiles() if name not in but]
        each = on_every_core(lambda name: _judged(tree, name, partial(rule, tree, name)), chosen)
        return {key: case for found in each for key, case in found.items()}

    return cases


def checkout_of(request: Request) -> Checkout | None:
    """The same object while no file changes, so that the rules share their work."""
    if not (root := request.tutti_src):
        return None
    if not layout_of(root):
        raise SetupError(
            f"--tutti-src must name the top of a Tutti checkout, and {root} has "
            "include/tutti/cuda_like.h under neither csrc/ nor tutti/."
        )
    return _shared(root, request.accel, str(Checkout(root).inputs()))


@lru_cache(maxsize=1)
def _shared(root: Path, accel: str | None, _contents: str) -> Checkout:
    return Checkout(root, accel)
