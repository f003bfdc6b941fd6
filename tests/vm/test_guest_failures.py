"""A guest that crashes or hangs fails one test, and a failed rung stops one target."""

import pytest

from tests.runs import qualify, write

SAMPLE = """
    import os, pathlib, signal
    import pytest

    FIRST = "0000:00:04.0"
    MARK = pathlib.Path("/run/mark")

    @pytest.mark.destructive
    def test_riskier(bound): assert bound.info().q_depth

    @pytest.mark.safe
    @pytest.mark.ladder
    def test_rung(bdf): assert str(bdf) != FIRST

    @pytest.mark.safe
    def test_sound_failure(): assert False

    @pytest.mark.safe
    @pytest.mark.once
    def test_panics():
        MARK.touch()
        pathlib.Path("/proc/sysrq-trigger").write_text("c")

    @pytest.mark.safe
    @pytest.mark.once
    def test_after_the_panic():
        assert not MARK.exists()
        assert "slub_debug=" in pathlib.Path("/proc/cmdline").read_text()

    @pytest.mark.destructive
    @pytest.mark.hazard
    @pytest.mark.timeout(20)
    def test_hangs(): os.kill(os.getpid(), signal.SIGSTOP)
"""
FIRST, SECOND = "0000:00:04.0", "0000:00:05.0"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    write(folder, "test_sample.py", SAMPLE)
    return qualify(folder, "test_sample.py", "--vm", "--tgt", FIRST, "--tgt", SECOND, "-n", "2")


def test_a_panic_fails_its_test_with_the_console(run):
    panic = run.tests("vm", FIRST)["test_panics"]
    assert (panic["outcome"], panic["category"]) == ("failed", "kernel defect")
    assert "Kernel panic" in panic["reason"]
    assert "sysrq_handle_crash" in run.allure_text("vm")


def test_the_run_goes_on_in_a_clean_guest(run):
    assert run.outcomes("vm", FIRST)["test_after_the_panic"] == "passed"


def test_a_failed_rung_stops_the_riskier_ones_even_across_a_restart(run):
    stopped = run.tests("vm", FIRST)["test_riskier"]
    assert stopped["outcome"] == "not_run"
    assert "test_rung failed" in stopped["reason"]


def test_neither_a_sound_failure_nor_another_targets_stops_anything(run):
    assert run.outcomes("vm", SECOND) == {
        "test_rung": "passed",
        "test_sound_failure": "failed",
        "test_riskier": "passed",
        "test_hangs": "failed",
    }


def test_a_silent_guest_counts_as_hung(run):
    assert "the guest hung" in run.tests("vm", SECOND)["test_hangs"]["reason"]


def test_every_result_is_marked_emulated(run):
    assert run.host("vm")["emulated"]
    assert "(emulated)" in run.output
