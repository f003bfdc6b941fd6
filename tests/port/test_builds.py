"""Reading builds, running their ctest cases, and the five criteria."""

import os
import time

import pytest

from tests.port.builds import make_build, ran
from tutti_native.errors import SetupError
from tutti_qual.inventory.model import Host
from tutti_qual.portcheck.build import builds_of
from tutti_qual.portcheck.checkout import DEVICE_CODE, primitives_of, shim_of
from tutti_qual.portcheck.criteria import criteria
from tutti_qual.portcheck.ctest import Runner, list_cases
from tutti_qual.site import Site

WORKLOAD = "layerwise_kv_overlap"
ALLOWED = {"allow_destructive": True, "tutti_tests": (WORKLOAD,)}


def site(folder, **options):
    return Site(Host("localhost"), tutti_build=folder, **options)


def judged(folder, **options):
    request = site(folder, **options)
    runner = Runner(request)
    return [criterion.judge(runner)[0] for criterion in criteria(request).values()]


def states(folder, **options):
    request = site(folder, **options)
    (build,) = builds_of(request).values()
    return {case.name: Runner(request).outcome(build, case).state for case in list_cases(build)}


def test_a_folder_of_sound_builds_meets_all_five(tree):
    folders = [make_build(tree, profile) for profile in ("cuda", "host", "musa")]
    (folders[0] / "workload.sh").write_text("false")
    assert judged(tree.root / "build", **ALLOWED) == ["met"] * 5
    for folder in folders[:2]:
        (folder / "unit.sh").write_text("false")
    assert judged(tree.root / "build") == ["failed", "failed", "met", "met", "not run"]


def test_source_alone_meets_nothing(tree):
    assert judged(None, tutti_src=tree.root, accel="musa") == ["not run"] * 5


def test_a_leftover_error_fails_criterion_3(tree):
    tree.edit(shim_of("musa"), "", "#error unfinished\n")
    assert judged(make_build(tree, "musa"))[2:] == ["failed", "met", "not run"]


def test_a_failed_configure_fails_criterion_3(tree):
    folder = make_build(tree, "musa", "-DBROKEN=1")
    assert judged(folder, **ALLOWED)[2:] == ["failed", "not run", "not run"]


def test_files_left_by_an_earlier_configure_do_not_count(tree):
    folder = make_build(tree, "musa", compiled=False)
    os.utime(folder / "CMakeFiles/TargetDirectories.txt", (0, time.time() - 60))
    make_build(tree, "musa", "-DBROKEN=1")
    assert judged(folder)[2] == "failed"


def test_files_left_by_another_profile_do_not_count(tree):
    folder = make_build(tree, "musa", compiled=False)
    (folder / "CMakeFiles/flags.make").write_text("CXX_DEFINES = -DTUTTI_USE_HOST=1")
    assert judged(folder)[2] == "failed"


def test_device_code_that_does_not_compile_fails_criterion_4(tree):
    tree.write(DEVICE_CODE[1], "not C")
    assert judged(make_build(tree, "musa"))[2:4] == ["met", "failed"]


def test_an_object_older_than_its_source_does_not_count(tree):
    folder = make_build(tree, "musa")
    os.utime(tree.root / DEVICE_CODE[0], (0, time.time() + 60))
    assert judged(folder)[3] == "failed"


@pytest.mark.parametrize(
    ("header", "state"),
    [(primitives_of("musa"), "failed"), ("tutti/own.h", "failed"), (shim_of("maca"), "met")],
)
def test_an_object_older_than_a_header_that_it_uses_does_not_count(tree, header, state):
    tree.write("tutti/own.h", "")
    folder = make_build(tree, "musa")
    tree.edit(DEVICE_CODE[0], "", '#include "own.h"\n')
    os.utime(tree.root / DEVICE_CODE[0], (0, 0))
    os.utime(tree.root / header, (0, time.time() + 60))
    assert judged(folder)[3] == state


def test_the_wrong_kernel_backend_is_found(tree):
    folder = make_build(tree, "maca", "-DTUTTI_P2P_BACKEND=nvidia", compiled=False)
    (finding,) = builds_of(site(folder))["maca"].backend_gaps()
    assert "P2P" in (folder / "CMakeCache.txt").read_text().splitlines()[finding.line - 1]


@pytest.mark.parametrize(
    ("script", "state"),
    [
        ("false", "failed"),
        ("exit 77", "not run"),
        ("echo SKIP: no device", "not run"),
        ("echo config OK; echo SKIP: no device", "not run"),
        ("echo SKIP: second GPU; echo PASS", "met"),
    ],
)
def test_the_workload_is_met_only_if_it_ran_and_passed(tree, script, state):
    folder = make_build(tree, "musa", compiled=False)
    (folder / "workload.sh").write_text(script)
    assert judged(folder, **ALLOWED)[4] == state


@pytest.mark.parametrize(
    ("allowed", "named", "also_ran", "refused"),
    [
        (False, (), set(), set()),
        (True, (), set(), set()),
        (False, (WORKLOAD,), set(), {WORKLOAD}),
        (True, (WORKLOAD,), {WORKLOAD}, set()),
        (True, ("needs_disk",), set(), {"needs_disk"}),
        (True, ("format",), {"format", "needs_disk"}, set()),
    ],
)
def test_hardware_runs_only_when_named_and_allowed(tree, allowed, named, also_ran, refused):
    folder = make_build(tree, "musa", compiled=False)
    found = states(folder, allow_destructive=allowed, tutti_tests=named)
    assert ran(folder) == {"unit.c++", "mount_manager"} | also_ran
    assert {name for name, state in found.items() if state == "passed"} == ran(folder)
    assert {name for name, state in found.items() if state == "refused"} == refused


def test_a_build_of_another_profile_is_refused(tree):
    with pytest.raises(SetupError, match="built for musa"):
        builds_of(site(make_build(tree, "musa", compiled=False), accel="maca"))
