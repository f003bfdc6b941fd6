"""The matrix on guests with two switches and two stand-in GPUs."""

from pathlib import Path

import pytest

from tests.runs import qualify
from tutti_qual.paths import SUITES_DIR

DRIVES = [f"0000:{bus}:00.0" for bus in (43, 44, 83, 84)]

pytestmark = pytest.mark.timeout(3600)


def measured(folder, name, test):
    options = [f"--inventory={Path(__file__).with_name('matrix.yaml')}", f"--host={name}"]
    suite = SUITES_DIR / "destructive/performance/test_matrix.py"
    run = qualify(folder, suite, *options, "-m", "matrix", "-k", test)
    (path,) = run.host(name)["matrix"]["tests"].values()
    assert [gpu["addresses"] for gpu in path["gpus"]] == [["0000:45:00.0"], ["0000:85:00.0"]]
    named = [(x["kind"], x["devices"]) for x in path["findings"] if x["kind"] != "unclear"]
    return run, named


def test_a_throttled_drive_and_a_pair_that_shares_a_throttle_are_named(tmp_path):
    run, named = measured(tmp_path, "throttled", "native_submission")
    assert named == [("device", DRIVES[1:2]), ("shared", DRIVES[2:])]
    host = run.host("throttled")
    assert [x["target"] for x in host["tests"] if x["outcome"] == "failed"] == DRIVES[1:2]
    assert f"Drive {DRIVES[1]} reads at" in run.output and run.status == 1
    assert [each["pci_addr"] for each in host["matrix"]["pairing"]] == DRIVES
    assert sorted(x["allowed_accel_ids"] for x in host["matrix"]["pairing"]) == [[0], [0], [1], [1]]


def test_a_sound_machine_draws_no_blame(tmp_path):
    run, named = measured(tmp_path, "sound", "through_host_memory")
    assert named == [] and run.status == 0
    cells = {each["name"] for each in run.host("sound")["measurements"]}
    assert {f"matrix.stock.staged.{x}.gpu{n}" for x in DRIVES for n in (0, 1)} <= cells
