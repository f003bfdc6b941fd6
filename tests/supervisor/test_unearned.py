"""Runs that once passed, or could, without having earned it."""

import json
import os
import pty
import signal
import socket
import subprocess

import pytest

from tests.runs import RUN, Finished, finish, qualify, start, write
from tutti_native.waiting import wait_until
from tutti_qual.paths import SUITES_DIR

pytestmark = pytest.mark.slow

ABSENT = "ffff:ff:00.0"
NO_GPU = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "-1"}


def sample(folder, tests, marker="contract"):
    return write(
        folder, "test_sample.py", f"import pytest\npytestmark = pytest.mark.{marker}\n{tests}"
    )


def lab(folder, name="localhost", **entry):
    return f"--inventory={write(folder, 'lab.yaml', json.dumps({'hosts': {name: entry}}))}"


def test_a_host_with_no_drive_and_no_gpu_is_incomplete(tmp_path):
    words = [lab(tmp_path), "-k", "test_snvme_abi or test_health"]
    run = qualify(tmp_path, *words, env=NO_GPU)
    assert run.host()["counts"]["passed"] and not run.host()["counts"]["not_run"]
    assert (run.status, run.verdict["verdict"]) == (1, "incomplete")
    assert "none of them could run" in run.output
    assert qualify(tmp_path, lab(tmp_path), "-k", "test_snvme_abi").status == 1


def test_a_narrow_run_passes_and_says_how_narrow_it_was(tmp_path):
    words = ["-m", "contract", "-k", "test_snvme_abi", lab(tmp_path, waivers={"a.py::b": "<why>"})]
    run = qualify(tmp_path, *words)
    invocation, tool = run.verdict["invocation"], run.verdict["tool"]
    assert run.status == 0 and invocation["argv"][:2] == ["tutti-qual", "run"]
    assert invocation["selected"] == run.host()["counts"]["passed"] < invocation["deselected"]
    assert invocation["left_out"]["safe/test_health.py"] and tool["version"][0].isdigit()
    assert not any(level["met"] for level in run.host()["levels"].values())
    page, junit = ((run.folder / name).read_text() for name in ("index.html", "junit.xml"))
    for text in (run.output, page, junit):
        assert f"{invocation['selected']} of " in text and tool["commit"][:12] in text
    for text in (page, junit):
        assert "-k test_snvme_abi" in text and "&lt;why&gt;" in text and "inventory entry" in text
    assert "does not qualify a host" in page and "-k\\u0020test_snvme_abi" in run.allure_text()


@pytest.mark.parametrize(
    ("words", "gap"),
    [
        (["-k", "arguments_arrive"], "tests left out"),
        ([SUITES_DIR / "gpu/test_launch.py"], "narrowed the run"),
        ([f"--ignore={SUITES_DIR / 'safe'}"], "narrowed the run"),
    ],
)
def test_a_narrowed_level_is_incomplete(tmp_path, words, gap):
    run = qualify(tmp_path, "--level=check", "--gpu=0", "--accel=host", *words)
    assert run.host()["counts"]["passed"] and run.status == 1
    assert not run.host()["levels"]["check"]["met"]
    if gap == "tests left out":
        assert any("gpu-runs" in each["claims"] for each in run.host()["left_out"])
    else:
        assert gap in run.output


@pytest.mark.parametrize(
    ("marker", "words", "message"),
    [
        ("claim('drive-dta')", [], "Did you mean drive-data?"),
        ("subject('disk')", [], "Give one of setup"),
        ("contract", ["--level=acept"], "Choose from check, accept"),
    ],
)
def test_a_misspelt_claim_subject_or_level_is_refused(tmp_path, marker, words, message):
    run = qualify(tmp_path, sample(tmp_path, "def test_a(): pass", marker), *words)
    assert run.status == pytest.ExitCode.USAGE_ERROR and message in run.output


def test_a_host_that_lacks_what_it_is_expected_to_have_fails_its_setup(tmp_path):
    test = sample(tmp_path, "def test_a(): pass", "gpu")
    run = qualify(tmp_path, test, lab(tmp_path, expect={"drives": 99}), "--accel=host")
    assert (run.status, run.host()["subjects"]["setup"]) == (1, "fail")
    assert "expected 99 drives" in run.tests()["expect[gpu0]"]["reason"]


def test_an_entry_with_no_ssh_must_be_this_machine(tmp_path):
    test = sample(tmp_path, "def test_a(): open('ran', 'w')")
    far = lab(tmp_path, "rack9", targets=[{"bdf": ABSENT, "serial": "S1"}])
    run = qualify(tmp_path, test, far, "--host=rack9")
    assert (run.status, run.verdict["verdict"]) == (1, "incomplete")
    assert "rack9 has no `ssh:`" in run.output and not (tmp_path / "ran").exists()
    (tmp_path / "here").mkdir()
    own = socket.gethostname().upper()
    assert qualify(tmp_path / "here", test, lab(tmp_path, own), f"--host={own}").status == 0


def test_python_without_asserts_is_refused(tmp_path):
    test = sample(tmp_path, "def test_a(): assert False")
    run = qualify(tmp_path, test, "--assert=plain", env={**os.environ, "PYTHONOPTIMIZE": "1"})
    assert run.status == pytest.ExitCode.USAGE_ERROR and "without -O" in run.output


def test_a_worker_without_asserts_runs_nothing(tmp_path):
    tests = "import os\nos.environ['PYTHONOPTIMIZE'] = '1'\ndef test_a(): pass"
    run = qualify(tmp_path, sample(tmp_path, tests, "gpu"))
    assert run.outcomes() == {"test_a": "not_run"} and "without -O" in run.output


RETRYING = """
    import pytest
    from _pytest.runner import runtestprotocol

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(item, nextitem):
        for _ in range(2):
            item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
            reports = runtestprotocol(item, nextitem=nextitem, log=False)
            good = all(report.passed for report in reports)
            for report in reports * good:
                item.ihook.pytest_runtest_logreport(report=report)
            item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
            if good:
                return True
"""


@pytest.mark.parametrize("marker", ["contract", "gpu"])
def test_a_plugin_that_retries_clears_no_failure(tmp_path, marker):
    write(tmp_path, "retrying.py", RETRYING)
    tests = """pytest_plugins = ["retrying"]\nanswers = [True, False]
def test_once_bad(): assert answers.pop(), "the first try"
def test_good(): pass"""
    run = qualify(tmp_path, sample(tmp_path, tests, marker))
    assert list(run.outcomes().values()) == ["failed", "passed"]
    assert "the first try" in run.tests()["test_once_bad"]["reason"]


WAIVED = """
    from unittest.mock import MagicMock
    import pytest
    from tutti_native.errors import DATA_CORRUPTION, QualError
    from tutti_qual.drive import session

    session.DriveSession = lambda *_: MagicMock(finished=False, **{"log.text.return_value": ""})
    pytestmark = pytest.mark.safe

    class Corrupt(QualError):
        category = DATA_CORRUPTION

    @pytest.fixture
    def leaks():
        yield
        raise QualError("a page stays pinned")

    @pytest.mark.parametrize("case", ["bare", "match", "serial", "both"])
    def test_corrupts(case): raise Corrupt("byte 7 differs")
    @pytest.mark.xfail
    def test_corrupts_as_expected(): raise Corrupt("byte 7 differs")
    @pytest.mark.parametrize("case", ["all", "text", "drive", "expired"])
    def test_errno(case): raise QualError("saw  EIO")
    @pytest.mark.parametrize("case", ["one", "two"])
    def test_parts(case, leaks): raise QualError("saw EIO")
"""
WAIVERS = """
    test_sample.py::test_corrupts[bare]: a wrong errno
    test_sample.py::test_corrupts[match]: {reason: r, match: byte 7}
    test_sample.py::test_corrupts[serial]: {reason: r, serial: S1}
    test_sample.py::test_corrupts[both]: {reason: r, match: byte 7, serial: S1}
    test_sample.py::test_errno[all]: {reason: r, match: saw EIO, serial: S1, until: 2999-01-01}
    test_sample.py::test_errno[text]: {reason: r, match: saw E.*}
    test_sample.py::test_errno[drive]: {reason: r, serial: S2}
    test_sample.py::test_errno[expired]: {reason: r, until: 2020-01-01}
    test_sample.py::test_parts: {reason: r, match: EIO}
    test_sample.py::test_parts[two]: [{reason: s, match: pinned}]
"""


def test_a_waiver_covers_only_what_it_was_written_for(tmp_path):
    files = write(tmp_path, "test_sample.py", WAIVED), write(tmp_path, "w.yaml", WAIVERS)
    inventory = lab(tmp_path, targets=[{"bdf": ABSENT, "serial": "S1"}])
    run = qualify(tmp_path, files[0], f"--waivers={files[1]}", inventory)
    waived = [name for name, outcome in run.outcomes().items() if outcome == "waived"]
    assert waived == ["test_corrupts[both]", "test_errno[all]", "test_parts[two]"]
    assert "passed" not in [x["outcome"] for x in run.host()["tests"] if "test_" in x["id"]]
    assert "expired after 2020-01-01, and covers nothing" in run.output
    assert "only with both `match` and `serial`" in run.output


SOAKS = """import os, time
@pytest.fixture
def held():
    yield
    time.sleep(1)
    open("restored", "w")
def test_first(): pass
def test_soak(held):
    open("waiting", "w")
    while not os.path.exists("enough"): time.sleep(0.1)"""


@pytest.mark.parametrize("marker", ["contract", "gpu"])
def test_a_dropped_terminal_ends_the_run_with_its_report(tmp_path, marker):
    near, far = pty.openpty()
    argv = ["setsid", "--ctty", "--wait", *RUN, sample(tmp_path, SOAKS, marker), "--no-html"]
    child = subprocess.Popen(
        [*argv, "--report-dir=run"], cwd=tmp_path, stdin=far, stdout=far, stderr=far
    )
    try:
        wait_until((tmp_path / "waiting").exists, 120, "the test to start")
        os.close(near)
        run = Finished(child.wait(120), "", tmp_path / "run")
    finally:
        child.kill()
        os.close(far)
    assert run.status != 0 and run.verdict["finished"] and (tmp_path / "restored").exists()
    assert (run.outcomes()["test_first"], run.outcomes()["test_soak"]) == ("passed", "not_run")
    assert (run.folder / "index.html").exists()


def test_under_nohup_a_hangup_changes_nothing(tmp_path):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    child = start(tmp_path, sample(tmp_path, SOAKS))
    signal.signal(signal.SIGHUP, before)
    wait_until((tmp_path / "waiting").exists, 120, "the test to start")
    child.send_signal(signal.SIGHUP)
    (tmp_path / "enough").touch()
    assert finish(child, tmp_path).status == 0


def test_a_lighter_run_does_not_clear_what_a_drive_lost(tmp_path):
    sample = """
    import os
    def test_a(record):
        outcome = "failed" if os.path.exists("worse") else "passed"
        record.result("health::x", outcome, subject="drive", only_updates=outcome == "passed")
    """
    write(tmp_path, "test_sample.py", sample)
    (tmp_path / "worse").touch()
    assert qualify(tmp_path, "test_sample.py").status == 1
    (tmp_path / "worse").unlink()
    assert qualify(tmp_path, "test_sample.py", "-k", "test_a").outcomes()["x"] == "failed"
