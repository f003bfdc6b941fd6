"""One run, as a user would start it, over a sound drive, a slow one and one that loses writes."""

from pathlib import Path

import pytest

from tests.runs import qualify
from tutti_qual.paths import SUITES_DIR
from tutti_qual.reports.twins import TEST_ID as TWINS

HERE = Path(__file__).parent
SOUND, SLOW, LOSSY = (f"0000:00:0{slot}.0" for slot in (4, 5, 6))
SWEEP = "destructive/performance/test_throughput.py::test_sweep[seqread]"
LADDER = "destructive/ladder/test_smoke_io.py::test_one_prp[depth1024]"

pytestmark = pytest.mark.timeout(3600)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    options = [f"--inventory={HERE / 'bad_drives.yaml'}", "--host=bad-drives"]
    tests = [SUITES_DIR / LADDER, SUITES_DIR / SWEEP, HERE / "corrupted_byte.py"]
    return qualify(tmp_path_factory.mktemp("bad-drives"), *options, *tests)


@pytest.fixture
def host(finished):
    return finished.host("bad-drives")


def result(host, name, target):
    (found,) = [each for each in host["tests"] if name in each["id"] and each["target"] == target]
    return found["outcome"], found["reason"]


def test_the_run_fails(finished):
    assert (finished.status, finished.verdict["verdict"]) == (1, "fail")


def test_the_sound_drive_passes_the_same_checks_and_limit(host):
    assert [result(host, name, SOUND)[0] for name in (LADDER, SWEEP, TWINS)] == ["passed"] * 3


def test_a_corrupted_byte_fails_and_is_named(host):
    outcome, reason = result(host, "corrupted_byte", SOUND)
    assert outcome == "failed"
    assert "byte 321 " in reason and "wrong bytes: 1)" in reason


def test_lost_writes_fail_the_ladder_and_earn_no_figures(host):
    outcome, reason = result(host, LADDER, LOSSY)
    assert outcome == "failed"
    assert "never written" in reason
    assert result(host, SWEEP, LOSSY)[0] != "passed"
    assert not [each for each in host["measurements"] if each["target"] == LOSSY]


def test_a_throttled_drive_works_but_fails_its_limit(host):
    assert result(host, LADDER, SLOW)[0] == "passed"
    outcome, reason = result(host, SWEEP, SLOW)
    assert outcome == "failed"
    assert "cpu.read.peak_bandwidth" in reason


def test_a_throttled_drive_is_flagged_against_its_twin(host):
    outcome, reason = result(host, TWINS, SLOW)
    assert outcome == "failed"
    assert SOUND in reason


def test_every_point_has_its_figures(host):
    prefix = "cpu.seqread.128k.qd32.q1."
    units = {
        each["name"].removeprefix(prefix): each["unit"]
        for each in host["measurements"]
        if each["target"] == SOUND and each["name"].startswith(prefix) and each["value"] > 0
    }
    latencies = {f"latency_{name}": "us" for name in ("p50", "p99", "p99_9", "p99_99")}
    assert units == {"iops": "IOPS", "bandwidth": "MiB/s", **latencies}
