"""Which path the bytes take, and whether a process that used the library can end."""

import pytest

from tutti_native.errors import DATA_CORRUPTION, HOST_SETUP
from tutti_native.gds.probe import Subject, observe
from tutti_native.gds.proof import Verdict
from tutti_native.gds.verify import WrongDataError, fresh_data

pytestmark = [pytest.mark.gpu, pytest.mark.claim("gds-path")]


# The fallback is silent: github.com/NVIDIA/cudf/issues/13651,
# github.com/LMCache/LMCache/issues/795, github.com/NVIDIA/gds-nvidia-fs/issues/31 and
# github.com/ROCm/rocm-aic/pull/123.
@pytest.mark.category(HOST_SETUP)
@pytest.mark.timeout(600)
def test_reads_take_the_direct_path(gds_proof, gpu_index, site, record):
    summary = f"GDS on GPU {gpu_index} in {site.host.gds_dir} is {gds_proof}"
    if any(seen.category == DATA_CORRUPTION for seen in gds_proof.runs.values()):
        raise WrongDataError(f"{summary} A read gave wrong bytes: see the attachments.")
    if not gds_proof.read_works:
        pytest.fail(summary, pytrace=False)
    if gds_proof.verdict is not Verdict.DIRECT:
        if not site.host.gds_accept_compat:
            pytest.fail(f"{summary} `gds_accept_compat: true` accepts this.", pytrace=False)
        record.note(f"{summary} The inventory accepts this.")


# With statistics on, as here, cuFile has crashed at exit: github.com/rapidsai/kvikio/issues/497.
@pytest.mark.parametrize("tidy", [True, False], ids=["driver_closed", "driver_left_open"])
def test_a_process_exits_cleanly(gds, gds_scratch, accel, tidy):
    path = gds_scratch.file(fresh_data(1 << 20))
    seen = observe(Subject(str(path), accel.vendor.name, accel.index, tidy=tidy))
    assert not seen.error, seen.log
    assert not seen.ending, f"after a good read, the process ended with {seen.ending}\n{seen.log}"
