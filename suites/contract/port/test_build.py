"""A build that the user has made, its ctest cases, and the five criteria of a complete port."""

from pathlib import Path

import allure
import pytest

from tutti_native.errors import SetupError
from tutti_qual.portcheck.build import builds_of
from tutti_qual.portcheck.criteria import FAILED, NOT_RUN, criteria
from tutti_qual.portcheck.ctest import list_cases

# Each ctest case has a deadline of its own; a criterion may have to run them all.
pytestmark = [pytest.mark.contract, pytest.mark.timeout(6 * 3600)]
cases = pytest.mark.port_cases.with_args


def configures(site):
    builds = builds_of(site).items()
    return {name: [*build.configure_gaps(), *build.backend_gaps()] for name, build in builds}


def device_sources(site):
    return {
        f"{name}-{Path(path).name}": list(build.compile_gaps(path))
        for name, build in builds_of(site).items()
        for path in build.device_code()
    }


def ctest_cases(site):
    found = {
        f"{name}-{case.name}": (build, case)
        for name, build in builds_of(site).items()
        for case in list_cases(build)
    }
    names = {case.name for _, case in found.values()}
    hardware = ", ".join(case.name for _, case in found.values() if case.labelled("hardware"))
    advice = f"The hardware cases are: {hardware or 'none'}."
    return found | {
        name: SetupError(f"--tutti-test: the build has no ctest case {name}. {advice}")
        for name in site.tutti_tests
        if name not in names
    }


@cases(configures)
def test_profile_configured(case, expect_none):
    expect_none(case)


@cases(device_sources)
def test_device_code_compiled(case, expect_none):
    expect_none(case)


@pytest.fixture
def outcome(case, ctest):
    outcome = ctest.outcome(*case)
    if outcome.state == "refused":
        raise SetupError(outcome.reason)
    return outcome


@cases(ctest_cases)
def test_ctest_case(case, outcome):
    if outcome.output:
        allure.attach(outcome.output, "ctest output", allure.attachment_type.TEXT)
    if outcome.state == "skipped":
        pytest.skip(outcome.reason)
    if outcome.state != "passed":
        pytest.fail(outcome.reason, pytrace=False)


@cases(criteria)
def test_criterion(case, ctest, record):
    state, why = case.judge(ctest)
    record.describe(f"port criterion {case.title}", state)
    record.note(f"Port criterion {case.title}: {state}" + f" ({why})" * (state == NOT_RUN))
    if state == NOT_RUN:
        pytest.skip(f"criterion {case.title}: not run: {why}")
    if state == FAILED:
        pytest.fail(f"criterion {case.title}: failed: {why}", pytrace=False)
