"""What meets a level, and each way of falling short of one."""

from dataclasses import replace

import pytest

from tests.reports.runs import verdict
from tutti_qual.reports.claims import claims
from tutti_qual.reports.levels import SCOPES, standing
from tutti_qual.reports.model import Attempt, HostRecord, Result
from tutti_qual.reports.provenance import Hardware
from tutti_qual.reports.run import Run
from tutti_qual.runner.summary import summary

A, B, C = "0000:08:00.0", "0000:09:00.0", "0000:0a:00.0"
RACK = Hardware((A, B), (0, 1), (A, B), (0, 1), (A, B), gds=True, disposable=True)


def proofs():
    """One passed test for each claim in each place that it needs."""
    for claim in claims().values():
        for drive, gpu in SCOPES[claim.each](RACK):
            name = f"a.py::{claim.name}" + f"[gpu{gpu}-4k]" * (gpu is not None)
            subject = "module" if claim.level == "driver" else "drive"
            fields = {"duration": 9000, "subject": subject, "claims": (claim.name,)}
            yield Result(name, drive, "safe", "passed", **fields)


def rack(claim="", hardware=RACK, **changes):
    results = [replace(x, **changes) if claim in x.claims else x for x in proofs()]
    return HostRecord("rack", 0, results={x.key: x for x in results}, hardware=hardware)


def met(host):
    return [name for name in ("check", "accept", "burn-in", "driver") if standing(host, name).met]


def test_a_host_with_every_proof_meets_every_level():
    assert met(rack()) == ["check", "accept", "burn-in", "driver"]
    assert str(standing(rack("soak", outcome="waived"), "burn-in")).endswith("2 GPUs, 2 waived")


@pytest.mark.parametrize("outcome", ["passed", "waived"])
def test_only_a_baseline_that_covered_the_host_is_said_to_have_held_it(outcome):
    host, coverage = rack(), Result("baseline::covers_the_host", None, "", outcome)
    host.results[coverage.key] = coverage
    assert ("held against" in standing(host, "accept").covers) == (outcome == "passed")


@pytest.mark.parametrize("outcome", ["failed", "not_run", "skipped"])
@pytest.mark.parametrize("claim", claims())
def test_each_claim_is_needed(claim, outcome):
    level = standing(rack(claim, outcome=outcome), claims()[claim].level)
    assert not level.met and claims()[claim].says in level.missing[0]


@pytest.mark.parametrize(
    ("host", "level", "gap", "option"),
    [
        (rack(hardware=RACK | Hardware((C,))), "check", f"not tested on {C}", f"--tgt={C}"),
        (rack(hardware=RACK | Hardware(gpus=(2,))), "check", "not tested on GPU 2", "--gpu=2"),
        (rack(hardware=replace(RACK, scratch=(A,))), "accept", f"marks {B} `scratch", "--allow"),
        (rack(hardware=replace(RACK, disposable=False)), "driver", "needs a VM", "--vm"),
        (rack(hardware=Hardware(gds=True)), "check", "no drive or GPU", "--tgt=BDF"),
        (rack("gpu-runs", emulated=True), "check", "only with a stand-in", "--level=check"),
        (rack("soak", duration=20), "burn-in", "less than 3600 s", "--level=burn-in"),
    ],
)
def test_an_unmet_level_says_what_is_missing_and_what_to_run(host, level, gap, option):
    found = standing(host, level)
    assert not found.met and gap in found.missing[0] and option in found.command


def test_each_access_of_the_host_must_have_moved_data():
    host = rack("drive-data", replace(RACK, via=("stock",)), via="stock")
    assert "via stock only" in str(standing(host, "accept"))
    host.hardware |= Hardware(via=("snvme",))
    assert "not tested via snvme" in str(standing(host, "accept"))


def test_the_hosts_own_disk_is_read_and_need_not_be_written():
    host = rack(hardware=replace(RACK, scratch=(A,), busy=(B,)))
    assert str(standing(host, "accept")).endswith("1 in use and only read")


def test_a_failure_unmeets_only_the_levels_of_its_subject():
    assert met(rack("module-conforms", outcome="failed")) == ["check", "accept", "burn-in"]
    host = rack()
    host.results["lab.py::x", A] = Result("lab.py::x", A, "destructive", "failed")
    assert met(host) == ["driver"]


def test_corruption_is_not_cleared_by_passing_later():
    assert "accept" in met(rack("drive-data", attempts=(Attempt("failed"),)))
    assert met(rack("drive-data", attempts=(Attempt("failed", "", "data corruption"),))) == [
        "driver"
    ]


def test_only_a_level_that_was_asked_for_decides_the_verdict():
    host = rack()
    host.left_out["b.py::test_b", A] = ("drive-data",)
    assert host.verdict == "pass"
    assert replace(host, asked=("check",)).verdict == "pass"
    assert replace(host, asked=("check", "accept")).verdict == "incomplete"


def test_a_finding_alone_is_not_something_that_ran(run):
    begun = run.begin_host("a", [], False)
    begun.add(Result("doctor::iommu", None, "", "passed"))
    begun.add(Result("a.py::b", A, "safe", "skipped"))
    assert run.finish(html=False) == Run.open(run.folder).finish(html=False) == "incomplete"


@pytest.mark.parametrize(("serial", "expected"), [("S1", "pass"), ("S2", "incomplete")])
def test_a_level_survives_a_rerun_but_not_another_drive_in_the_slot(run, serial, expected):
    first = run.begin_host("rack", [], False)
    first.record.hardware, first.record.asked = RACK, ("accept",)
    first.describe({f"{A} serial": "S1"})
    for each in proofs():
        first.add(each)
    assert run.finish(html=False) == "pass"
    again = Run.open(run.folder)
    again.begin_host("rack", [], False).describe({f"{A} serial": serial})
    assert again.finish(html=False) == expected
    assert verdict(run.folder)["hosts"]["rack"]["levels"]["accept"]["met"] == (serial == "S1")


def test_a_met_level_says_what_it_could_not_judge():
    host = replace(rack(), inventory={"limits": {}})
    unread = Result("doctor::acs[gpu0]", A, "", "skipped", claims=("setup-sound",))
    host.results[unread.key] = unread
    assert str(standing(host, "accept")).endswith("1 of the doctor's checks unread, no limits set")


def test_a_level_met_on_a_failed_module_says_so():
    host = rack("module-conforms", outcome="failed")
    assert str(standing(host, "accept")).endswith("2 GPUs, on a module that failed")
    assert str(standing(host, "check")).endswith("2 GPUs")


def test_a_host_with_no_drive_to_soak_is_not_burnt_in():
    host = rack(hardware=Hardware(gpus=(0, 1), gds=True))
    assert met(host) == ["check", "accept"]
    assert "no device that this level's own claims" in standing(host, "burn-in").missing[0]


def test_a_met_level_says_that_gds_bounces():
    host = rack()
    host.environment = {"gpu 0 gds path": "direct: counted", "gpu 1 gds path": "bounced: counted"}
    assert str(standing(host, "accept")).endswith("2 GPUs, 1 with GDS not shown to be direct")
    assert str(standing(host, "check")).endswith("2 GPUs")


def test_a_run_in_only_some_of_the_entrys_gds_folders_does_not_accept():
    host = rack()
    host.inventory = {"gds_dir": ["/a", "/b"]}
    host.environment = {"gpu 1 gds folders left out": "/b"}
    assert standing(host, "accept").missing[0].endswith("path: not tested in /b")
    host.environment = {"gpu 1 gds folders left out": "none"}
    assert standing(host, "accept").met


def test_a_rehearsal_says_that_its_soak_was_short():
    host = replace(rack("soak", duration=20, emulated=True), virtual=True)
    assert str(standing(host, "burn-in")).endswith("soak under 3600 s")
    host = rack()
    skipped = Result("a.py::other", A, "destructive", "skipped", claims=("soak",))
    host.results[skipped.key] = skipped
    assert str(standing(host, "burn-in")).endswith("2 GPUs")


def test_a_narrow_terminal_cuts_no_reservation_and_no_id():
    host = rack("module-conforms", outcome="failed")
    names = [f"a.py::test_{n}_{'x' * 60}" for n in range(10)]
    for name in names:
        host.results[name, A] = Result(name, A, "safe", "failed", subject="module")
    lines = summary([host], 50)
    assert f"  level accept: {standing(host, 'accept')}" in lines
    assert {f"  {name}" for name in names} <= set(lines)


def test_a_gpus_failure_under_a_test_of_the_module_is_the_gpus():
    host = rack("module-alone", outcome="failed", blames=("gpu",))
    assert host.subjects == {"drive": "pass", "gpu": "fail", "module": "incomplete"}
    assert not met(host)
