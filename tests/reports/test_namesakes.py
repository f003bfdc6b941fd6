"""Two names that lead to one machine."""

import pytest

from tests.reports.runs import DRIVE, host, verdict
from tutti_qual.reports.run import Run

FACTS = {"machine": "n1", f"{DRIVE} serial": "S1", f"{DRIVE} model": "ACME"}


def examined(run, name, facts=(), entry=(), emulated=False):
    begun = host(run, name, "passed", emulated=emulated)
    begun.declare({"ssh": name, "tags": [name], **dict(entry)})
    begun.describe(FACTS | dict(facts))


def test_one_machine_does_not_pass_for_two_until_the_other_is_reached(run):
    examined(run, "n1")
    examined(run, "n2")
    assert run.finish(html=False) == "fail"
    assert "n[1-2] are one machine" in verdict(run.folder)["hosts"]["n2"]["tests"][-1]["reason"]
    again = Run.open(run.folder)
    examined(again, "n2", {"machine": "n2", f"{DRIVE} serial": "S2"})
    assert again.finish(html=False) == "pass"


@pytest.mark.parametrize(
    "other",
    [
        {"facts": {f"{DRIVE} serial": "S2"}},
        {"facts": {"machine": "n2"}},
        {"entry": {"module": {"dir": "/opt/tutti"}}},
        {"emulated": True},
    ],
    ids=["a cloned image", "a cloud's stock serial", "two set-ups of one machine", "a VM"],
)
def test_a_mere_likeness_is_no_fault(run, other):
    examined(run, "n1")
    examined(run, "n2", **other)
    assert run.finish(html=False) == "pass"
