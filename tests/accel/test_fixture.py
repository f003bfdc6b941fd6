"""Which GPU a test gets, and what becomes of a run when there is none."""

import ctypes.util

import pytest

from tutti_native.errors import SetupError
from tutti_native.process import run
from tutti_qual.errors import NotApplicableError
from tutti_qual.host.gpus import Gpus, UnusableGpuError
from tutti_qual.inventory.model import Gpu, Host
from tutti_qual.paths import SUITES_DIR
from tutti_qual.site import Site

from ..runs import qualify

pytestmark = pytest.mark.usefixtures("only_standins")


def gpus_of(*listed, accel=None):
    return Gpus(Site(Host("rack1", gpus=listed), accel=accel))


def test_no_gpu_and_none_declared_is_a_skip():
    with pytest.raises(NotApplicableError, match="no GPU was found"):
        gpus_of().profile_of(0)


@pytest.mark.parametrize("gpus", [gpus_of(Gpu(0, "cuda")), gpus_of(Gpu(0)), gpus_of(accel="cuda")])
def test_declared_gpu_that_is_missing_is_a_setup_error(gpus):
    with pytest.raises(SetupError, match=r"(?s)GPU 0 cannot be used.*cuda: "):
        gpus.profile_of(0)


def test_index_beyond_the_count_is_a_setup_error(install):
    install("maca")
    with pytest.raises(SetupError, match="maca: sees only 1"):
        gpus_of(Gpu(3, "maca")).profile_of(3)


def test_gpu_of_another_host_is_skipped():
    with pytest.raises(NotApplicableError, match="rack1 does not list GPU 1"):
        gpus_of(Gpu(0)).profile_of(1)


def test_undeclared_gpu_is_detected(install):
    install("musa")
    assert gpus_of().profile_of(0) == "musa"


def test_crashing_runtime_is_not_hidden_by_a_skip(install, monkeypatch):
    install("musa")
    monkeypatch.setenv("STANDIN_FAULT", "abort")
    with pytest.raises(SetupError, match="musa: its runtime ended the process"):
        gpus_of().profile_of(0)


def test_mismatched_driver_is_not_hidden_by_a_skip(install, monkeypatch):
    install("hip")
    monkeypatch.setenv("STANDIN_FAULT", "driver-mismatch")
    with pytest.raises(SetupError, match="hipGetDeviceCount failed with 803"):
        gpus_of().profile_of(0)


def test_run_covers_each_listed_gpu_with_the_given_primitives(install, monkeypatch, tmp_path):
    install("maca")
    monkeypatch.setenv("STANDIN_DEVICES", "2")
    header = tmp_path / "port.h"
    header.write_text('#include "primitives.cuh"\n#undef TUTTI_CLOCK\n#define TUTTI_CLOCK 0\n')
    options = ["--gpu=0", "--gpu=1", "--gpu=2", "--accel=maca", f"--primitives={header}"]
    suite = SUITES_DIR / "gpu/test_primitives.py"
    finished = qualify(tmp_path, suite, "-k", "clocks or indices", *options)
    outcomes = {name.removeprefix("test_"): end for name, end in finished.outcomes().items()}
    assert outcomes == {
        "indices_count_from_zero[gpu0]": "passed",
        "indices_count_from_zero[gpu1]": "passed",
        "indices_count_from_zero[gpu2]": "not_run",
        "clocks_advance[gpu0]": "failed",
        "clocks_advance[gpu1]": "failed",
        "clocks_advance[gpu2]": "not_run",
    }
    assert finished.status != 0
    host = finished.host()
    assert host["emulated"]
    assert host["environment"]["gpu 1"] == "Stand-in 1 (maca, native, fffe:01:00.0, emulated)"


def test_a_run_without_gpu_tests_tries_the_given_primitives_on_host(tmp_path):
    header = tmp_path / "port.h"
    header.write_text('#include "primitives.cuh"\n#undef TUTTI_CLOCK\n#define TUTTI_CLOCK 0\n')
    finished = qualify(
        tmp_path, SUITES_DIR / "host/test_primitives.py", "-k", "clocks", f"--primitives={header}"
    )
    assert finished.outcomes() == {"test_clocks_advance": "failed"}


def test_a_driver_too_old_for_its_runtime_fails_the_run(install, monkeypatch, tmp_path):
    install("hip")
    monkeypatch.setenv("STANDIN_FAULT", "old-driver")
    words = [SUITES_DIR / "gpu/test_primitives.py", "-k", "clocks"]
    finished = qualify(tmp_path, *words)
    assert finished.outcomes() == {
        "test_clocks_advance[gpu0]": "not_run",
        "gpu-runtime[gpu0]": "failed",
    }
    assert (finished.status, finished.host()["subjects"]["setup"]) == (1, "fail")
    assert "failed with 35" in finished.output
    monkeypatch.delenv("STANDIN_FAULT")
    assert qualify(tmp_path, *words).status == 0


def test_cudas_error_35_is_a_skip_only_with_no_driver(tmp_path, monkeypatch):
    source = "int cudaGetDeviceCount(int *n) { return 35; }"
    for name in ("GetErrorName", "GetErrorString"):
        source += f'const char *cuda{name}(int n) {{ return "insufficient driver"; }}'
    source += "int cudaGetLastError(void) { return 0; }"
    (tmp_path / "lib").mkdir()
    for name in ("libcudart.so.13", "libcuda.so.1"):
        run(["gcc", "-shared", "-xc", "-", "-o", tmp_path / "lib" / name], stdin=source, timeout=60)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    with pytest.raises(UnusableGpuError, match="Update the driver"):
        gpus_of().profile_of(0)
    (tmp_path / "lib/libcuda.so.1").unlink()
    if not ctypes.util.find_library("cuda"):
        with pytest.raises(NotApplicableError):
            gpus_of().profile_of(0)
