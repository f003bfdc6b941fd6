"""pytest's own options work, although every test runs on a worker."""

import subprocess
import sys

import pytest

from tests.runs import RUN, qualify, write
from tutti_qual.paths import PACKAGES_DIR

pytestmark = pytest.mark.slow

SAMPLE = """
    import pathlib, warnings, pytest
    pytestmark = pytest.mark.gpu
    def test_first(record_property):
        record_property("rack", "r7")
        print("said by the first")
        warnings.warn("the fan is slow")
    def test_bad(): assert pathlib.Path("mended").exists()
    def test_last(): pass
"""


@pytest.fixture
def sample(tmp_path, monkeypatch):
    monkeypatch.setenv("TUTTI_QUAL_CACHE", str(tmp_path / "cache"))
    return write(tmp_path, "test_sample.py", SAMPLE)


@pytest.mark.parametrize("start", [(sys.executable, "-m", "pytest"), RUN], ids=["pytest", "run"])
@pytest.mark.parametrize(
    ("option", "text"),
    [("--fixtures", "record"), ("--markers", "hazard"), ("--collect-only", "test_health.py")],
)
def test_the_options_that_only_list(start, option, text):
    argv = [*start, option]
    done = subprocess.run(argv, cwd=PACKAGES_DIR, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and text in done.stdout
    assert "INTERNALERROR" not in done.stdout + done.stderr


def test_last_failed_reruns_the_failure_until_it_is_mended(tmp_path, sample):
    def selected():
        return qualify(tmp_path, sample.name, "--lf").verdict["invocation"]["selected"]

    assert [selected(), selected()] == [3, 1]
    (tmp_path / "mended").touch()
    assert [selected(), selected()] == [1, 3]


def test_exit_first_runs_nothing_after_the_failure(tmp_path, sample):
    assert list(qualify(tmp_path, sample, "-x").outcomes().values()) == [
        "passed",
        "failed",
        "not_run",
    ]


def test_output_warnings_and_properties_come_back(tmp_path, sample):
    done = qualify(tmp_path, sample, "-s", "--junitxml=junit.xml", "-k", "first")
    assert "said by the first" in done.output and "UserWarning: the fan is slow" in done.output
    assert 'name="rack" value="r7"' in (tmp_path / "junit.xml").read_text()


@pytest.mark.parametrize(
    "words", [["-Werror::UserWarning"], ["-ofilterwarnings=error::UserWarning"], ["-clab.ini"]]
)
def test_a_warning_filter_reaches_the_worker(tmp_path, sample, words):
    write(tmp_path, "lab.ini", "[pytest]\nfilterwarnings = error::UserWarning")
    assert qualify(tmp_path, sample, "-k", "first", *words).outcomes() == {"test_first": "failed"}


def test_an_option_that_cannot_travel_is_refused(tmp_path, sample):
    conftest = "def pytest_addoption(parser): parser.addoption('--log', type=open)"
    write(tmp_path, "conftest.py", conftest)
    done = qualify(tmp_path, sample, "--log=conftest.py")
    assert done.status == pytest.ExitCode.USAGE_ERROR and "log cannot be sent" in done.output


def test_a_plugin_object_that_would_change_a_test_is_refused(tmp_path, sample):
    program = """import pytest, sys
class Plugin:
    def pytest_runtest_setup(self): pass
words = ["-p", "tutti_qual.fixtures.plugin", "--qualify", "test_sample.py"]
sys.exit(pytest.main(words, plugins=[Plugin()]))"""
    argv = [sys.executable, "-c", program]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == pytest.ExitCode.USAGE_ERROR and "name that with -p" in done.stderr


def test_a_need_that_is_not_met_skips_with_what_is_missing(tmp_path):
    tests = """import pytest
@pytest.fixture
def lacks_fan(): return "the host has no fan"
@pytest.fixture
def lacks_power(): return ""
@pytest.mark.needs("power", "fan")
def test_unmet(): assert False
@pytest.mark.needs("power")
def test_met(): pass
@pytest.mark.needs("pwoer")
def test_misspelt(): pass"""
    done = qualify(tmp_path, write(tmp_path, "test_needs.py", tests))
    assert list(done.outcomes().values()) == ["skipped", "passed", "failed"]
    assert done.tests()["test_unmet"]["reason"] == "the host has no fan"
