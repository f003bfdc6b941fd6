"""The port checks as a user runs them."""

import json
from functools import partial

import pytest

from tests.port.builds import make_build, ran
from tests.port.tree import STORE
from tests.runs import qualify
from tutti_qual.portcheck.checkout import shim_of

pytestmark = pytest.mark.slow

SOURCE = "contract/port/test_source.py::"


@pytest.fixture
def gate(tmp_path):
    return partial(qualify, tmp_path, "-m", "contract", "-k", "test_source or test_build")


def with_outcome(done, outcome):
    return {test["id"] for test in done.host()["tests"] if test["outcome"] == outcome}


def test_findings_are_waived_singly_and_stay_waived_when_lines_move(gate, tree, tmp_path):
    tree.edit(shim_of("musa"), "#define cudaMemset ", "#define other ")
    tree.edit(STORE, "", "#include <cuda.h>\n")
    first = gate("--tutti-src", tree.root)
    gaps = {
        f"{SOURCE}test_shim_supplies_every_name[musa-cudaMemset]",
        f"{SOURCE}test_no_direct_cuda_include[{STORE}-cuda.h]",
    }
    assert (first.status, with_outcome(first, "failed")) == (1, gaps)
    assert f"{STORE}:1: includes cuda.h" in first.output

    waivers = tmp_path / "waivers.yaml"
    waivers.write_text(json.dumps(dict.fromkeys(gaps, "known")))
    tree.edit(STORE, "", "\n\n")
    second = gate("--tutti-src", tree.root, "--waivers", waivers, "--accel", "musa")
    assert (second.status, with_outcome(second, "waived")) == (0, gaps)
    assert not [x for name, x in second.tests().items() if "[maca" in name and x["attempts"]]


def test_the_same_command_passes_once_a_finding_is_mended(gate, tree):
    tree.edit(STORE, "", "#include <cuda.h>\n")
    assert gate("--tutti-src", tree.root).status == 1
    tree.edit(STORE, "#include <cuda.h>\n", "")
    again = gate("--tutti-src", tree.root)
    assert again.status == 0 and "failed earlier, and no longer exists" in again.output


def test_a_builds_cases_and_criteria_are_in_the_report(gate, tree):
    folder = make_build(tree, "musa")
    (folder / "unit.sh").write_text("echo wrong sum; false")
    done = gate("--tutti-build", folder, "--tutti-test", "format", "--tutti-test", "typo")
    case = "contract/port/test_build.py::test_ctest_case"
    assert with_outcome(done, "failed") == {f"{case}[musa-unit.c++]"}
    assert "wrong sum" in done.tests()["test_ctest_case[musa-unit.c++]"]["reason"]
    assert with_outcome(done, "not_run") == {f"{case}[musa-format]", f"{case}[typo]"}
    assert ran(folder) == {"unit.c++", "mount_manager"}
    states = [state for key, state in done.host()["environment"].items() if "criterion" in key]
    assert states == ["not run", "not run", "met", "met", "not run"]


def test_without_a_checkout_nothing_of_the_port_is_collected(gate):
    done = gate("--collect-only", "-q", "-k", "")
    assert "contract/" in done.output
    assert "contract/port/" not in done.output


@pytest.mark.parametrize("option", ["--tutti-src", "--tutti-build", "--tutti-test"])
def test_a_wrong_argument_is_one_clear_error(gate, tmp_path, option):
    done = gate(option, tmp_path)
    assert done.status
    assert option in done.output
    assert "Traceback" not in done.output
