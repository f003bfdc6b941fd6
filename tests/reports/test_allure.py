"""The Allure results, and the generator's set-up."""

import json
import subprocess
import sys

import pytest

from tests.reports.runs import DRIVE, allure, host, name_of, result, verdict
from tutti_native.errors import QualError
from tutti_qual.reports import generator
from tutti_qual.reports.run import Run

WORKER_TEST = """
import allure, pytest

@pytest.fixture
def log():
    yield
    allure.attach("oops in the log", "kernel log")

def test_0(log):
    with allure.step("bind"):
        allure.attach("register dump", "registers")
"""


@pytest.fixture(scope="module")
def worker_files(tmp_path_factory):
    """What the real allure-pytest writes for one passing test."""
    folder = tmp_path_factory.mktemp("worker")
    (folder / "test_drive.py").write_text(WORKER_TEST)
    command = [sys.executable, "-m", "pytest", "-q", "--alluredir=out"]
    subprocess.run(command, cwd=folder, check=True, timeout=120)
    return {file.name: file.read_bytes() for file in (folder / "out").iterdir()}


def test_hosts_and_drives_never_share_a_history_id(run, worker_files):
    host(run, "a", None).add(result(0, "failed"), worker_files)
    second = host(run, "b", None)
    second.add(result(0, "passed"), worker_files)
    second.add(result(0, "passed", target="0000:09:00.0"))
    run.finish(html=False)
    found = allure(run.folder, "a") + allure(run.folder, "b")
    assert [each["status"] for each in found] == ["failed", "passed", "passed"]
    assert len({each["historyId"] for each in found}) == 3
    assert found[0]["parameters"] == [
        {"name": "host", "value": "a"},
        {"name": "drive", "value": DRIVE},
    ]


def test_steps_and_attachments_outlive_a_replaced_result(run, worker_files):
    begun = host(run, "a", None)
    begun.add(result(0, "passed"), worker_files)
    begun.add(result(0, "failed", reason="late", category="kernel defect"), {}, {"console": "BUG"})
    run.finish(html=False)
    (found,) = allure(run.folder, "a")
    folder = run.folder / "a" / "allure-results"
    (container,) = [json.loads(file.read_text()) for file in folder.glob("*-container.json")]
    holders = found["steps"][0], found, container["afters"][0]
    texts = [(folder / each["attachments"][0]["source"]).read_text() for each in holders]
    assert texts == ["register dump", "BUG", "oops in the log"]
    assert container["children"] == [found["uuid"]]
    assert found["statusDetails"]["message"] == "[kernel defect] late"


def test_a_workers_names_cannot_leave_the_folder(run, tmp_path):
    sent = {"attachments": [{"name": "x", "source": "../../verdict.json"}]}
    files = {"../../../out.txt": b"x", "../r-result.json": json.dumps(sent).encode()}
    host(run, "a", None).add(result(0, "passed"), files)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    assert "/" not in allure(run.folder, "a")[0]["attachments"][0]["source"]


@pytest.mark.parametrize("data", [b'{"uuid": "cut sho', b"[]", b"\xff", b'{"labels": 3}'])
def test_a_damaged_result_file_is_made_from_the_verdict(run, data):
    host(run, "a", None).add(result(0, "failed"), {"x-result.json": data})
    assert [(each["fullName"], each["status"]) for each in allure(run.folder, "a")] == [
        (name_of(0), "failed")
    ]


def test_a_test_that_never_ran_appears(run):
    host(run, "a", "passed", None).abandon("the worker died")
    run.finish(html=False)
    found = allure(run.folder, "a")[1]
    assert (found["status"], found["statusDetails"]["message"]) == (
        "broken",
        "[not run] the worker died",
    )


def test_history_gathers_earlier_runs_and_reruns_of_that_host_only(tmp_path):
    (tmp_path / "damaged" / "a").mkdir(parents=True)
    (tmp_path / "damaged" / "a" / "history.json").write_text("[3]")
    for folder, outcome in [("1", "failed"), ("2", "passed"), ("2", "skipped"), ("3", "passed")]:
        run = Run.open(tmp_path / folder)
        host(run, "a", outcome)
        host(run, "b", "failed")
        run.finish(html=False)
    history = json.loads((run.folder / "a/allure-results/history/history.json").read_text())
    items = history[allure(run.folder, "a")[0]["historyId"]]["items"]
    assert [item["status"] for item in items] == ["skipped", "passed", "failed"]


def test_a_missing_generator_costs_only_the_hosts_reports(run, tmp_path, monkeypatch):
    monkeypatch.setenv("TUTTI_QUAL_CACHE", str(tmp_path / "empty"))
    host(run, "a", "passed")
    with pytest.raises(QualError, match=r"(?s)tutti-qual setup.*tutti-qual report"):
        run.finish(html=True)
    assert verdict(run.folder)["verdict"] == "pass"
    assert "a/report.html" not in (run.folder / "index.html").read_text()


def test_a_download_with_another_checksum_is_not_unpacked(tmp_path, monkeypatch):
    npm = tmp_path / "npm"
    npm.write_text(f"#!/bin/sh\necho other > allure-commandline-{generator.VERSION}.tgz\n")
    npm.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("TUTTI_QUAL_CACHE", str(tmp_path / "cache"))
    with pytest.raises(QualError, match="SHA-256"):
        generator.ensure_generator()
    with pytest.raises(QualError, match="not installed"):
        generator.find_generator()
