"""What an earlier run's results may still stand for after another run into their folder."""

import datetime
from dataclasses import replace

import pytest

from tests.reports.runs import allure, host, name_of, result, verdict
from tests.reports.test_levels import RACK, A, B, proofs
from tutti_qual.inventory.model import Waiver
from tutti_qual.reports.model import Measurement, Planned, Result
from tutti_qual.reports.run import Run

PEAK = "cpu.read.peak_bandwidth"
ENTRY = {"ssh": "rack", "gds_dir": "/mnt/a", "targets": [{"bdf": A}, {"bdf": B}]}
FACTS = {"machine": "node1", "kernel": "6.8", "gpu 0 driver": "libcuda.so.570"}


@pytest.fixture
def accepted(run):
    """Gives the folder's host as a later run finds it, once it has met `accept`."""
    first = run.begin_host("rack", [], False)
    first.record.hardware, first.record.asked = RACK, ("accept",)
    first.declare(ENTRY)
    first.describe(FACTS)
    for drive, speed in ((A, 6000), (B, 5000)):
        first.measure(Measurement(PEAK, speed, "MiB/s", drive, "a.py::drive-limits"))
    for each in proofs():
        first.add(each)
    assert run.finish(html=False) == "pass"
    again = Run.open(run.folder)
    return again, again.begin_host("rack", [], False)


def missing(run):
    run.finish(html=False)
    return "\n".join(verdict(run.folder)["hosts"]["rack"]["levels"]["accept"]["missing"])


@pytest.mark.parametrize("fact", FACTS)
def test_results_from_another_machine_kernel_or_gpu_driver_support_no_level(accepted, fact):
    run, rack = accepted
    rack.describe({**FACTS, fact: "another"})
    assert "not tested" in missing(run)


@pytest.mark.parametrize(
    ("change", "gap"),
    [
        ({"waivers": {"a.py::b": "why"}, "disposable": True}, ""),
        ({"limits": {PEAK: {"min": 4000}, "soak.moved": {"min": 1}}}, ""),
        ({"ssh": "another"}, "the set-up is sound: not tested"),
        ({"gds_dir": "/mnt/b"}, "GDS moves verified data on its declared path: not tested"),
        ({"limits": {PEAK: {"min": 5500}}}, f"{PEAK} on {B} is outside"),
        ({"targets": [{"bdf": A, "limits": {PEAK: {"max": 10}}}]}, f"{PEAK} on {A} is outside"),
        ({"limits": {"gpu0.layerwise.overlap": {"min": 1}}}, "overlap was not measured"),
    ],
)
def test_a_level_speaks_for_the_entry_that_the_report_shows(accepted, change, gap):
    run, rack = accepted
    rack.declare({**ENTRY, **change})
    assert gap in missing(run) and (run.record.verdict == "pass") == (not gap)


def test_drives_that_never_ran_together_do_not_work_all_at_once(accepted):
    run, rack = accepted
    rack.declare({**ENTRY, "targets": [*ENTRY["targets"], {"bdf": "c", "scratch": True}]})
    assert missing(run) == "the drives work all at once: not tested"


def test_a_stand_in_does_not_clear_a_devices_failure(run):
    host(run, "a", "failed")
    run.finish(html=False)
    again = Run.open(run.folder)
    host(again, "a", None).add(result(0, "passed", emulated=True))
    assert again.finish(html=False) == "fail"


@pytest.mark.parametrize(("days", "expected"), [(1, "pass"), (-1, "fail")])
def test_a_kept_result_keeps_its_waiver_until_that_expires(run, days, expected):
    waiver = Waiver("a reason", until=datetime.date.today() + datetime.timedelta(days))
    first = run.begin_host("a", [], False, {name_of(0): waiver, name_of(9): "unused"})
    first.add(result(0, "waived", reason="a reason", detail="too hot"))
    run.finish(html=False)
    again = Run.open(run.folder)
    again.begin_host("a", [Planned(name_of(1), A, "safe")], False).add(result(1, "passed"))
    assert again.finish(html=False) == expected
    stored = verdict(run.folder)["hosts"]["a"]
    assert list(stored["waivers"]) == [name_of(0)]
    if expected == "fail":
        assert (
            "expired" in stored["tests"][0]["reason"] and "too hot" in stored["tests"][0]["reason"]
        )
        assert "failed" in [each["status"] for each in allure(run.folder, "a")]


def test_corruption_is_not_cleared_by_a_waiver_for_a_later_failure(accepted):
    run, rack = accepted
    proof = next(each for each in proofs() if "drive-data" in each.claims)
    rack.add(replace(proof, outcome="failed", category="data corruption"))
    run.finish(html=False)
    again = Run.open(run.folder)
    again.begin_host("rack", [], False).add(replace(proof, outcome="waived"))
    assert "found corrupt data" in missing(again)


def test_one_whole_rerun_meets_the_level_on_a_new_kernel(run):
    finding = Result("doctor::iommu", A, "", "passed", claims=("setup-sound",))
    planned = [Planned(x.id, x.target, x.suite, x.subject, x.claims) for x in proofs()]
    for kernel in ("6.8", "6.12"):
        rack = run.begin_host("rack", planned, False)
        rack.record.hardware = RACK
        rack.describe({"kernel": kernel})
        for each in (finding, *proofs()):
            rack.add(each)
        assert not missing(run)
        run = Run.open(run.folder)
