"""The port checks as a user runs them."""

import json
import os
import re
from functools import partial

import pytest

from tests.port.builds import make_build, ran
from tests.port.tree import STORE, Tree
from tests.runs import qualify
from tutti_qual.paths import SUITES_DIR
from tutti_qual.portcheck.checkout import BREAKS, DEPARTS, HARMS, Checkout, primitives_of, shim_of
from tutti_qual.portcheck.shims import leftover_errors
from tutti_qual.portcheck.store import remembered

pytestmark = pytest.mark.slow

SOURCE = "contract/port/test_source.py::"


@pytest.fixture
def gate(tmp_path):
    return partial(qualify, tmp_path, SUITES_DIR / "contract/port")


def with_outcome(done, outcome):
    return {test["id"] for test in done.host()["tests"] if test["outcome"] == outcome}


def test_findings_are_ranked_waived_by_one_option_and_stay_waived_in_the_other_layout(
    gate, tmp_path
):
    old, new = (Tree.make(tmp_path / layout, layout) for layout in ("tutti", "csrc"))
    for tree in (old, new):
        tree.edit(shim_of("musa"), "#define cudaMemset ", "#define other ")
        tree.edit(primitives_of("musa"), "__syncthreads()", "")
        tree.edit(STORE, "", "\n" * (tree is new) + "#include <cuda.h>\n")
    waivers = tmp_path / "waivers.yaml"
    first = gate("--tutti-src", old.root, "--accel=musa", "--write-waivers", waivers)
    gaps = [
        f"{SOURCE}test_shim_supplies_every_name[musa-cudaMemset]",
        f"{SOURCE}test_every_primitive_is_defined[musa-TUTTI_SYNC_THREADS-meaning]",
        f"{SOURCE}test_no_direct_cuda_include[{STORE}-cuda.h]",
    ]
    assert (first.status, with_outcome(first, "failed")) == (1, {*gaps})
    listed = (first.folder / "port-work-list.txt").read_text()
    assert re.findall(r"(?m)^\w.*(?= \(1\):)", listed) == [BREAKS, HARMS, DEPARTS]
    assert f"used at {STORE}:3" in listed and "port work list" in first.output
    assert [(x["properties"]["tests"], x["level"]) for x in results(first)] == [
        ([gap], level) for gap, level in zip(gaps, ("error", "error", "warning"), strict=True)
    ]

    second = gate("--tutti-src", new.root, "--accel=musa", "--waivers", waivers)
    assert (second.status, with_outcome(second, "waived")) == (0, {*gaps})
    place = results(second)[-1]["locations"][0]["physicalLocation"]
    assert (place["artifactLocation"]["uri"], place["region"]) == (
        "csrc/store.cpp",
        {"startLine": 2},
    )
    assert all(each["suppressions"] for each in results(second))


def results(done):
    return json.loads((done.folder / "port.sarif").read_text())["runs"][0]["results"]


def test_without_clang_its_checks_do_not_run_and_the_gate_does_not_pass(gate, tree):
    environment = {**os.environ, "TUTTI_QUAL_CLANG": "no-such-clang"}
    done = gate("--tutti-src", tree.root, "--accel=musa", env=environment)
    assert done.verdict["verdict"] == "incomplete" and "setup --port" in done.output
    assert f"{SOURCE}test_doorbell_follows_the_command[musa]" in with_outcome(done, "not_run")
    assert f"{SOURCE}test_toolchain_configures_the_profile[musa]" in with_outcome(done, "passed")


def test_a_result_is_kept_until_a_file_that_it_read_changes(tree, tmp_path):
    outside, runs = tmp_path / "outside.h", []

    @remembered
    def rule(checkout):
        runs.append(None)
        return leftover_errors(checkout, "host")

    outside.write_text("")
    tree.add(shim_of("host"), f'#include "{outside}"\n#ifdef UNFINISHED\n#error todo\n#endif')
    assert [rule(Checkout(tree.root)), rule(Checkout(tree.root)), len(runs)] == [[], [], 1]
    outside.write_text("#define UNFINISHED\n")
    assert len(rule(Checkout(tree.root))) == 1
    tree.edit(shim_of("host"), "#error", "//rror")
    assert rule(Checkout(tree.root)) == []


def test_a_builds_cases_and_criteria_are_in_the_report(gate, tree):
    folder = make_build(tree, "musa")
    (folder / "unit.sh").write_text("echo wrong sum; false")
    done = gate(
        "-k",
        "test_build",
        "--tutti-build",
        folder,
        "--tutti-test",
        "format",
        "--tutti-test",
        "typo",
    )
    case = "contract/port/test_build.py::test_ctest_case"
    assert with_outcome(done, "failed") == {f"{case}[musa-unit.c++]"}
    assert "wrong sum" in done.tests()["test_ctest_case[musa-unit.c++]"]["reason"]
    assert with_outcome(done, "not_run") == {f"{case}[musa-format]", f"{case}[typo]"}
    assert ran(folder) == {"unit.c++", "mount_manager"}
    states = [state for key, state in done.host()["environment"].items() if "criterion" in key]
    assert states == ["not run", "not run", "met", "met", "not run"]


def test_without_a_checkout_nothing_of_the_port_is_collected(tmp_path):
    done = qualify(tmp_path, SUITES_DIR / "contract", "--collect-only", "-q")
    assert "contract/" in done.output
    assert "contract/port/" not in done.output


@pytest.mark.parametrize(
    "option", ["--tutti-src", "--tutti-build", "--tutti-test", "--write-waivers"]
)
def test_a_wrong_argument_is_one_clear_error(gate, tmp_path, option):
    done = gate(option, tmp_path)
    assert done.status
    assert option in done.output
    assert "Traceback" not in done.output
