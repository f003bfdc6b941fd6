"""What `make faults` counts as caught, and that its catalogue is whole."""

import csv
from collections import Counter

import pytest

from tests.faults import __main__ as command
from tests.faults.bench import Pair, Result, run_pairs
from tests.faults.catalogue import FAULTS, Fault
from tests.faults.profiles import members, switches
from tests.kernel.cycles import leaked
from tutti_qual.reports.defects import catalogue

A, B = Fault("a", ("one",)), Fault("b", ("one", "two"))


def verdicts(*boots):
    """Of three pairs, given each guest's outcomes in turn."""
    guests = iter(boots)
    pairs = [Pair(A, "one"), Pair(B, "one"), Pair(B, "two")]
    done = list(run_pairs(pairs, lambda _: (Result(x) for x in next(guests).split())))
    assert next(guests, None) is None
    return [pair.verdict for pair in done]


def test_only_a_pass_followed_by_a_failure_is_a_catch():
    assert verdicts("passed failed  passed passed  skipped failed") == [
        "caught",
        "missed",
        "skipped without the fault",
    ]


@pytest.mark.parametrize(
    ("reason", "verdict"),
    [("dstrd against CAP.DSTRD: expected 0, saw 1", "caught"), ("the guest hung", "misnamed")],
)
def test_a_known_defect_is_caught_only_under_its_name(reason, verdict):
    fault = next(fault for fault in FAULTS if fault.name == "dstrd-as-stride")
    pair = Pair(fault, fault.tests[0], Result("passed"), Result("failed", reason))
    assert pair.verdict == verdict


@pytest.mark.parametrize(
    ("second", "verdict"), [("CAP.DSTRD: expected", "caught"), ("", "misnamed")]
)
def test_a_crash_that_an_earlier_fault_may_have_caused_is_tried_in_a_fresh_guest(second, verdict):
    fault = next(fault for fault in FAULTS if fault.name == "dstrd-as-stride")
    ok, named = Result("passed"), f"dstrd against {second} 0, saw 1"
    guests = iter(
        [[ok, Result("failed"), ok, Result("failed", "hung")], [ok, Result("failed", named)]]
    )
    done = run_pairs(
        [Pair(A, "one"), Pair(fault, fault.tests[0])], lambda _: (x for x in next(guests))
    )
    assert [pair.verdict for pair in done] == ["caught", verdict]


@pytest.mark.parametrize(
    ("reason", "verdict"), [("rung 2: the IOMMU", "caught"), ("rung 3: the IOMMU", "misnamed")]
)
def test_a_fault_with_a_cause_is_caught_only_with_that_cause(reason, verdict):
    fault = Fault("a", ("one",), says=("rung 2", "IOMMU"))
    assert Pair(fault, "one", Result("passed"), Result("failed", reason)).verdict == verdict


def test_a_test_that_always_fails_catches_nothing():
    found = verdicts("failed failed", "passed not_run", "passed skipped")
    assert found == ["failed without the fault", "not_run with the fault", "skipped with the fault"]


def test_a_control_spoilt_by_the_last_fault_gets_a_fresh_guest():
    assert verdicts("passed failed  failed", "passed failed  passed failed") == ["caught"] * 3


def test_a_crash_hides_no_later_fault():
    assert verdicts("passed failed", "passed failed  passed failed") == ["caught"] * 3


def test_guests_that_say_nothing_end_the_run():
    assert verdicts("", "", "") == ["not_run without the fault"] * 3


def seeded_outcomes(monkeypatch, outcome):
    def run_all(pairs, *_):
        return [Pair(p.fault, p.test, Result("passed"), Result(outcome(p))) for p in pairs]

    monkeypatch.setattr(command, "FAULTS", [A, B])
    monkeypatch.setattr(command, "run_all", run_all)


def test_one_missed_test_lets_a_fault_escape(monkeypatch, capsys):
    seeded_outcomes(monkeypatch, lambda pair: "passed" if pair.test == "two" else "failed")
    assert command.main([]) == 1
    assert capsys.readouterr().out.splitlines() == [
        "ESCAPED b",
        "        missed: ",
        "caught 1 of 2",
    ]
    assert command.main(["a"]) == 0


def test_the_matrix_shows_a_chance_catch_and_does_not_count_it(monkeypatch, tmp_path):
    seeded_outcomes(monkeypatch, lambda pair: "failed" if pair.test == "other" else "passed")
    monkeypatch.setattr(command, "suite_tests", lambda *_: ["one", "other"])
    assert command.main(["a", f"--matrix={tmp_path}/matrix.csv"]) == 1
    rows = list(csv.reader((tmp_path / "matrix.csv").read_text().splitlines()))
    assert rows == [["test", "a"], ["one", "missed"], ["other", "caught"]]


def test_an_unknown_fault_is_a_usage_error(capsys):
    with pytest.raises(SystemExit):
        command.main(["gremlins"])
    assert "no fault gremlins" in capsys.readouterr().err


def test_the_catalogue_and_the_module_name_the_same_faults():
    caught = [fault.name for fault in FAULTS if fault.in_module]
    assert len(set(caught)) == len(caught) >= 30
    harmless = members("tutti-accidents") | members("cured")
    assert (harmless & set(caught), harmless | set(caught)) == (set(), switches())


def test_every_known_defect_has_a_seeded_fault():
    known = {defect.name for defect in catalogue()}
    assert known - {fault.name for fault in FAULTS} == set()
    mended_upstream = {"vaddr-mask", "cap-after-msix"}
    in_later_calls = {name for name in known if name.startswith("admin-ioctl-")}
    assert members("tutti-defects") == known - mended_upstream - in_later_calls


def test_every_expected_test_is_in_the_suites():
    expected = {test for fault in FAULTS for test in fault.tests}
    assert expected - set(command.suite_tests("safe or destructive")) == set()


def test_the_leak_run_tells_an_object_a_cycle_from_drift():
    before = Counter({"steady": 5000, "drifting": 100})
    after = Counter({"steady": 4000, "drifting": 160, "leaking": 1000})
    assert leaked(before, after, 1000) == {"leaking": 1000}
