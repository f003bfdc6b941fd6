"""One run over a sound drive with OCP's log, and one that warns and then leaves the bus."""

import json
from pathlib import Path

import pytest

from tests.health.test_archive import contents
from tests.runs import qualify, write
from tutti_qual.paths import SUITES_DIR

SOUND, AILING = "0000:00:04.0", "0000:00:05.0"
LAB = "hosts: {vm: {via: [snvme, stock], vm: {drives: [{ocp: true}, {critical_warning: 4}]}}}"

pytestmark = pytest.mark.timeout(3600)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("health")
    write(folder, "lab.yaml", LAB)
    tests = SUITES_DIR / "safe/test_health.py", Path(__file__).with_name("ailing.py")
    return qualify(folder, "--inventory=lab.yaml", "--vm", "-n1", *tests)


def test_the_sound_drive_passes_and_reads_as_nvme_cli_does_through_both_accesses(finished):
    outcomes = finished.outcomes("vm", SOUND)
    assert set(outcomes.values()) == {"passed"}
    assert {f"test_ocps_count_follows_writes{x}" for x in ("", "[stock]")} <= outcomes.keys()


def test_only_the_drive_that_has_ocps_log_has_its_figures(finished):
    host = finished.host("vm")
    assert {x["target"] for x in host["measurements"] if x["name"][:4] == "ocp."} == {SOUND}
    assert "c0h" in host["environment"][f"{AILING} does not report"]


def test_heat_is_followed_through_both_accesses(finished):
    peaks = [x["value"] for x in finished.host("vm")["measurements"] if x["name"] == "heat.peak"]
    assert peaks == [50, 50]


def test_the_ailing_drive_alone_has_an_archive_that_says_what_could_not_be_read(finished):
    archives = finished.host("vm")["archives"]
    assert list(archives) == [AILING]
    files = contents(finished.folder / archives[AILING])
    assert json.loads(files["failure/log-02h-smart.json"])["critical_warning"] == 4
    assert files["failure/pcie-config-0000-00-05.0.bin"].startswith(b"\x36\x1b")
    assert f"pci function {AILING}".encode() in files["after/kernel.log"]
    assert b"no log-02h-smart: the drive cannot be asked: it is not on" in files["README.txt"]
    assert b"reliability is degraded" in files["failures.txt"]
    assert b"own words" not in b"".join(files.values())
