"""What the overview and a host's page say, read as text."""

import html
import re
from dataclasses import replace

import pytest

from tests.reports.deliveries import delivery
from tests.reports.made_up import DRIVES, HEALTH
from tests.reports.runs import host as begin
from tutti_native.errors import DATA_CORRUPTION, HOST_SETUP
from tutti_qual.cli import main
from tutti_qual.inventory.model import Waiver
from tutti_qual.reports.causes import merged
from tutti_qual.reports.exports import junit_xml
from tutti_qual.reports.model import HostRecord, Result
from tutti_qual.reports.overview import render_overview
from tutti_qual.reports.rows import row_of
from tutti_qual.reports.run import Run
from tutti_qual.reports.sheet import render_sheet

KEY = HEALTH, DRIVES[1]
IOMMU = "problem: it translates. Cure: boot with `iommu=pt`."


@pytest.fixture
def fleet():
    run = delivery(3)
    for host in run.hosts.values():
        host.measurements = [each for each in host.measurements if "peak" in each.name]
    return run


def words(page):
    body = re.sub(r"(?s)<(style|script)>.*?</\1>|<[^>]*>", " ", page)
    return " ".join(html.unescape(body).split())


def sheet(run, name="gpu-n01"):
    return words(render_sheet(row_of(run.hosts[name], run.finished, (), ()), "run", ()))


def overview(run):
    return words(render_overview(run, "run", ()))


def causes(run):
    rows = (row_of(host, run.finished, (), ()) for host in run.hosts.values())
    found = merged(cause for row in rows for cause in row.causes)
    return [(each.text, each.step, [*each.hosts]) for each in found]


def add(host, test, outcome, reason, category=""):
    host.results[test, None] = Result(test, None, "safe", outcome, reason, category)


def emulate(run):
    for host in run.hosts.values():
        host.virtual = True


def narrow(run):
    for host in run.hosts.values():
        host.asked, host.results = (), {KEY: host.results[KEY]}


def kill(run):
    run.finished = False


def test_a_sound_delivery_can_be_signed(fleet):
    assert "3 of 3 hosts meet accept" in overview(fleet) and not causes(fleet)
    page = sheet(fleet)
    assert "gpu-n01: Meets accept" in page and "Signed for check and accept only" in page
    assert (
        "each drive and GPU exchange verified data shown 32 passed, on 4 drives and 8 GPUs" in page
    )
    assert "no limit was set cpu.read.peak_bandwidth 6," in page
    assert "Not tested For burn-in: each drive lasts a soak" in page


@pytest.mark.parametrize(
    ("spoil", "of_all", "of_one"),
    [
        (emulate, "3 of 3 hosts passed, in emulation only", "Passed in emulation only"),
        (narrow, "No host meets a level", "Meets no level"),
        (kill, "did not finish, so no host meets a level", "Does not meet accept"),
    ],
)
def test_an_emulated_narrowed_or_killed_run_qualifies_no_host(fleet, spoil, of_all, of_one):
    spoil(fleet)
    assert of_all in overview(fleet) and "check, accept" not in overview(fleet)
    page = sheet(fleet)
    assert f"gpu-n01: {of_one}" in page and "nothing to sign for" in page and "met for" not in page


def test_a_killed_run_is_not_green_in_junit_and_its_facts_name_no_level(fleet):
    assert "met for" in junit_xml(fleet) and "<error" not in junit_xml(fleet)
    kill(fleet)
    assert "met for" not in junit_xml(fleet) and junit_xml(fleet).count("<error") == 3


def test_an_emulated_host_is_not_counted_among_real_ones(fleet):
    fleet.hosts["gpu-n02"].virtual = True
    assert "2 of 3 hosts meet accept" in overview(fleet)
    assert "each drive reads emulated" in sheet(fleet, "gpu-n02")


def test_a_cause_stands_once_whatever_its_figures_addresses_and_host_names(fleet):
    for n, host in enumerate(fleet.hosts.values()):
        add(host, "a.py::hot", "failed", f"{DRIVES[n]} is at {80 + n} °C. Check its fan.")
        add(host, "a.py::later", "not_run", "an earlier test failed")
    for test in ("a.py::one", "a.py::other"):
        add(host, test, "failed", "assert 1 == 2")
    for name in ("left", "right"):
        fleet.hosts[name] = HostRecord(name, 0, cause=f"ssh to {name} was refused. Add a key.")
    hot, one, other, lost = causes(fleet)
    assert hot == (f"{DRIVES[0]} is at 80 °C.", "Check its fan.", [*fleet.hosts][:3])
    assert one == other and "waive" in one[1]
    assert lost == ("ssh to left was refused.", "Add a key.", ["left", "right"])
    assert f"gpu-n03 {DRIVES[2]} is at 82 °C." in overview(fleet)


def test_corrupt_data_is_one_cause_and_comes_first(fleet):
    for host, text in zip(fleet.hosts.values(), ("stale", "misplaced", "torn"), strict=True):
        add(host, "a.py::hot", "failed", "it is hot")
        add(host, f"a.py::{text}", "failed", f"a block is {text}", DATA_CORRUPTION)
    assert [text for text, *_ in causes(fleet)] == ["a block is stale", "it is hot"]


def test_a_set_up_problem_shows_whether_it_failed_refused_or_stopped_nothing(fleet):
    failed, refused, unheeded = fleet.hosts.values()
    for host in (failed, unheeded):
        host.environment[f"doctor: IOMMU {DRIVES[0]}"] = IOMMU
    add(failed, "doctor::iommu", "failed", f"{DRIVES[0]} {IOMMU}", HOST_SETUP)
    add(refused, "a.py::t", "not_run", "the drive is mounted. Unmount it.", HOST_SETUP)
    assert causes(fleet) == [
        (f"{DRIVES[0]}: it translates.", "boot with `iommu=pt`.", ["gpu-n01"]),
        ("the drive is mounted.", "Unmount it.", ["gpu-n02"]),
        (f"IOMMU {DRIVES[0]}: it translates.", "boot with `iommu=pt`.", ["gpu-n03"]),
    ]
    assert "host set-up, which failed no test" in overview(fleet)


def test_what_was_not_tested_is_a_cause_and_is_marked_on_the_page(fleet):
    host = fleet.hosts["gpu-n01"]
    host.results = {key: x for key, x in host.results.items() if x.target != DRIVES[3]}
    ((text, step, _),) = causes(fleet)
    assert f"not tested on {DRIVES[3]}" in text and "--level=accept" in step
    page = sheet(fleet)
    assert f"each drive reads not shown not tested on {DRIVES[3]}" in page
    assert page.count("E2MU200 not tested") == 1 and "nothing to sign for" in page


def test_a_claim_does_not_apply_only_where_the_hardware_is_known(fleet):
    host = fleet.hosts["gpu-n01"]
    host.hardware = replace(host.hardware, gds=False)
    assert "nothing found or declared to test: GDS moves verified data" in sheet(fleet)
    fleet.hosts["gpu-n01"] = HostRecord("gpu-n01", 0, cause="no login", asked=("accept",))
    assert "does not apply" not in sheet(fleet) and "each drive reads not shown" in sheet(fleet)


def test_a_waiver_stands_beside_the_level_and_its_claim(fleet):
    host = fleet.hosts["gpu-n01"]
    host.results[KEY] = replace(host.results[KEY], outcome="waived", reason="worn")
    host.waivers = {"a.py::unused": "old", HEALTH: (Waiver("worn", serial="S1"),)}
    page = sheet(fleet)
    assert "That covers 4 drives and 8 GPUs, 1 waived" in page and "healthy waived" in page
    assert "worn (on S1) 1 failure waived a.py::unused : old (it excused nothing)" in page
    assert "Failures are waived on 1 host." in overview(fleet)


def test_a_rerun_first_removes_the_pages_that_could_be_signed(run):
    begin(run, "a", "passed")
    run.finish(html=False)
    pages = [run.folder / "a" / name for name in ("index.html", "ocp.jsonl")]
    assert all(page.exists() for page in pages)
    Run.open(run.folder)
    assert not any(page.exists() for page in pages)


def test_report_builds_the_pages_without_java(run, monkeypatch, tmp_path, capsys):
    begin(run, "a", "passed")
    run.finish(html=False)
    (run.folder / "a/index.html").unlink()
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    assert main(["report", str(run.folder)]) != 0
    assert "All but the Allure reports are written" in capsys.readouterr().err
    assert "report.html" not in (run.folder / "a/index.html").read_text()
