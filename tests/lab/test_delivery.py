"""From a list of names to a verdict, over a real sshd. Each host sees a made-up /sys."""

import json
import subprocess
import sys
import venv

import pytest

from tests.inventory.fake_machine import FakeMachine
from tests.runs import qualify, resume, write
from tutti_qual.inventory.loader import load_inventory
from tutti_qual.inventory.model import Expect

MADE_UP = """
    import os, pathlib
    from tutti_qual.host.machine import Machine
    root = os.environ["XDG_CACHE_HOME"].removesuffix("cache") + "machine"
    Machine.__init__.__defaults__ = (pathlib.Path(root),)
"""
DRIVES = ["ffff:01:00.0", "ffff:02:00.0"]


def add_hosts(sshd, names, down=()):
    """They share one Python and one installed suite."""
    python = sshd.folder / "python"
    venv.create(python, symlinks=True)
    (packages,) = python.glob("lib/*/site-packages")
    write(packages, "made_up.py", MADE_UP)
    write(packages, "a.pth", "import os; os.getenv('PYTHONPATH') and __import__('made_up')")
    write(python / "bin", "id", "#!/bin/sh\necho 0").chmod(0o755)  # so no sudo is needed
    (sshd.folder / "cache").mkdir()
    for name in names:
        sshd.add_host(name, f"{python}/bin:/usr/bin:/bin", up=name not in down)
        sshd.cache_of(name).symlink_to(sshd.folder / "cache")


def build(sshd, name, drives=2, firmware="E2MU200"):
    machine = FakeMachine(sshd.folder / f"{name}-machine")
    machine.write("sys/class/dmi/id/product_name", "ACME R1")
    for number, drive in enumerate(DRIVES[:drives]):
        machine.drive(chain := f"pciffff:00/ffff:00:0{number}.0/{drive}")
        machine.set(f"{chain}/nvme/nvme0", serial=f"{name}-{number}", firmware_rev=firmware)
    for number in (5, 6):
        machine.gpu(f"pciffff:00/ffff:00:0{number}.0/ffff:0{number}:00.0")


@pytest.fixture(scope="module")
def tool(sshd):
    add_hosts(sshd, [f"n{number}" for number in range(1, 6)], down=["n5"])
    for name, oddity in (("n1", {}), ("n2", {}), ("n3", {"drives": 1}), ("n4", {"firmware": "X"})):
        build(sshd, name, **oddity)

    def run(*words):
        argv = [sys.executable, "-m", "tutti_qual", *words, f"--ssh-config={sshd.config}"]
        done = subprocess.run(argv, cwd=sshd.folder, capture_output=True, text=True, timeout=900)
        print(done.stdout, done.stderr)
        return done

    draft = run("discover", "n[1-5]")
    (sshd.folder / "lab.yaml").write_text(draft.stdout)
    assert draft.returncode == 1 and "n5: cannot log in" in draft.stderr
    assert "n3: expected 2 drives" in draft.stderr and "n4: expected drive firmware" in draft.stderr
    return run


def test_the_draft_is_one_entry_that_expects_what_most_hosts_have(tool, sshd):
    text = (sshd.folder / "lab.yaml").read_text()
    hosts = load_inventory(sshd.folder / "lab.yaml").hosts
    assert {(x.name == x.ssh, x.targets, x.expect) for x in hosts.values()} == {
        (True, (), Expect(2, "PM9A3", "E2MU200", 2, "PCI 10de:0001"))
    }
    assert len(hosts) == 5 and len(text.splitlines()) <= 15 and "scratch" not in text
    assert "# NOT AS EXPECTED: n[3-4]\n" in text and "# NOT SEEN: n5\n" in text


def test_a_draft_with_drives_marks_none_scratch(tool, sshd, tmp_path):
    draft = tool("discover", "--drives", "--inventory=lab.yaml", "--host=n[1-2]")
    hosts = load_inventory(write(tmp_path, "lab.yaml", draft.stdout)).hosts
    assert {str(x.bdf): x.scratch for x in hosts["n2"].targets} == dict.fromkeys(DRIVES, False)


def test_the_doctor_gives_each_finding_once_with_its_hosts(tool):
    done = tool("doctor", "--inventory=lab.yaml", "--host=all")
    assert done.returncode == 1 and "n5: cannot log in" in done.stderr
    assert done.stdout.count("expected 2 drives, and found 1") == 1
    assert "on: n3\n" in done.stdout and "on: n[1-4]\n" in done.stdout


def test_like_hosts_share_one_table_of_distances(tool):
    done = tool("topology", "--inventory=lab.yaml", "--host=n[1-4]")
    titles = [line for line in done.stdout.splitlines() if line.endswith(":")]
    assert (done.returncode, titles) == (0, ["n[1-2,4]:", "n3:"])
    done = tool("topology", "--json", "--inventory=lab.yaml", "--host=n[3,5]")
    hosts = json.loads(done.stdout)["hosts"]
    assert len(hosts["n3"]["distances"]) == 2 and "cannot log in" in hosts["n5"]["error"]


def test_recover_takes_no_address_for_many_hosts_and_fails_for_a_silent_one(tool):
    done = tool("recover", DRIVES[0], "--inventory=lab.yaml", "--host=n[1-2]")
    assert done.returncode == 2 and "another drive on each host" in done.stderr
    done = tool("recover", "--recorded", "--inventory=lab.yaml", "--host=n[1-2,5]")
    assert done.returncode == 2 and "n5: cannot log in" in done.stderr
    assert "n[1-2]: " in done.stdout + done.stderr


def test_check_covers_the_devices_that_it_finds_and_fails_the_short_host(tool, sshd):
    words = ["--level=check", "--inventory=lab.yaml", "--host=all", f"--ssh-config={sshd.config}"]
    run = qualify(sshd.folder, *words, "-k", "examined_the_host")
    places = {(x["id"][-6:], x["target"]) for x in run.host("n1")["tests"] if ".py" in x["id"]}
    assert places == {("[gpu0]", None), ("[gpu1]", None), *(("_drive", x) for x in DRIVES)}
    assert [run.outcomes(name)["expect[gpu0]"] for name in ("n1", "n3")] == ["passed", "failed"]
    assert run.host("n3")["subjects"]["setup"] == "fail"
    assert "n3: doctor::expect: drives problem: expected 2 drives, and found 1" in run.output
    assert "n5: cannot log in" in run.output and "starting" not in run.output

    config = sshd.config.read_text()
    sshd.config.write_text("")
    (sshd.folder / "n5").unlink()
    sshd.add_host("n5", f"{sshd.folder}/python/bin:/usr/bin:/bin")
    sshd.config.write_text(sshd.config.read_text() + config)
    build(sshd, "n5")
    again = resume(sshd.folder)
    keys = [{(x["id"], x["target"]) for x in again.host(name)["tests"]} for name in ("n1", "n5")]
    assert keys[0] == keys[1] and not again.host("n5")["cause"]
