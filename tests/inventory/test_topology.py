import json
import shutil

import pytest

from tests.inventory.fake_machine import DRIVE, GPU, GPU_PORT, SWITCH
from tutti_qual.cli import main
from tutti_qual.commands import topology
from tutti_qual.host.machine import Machine
from tutti_qual.host.topology import survey


@pytest.fixture
def command(fake, monkeypatch, capsys):
    monkeypatch.setattr(topology, "Machine", lambda: Machine(fake.root))
    return lambda *words: (main(["topology", *words]), *capsys.readouterr())


@pytest.mark.parametrize(
    ("chain", "node", "distance"),
    [
        (DRIVE, 0, "same switch"),
        (f"{SWITCH}/0000:02:02.0/0000:05:00.0/0000:06:00.0/0000:07:00.0", 0, "same switch"),
        ("pci0000:00/0000:00:02.0/0000:09:00.0", 0, "same root complex"),
        ("pci0000:00/0000:00:04.0", -1, "same root complex"),
        ("pci0000:00/0000:00:05.5/pci10000:00/10000:00:01.0/10000:01:00.0", 0, "same root complex"),
        ("pci0000:40/0000:40:01.0/0000:41:00.0", 0, "same NUMA node"),
        ("pci0001:00/0001:00:01.0/0001:01:00.0/0001:02:00.0/0001:03:00.0", 1, "remote"),
        ("pci0000:80/0000:80:01.0/0000:81:00.0", -1, "unknown"),
    ],
)
def test_the_distance_follows_the_ancestor_chains(fake, chain, node, distance):
    fake.gpu(GPU)
    fake.drive(chain, node)
    assert [pair["distance"] for pair in survey(fake.fabric())["distances"]] == [distance]


def test_sibling_root_ports_are_not_a_switch(fake):
    fake.gpu("pci0000:00/0000:00:01.0/0000:01:00.0")
    fake.drive("pci0000:00/0000:00:02.0/0000:02:00.0")
    assert survey(fake.fabric())["distances"][0]["distance"] == "same root complex"


def test_a_machine_with_one_node_has_nothing_remote(fake):
    fake.write("sys/devices/system/node/online", "0")
    fake.gpu(GPU, -1)
    fake.drive("pci0000:80/0000:80:01.0/0000:81:00.0", -1)
    assert survey(fake.fabric())["distances"][0]["distance"] == "same NUMA node"


def test_a_drive_behind_vmd_takes_the_node_of_its_controller(fake):
    fake.gpu(GPU)
    fake.function("pci0000:80/0000:80:05.5", 0x8086, 0x010400, 1)
    fake.drive("pci0000:80/0000:80:05.5/pci10000:00/10000:00:01.0/10000:01:00.0", -1)
    assert survey(fake.fabric())["distances"][0]["distance"] == "remote"


def test_gpus_of_all_four_vendors_are_found_and_their_other_functions_are_not(fake):
    kinds = [(0x10DE, 0x030200), (0x1002, 0x120000), (0x1ED5, 0x030000), (0x9999, 0x038000)]
    others = [(0x10DE, 0x040300), (0x10DE, 0x068000), (0x1A03, 0x030000)]
    for slot, (vendor, kind) in enumerate([*kinds, kinds[0], *others]):
        fake.function(f"pci0000:00/0000:00:{slot:02x}.0", vendor, kind)
    assert [(gpu["vendor"], gpu["index"]) for gpu in survey(fake.fabric())["gpus"]] == [
        ("NVIDIA", 0),
        ("AMD", 0),
        ("Moore Threads", 0),
        ("MetaX", 0),
        ("NVIDIA", 1),
    ]


def test_the_table_has_a_row_for_a_drive_and_a_column_for_a_gpu(fake, command):
    fake.drive(DRIVE)
    fake.gpu(GPU)
    fake.function("pci0000:80/0000:80:01.0", 0x1AF4, 0x050000, 1, device=0x1110)
    assert command() == (
        0,
        "                              NVIDIA GPU 0         stand-in GPU 0 (emulated)\n"
        "drive         serial    node  0000:04:00.0 node 0  0000:80:01.0 node 1\n"
        "0000:03:00.0  S64H0001  0     same switch          remote\n",
        "",
    )


def test_the_json_names_the_bridges_on_the_way(fake, command):
    fake.drive(DRIVE)
    fake.gpu(GPU)
    (pair,) = json.loads(command("--json")[1])["distances"]
    assert pair["bridges"] == ["0000:02:00.0", "0000:01:00.0", GPU_PORT[-12:]]
    assert pair["emulated"] is False


def test_no_gpu_is_not_a_success(fake, command):
    fake.drive(DRIVE)
    status, out, err = command()
    assert (status, "0000:03:00.0" in out, "no GPU" in err) == (1, True, True)


def test_an_unreadable_sysfs_is_not_an_empty_machine(fake, command):
    shutil.rmtree(fake.root / "sys")
    status, _, err = command()
    assert (status, "cannot read" in err) == (2, True)
