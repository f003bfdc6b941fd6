"""What only a real NVIDIA GPU can show about the `gpu` submission tests."""

import re
import sys

import pytest

from tutti_native.accel import VENDORS, Accelerator
from tutti_native.accel.detect import probe
from tutti_native.cuda.context import smallest_context
from tutti_native.nvme import pattern
from tutti_native.process import run, which
from tutti_native.submit import Opcode, Resident, SoftDrive, Volume
from tutti_native.submit.kernels import SUBMIT
from tutti_native.submit.resident import MOST_REQUESTS
from tutti_qual.paths import SUITES_DIR
from tutti_qual.suites.common.submission_io import KIB, MIB, Rig, blocks

SUITE = SUITES_DIR / "gpu/test_submission.py"
MEMCHECK = ["compute-sanitizer", "--tool", "memcheck", "--target-processes", "all"]
# Under the sanitizer a kernel waits for the one before it, so none can run beside a resident one.
BESIDE_A_RESIDENT = "takes_requests_with_no_launch or resident_kernel_stripes or cost_of_submitting"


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


@pytest.mark.gpu
def test_resident_kernel_moves_data_with_nothing_beside_it(accel):
    """For memcheck, in place of the tests that it cannot run."""
    volume = Volume(accel, [SoftDrive(accel, MIB) for _ in range(3)], stripe_unit=16 * KIB)
    rig, extents, write = Rig(volume, 1), blocks(1 + MOST_REQUESTS), pattern.new_write()
    whole = volume.batch(Opcode.READ, extents)
    rig.contents.fill(whole, rig.buffer, write, rig.stream)
    rig.stream.synchronize()
    for opcode in (Opcode.WRITE, Opcode.READ):
        requests = volume.requests(opcode, extents)
        with smallest_context(accel) as context, Resident(rig.queues, rig.buffer, context) as it:
            it.run(requests[:1])
            it.run(requests[1:])
        rig.contents.verify(whole, rig.buffer, write, rig.stream)  # which leaves poison
        assert rig.contents.finish() == whole.size


def test_memcheck_is_clean(tmp_path):
    if not which("compute-sanitizer"):
        pytest.skip("needs compute-sanitizer, from the CUDA toolkit")
    alone = f"{__file__}::{test_resident_kernel_moves_data_with_nothing_beside_it.__name__}"
    result = run_suite(tmp_path, alone, "-k", f"not ({BESIDE_A_RESIDENT})", under=MEMCHECK)
    assert "ERROR SUMMARY: 0 errors" in result.stdout
    assert result.returncode == 0, result.stdout
