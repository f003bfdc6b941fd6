"""Bandwidth against the same model of drive."""

import pytest

from tests.reports.runs import allure, bandwidth, host, verdict
from tutti_qual.reports.run import Run
from tutti_qual.reports.twins import TEST_ID


def failing(run):
    run.finish(html=False)
    return [
        name for name, each in verdict(run.folder)["hosts"].items() if each["verdict"] != "pass"
    ]


@pytest.mark.parametrize(
    ("speeds", "slow"),
    [
        ([6000, 3000], ["h1"]),
        ([6000, 5000], []),
        ([3000], []),
        ([0, 0], []),
        ([3000, 3000, 3000, 6000], ["h0", "h1", "h2"]),
        ([6000] * 7 + [12000], []),
    ],
)
def test_a_drive_far_below_its_twins_fails(run, speeds, slow):
    for number, speed in enumerate(speeds):
        bandwidth(host(run, f"h{number}", "passed"), speed)
    assert failing(run) == slow


def test_the_failure_names_the_drive_and_its_twin(run):
    begun = host(run, "vm", "passed", emulated=True)
    bandwidth(begun, 400, target="0000:00:04.0")
    bandwidth(begun, 200, target="0000:00:05.0")
    bandwidth(begun, 20, target="0000:00:06.0")
    assert failing(run) == ["vm"]
    (failure,) = [each for each in begun.record.results.values() if each.outcome == "failed"]
    assert (failure.id, failure.target, failure.emulated) == (TEST_ID, "0000:00:06.0", True)
    assert "5% of the 400 MB/s of its twin vm 0000:00:04.0" in failure.reason


def test_other_models_and_emulated_drives_are_not_twins(run):
    bandwidth(host(run, "a", "passed"), 6000)
    bandwidth(host(run, "b", "passed"), 1000, model="older")
    bandwidth(host(run, "c", "passed"), 6000, model="unknown")
    bandwidth(host(run, "d", "passed"), 1000, model="unknown")
    bandwidth(host(run, "vm", "passed", emulated=True), 100)
    assert failing(run) == []


def test_a_rerun_judges_the_other_hosts_again(run):
    bandwidth(host(run, "a", "passed"), 3000)
    assert failing(run) == []
    for speed, expected, status in [(6000, ["a"], "failed"), (3100, [], "passed")]:
        again = Run.open(run.folder)
        bandwidth(host(again, "b", "passed"), speed)
        assert failing(again) == expected
        assert allure(run.folder, "a")[0]["status"] == status


def test_a_waiver_holds_through_another_hosts_rerun(run):
    bandwidth(run.begin_host("a", [], False, {TEST_ID: "in an x2 slot"}), 3000)
    run.finish(html=False)
    again = Run.open(run.folder)
    bandwidth(host(again, "b", "passed"), 6000)
    assert failing(again) == []
    assert verdict(run.folder)["hosts"]["a"]["counts"]["waived"] == 1


@pytest.mark.parametrize(("drive", "expected"), [({}, []), ({"throttle_iops": 100}, ["vm"])])
def test_the_machines_load_fails_no_emulated_drive(run, drive, expected):
    begun = host(run, "vm", "passed", emulated=True)
    begun.record.inventory = {"vm": {"drives": [{}, drive]}}
    bandwidth(begun, 400, target="0000:00:04.0")
    bandwidth(begun, 20, target="0000:00:05.0")
    assert failing(run) == expected
