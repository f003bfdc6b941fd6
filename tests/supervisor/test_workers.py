"""A worker that dies, sticks or is interrupted."""

import signal
from types import SimpleNamespace

import pytest

from tests.runs import finish, qualify, start, write
from tutti_native.waiting import wait_until
from tutti_qual.runner.job import time_limit

pytestmark = pytest.mark.slow

SAMPLE = """
    import ctypes, functools, operator, os, pathlib, signal, time
    import pytest

    pytestmark = pytest.mark.gpu

    @pytest.fixture(scope="session")
    def changed():
        yield
        pathlib.Path("restored").touch()

    def stick():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
        ctypes.CDLL(None).sleep(600)

    @pytest.fixture
    def sticks_in_teardown():
        yield
        stick()

    @pytest.mark.timeout(300)  # the first test pays for examining the host
    def test_before(changed): pass
    {}
    def test_after(): pass
"""
WAITS = 'def test_middle(): pathlib.Path("waiting").touch(); time.sleep(600)'
# No bytecode runs between the signal's arrival and the sleep, so Python's handler does not either.
SLEEPS_JUST_AFTER_THE_SIGNAL = """def test_middle():
        libc = ctypes.CDLL(None)
        libc.sighold(signal.SIGINT)
        pathlib.Path("waiting").touch()
        while signal.SIGINT not in signal.sigpending():
            time.sleep(0.01)
        calls = functools.partial(libc.sigrelse, signal.SIGINT), functools.partial(time.sleep, 600)
        list(map(operator.methodcaller("__call__"), calls))
"""


def outcomes(middle, after="not_run"):
    return {"test_before": "passed", "test_middle": middle, "test_after": after}


def test_a_crash_fails_its_test_and_the_rest_are_not_run(tmp_path):
    write(tmp_path, "test_sample.py", SAMPLE.format("def test_middle(): ctypes.string_at(8)"))
    run = qualify(tmp_path, "test_sample.py")
    assert run.outcomes() == outcomes("failed")
    assert "Segmentation fault" in run.tests()["test_middle"]["reason"]
    assert "test_middle" in run.allure_text()


@pytest.mark.parametrize(
    "test", ["def test_middle(): stick()", "def test_middle(sticks_in_teardown): assert False"]
)
def test_a_stuck_call_is_reported_with_its_kernel_stack(tmp_path, test):
    write(tmp_path, "test_sample.py", SAMPLE.format(test))
    run = qualify(tmp_path, "test_sample.py", "--timeout=3")
    assert run.outcomes() == outcomes("failed")
    reason = run.tests()["test_middle"]["reason"]
    assert "nanosleep" in reason
    assert "in stick" in reason


def test_a_short_timeout_on_the_body_leaves_the_set_up_its_time():
    item = SimpleNamespace(get_closest_marker=lambda _: pytest.mark.timeout(2).mark)
    assert [time_limit(item, 300, in_body) for in_body in (True, False)] == [12, 330]


def test_a_timeout_fails_one_test_and_the_run_goes_on(tmp_path):
    write(tmp_path, "test_sample.py", SAMPLE.format("@pytest.mark.timeout(3)\n    " + WAITS))
    assert qualify(tmp_path, "test_sample.py").outcomes() == outcomes("failed", "passed")
    assert (tmp_path / "restored").exists()


@pytest.mark.parametrize("signum", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_restores_the_host_and_is_never_a_pass(tmp_path, signum):
    write(tmp_path, "test_sample.py", SAMPLE.format(WAITS))
    child = start(tmp_path, "test_sample.py")
    wait_until((tmp_path / "waiting").exists, 120, "the test to start")
    child.send_signal(signum)
    run = finish(child, tmp_path)
    wait_until((tmp_path / "restored").exists, 120, "the worker to clean up")
    assert run.status != 0
    assert run.verdict["verdict"] == "incomplete"
    assert "Traceback" not in run.output
    if signum != signal.SIGKILL:
        assert run.outcomes() == outcomes("not_run")


@pytest.mark.parametrize("signum", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupt_that_lands_just_before_a_blocking_call_is_not_lost(tmp_path, signum):
    write(tmp_path, "test_sample.py", SAMPLE.format(SLEEPS_JUST_AFTER_THE_SIGNAL))
    child = start(tmp_path, "test_sample.py")
    wait_until((tmp_path / "waiting").exists, 120, "the test to start")
    child.send_signal(signum)
    wait_until((tmp_path / "restored").exists, 60, "the worker to clean up")
    assert finish(child, tmp_path).verdict["verdict"] == "incomplete"


def test_a_test_that_the_worker_cannot_load_is_not_run(tmp_path):
    only_here = 'assert "--disable-plugin-autoload" not in sys.argv and "run" in sys.argv'
    write(tmp_path, "test_sample.py", SAMPLE.format(f"import sys; {only_here}"))
    run = qualify(tmp_path, "test_sample.py")
    assert run.outcomes() == {"test_before": "not_run", "test_after": "not_run"}
    assert "could not load this test" in run.output
