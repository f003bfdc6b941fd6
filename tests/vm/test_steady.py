"""One run, as a user would start it, over a drive that slows part-way and one that swings."""

from pathlib import Path

import pytest

from tests.runs import qualify

SLOWS, SWINGS = "0000:00:04.0", "0000:00:05.0"
TEST, FIGURE = "test_steady_state[stock-random_4k]", "steady.stock.random_4k.write"

pytestmark = pytest.mark.timeout(3600)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    options = [f"--inventory={Path(__file__).with_name('steady.yaml')}", "--host=steady", "-n1"]
    options += ["--via=stock", "--steady=0.5", "-k", "random_4k"]
    return qualify(tmp_path_factory.mktemp("steady"), *options)


def figures(finished, target):
    every = finished.host("steady")["measurements"]
    return {each["name"]: each["value"] for each in every if each["target"] == target}


def test_a_drive_that_slows_shows_its_drop_and_settles(finished):
    test, found = finished.tests("steady", SLOWS)[TEST], figures(finished, SLOWS)
    assert test["outcome"] == "passed" and test["rounds"]["steady"]
    assert 75 < found[f"{FIGURE}.iops"] < 125
    assert found[f"{FIGURE}.drop"] > 30


def test_a_drive_that_swings_is_not_steady_and_has_no_figure_for_its_limit(finished):
    test = finished.tests("steady", SWINGS)[TEST]
    assert (finished.status, test["outcome"]) == (1, "failed")
    assert "not steady after 25 rounds" in test["reason"]
    assert len(test["rounds"]["series"][0]["values"]) == 25
    assert not [name for name in figures(finished, SWINGS) if name.startswith("steady.")]


def test_progress_and_the_time_left_reach_the_terminal(finished):
    lines = [line for line in finished.output.splitlines() if SWINGS in line and "round 25" in line]
    assert lines and lines[0].endswith(" left")


def test_the_report_plots_the_rounds_and_lists_the_deviations(finished):
    for text in ((finished.folder / "index.html").read_text(), finished.allure_text("steady")):
        assert text.count("<polyline") == text.count("The active range is 8 MiB") == 2
