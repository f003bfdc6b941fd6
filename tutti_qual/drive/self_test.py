"""The drive's own short self-test. Nothing here aborts one."""

import time

from tutti_native.errors import QualError, SetupError
from tutti_native.nvme.admin import Controller
from tutti_native.nvme.logs import SelfTestLog, SelfTestResult
from tutti_native.pci import Bdf

SHORT = 1
SHORT_SECONDS = 180  # the standard allows 120
POLL_SECONDS = 2


class SelfTestError(QualError):
    blames = ("drive",)


def _once_no_short_test_runs(controller: Controller) -> SelfTestLog:
    deadline = time.monotonic() + SHORT_SECONDS
    while True:
        log = controller.self_tests()
        if log is None:
            raise QualError(f"{controller.node} has no self-test.")
        if log.running != SHORT or time.monotonic() >= deadline:
            return log
        time.sleep(POLL_SECONDS)


def await_idle(controller: Controller, bdf: Bdf) -> SelfTestLog:
    """Wait out someone's short self-test. An extended one may take hours, and is refused."""
    log = _once_no_short_test_runs(controller)
    if log.running:
        raise SetupError(
            f"refusing {bdf}: someone's self-test is {log.percent_done}% done, and these tests "
            f"could abort it. Let it end; `nvme self-test-log {controller.node}` shows when."
        )
    return log


def run_short(controller: Controller, bdf: Bdf) -> SelfTestResult:
    """Raises unless a test that this call started has passed."""
    before = await_idle(controller, bdf).results
    if not controller.start_short_self_test():
        raise SetupError(f"someone started a self-test of {bdf} just now. Let it end, and rerun.")
    log = _once_no_short_test_runs(controller)
    if log.running == SHORT:
        raise SelfTestError(
            f"the short self-test of {bdf} is {log.percent_done}% done after {SHORT_SECONDS:g} s, "
            "where two minutes are allowed. It was left running."
        )
    results = log.results
    # A log that is full of like results looks the same with one more.
    is_new = results != before or (len(results) == log.MOST_RESULTS and len(set(results)) == 1)
    if not (results and is_new and results[0].code == SHORT):
        raise SelfTestError(f"{bdf} accepted a short self-test, and logged no result of it.")
    if results[0].result:
        advice = "Replace the drive." if results[0].failed else "Find what did that, and rerun."
        raise SelfTestError(f"the short self-test of {bdf} {results[0].outcome}. {advice}")
    return results[0]
