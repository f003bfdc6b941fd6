"""What only a real NVIDIA GPU can show about the `gpu` submission tests."""

import re
import sys

import pytest

from tutti_native.accel import VENDORS, Accelerator
from tutti_native.accel.detect import probe
from tutti_native.process import run, which
from tutti_native.submit.kernels import SUBMIT
from tutti_qual.paths import SUITES_DIR

SUITE = SUITES_DIR / "gpu/test_submission.py"


@pytest.fixture(scope="module", autouse=True)
def nvidia_gpu():
    if not probe(VENDORS["cuda"]).devices:
        pytest.skip("needs an NVIDIA GPU")


def run_suite(folder, *options, under=()):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--gpu=0",
        "--no-html",
        f"--report-dir={folder}/run",
    ]
    return run([*under, *command, SUITE, *options], timeout=280, check=False)


@pytest.mark.parametrize("weaker", ["__threadfence()", "((void)0)"])
def test_weakened_system_fence_fails(tmp_path, weaker):
    header = tmp_path / "weak.cuh"
    header.write_text(
        '#include "primitives.cuh"\n'
        f"#undef TUTTI_THREADFENCE_SYSTEM\n#define TUTTI_THREADFENCE_SYSTEM {weaker}\n"
    )
    result = run_suite(tmp_path, "-k", "stale", "--primitives", header)
    assert result.returncode == 1
    assert "were stale when their doorbell rang" in result.stdout


def test_doorbells_are_mmio_stores_in_the_machine_code():
    if not which("nvdisasm"):
        pytest.skip("needs nvdisasm, from the CUDA toolkit")
    with Accelerator("cuda") as accel:
        listing = run(["nvdisasm", "-c", accel.compiler.compile(SUBMIT)], timeout=60).stdout
    kernels = re.split(r"^\.text\.\w+:", listing, flags=re.M)[1:]
    assert [len(re.findall(r"STG\S*\.MMIO\.SYS", each)) for each in kernels] == [2, 2]


def test_memcheck_is_clean(tmp_path):
    if not which("compute-sanitizer"):
        pytest.skip("needs compute-sanitizer, from the CUDA toolkit")
    sanitizer = ["compute-sanitizer", "--tool", "memcheck", "--target-processes", "all"]
    result = run_suite(tmp_path, under=sanitizer)
    assert "ERROR SUMMARY: 0 errors" in result.stdout
    assert result.returncode == 0, result.stdout
