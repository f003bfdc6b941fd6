"""The inventory, waivers and run of release 0.1.0 still open, and mean the same."""

import json
import shutil
from pathlib import Path

import pytest

from tests.runs import qualify
from tutti_qual.cli import main
from tutti_qual.inventory.loader import load_waivers
from tutti_qual.reports.run import Run

RELEASED = Path(__file__).with_name("stored")
OLD = json.loads((RELEASED / "run/verdict.json").read_text())


@pytest.fixture
def lab(tmp_path):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    (tmp_path / "sample.py").rename(tmp_path / "test_sample.py")
    (tmp_path / "mended").touch()
    return tmp_path


def holds(new, old):
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_its_inventory_and_its_normalised_form_read_as_they_did(capsys):
    for name in ("inventory.yaml", "inventory.json"):
        assert main(["inventory", str(RELEASED / name), "--json"]) == 0
        old = json.loads((RELEASED / "inventory.json").read_text())
        assert holds(json.loads(capsys.readouterr().out), old)


def test_its_waivers_still_waive(lab):
    reasons = {
        "test_sample.py::test_fails": "not mended yet",
        "test_sample.py::test_waived": "known",
    }
    assert load_waivers(lab / "waivers.yaml") == reasons
    (lab / "mended").unlink()
    run = qualify(lab, "test_sample.py", "--waivers=waivers.yaml")
    assert (run.status, run.outcomes()["test_fails"]) == (0, "waived")


def test_saving_its_run_again_loses_nothing(lab):
    Run.open(lab / "run").finish(html=False)
    assert holds(json.loads((lab / "run/verdict.json").read_text()), OLD)


def test_its_run_is_compared_with_a_new_run_and_is_its_history(lab, capsys):
    (lab / "run").rename(lab / "old")
    run = qualify(lab, "test_sample.py", "--inventory=lab.yaml")
    assert main(["compare", str(lab / "old"), str(run.folder), "--check"]) == 0
    assert "test_fails: failed -> passed" in capsys.readouterr().out
    assert len(json.loads((run.folder / "localhost/history.json").read_text())) == 2


def test_a_rerun_into_its_run_keeps_a_failure_until_that_test_passes(lab):
    words = ["test_sample.py", "--inventory=lab.yaml", "-k"]
    narrower = qualify(lab, *words, "test_passes")
    assert (narrower.status, narrower.outcomes()["test_fails"]) == (1, "failed")
    mended = qualify(lab, *words, "test_fails")
    assert mended.status == 0 and mended.tests()["test_fails"]["flaky"]
    assert "flaky: test_sample.py::test_fails" in mended.output
    assert "not mended" in (mended.folder / "index.html").read_text()


def test_its_run_gets_a_page_and_a_stream_that_claim_no_level(lab):
    assert main(["report", "--no-html", str(lab / "run")]) == 0
    page = (lab / "run/localhost/index.html").read_text()
    assert "recorded without the claims" in page and "nothing to sign for" in page
    last = (lab / "run/localhost/ocp.jsonl").read_text().splitlines()[-1]
    assert json.loads(last)["testRunArtifact"]["testRunEnd"]["result"] == "FAIL"
