"""What follows from a drive's results through both accesses."""

from dataclasses import replace

import pytest

from tutti_native.errors import DATA_CORRUPTION, HOST_SETUP, LIMIT_MISSED
from tutti_qual.reports import culprit
from tutti_qual.reports.defects import catalogue
from tutti_qual.reports.model import HostRecord, Measurement, Result, RunRecord
from tutti_qual.reports.overview import render_overview
from tutti_qual.reports.provenance import Hardware
from tutti_qual.runner.summary import summary

A = "0000:08:00.0"
STOCK, SNVME, RINGS, MODULE = "a.py::t[d-stock]", "a.py::t[d]", "a.py::rings", "b.py::module"
RECHECK = "c.py::recheck"


def host(wrong=(), figures=(), **fields):
    results = [
        Result(test, A, "destructive", "passed", subject="module" if test == MODULE else "drive")
        for test in (STOCK, SNVME, RINGS, MODULE, RECHECK)
    ]
    results = [replace(x, via="stock" if x.id in (STOCK, RECHECK) else "snvme") for x in results]
    failure = {"outcome": "failed", "category": DATA_CORRUPTION, **fields}
    results = [replace(x, **failure) if x.id in wrong else x for x in results]
    both = Hardware((A,), via=("snvme", "stock"))
    return HostRecord("h", 0, False, {x.key: x for x in results}, [*figures], hardware=both)


def peaks(stock, snvme, least=None):
    yield Measurement("stock.read.peak_bandwidth", stock, "MiB/s", A, STOCK)
    yield Measurement("cpu.read.peak_bandwidth", snvme, "MiB/s", A, SNVME, limit_min=least)


@pytest.mark.parametrize(
    ("stock", "snvme"),
    [("t[stock]", "t"), ("t[stock-a]", "t[a]"), ("t[a-stock]", "t[a]"), ("t[a-stock-b]", "t[a-b]")],
)
def test_the_access_is_found_anywhere_among_the_parameters(stock, snvme):
    assert culprit.through_snvme(stock) == snvme
    assert culprit.through_snvme("stock-t[livestock-stocked]") == "stock-t[livestock-stocked]"


@pytest.mark.parametrize(
    ("record", "blamed", "drive", "module"),
    [
        (host(), "", "pass", "pass"),
        (host([STOCK, SNVME, MODULE]), "drive", "fail", "incomplete"),
        (host([STOCK]), "drive", "fail", "pass"),
        (host([SNVME, RINGS]), "module", "pass", "fail"),
        (host([SNVME, RECHECK]), "drive", "fail", "pass"),
        (host([RINGS]), "", "fail", "pass"),
        (host([SNVME], blames=("drive",)), "", "fail", "pass"),
        (host([STOCK, SNVME], category=HOST_SETUP), "", "fail", "pass"),
        (host([SNVME], peaks(6000, 4500, 5000), category=LIMIT_MISSED), "module", "pass", "fail"),
        (host([SNVME], peaks(4900, 4500, 5000), category=LIMIT_MISSED), "drive", "fail", "pass"),
    ],
)
def test_the_blame_goes_where_the_comparison_points(record, blamed, drive, module):
    (sides,) = culprit.side_by_side(record)
    assert (sides.wrong or sides.slow, record.subjects) == (
        blamed,
        {"drive": drive, "module": module},
    )
    assert f"  {A}: {sides.conclusion}" in summary([record], 100)
    page = render_overview(RunRecord(0, True, {"h": record}), "run", ())
    assert f'data-culprit="{blamed}"' in page and sides.conclusion[:30] in page


def test_the_module_is_not_blamed_where_the_stock_test_did_not_run():
    record = host([SNVME])
    record.results[STOCK, A] = replace(record.results[STOCK, A], outcome="not_run")
    assert "nothing follows" in culprit.side_by_side(record)[0].conclusion
    assert record.subjects["drive"] == "fail"


def test_the_module_is_not_blamed_on_a_drive_whose_own_logs_got_worse():
    record = host([SNVME])
    record.results["health::x", A] = Result("health::x", A, "", "failed", subject="drive")
    assert culprit.side_by_side(record)[0].wrong == ""


def test_a_slow_drive_does_not_answer_for_a_module_that_corrupts_data():
    (sides,) = culprit.side_by_side(host([SNVME], peaks(4900, 4500, 5000)))
    assert (sides.wrong, sides.slow) == ("module", "drive")


def test_a_steady_figure_that_is_as_low_through_the_stock_driver_blames_the_drive():
    figures = [replace(each, name=f"steady.{each.name}") for each in peaks(4900, 4500, 5000)]
    (sides,) = culprit.side_by_side(host([SNVME], figures, category=LIMIT_MISSED))
    assert sides.slow == "drive"


def test_snvme_must_keep_up_with_the_stock_driver():
    assert culprit.pace(host(), A) is None
    assert culprit.pace(host(figures=peaks(6000, 4300)), A)[0] == "passed"
    outcome, reason, _ = culprit.pace(host(figures=peaks(6000, 4100)), A)
    assert outcome == "failed" and "4,100 MiB/s through snvme, and 6,000" in reason


def test_no_defect_of_the_module_explains_a_failure_through_the_stock_driver():
    defect = next(x for x in catalogue() if x.name == "raw-admin-missing")
    ((test, pattern),) = defect.tests.items()
    assert defect.explains(test, pattern.pattern)
    assert not defect.explains(f"{test}[stock]", pattern.pattern)
