"""Reading builds, running their ctest cases, and the five criteria."""

import os
import time

import pytest

from tests.port.builds import make_build, ran
from tests.port.tree import Tree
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


def criterion(number, folder, **options):
    request = site(folder, **options)
    return [*criteria(request).values()][number - 1].judge(Runner(request))[0]


def states(folder, **options):
    request = site(folder, **options)
    (build,) = builds_of(request).values()
    return {case.name: Runner(request).outcome(build, case).state for case in list_cases(build)}


@pytest.mark.slow
def test_a_folder_of_sound_builds_meets_all_five(tree):
    folders = [make_build(tree, profile) for profile in ("cuda", "host", "musa")]
    (folders[0] / "workload.sh").write_text("false")
    assert judged(tree.root / "build", **ALLOWED) == ["met"] * 5
    for folder in folders[:2]:
        (folder / "unit.sh").write_text("false")
    assert [criterion(n, tree.root / "build") for n in (1, 2, 5)] == ["failed", "failed", "not run"]


def test_source_alone_meets_nothing(tree):
    assert judged(None, tutti_src=tree.root, accel="musa") == ["not run"] * 5


@pytest.mark.slow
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
    assert criterion(3, folder) == "failed"


def test_files_left_by_another_profile_do_not_count(tree):
    folder = make_build(tree, "musa", compiled=False)
    (folder / "CMakeFiles/flags.make").write_text("CXX_DEFINES = -DTUTTI_USE_HOST=1")
    assert criterion(3, folder) == "failed"


def test_device_code_that_does_not_compile_fails_criterion_4(tree):
    tree.write(DEVICE_CODE[1], "not C")
    assert criterion(4, make_build(tree, "musa")) == "failed"


def test_an_object_older_than_its_source_does_not_count(tree):
    folder = make_build(tree, "musa")
    os.utime(tree.root / DEVICE_CODE[0], (0, time.time() + 60))
    assert criterion(4, folder) == "failed"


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
    assert criterion(4, folder) == state


def test_an_object_made_by_another_command_does_not_count(tree):
    folder = make_build(tree, "musa", "-GNinja")
    assert criterion(4, folder) == "met"
    make_build(tree, "musa", "-DFLAGS=-DOTHER", compiled=False)
    assert criterion(4, folder) == "failed"


def test_upstreams_one_build_folder_is_stale_after_a_failed_rebuild(tmp_path):
    tree = Tree.make(tmp_path, "csrc")
    folder = make_build(tree, "musa")
    assert folder == tree.root / "build" and criterion(4, folder) == "met"
    tree.write(DEVICE_CODE[0], "not C")
    os.utime(tree.file(DEVICE_CODE[0]), (0, time.time() + 60))
    assert criterion(4, folder) == "failed"


@pytest.mark.parametrize("newer", ["flags.make", "sdk.h"])
def test_an_object_older_than_its_flags_or_a_recorded_header_does_not_count(tree, newer):
    folder = make_build(tree, "musa")
    (folder / "submit_one.cu.o.d").write_text(
        f"x.o: \\\n {folder / 'sdk.h'}".replace("a c", "a\\ c")
    )
    (folder / newer).touch()
    os.utime(folder / newer, (0, time.time() + 60))
    assert criterion(4, folder) == "failed"


def test_an_object_whose_source_is_gone_does_not_count(tree, tmp_path):
    folder = make_build(tree, "musa").rename(tmp_path / "build")
    tree.root.rename(tmp_path / "elsewhere")
    assert criterion(4, folder) == "failed"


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
    assert criterion(5, folder, **ALLOWED) == state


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
