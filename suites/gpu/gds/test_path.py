"""Which path the bytes take, and whether a process that used the library can end."""

import pytest

from tutti_native.errors import DATA_CORRUPTION, HOST_SETUP
from tutti_native.gds.kinds import KINDS
from tutti_native.gds.probe import Subject, observe
from tutti_native.gds.proof import summary
from tutti_native.gds.verify import WrongDataError, fresh_data
from tutti_qual.reports.gds import attach_text

pytestmark = [pytest.mark.gpu, pytest.mark.claim("gds-path")]


@pytest.fixture
def require_direct(gds_proof, gds_host, gpu_index, site, record):
    """Judges the given kinds of transfer, in every folder."""
    if site.entry and site.entry.more_gds_dirs:
        left_out = [str(each) for each in site.entry.gds_dirs if each not in gds_host.folders]
        record.describe(f"gpu {gpu_index} gds folders left out", ", ".join(left_out) or "none")

    def require(kinds):
        proofs, texts = [], []
        for folder in gds_host.folders:
            own = {k: x for k, x in gds_host.proofs(gpu_index, folder).items() if k in kinds}
            proofs += own.values()
            if any(not each.is_direct for each in own.values()):
                texts.append(f"GDS on GPU {gpu_index} in {folder} is {summary(own)}")
        text = "\n".join(texts)
        if any(seen.category == DATA_CORRUPTION for x in proofs for seen in x.runs.values()):
            raise WrongDataError(f"{text} A transfer gave wrong bytes: see the attachments.")
        if errors := [each.evidence for each in proofs if not each.read_works]:
            pytest.fail(text + f" Also, {errors[0]}." * (errors[0] not in text), pytrace=False)
        if text and not site.host.gds_accept_compat:
            pytest.fail(f"{text} `gds_accept_compat: true` accepts this.", pytrace=False)
        if text:
            record.note(f"{text} The inventory accepts this.")

    return require


# The fallback is silent: github.com/NVIDIA/cudf/issues/13651,
# github.com/LMCache/LMCache/issues/795, github.com/NVIDIA/gds-nvidia-fs/issues/31 and
# github.com/ROCm/rocm-aic/pull/123.
@pytest.mark.category(HOST_SETUP)
@pytest.mark.timeout(1800)
def test_reads_take_the_direct_path(require_direct):
    require_direct(KINDS[:1])


@pytest.mark.category(HOST_SETUP)
@pytest.mark.timeout(1800)
def test_every_other_kind_of_transfer_is_direct(require_direct):
    require_direct(KINDS[1:])


# With statistics on, as here, cuFile has crashed at exit: github.com/rapidsai/kvikio/issues/497.
@pytest.mark.parametrize("tidy", [True, False], ids=["driver_closed", "driver_left_open"])
def test_a_process_exits_cleanly(gds, gds_scratch, accel, tidy):
    path = gds_scratch.file(fresh_data(1 << 20))
    seen = observe(Subject(str(path), accel.vendor.name, accel.index, tidy=tidy))
    attach_text(seen.log, "the process's log")
    assert not seen.error, f"{seen.error} ({seen.ending or 'status 0'}): see the process's log."
    assert not seen.ending, (
        f"after a good read with {seen.library}, the process ended with {seen.ending}. "
        f"It had {'closed the driver' if tidy else 'left the driver open'}, and had turned on any "
        "statistics. Try a later release, or waive this test if your programs never end so."
    )
