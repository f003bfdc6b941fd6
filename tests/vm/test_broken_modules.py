"""Ordinary runs on a module whose defect would otherwise hide every other result."""

import pytest

from tests.runs import qualify
from tutti_native.process import which
from tutti_qual.paths import SUITES_DIR
from tutti_qual.toolchain.module_build import build_module
from tutti_qual.vm.kernels import find_kernel
from tutti_qual.vm.qemu import find_qemu

ONE_PRP = "destructive/ladder/test_smoke_io.py::test_one_prp[depth64]"
REMOVES = "test_remove_after_unmap_and_close_deletes_the_node"

pytestmark = pytest.mark.timeout(3600)


def qualify_with(fault, folder, *tests):
    built = build_module(find_kernel(None).headers, faults=True)
    options = ["--vm", "--tgt=00:05.0", f"--module-dir={built}", f"--module-param=fault={fault}"]
    return qualify(folder, *options, *(SUITES_DIR / test for test in tests))


def test_a_crash_on_removal_fails_only_the_test_of_that(tmp_path):
    crashes = "test_removing_a_node_that_was_opened_is_clean"
    finished = qualify_with(
        "remove-uses-freed-node",
        tmp_path,
        f"safe/ladder/test_smoke.py::{REMOVES}",
        ONE_PRP,
        f"destructive/conformance/test_node_lifetime.py::{crashes}",
    )
    passed = dict.fromkeys((REMOVES, "test_one_prp[depth64]"), "passed")
    assert finished.outcomes("vm") == {**passed, crashes: "failed"}
    assert finished.tests("vm")[crashes]["category"] == "kernel defect"
    assert finished.status == 1


@pytest.fixture
def older_qemu(monkeypatch):
    monkeypatch.setenv("TUTTI_QUAL_QEMU", str(which("qemu-system-x86_64") or ""))
    qemu = find_qemu.__wrapped__()
    if qemu.can_hide_shadow_doorbells or not qemu.offers_shadow_doorbells:
        pytest.skip(f"the system's QEMU {qemu.version} does not force shadow doorbells on a drive")


@pytest.mark.usefixtures("older_qemu")
def test_a_qemu_that_cannot_hide_shadow_doorbells_is_named_and_the_rest_runs(tmp_path):
    dstrd = "test_dstrd_is_the_field_of_cap"
    finished = qualify_with(
        "shadow-doorbells-on",
        tmp_path,
        ONE_PRP,
        f"destructive/conformance/test_device_info.py::{dstrd}",
    )
    assert finished.outcomes("vm") == {"test_one_prp[depth64]": "not_run", dstrd: "passed"}
    reason = finished.tests("vm")["test_one_prp[depth64]"]["reason"]
    assert "this QEMU cannot hide shadow doorbells" in reason
    assert finished.status != 0
