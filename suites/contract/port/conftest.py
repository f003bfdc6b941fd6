"""What the port checks share."""

from collections.abc import Callable, Iterable

import pytest

from tutti_qual.portcheck.cases import Request, checkout_of
from tutti_qual.portcheck.checkout import Checkout, Finding
from tutti_qual.portcheck.ctest import Runner
from tutti_qual.portcheck.worklist import used_at


@pytest.fixture(scope="session")
def tree(site: Request) -> Checkout | None:
    return checkout_of(site)


@pytest.fixture(scope="session")
def ctest(site: Request) -> Runner:
    return Runner(site)


@pytest.fixture
def expect_none() -> Callable[[Iterable[Finding]], None]:
    """Fails with each finding's file and line. A traceback would only point at this check."""

    def check(findings: Iterable[Finding]) -> None:
        lines = (str(x) + f"\n  {used_at(x.uses)}" * bool(x.uses) for x in findings)
        if text := "\n".join(lines):
            pytest.fail(text, pytrace=False)

    return check
