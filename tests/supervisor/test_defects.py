"""Failures under their defects, with a catalogue as large as that of Tutti's module."""

import json
import re
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from tests.runs import qualify, write
from tutti_native.errors import QualError
from tutti_qual.reports import defects
from tutti_qual.reports.defects import SEVERITIES, load_catalogue
from tutti_qual.runner import stops
from tutti_qual.runner.links import crash_site
from tutti_qual.runner.outcome import Outcome

SAMPLE = """
    from pathlib import Path
    import pytest
    from tutti_native.errors import QualError
    from tutti_qual.reports import defects

    defects.CATALOGUE = Path("defects.yaml").absolute()
    pytestmark = [pytest.mark.contract, pytest.mark.subject("module")]

    @pytest.fixture
    def two_verdicts():
        yield
        try: raise QualError("a page stays pinned")
        finally: raise QualError("the kernel logged an oops in unmap")

    @pytest.mark.parametrize("n", range(50))
    def test_known(n): raise AssertionError(f"symptom {n % 36}.")
    def test_other_cause(): assert False, "the disk never came"
    def test_partly_known(two_verdicts): assert False, "symptom 1."

    @pytest.mark.subject("drive")
    def test_notes(record):
        for n in range(30): record.note(f"remark {n} " * 40)
"""
TESTS = [f"test_sample.py::test_{name}" for name in ("known", "other_cause", "partly_known")]


def entry(name, severity="leak", **tests):
    meaning = "It means trouble. " * 12
    return {"name": name, "severity": severity, "meaning": meaning, "cures": ["refuse"], **tests}


def run_sample(folder, *words, **how):
    entries = [
        entry(f"defect-{n}", SEVERITIES[-1 - n % 5], tests=dict.fromkeys(TESTS, rf"symptom {n}\."))
        for n in range(36)
    ]
    entries.append(entry("oops", "crashes the kernel", tests={"*": "oops in unmap"}))
    write(folder, "defects.yaml", json.dumps(entries))
    write(folder, "test_sample.py", SAMPLE)
    return qualify(folder, "test_sample.py", *words, **how)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return run_sample(tmp_path_factory.mktemp("defects"))


def test_defects_are_listed_worst_first_with_their_tests(run):
    found = {each["name"]: each for each in run.host()["defects"]}
    ranks = [SEVERITIES.index(each["severity"]) for each in found.values()]
    assert len(found) == 37 and ranks == sorted(ranks)
    assert found["defect-0"]["tests"] == [f"{TESTS[0]}[0]", f"{TESTS[0]}[36]"]
    assert found["oops"]["tests"] == [TESTS[2]]
    assert run.host()["subjects"] == {"drive": "pass", "module": "fail"}
    page = (run.folder / "index.html").read_text()
    assert re.findall(r'data-defect="(.*?)"', page) == list(found)


def test_another_cause_and_an_unexplained_part_are_new(run):
    new = {each["id"]: each["reason"] for each in run.host()["new_failures"]}
    assert list(new) == TESTS[1:] and new[TESTS[2]] == "a page stays pinned"


def test_the_summary_fits_a_screen_and_only_new_failures_keep_their_tracebacks(run):
    before, _, summary = run.output.partition("= tutti-qual =")
    assert len(summary.splitlines()) <= 60
    assert max(len(x) for x in summary.splitlines() if str(run.folder) not in x) <= 100
    assert "test_known" not in before and "the disk never came" in before
    assert "52 failed" in summary


def test_tracebacks_of_known_failures_come_on_request(tmp_path):
    assert "AssertionError: symptom 7." in run_sample(tmp_path, "--tb=short").output


def test_allure_files_each_failure_under_its_defects(run):
    folder = run.folder / "localhost/allure-results"
    results = [json.loads(file.read_text()) for file in folder.glob("*-result.json")]
    message = next(r for r in results if "partly" in r["name"])["statusDetails"]["message"]
    categories = json.loads((folder / "categories.json").read_text())
    assert [each["name"] for each in categories if re.fullmatch(each["messageRegex"], message)] == [
        "2. crashes the kernel: oops",
        "4. leak: defect-1",
        "other failure",
    ]


@pytest.mark.parametrize(
    ("entries", "complaint"),
    [
        ([entry("a", "grave", tests={"*": "x"})], "severity"),
        ([entry("a", tests={"*": ".*"})], "any failure would match"),
        ([entry("a", tests={"*": "("})], "entry 1"),
        ([entry("a", tests={"*": "x"})] * 2, "listed twice"),
        ([entry("a", test={"*": "x"})], "'test'"),
    ],
)
def test_a_malformed_catalogue_is_refused(tmp_path, entries, complaint):
    with pytest.raises(QualError, match=complaint):
        load_catalogue(write(tmp_path, "defects.yaml", json.dumps(entries)))


@pytest.mark.parametrize(
    ("severity", "reason", "stopped"),
    [("contract", "EIO", False), ("contract", "ENODEV", True), ("corrupts data", "EIO", True)],
)
def test_a_ladder_test_stops_nothing_for_a_mild_known_defect(
    monkeypatch, tmp_path, severity, reason, stopped
):
    file = write(tmp_path, "d.yaml", json.dumps([entry("a", severity, tests={"*": "EIO"})]))
    known = load_catalogue(file)
    monkeypatch.setattr(defects, "catalogue", lambda: known)
    monkeypatch.setattr(stops, "explain", defects.explain.__wrapped__)
    item = MagicMock(path=Path("test_a.py"))
    item.get_closest_marker = lambda name: name in ("ladder", "destructive") or None
    site = MagicMock(in_vm=False, **{"host.waivers": {}})
    outcome = Outcome("failed", reason, failures=[SimpleNamespace(when="call")])
    assert bool(stops.stop_after(item, "test_a.py::test_a", outcome, site)) == stopped


def test_a_crash_names_its_function_and_the_certain_callers():
    oops = """general protection fault, probably for non-canonical address 0x6b6b6b6b6b6b6b6b
[   9.1] RIP: 0010:cd_forget+0x2a/0x70
[   9.1] Call Trace:
[   9.1]  ? __die_body.cold+0x1a/0x1f
[   9.1]  evict+0x1a0/0x1d0
[   9.1]  node_remove+0x31/0x90 [snvme]
"""
    assert crash_site(oops) == "\nin cd_forget, from evict, from node_remove [snvme]"
