"""Direct against staged reads. The figures are reported; only the inventory limits them."""

import pytest

from tutti_native.gds.sweep import sweep

pytestmark = [pytest.mark.gpu, pytest.mark.perf, pytest.mark.claim("gds-path")]


@pytest.fixture
def lacks_direct_io(gds_scratch):
    if not gds_scratch.has_direct_io():
        return "the folder has no O_DIRECT, so nothing is read directly"


@pytest.mark.needs("direct_io")
@pytest.mark.timeout(900)
@pytest.mark.measures("gpu{n}.gds.(64|1024|8192)k.batch(1|8).(direct|staged.slots{n}).(cold|warm)")
def test_direct_against_staged(gds, gds_scratch, gds_proof, accel, report_sweep):
    rows = sweep(accel, gds, gds_scratch.path)  # raises on any wrong byte
    report_sweep(rows, gds_proof.verdict.value, gds.library.emulated or accel.emulated)
    assert not any(row.lease_hits for row in rows if row.phase == "cold" or row.path == "direct")
