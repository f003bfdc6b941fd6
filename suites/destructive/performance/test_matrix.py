"""Every scratch drive with every GPU, alone and all at once. docs/matrix.md has the method.

Wrong data fails a test, the inventory's limits judge its figures, and a device that falls short of
its like gets a failed result of its own.
"""

import pytest

pytestmark = [
    pytest.mark.destructive,
    pytest.mark.perf,
    pytest.mark.matrix,
    pytest.mark.once,
    pytest.mark.timeout(3600),
]


@pytest.mark.measures("matrix.(memory|stock.memory).{cell}")
def test_drives_read_into_host_memory(measure_matrix, every_access):
    measure_matrix(every_access)


@pytest.mark.gpu
@pytest.mark.measures("matrix.native.{cell}")
def test_gpus_read_the_drives_by_native_submission(measure_matrix, every_accel, every_snvme):
    measure_matrix(every_snvme, every_accel, native=True)


@pytest.mark.gpu
@pytest.mark.measures("matrix.(staged|stock.staged).{cell}")
def test_gpus_read_the_drives_through_host_memory(measure_matrix, every_accel, every_access):
    measure_matrix(every_access, every_accel)
