"""Every GDS folder with every GPU, alone and all at once. docs/matrix.md has the method."""

import pytest


@pytest.mark.gpu
@pytest.mark.perf
@pytest.mark.matrix
@pytest.mark.claim("gds-path")
@pytest.mark.timeout(3600)
@pytest.mark.measures("matrix.gds.{cell}")
def test_gpus_read_the_folders_through_gds(gds_host, measure_gds_matrix, every_accel):
    measure_gds_matrix(gds_host, every_accel)
