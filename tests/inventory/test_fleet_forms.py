import argparse
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.inventory.test_properties import repeatable
from tutti_native.errors import SetupError
from tutti_qual.inventory.hosts import add_host_options, choose_hosts
from tutti_qual.inventory.loader import InventoryError
from tutti_qual.inventory.model import Expect
from tutti_qual.inventory.normalise import normalise
from tutti_qual.inventory.ranges import expand, fold

DELIVERY = """\
version: 1
hosts:
  gpu-n[01-40]:
    ssh: qual@{name}.example
    tags: [rack2]
    via: [snvme]
    gds_dir: /mnt/{name}
    expect: {drives: 4, drive_model: ACME 7450, drive_firmware: 0123, gpus: 8}
    vars: {bmc: "{name}-bmc", pdu: {ports: [01, 2]}}
  spare:
    ssh: {name}
    tags: rack2, spare
    via: Snvme
    expect: {drive_model: {ACME 7450: 4, Boot: 1}, kernel: [6.10, 6.8.0]}
"""


def test_a_range_stands_for_each_of_its_hosts(load):
    hosts = load(DELIVERY).hosts
    assert list(hosts) == [f"gpu-n{n:02}" for n in range(1, 41)] + ["spare"]
    host = hosts["gpu-n07"]
    assert (host.name, host.ssh) == ("gpu-n07", "qual@gpu-n07.example")
    assert (host.tags, host.via, str(host.gds_dir)) == (("rack2",), ("snvme",), "/mnt/gpu-n07")
    assert host.vars == {"bmc": "gpu-n07-bmc", "pdu": {"ports": ("01", "2")}}
    assert host.expect == Expect(4, "ACME 7450", "0123", 8)


def test_lists_may_be_written_without_brackets_and_a_bare_name_needs_no_quotes(load):
    spare = load(DELIVERY).hosts["spare"]
    assert (spare.ssh, spare.tags, spare.via) == ("spare", ("rack2", "spare"), ("snvme",))
    assert spare.expect == Expect(drive_model={"ACME 7450": 4, "Boot": 1}, kernel=("6.10", "6.8.0"))


def test_the_normalised_form_loads_as_itself(load):
    inventory = load(DELIVERY)
    assert load(json.dumps(normalise(inventory))) == inventory


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("n[8-11]", "n8 n9 n10 n11"),
        ("n[098-100]", "n098 n099 n100"),
        ("r[1-2]n[1, 3-4].lab", "r1n1.lab r1n3.lab r1n4.lab r2n1.lab r2n3.lab r2n4.lab"),
        ("n[01:02]", "n01 n02"),
        ("n[01\u201302]", "n01 n02"),
    ],
)
def test_a_range_expands_in_order(text, names):
    assert expand(text) == names.split()


@repeatable
@given(st.sets(st.text("019n", min_size=1, max_size=3), max_size=40))
def test_folded_names_expand_to_themselves(names):
    assert sorted(name for text in fold(names) for name in expand(text)) == sorted(names)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ("n[1-10001]:", "more than 10,000 hosts"),
        ("n[0-999999999999999999]:", "more than 10,000 hosts"),
        ("r[1-101]n[1-100]:", "more than 10,000 hosts"),
        ("\n  ".join(f"r{n}n[1-10000]:" for n in range(11)), "ranges expand to more than"),
        ("n[40-01]:", "runs backwards"),
        ("n[1-040]:", "pads its ends differently"),
        ("n[a-c]:", "take numbers"),
        ("n[]:", "take numbers"),
        ("n[1-3:", "do not pair up"),
        ("../n[1-3]:", "cannot be a host name"),
        ("n[1-3]:\n  n2:", "3: duplicate host 'n2', first given on line 2"),
        ("n[1-3,3]:", "duplicate host 'n3'"),
        ("n[1-3]: {ssh: qual@n1}", "would be the one machine qual@n1"),
        ("n[1-3]:\n    ssh: {name}.example", "Put quotes around"),
        ("n:\n    ssh: qual@{host}", "not an ssh destination"),
        ("n: {tags: [rack 2]}", "cannot be a tag"),
        ("n: {via: [snvm]}", "Did you mean 'snvme'"),
        ("n: {expect: {drive: 4}}", "Did you mean 'drives'"),
        ("n: {expect: {drives: }}", "drives has no value"),
        ("n: {expect: {drive_model: []}}", "takes a single value"),
        ("n: {expect: {drives: 4, drive_model: {A: 4, B: 1}}}", "adds up to 5"),
    ],
)
def test_a_slip_is_refused(load, entries, message):
    with pytest.raises(InventoryError, match=message):
        load(f"hosts:\n  {entries}\n")


@pytest.fixture
def choose(tmp_path):
    (tmp_path / "lab.yaml").write_text(DELIVERY)
    parser = argparse.ArgumentParser()
    add_host_options(parser.add_argument)

    def names(*words):
        given = parser.parse_args(
            [f"--inventory={tmp_path}/lab.yaml", *map("--host={}".format, words)]
        )
        return ",".join(fold(host.name for host in choose_hosts(given, built_in_vm=False)))

    return names


def test_hosts_are_chosen_by_tag_range_or_name(choose):
    assert choose("tag:rack2") == "gpu-n[01-40],spare"
    assert choose("gpu-n[03-05,09]", "tag:spare", "gpu-n04") == "gpu-n[03-05,09],spare"
    assert choose("gpu-n[01,03],spare") == "gpu-n[01,03],spare"


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("tag:rack", "Its tags: rack2, spare"),
        ("gpu-n[39-42]", r"no host 'gpu-n\[41-42\]'"),
        ("gpu-n[1-99999]", "more than 10,000"),
        ("", "no host ''"),
    ],
)
def test_a_choice_that_misses_a_host_is_refused(choose, word, message):
    with pytest.raises(SetupError, match=message):
        choose("spare", word)
