"""Runs through the stock driver: alone under lockdown, and beside snvme to place the blame."""

import pytest

from tests.runs import qualify, write
from tutti_qual.paths import SUITES_DIR
from tutti_qual.toolchain.module_build import build_module
from tutti_qual.vm.kernels import find_kernel

SOUND, LOSSY = "0000:00:04.0", "0000:00:05.0"
LAB = "hosts: {vm: {via: [stock, snvme], vm: {drives: [{}, {fault: lost-writes}]}}}"

pytestmark = pytest.mark.timeout(3600)


def test_a_locked_down_host_is_accepted_with_no_module(tmp_path):
    profiles = SUITES_DIR.parent / "inventory/profiles.yaml"
    done = qualify(tmp_path, f"--inventory={profiles}", "--host=locked-down", "--level=accept")
    host = done.host("locked-down")
    assert done.status == 0 and "via stock only" in host["levels"]["accept"]["covers"]
    assert "module" not in host["environment"] and "module" not in host["subjects"]
    assert host["environment"][f"{SOUND} stock engine"] == "io_uring, pass-through"


@pytest.mark.parametrize(
    ("drive", "fault", "culprit", "subjects"),
    [
        (LOSSY, "none", "drive", {"drive": "fail"}),
        (SOUND, "disk-write-misplaced", "module", {"drive": "pass", "module": "fail"}),
    ],
)
def test_the_culprit_is_named(tmp_path, drive, fault, culprit, subjects):
    built = build_module(find_kernel(None).headers, faults=True)
    done = qualify(
        tmp_path,
        f"--inventory={write(tmp_path, 'lab.yaml', LAB)}",
        *("--host=vm", f"--tgt={drive}", f"--module-dir={built}", f"--module-param=fault={fault}"),
        *("-k", "test_one_prp and depth1024 or recheck"),
    )
    (sides,) = done.host("vm")["accesses"]
    assert (done.status, sides["wrong"], done.host("vm")["subjects"]) == (1, culprit, subjects)
    assert sides["tests"][0][1:] == ["failed" if culprit == "drive" else "passed", "failed"]
    assert (drive in done.host("vm")["archives"]) == (culprit == "drive")
    assert f"{drive}: {sides['conclusion']}" in done.output
