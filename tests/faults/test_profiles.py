"""Ordinary runs on our module with many faults at once: Tutti's defects, and then their cures."""

from pathlib import Path

import pytest

from tests.faults.profiles import members
from tests.runs import qualify
from tutti_qual.paths import SUITES_DIR
from tutti_qual.toolchain.module_build import build_module
from tutti_qual.vm.kernels import find_kernel

KERNEL = "5.10"  # the one that Tutti's module fits
CONFORMANCE = ("safe/conformance", "destructive/conformance", "destructive/peer")

pytestmark = pytest.mark.timeout(3600)


def qualify_with(profile, folder, *words):
    built = build_module(find_kernel(KERNEL).headers, faults=True)
    module = [f"--module-dir={built}", f"--module-param=fault={profile}"]
    return qualify(folder, "--vm", f"--vm-kernel={KERNEL}", "-n1", *module, *words)


def with_outcome(finished, *outcomes):
    tests = finished.host("vm")["tests"]
    return {test["id"]: test["reason"] for test in tests if test["outcome"] in outcomes}


@pytest.fixture(scope="module")
def tutti(tmp_path_factory):
    words = ["-m", "(safe or destructive) and (matrix or not perf)"]
    words += ["--tgt=00:04.0", "--tgt=00:05.0"]
    # test_submission_gpu.py does as much as the stand-in's tests. The native matrix pins memory.
    words += ["-k", "not submission_standin and (not matrix or by_native_submission)"]
    return qualify_with("tutti", tmp_path_factory.mktemp("tutti"), *words)


def test_exactly_its_defects_are_named(tutti):
    named = {defect["name"] for defect in tutti.host("vm")["defects"]}
    assert named == members("tutti-defects")


def test_no_failure_is_new(tutti):
    assert tutti.host("vm")["new_failures"] == []


def test_everything_runs(tutti):
    assert with_outcome(tutti, "not_run") == {}


def test_the_dmabuf_tests_are_skipped_and_the_gpu_meets_a_drive(tutti):
    skipped, passed = with_outcome(tutti, "skipped"), with_outcome(tutti, "passed")
    reasons = {reason for test, reason in skipped.items() if "test_dmabuf" in test}
    assert reasons == {"this snvme has no MAP_DMABUF, which our module adds to the ABI"}
    assert [test for test in passed if "test_dmabuf" in test] == []
    assert any("first_contact" in test for test in passed)


def test_the_native_matrix_passes_although_a_close_unpins_other_maps(tutti):
    assert any("by_native_submission" in test for test in with_outcome(tutti, "passed"))


def test_the_drives_pass_and_the_module_fails(tutti):
    subjects = tutti.host("vm")["subjects"]
    assert (subjects["drive"], subjects["module"], tutti.status) == ("pass", "fail", 1)


def test_the_summary_names_each_defect_in_at_most_60_lines(tutti):
    summary = tutti.output[tutti.output.rindex("= tutti-qual =") :]
    assert [name for name in members("tutti-defects") if name not in summary] == []
    assert len(summary.splitlines()) <= 60


def test_no_cure_fails_a_test(tmp_path):
    folders = [SUITES_DIR / folder for folder in CONFORMANCE]
    words = ["--tgt=00:04.0", "-k", "not vfio", Path(__file__).with_name("in_guest.py")]
    finished = qualify_with("cured", tmp_path, *folders, *words)
    assert with_outcome(finished, "failed", "not_run") == {}
    assert (finished.host("vm")["subjects"]["module"], finished.status) == ("pass", 0)
