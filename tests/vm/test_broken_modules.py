"""Ordinary runs on a module whose defect would otherwise hide every other result."""

import pytest

from tests.runs import qualify, write
from tutti_native.process import which
from tutti_qual.paths import SUITES_DIR
from tutti_qual.toolchain.module_build import build_module
from tutti_qual.vm.kernels import find_kernel
from tutti_qual.vm.qemu import find_qemu

ONE_PRP = "destructive/ladder/test_smoke_io.py::test_one_prp[depth64]"
REMOVES = "test_remove_after_unmap_and_close_deletes_the_node"

pytestmark = pytest.mark.timeout(3600)


def qualify_with(fault, folder, *tests, target="00:05.0"):
    built = build_module(find_kernel(None).headers, faults=True)
    options = ["--vm", f"--tgt={target}", f"--module-dir={built}", f"--module-param=fault={fault}"]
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


AFTER_AN_UNMAP = """
    import os
    import time

    import pytest

    from tutti_native.snvme import HostBuffer
    from tutti_qual.drive import rings
    from tutti_qual.suites.destructive.conformance import test_add_queue as suite


    @pytest.mark.destructive
    @pytest.mark.iommu
    def test_it(drive, bound, huge_pages, request):
        def keep(resource):
            request.addfinalizer(resource.close)
            return resource

        def free_a_falling_run():
            # The IOMMU layer frees addresses a little later, into the list of any one CPU.
            for cpu in [*range(os.cpu_count())] * 20:
                os.sched_setaffinity(0, {cpu})
                with rings.unused_addresses(bound):
                    run = bound.map_host(memory.address, 64)
                time.sleep(0.1)
                run.close()
                time.sleep(0.1)
                if keep(bound.map_host(memory.address, 16)).contiguous:
                    return
            pytest.fail("single pages never looked like one run")

        memory = keep(HostBuffer(1 << 20))
        free_a_falling_run()
        assert rings.are_scattered(drive.node)
        free_a_falling_run()
        with pytest.raises(AssertionError, match="one run of bus addresses"):
            suite.test_ring_on_a_huge_page_is_contiguous_behind_an_iommu(bound, keep, huge_pages)
"""


def test_pages_mapped_singly_are_found_where_freed_addresses_would_hide_them(tmp_path):
    test = write(tmp_path, "test_after_an_unmap.py", AFTER_AN_UNMAP)
    finished = qualify_with("host-pages-mapped-singly", tmp_path, test, target="00:04.0")
    assert finished.outcomes("vm") == {"test_it": "passed"}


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
