"""topology, doctor and discover on a QEMU machine with a switch and two NUMA nodes."""

import json
import sys
from pathlib import Path

import pytest

from tutti_native.process import run
from tutti_qual.inventory.loader import load_inventory

pytestmark = pytest.mark.timeout(1500)

# One boot and one Python start serve every test.
IN_THE_GUEST = """
import contextlib, io, json, os, pathlib, shutil, subprocess
from tutti_qual.cli import main
from tutti_qual.toolchain.module_build import build_module, build_standin
from tutti_qual.host.doctor.gpu import find_export
from tutti_qual.host.machine import Machine

def output(*words):
    with contextlib.redirect_stdout(io.StringIO()) as text:
        main(words)
    return text.getvalue()

subprocess.run("mkfs.ext4 -q /dev/nvme0n1 && mount /dev/nvme0n1 /mnt", shell=True, check=True)
kallsyms = pathlib.Path("/proc/kallsyms").read_bytes()
headers = pathlib.Path("/lib/modules", os.uname().release, "build")
built = build_module(headers)
with open("/dev/snvm_control"):
    doctor = json.loads(output("doctor", "--json", f"--module-dir={built}"))
os.mkdir("/run/other")
shutil.copy(build_standin(headers), "/run/other/snvme.ko")
print(json.dumps({
    "topology": json.loads(output("topology", "--json")),
    "doctor": doctor,
    "stale": output("doctor", "--module-dir=/run/other"),
    "discover": output("discover"),
    "mounted": pathlib.Path("/sys/class/nvme/nvme0/serial").read_text().strip(),
    "gpl": {name: find_export(Machine(), kallsyms, name).is_gpl
            for name in ("nvme_reset_ctrl", "p9_client_create")},
}))
"""


@pytest.fixture(scope="module")
def guest():
    command = [sys.executable, "-m", "tutti_qual", "vm"]
    command += [f"--inventory={Path(__file__).with_name('fabric.yaml')}"]
    return json.loads(
        run([*command, "--", sys.executable, "-c", IN_THE_GUEST], timeout=1400).stdout
    )


def findings(guest, check):
    return {f["subject"]: f for f in guest["doctor"]["findings"] if f["check"] == check}


def test_topology_tells_the_four_distances_apart(guest):
    pairs = guest["topology"]["distances"]
    distances = ["same switch", "same root complex", "same NUMA node", "remote"]
    assert [pair["distance"] for pair in pairs] == distances
    assert all(pair["emulated"] for pair in pairs)


def test_doctor_asks_each_drive_for_its_grant(guest):
    few_queues, few_vectors, *_ = findings(guest, "queue cap").values()
    assert (few_queues["status"], few_vectors["status"]) == ("warning", "ok")
    assert "grants 31" in few_queues["text"] and "CAP=16" in few_queues["cure"]
    assert "grants 64" in few_vectors["text"]


def test_doctor_sees_the_translating_iommu(guest):
    assert [f["status"] for f in findings(guest, "IOMMU").values()] == ["problem"] * 5


def test_doctor_reads_acs_from_the_root_ports(guest):
    assert {f["status"] for f in findings(guest, "ACS").values()} == {"warning"}


def test_doctor_finds_the_loaded_module_and_its_holder(guest):
    assert {f["status"] for f in findings(guest, "module loaded").values()} == {"ok"}
    assert "holds /dev/snvm_control" in findings(guest, "module holders")[""]["text"]


def test_doctor_tells_the_loaded_build_from_another(guest):
    assert findings(guest, "vermagic")["snvme.ko"]["status"] == "ok"
    assert findings(guest, "module current")["snvme"]["status"] == "ok"
    assert "problem  module current snvme" in guest["stale"]


def test_doctor_tells_gpl_exports_from_plain_ones(guest):
    assert guest["gpl"] == {"nvme_reset_ctrl": True, "p9_client_create": False}
    assert findings(guest, "peer memory")["stand-in (emulated)"]["status"] == "ok"


def test_discover_notes_the_mounted_drive_and_marks_none_scratch(guest, tmp_path):
    (tmp_path / "lab.yaml").write_text(guest["discover"])
    (host,) = load_inventory(tmp_path / "lab.yaml").hosts.values()
    assert [(t.serial, t.scratch) for t in host.targets] == [
        (f"TQVM000{n}", False) for n in range(1, 5)
    ]
    entries = guest["discover"].split("scratch: false")
    (in_use,) = [entry for entry in entries if "IN USE" in entry]
    assert "is mounted at /mnt" in in_use and guest["mounted"] in in_use
