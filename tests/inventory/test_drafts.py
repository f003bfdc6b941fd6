"""Bare ssh destinations, and the draft of many hosts."""

import pytest

from tutti_native.errors import SetupError
from tutti_native.pci import Bdf
from tutti_qual.host.doctor.expect import bill_of_materials
from tutti_qual.host.doctor.finding import Scope, Status
from tutti_qual.host.fleet_draft import Sketch, compact, in_full, oddities
from tutti_qual.host.machine import Machine
from tutti_qual.host.makeup import Makeup, Part
from tutti_qual.inventory.destinations import hosts_at
from tutti_qual.inventory.model import Expect, Host, Target


def sketch(*models, product="ACME R1", firmware="0123"):
    drives = tuple(Part(f"0000:0{n}:00.0", model, firmware) for n, model in enumerate(models))
    return Sketch(product, Makeup("6.8", drives=drives), ["    targets: []"])


@pytest.mark.parametrize(
    ("words", "names"),
    [
        (["qual@n[08-09].example", "db"], "n08 n09 db"),
        (["a,b\r\nc\n", "a"], "a b c"),
        (["n1.east", "n1.west"], "n1.east n1.west"),
        (["root@10.0.0.[1-2]"], "10.0.0.1 10.0.0.2"),
        (["ssh://gate:220[1-2]", "ssh://[fd00::1]:22"], "gate-2201 gate-2202 fd00-1"),
    ],
)
@pytest.mark.parametrize("draft", [compact, in_full])
def test_a_draft_reaches_each_host_as_it_was_given(load, draft, words, names):
    hosts = hosts_at(words)
    assert [host.name for host in hosts] == names.split()
    drafted = load(draft(hosts, {host.name: sketch("A") for host in hosts})).hosts
    assert {x.name: x.ssh for x in drafted.values()} == {x.name: x.ssh for x in hosts}


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("-oPort=1", "not an ssh destination"),
        ("n[1-10001]", "more than 10,000"),
        ("root@a qual@a", "Give each machine once"),
        (" ", "no host is named"),
    ],
)
def test_what_names_no_host_is_refused(word, message):
    with pytest.raises(SetupError, match=message):
        hosts_at([word])


def test_each_product_expects_what_most_of_its_hosts_have(load):
    odd = 'B: "x" # y'
    found = {f"n{n}": sketch("A", "A", odd) for n in (2, 3)}
    found |= {"n1": sketch("A", odd), "s1": sketch("C", product="ACME S\n  evil:")}
    text = compact(hosts_at(["n[1-4]", "s1"]), found)
    hosts = load(text).hosts
    assert set(hosts) == {"n1", "n2", "n3", "n4", "s1"}
    assert hosts["n1"].expect == hosts["n4"].expect == Expect(3, {"A": 2, odd: 1}, "0123", 0)
    assert hosts["s1"].expect == Expect(1, "C", "0123", 0)
    assert "# NOT AS EXPECTED: n1\n" in text and "# NOT SEEN: n4\n" in text
    assert "expected 3 drives, and found 2" in oddities(hosts_at(["n[1-4]"]), found)["n1"]


@pytest.mark.parametrize("draft", [compact, in_full])
def test_a_draft_of_an_inventory_keeps_its_settings_and_no_scratch_drive(load, draft):
    scratch = (Target(Bdf(0, 1, 0, 0), "S1", scratch=True),)
    host = Host("a", "qual@a", targets=scratch, tags=("rack2",), expect=Expect(4))
    drafted = load(draft([host], {"a": sketch("A")})).hosts["a"]
    assert drafted == Host("a", "qual@a", tags=("rack2",), expect=Expect(4))


def test_a_bill_of_materials_that_cannot_be_checked_is_a_problem(tmp_path):
    scope = Scope(Host("a", expect=Expect(gpus=8)), None, Machine(tmp_path))
    assert [each.status for each in bill_of_materials(scope)] == [Status.PROBLEM]
