"""Every way a test can end, without hardware (`contract`) and with it (`gpu`)."""

import json
import os
from xml.etree import ElementTree

import pytest

from tests.runs import qualify, write

SAMPLE = """
    import os
    import allure
    import pytest
    from tutti_native.errors import DATA_CORRUPTION, QualError, SetupError

    pytestmark = pytest.mark.MARKER

    class Corrupt(QualError):
        category = DATA_CORRUPTION

    @pytest.fixture
    def refused():
        raise SetupError("the drive is mounted. Unmount it.")

    @pytest.fixture
    def bad_teardown():
        yield
        raise OSError("cannot hand back")

    @pytest.fixture
    def talkative():
        yield
        allure.attach("an attachment of a fixture's", name="late")

    def test_passes(record, talkative):
        record.describe("worker", os.environ.get("PYTEST_XDIST_WORKER", "none"))
        record.measure("speed", 10, "MB/s")
        with allure.step("a step of its own"):
            allure.attach("an attachment of its own", name="extra")

    def test_fails(): assert 1 == 2
    def test_corrupts(): raise Corrupt("byte 7 differs")
    def test_skips(): pytest.skip("no such feature")
    def test_refused(refused): pass
    def test_refused_again(refused): pass
    def test_teardown_fails(bad_teardown): pass
    def test_skip_hides_nothing(bad_teardown): pytest.skip("no such feature")
    def test_stand_in(record): record.emulated()
    def test_too_slow(record): record.measure("slow", 10, "MB/s")

    @pytest.mark.parametrize("n", [1])
    def test_known(n): assert not n

    @pytest.fixture
    def left_dirty():
        yield
        error = QualError("the drive was not put back")
        error.waivable = False
        raise error

    def test_waiver_covers_no_dirty_host(left_dirty, bad_teardown): assert False
    def test_not_a_number(record): record.measure("speed", float("nan"), "MB/s")

    @pytest.mark.hazard
    def test_hazard(): pass

    @pytest.mark.vm_only
    def test_vm_only(): pass
"""
INVENTORY = """
    version: 1
    hosts:
      localhost:
        limits: {speed: {min: 5}, slow: {min: 50}}
        waivers:
          test_sample.py::test_known: fixed in the next firmware
          test_sample.py::test_waiver_covers_no_dirty_host: a wrong errno
          test_sample.py::test_passes: no longer fails
          ../tests/test_sample.py::test_fails: copied from pytest's own line
          test_sample.py::test_corrupts [localhost]: copied with its host
          test_sample.py::test_fails[gone]: a parameter that no longer exists
          test_sample.py::test_fails_too: a test that no longer exists
"""


@pytest.fixture(scope="module", params=["contract", "gpu"])
def mixed(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    write(folder, "test_sample.py", SAMPLE.replace("MARKER", request.param))
    write(folder, "lab.yaml", INVENTORY)
    env = {k: v for k, v in os.environ.items() if k != "PYTEST_XDIST_WORKER"}
    words = ["test_sample.py", "--inventory", "lab.yaml", "--junitxml=junit.xml"]
    return request.param, qualify(folder, *words, env=env, html=True)


def test_each_ending_has_its_outcome(mixed):
    _, run = mixed
    assert run.outcomes() == {
        "test_passes": "passed",
        "test_fails": "failed",
        "test_corrupts": "failed",
        "test_skips": "skipped",
        "test_refused": "not_run",
        "test_refused_again": "not_run",
        "test_teardown_fails": "failed",
        "test_skip_hides_nothing": "failed",
        "test_stand_in": "passed",
        "test_too_slow": "failed",
        "test_known[1]": "waived",
        "test_waiver_covers_no_dirty_host": "failed",
        "test_not_a_number": "failed",
        "test_hazard": "skipped",
        "test_vm_only": "skipped",
    }
    assert (run.status, run.verdict["verdict"]) == (1, "fail")


def test_every_test_runs_on_a_worker_and_only_hardware_runs_build_html(mixed):
    marker, run = mixed
    assert run.host()["environment"]["worker"] == "gw0"
    assert (run.folder / "localhost/report.html").exists() == (marker == "gpu")


def test_failures_carry_their_category(mixed):
    tests = mixed[1].tests()
    assert tests["test_corrupts"]["category"] == "data corruption"
    assert tests["test_too_slow"]["category"] == "limit missed"
    assert "under the minimum of 50" in tests["test_too_slow"]["reason"]


def test_a_stand_in_marks_only_its_own_test(mixed):
    emulated = [name for name, test in mixed[1].tests().items() if test.get("emulated")]
    assert emulated == ["test_stand_in"]


def test_a_refusal_is_said_once_with_no_traceback(mixed):
    assert mixed[1].output.count("the drive is mounted") == 1


def test_waivers_show_their_reason_and_stale_ones_are_reported(mixed):
    _, run = mixed
    assert "fixed in the next firmware" in run.output
    assert "the waiver for test_sample.py::test_passes matched no failure" in run.output
    assert "the waiver for test_sample.py::test_known" not in run.output
    assert "write its id as test_sample.py::test_fails" in json.dumps(run.host())


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("test_corrupts [localhost]", "write its id as test_sample.py::test_corrupts"),
        ("test_fails[gone]", "remove it if it is stale"),
        ("test_fails_too", "remove it if it is stale"),
    ],
)
def test_advice_on_a_waiver_never_widens_it_or_names_another_test(mixed, name, advice):
    assert f"::{name} matched no failure; {advice}" in json.dumps(mixed[1].host())


def test_the_command_for_an_unmet_level_adds_to_the_same_folder(mixed):
    _, run = mixed
    assert f"--report-dir={run.folder}" in run.host()["levels"]["check"]["command"]


def test_only_fixtures_that_failed_or_recorded_something_are_in_allure(mixed):
    files = (mixed[1].folder / "localhost/allure-results").glob("*-container.json")
    shown = {json.loads(file.read_text())["befores"][0]["name"] for file in files}
    assert shown == {"talkative", "refused", "bad_teardown", "left_dirty"}


def test_allure_steps_and_attachments_reach_the_run_folder(mixed):
    text = mixed[1].allure_text()
    assert "a step of its own" in text
    assert "an attachment of its own" in text


def test_junit_names_the_host_and_counts_unrun_tests_as_failures(mixed):
    suite = ElementTree.parse(mixed[1].folder.parent / "junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("15", "9")
    assert {p.get("value") for p in suite.iter("property") if p.get("name") == "host"} == {
        "localhost"
    }


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("def test_a(): pytest.skip('nothing here')", []),
        ("def test_a(): assert True", ["-k", "zebra"]),
        ("import missing_module", []),
    ],
)
def test_a_run_in_which_nothing_ran_is_not_a_pass(tmp_path, body, words):
    write(tmp_path, "test_sample.py", f"import pytest\npytestmark = pytest.mark.contract\n{body}")
    run = qualify(tmp_path, "test_sample.py", *words)
    assert run.status != 0
    assert run.verdict["verdict"] == "incomplete"


@pytest.mark.parametrize(
    ("limit", "words", "verdict", "message"),
    [
        ("cpu.raed.peak_bandwidth", ["-k", "first"], "fail", "Did you mean cpu.read.peak_band"),
        ("cpu.write.peak_bandwidth", ["-k", "first"], "pass", "was not checked"),
        ("cpu.seqread.4k.qd32.q1.iops", [], "fail", "names no measurement"),
        ("soft.gpu0.layerwise.overlapp", ["-k", "first"], "fail", "names no measurement"),
        ("gpu0.randread.4k.qd33.q1.iops", ["-k", "first"], "fail", "names no measurement"),
    ],
)
def test_a_limit_that_names_no_measurement_is_an_error(tmp_path, limit, words, verdict, message):
    sample = """
        import pytest
        pytestmark = [pytest.mark.contract, pytest.mark.perf]
        def test_first(record): record.measure("cpu.read.peak_bandwidth", 1, "MiB/s")
        def test_second(record): record.measure("cpu.write.peak_bandwidth", 1, "MiB/s")
    """
    write(tmp_path, "test_sample.py", sample)
    host = {"limits": {limit: {"min": 1}}}
    write(tmp_path, "lab.yaml", json.dumps({"version": 1, "hosts": {"localhost": host}}))
    run = qualify(tmp_path, "test_sample.py", "--inventory", "lab.yaml", *words)
    assert run.verdict["verdict"] == verdict
    assert message in run.output
