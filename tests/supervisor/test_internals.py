"""Notices when what runner/internals.py relies on changes, or is used elsewhere."""

import io
import re
from pathlib import Path

import pytest
from execnet.gateway_base import WorkerGateway

from tests.runs import qualify, write
from tutti_qual.paths import PACKAGES_DIR
from tutti_qual.runner import internals

PRIVATE = re.compile(
    r"\b_pytest\b|xdist\.remote|gateway_base|\._tw\b|WorkerInteractor|known_args_namespace"
)


def test_no_other_module_reaches_inside():
    files = (PACKAGES_DIR / "tutti_qual/runner").rglob("*.py"), PACKAGES_DIR.glob("fixtures/*.py")
    using = {file for each in files for file in each if PRIVATE.search(file.read_text())}
    assert using == {Path(internals.__file__)}


def test_a_skip_is_raised_from_the_module_that_is_passed_over():
    with pytest.raises(pytest.skip.Exception) as caught:
        pytest.skip("why")
    assert caught.traceback[-1].frame.f_globals["__name__"] == internals.SKIP_MODULE


def test_the_terminal_can_be_redirected_and_its_line_ended(pytestconfig):
    terminal, output = pytest.TerminalReporter(pytestconfig, io.StringIO()), io.StringIO()
    internals.wrap_output(terminal, lambda _: output)
    terminal.write("..")
    for _ in range(2):
        internals.end_line(terminal)
    internals.hide_file_names(terminal)
    assert output.getvalue() == "..\n" and not terminal.showfspath
    assert internals.width_of(terminal) >= 40


def test_hidden_failures_come_back_for_the_last_line(pytestconfig):
    terminal = pytest.TerminalReporter(pytestconfig, io.StringIO())
    report = pytest.TestReport("a.py::a", ("a.py", 0, "a"), {}, "failed", "why", "call")
    terminal.stats.update(failed=[report])
    with internals.failures_hidden(terminal, lambda _: True) as count:
        assert (count, terminal.getreports("failed")) == (1, [])
    assert terminal.getreports("failed") == [report]


def test_the_paths_for_conftest_files_are_a_list(pytestconfig):
    assert internals.initial_paths(pytestconfig) == pytestconfig.option.file_or_dir


def test_execnet_still_ends_a_worker_through_the_method_that_is_replaced():
    assert callable(WorkerGateway._terminate_execution)


def test_xdists_worker_runs_a_session_and_sends_our_events(tmp_path):
    test = write(tmp_path, "test_a.py", "def test_a(record): record.describe('seen', 'yes')")
    done = qualify(tmp_path, test)
    assert (done.status, done.host()["environment"]["seen"]) == (0, "yes")
