"""Verdicts, and what happens to a run's folder."""

import csv
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.reports.runs import DRIVE, MARKUP, allure, bandwidth, host, name_of, result, verdict
from tutti_native.errors import QualError
from tutti_qual.reports import layout
from tutti_qual.reports.model import Measurement, Result
from tutti_qual.reports.run import Run


@pytest.mark.parametrize(
    ("outcomes", "expected"),
    [
        (["passed", "skipped", "waived"], "pass"),
        (["waived"], "pass"),
        (["passed", "failed"], "fail"),
        (["failed", None], "fail"),
        (["passed", None], "incomplete"),
        (["passed", "not_run"], "incomplete"),
        (["skipped"], "incomplete"),
        ([], "incomplete"),
    ],
)
def test_verdict_follows_from_the_planned_tests(run, outcomes, expected):
    host(run, "good", "passed")
    host(run, "other", *outcomes)
    assert run.finish(html=False) == expected
    written = verdict(run.folder)
    assert written["verdict"] == written["hosts"]["other"]["verdict"] == expected
    assert written["hosts"]["good"]["verdict"] == "pass"
    assert sum(written["hosts"]["other"]["counts"].values()) == len(outcomes)


def test_a_run_without_hosts_is_incomplete(run):
    assert run.finish(html=False) == "incomplete"


def test_an_unknown_outcome_is_refused():
    with pytest.raises(ValueError, match="'error' is not one of"):
        result(0, "error")


def test_abandoning_keeps_earned_results_and_explains_the_rest(run):
    begun = host(run, "a", "passed", None)
    begun.abandon("connection lost")
    begun.abandon("interrupted")
    run.finish(html=False)
    written = verdict(run.folder)["hosts"]["a"]
    outcomes = [(test["outcome"], test["reason"]) for test in written["tests"]]
    assert outcomes == [("passed", ""), ("not_run", "connection lost")]
    assert (written["cause"], written["notes"]) == ("connection lost", ["interrupted"])


def test_a_host_abandoned_after_its_last_test_looks_green_nowhere(run):
    host(run, "a", "passed").abandon("the guest panicked at shutdown")
    assert run.finish(html=False) == "incomplete"
    assert "broken" in [each["status"] for each in allure(run.folder, "a")]
    error = ElementTree.parse(run.folder / "junit.xml").find(".//error")
    assert "panicked" in error.get("message")


def test_a_killed_rerun_leaves_incomplete_and_no_old_overview(run):
    host(run, "a", "passed")
    assert run.finish(html=False) == "pass"
    script = (
        "import os, pathlib, sys; from tests.reports.runs import Run, host\n"
        "run = Run.open(pathlib.Path(sys.argv[1])); host(run, 'b', 'passed'); run.save()\n"
        "os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, run.folder], timeout=60).returncode == -9
    assert verdict(run.folder)["verdict"] == "incomplete"
    assert verdict(run.folder)["hosts"]["b"]["counts"]["passed"] == 1
    assert not (run.folder / "index.html").exists()


def test_a_rerun_replaces_only_the_tests_that_it_ran_and_shows_them_flaky(run):
    bandwidth(host(run, "a", "passed", "waived"), 100, spread=0.1, limit_min=5)
    host(run, "b", "failed", "passed", "passed")
    assert run.finish(html=False) == "fail"
    kept = verdict(run.folder)["hosts"]["a"], allure(run.folder, "a")
    again = Run.open(run.folder)
    host(again, "b", "passed")
    assert again.finish(html=False) == "pass"
    assert (verdict(run.folder)["hosts"]["a"], allure(run.folder, "a")) == kept
    first, *others = verdict(run.folder)["hosts"]["b"]["tests"]
    assert first["flaky"] and [each["outcome"] for each in first["attempts"]] == ["failed"]
    assert [(each["outcome"], each["flaky"]) for each in others] == [("passed", False)] * 2
    tries = sorted(allure(run.folder, "b")[:2], key=lambda each: each["start"])
    assert [each["status"] for each in tries] == ["failed", "passed"]
    assert tries[0]["historyId"] == tries[1]["historyId"] and tries[1]["statusDetails"]["flaky"]


@pytest.mark.parametrize(
    ("earlier", "now", "expected"),
    [("failed", None, "fail"), ("failed", "skipped", "fail"), ("passed", None, "incomplete")],
)
def test_a_rerun_that_does_not_run_a_test_vouches_for_nothing(run, earlier, now, expected):
    host(run, "a", earlier, "passed")
    run.finish(html=False)
    again = Run.open(run.folder)
    host(again, "a", now)
    assert again.finish(html=False) == expected


def test_a_rerun_replaces_the_figures_of_its_own_tests(run):
    first = host(run, "a", "passed")
    bandwidth(first, 100)
    first.measure(Measurement("other", 5, "ms", DRIVE, name_of(1)))
    run.finish(html=False)
    again = Run.open(run.folder)
    bandwidth(host(again, "a", "passed"), 200)
    again.finish(html=False)
    assert [x["value"] for x in verdict(run.folder)["hosts"]["a"]["measurements"]] == [5, 200]


def test_two_runs_cannot_write_one_folder(run):
    with pytest.raises(QualError, match="another run is writing"):
        Run.open(run.folder)


def test_other_files_in_the_folder_are_kept(tmp_path):
    (tmp_path / "a").mkdir()
    mine = [tmp_path / "notes.txt", tmp_path / "a" / "notes.txt"]
    for path in mine:
        path.write_text("mine")
    for _ in range(2):
        run = Run.open(tmp_path)
        host(run, "a", "passed")
        run.finish(html=False)
    assert [path.read_text() for path in mine] == ["mine", "mine"]


@pytest.mark.parametrize(
    "name", ["index.html", "verdict.json", "a", "a/report.html", "a/allure-results/x"]
)
def test_a_file_that_the_run_would_replace_is_refused(tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text('{"mine": 1}')
    with pytest.raises(QualError, match="tutti-qual"):
        host(Run.open(tmp_path), "a", "passed")
    assert (tmp_path / name).read_text() == '{"mine": 1}'


def test_an_unusable_folder_is_one_clear_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(QualError, match="--report-dir"):
        Run.open(tmp_path / "file" / "run")


@pytest.mark.parametrize("name", ["../x", "..", "-oProxyCommand=x", "a/b", "", "index.html", "a\n"])
def test_a_host_name_that_cannot_be_a_folder_is_refused(run, name):
    with pytest.raises(QualError, match="Rename the host"):
        host(run, name)


def test_fresh_folders_are_distinct(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "runs_folder", lambda: tmp_path / "runs")
    assert len({Run.open(None).folder for _ in range(3)}) == 3


def test_a_host_is_emulated_if_no_device_gave_a_result(run):
    stand_in = Result("host/test_a.py::test_a", None, "host", "passed", emulated=True)
    host(run, "vm", "passed", emulated=True)
    host(run, "laptop").add(stand_in)
    host(run, "rack", "passed").add(stand_in)
    run.finish(html=False)
    marks = {
        name: (each["emulated"], [test["emulated"] for test in each["tests"]])
        for name, each in verdict(run.folder)["hosts"].items()
    }
    assert marks == {"vm": (True, [True]), "laptop": (True, [True]), "rack": (False, [False, True])}


def test_a_figure_that_is_not_a_number_becomes_a_note(run):
    bandwidth(host(run, "a", "passed"), float("nan"))
    run.finish(html=False)
    written = verdict(run.folder)["hosts"]["a"]
    assert not written["measurements"]
    assert "came out as nan" in written["notes"][0]


def test_junit_names_host_and_drive_and_survives_any_text(run):
    host(run, "a", "passed", emulated=True)
    host(run, "b", None).add(result(0, "failed", reason=f"{MARKUP}\x00\x1b\udcff"))
    run.finish(html=False)
    cases = ElementTree.parse(run.folder / "junit.xml").findall(".//testcase")
    names = [case.get("name") for case in cases]
    assert names == [f"test_0 [a {DRIVE} emulated]", f"test_0 [b {DRIVE}]"]
    assert cases[1].find("failure").get("message") == rf"{MARKUP}\x00\x1b\udcff"


def test_csv_holds_no_formula(run):
    host(run, "a", "passed").measure(Measurement('=1+1,"x"', -2.0, "@u", DRIVE, name_of(0)))
    run.finish(html=False)
    with (run.folder / "measurements.csv").open() as file:
        (row,) = csv.DictReader(file)
    assert (row["name"], row["unit"], row["value"]) == ('\'=1+1,"x"', "'@u", "-2.0")
