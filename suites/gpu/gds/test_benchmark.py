"""Direct against staged reads. The figures are reported; only the inventory limits them."""

import pytest

from tutti_native.gds.sweep import sweep

pytestmark = [pytest.mark.gpu, pytest.mark.perf, pytest.mark.claim("gds-path")]


@pytest.mark.needs("direct_io")
@pytest.mark.timeout(900)
@pytest.mark.measures("gpu{n}.gds.(64|1024|8192)k.batch(1|8).(direct|staged.slots{n}).(cold|warm)")
def test_direct_against_staged(gds, gds_scratch, gds_proof, gds_host, accel, report_sweep):
    witness = gds_host.witness(accel.index, gds_host.folder)
    rows = sweep(accel, gds, gds_scratch.path)  # raises on any wrong byte
    report_sweep(rows, witness.taken().verdict.value, gds.library.emulated or accel.emulated)
    assert not any(row.lease_hits for row in rows if row.phase == "cold" or row.path == "direct")
