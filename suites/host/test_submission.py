"""The submission kernel on HOST threads, against the software controller."""

import pytest

from tutti_native.nvme.metrics import BRIEF, sweep

from ..common.submission_io import MIB
from ..common.submission_reports import check_fence, measure_shapes, run_layerwise
from ..common.submission_soft import SoftControllerChecks

pytestmark = pytest.mark.host


class TestSoftController(SoftControllerChecks):
    crowd = (6, 12)


@pytest.mark.measures("host.fence.(commands|stale_system|stale_device|stale_none)")
def test_no_command_is_stale_behind_the_system_fence(accel, record):
    check_fence(accel, record, "host")


@pytest.mark.measures(
    "soft.host.layerwise.overlap", "soft.host.layerwise.(read|write)_by_(io|wall)_time"
)
def test_layerwise_workload_verifies(accel, soft_drives, record):
    run_layerwise(accel, soft_drives(4, MIB), record, "soft.host")


@pytest.mark.measures("soft.host.{sweep}.{figure}")
def test_rates_and_latencies_are_measured(accel, soft_drives, record):
    drives = soft_drives(1, BRIEF.span)
    measure_shapes(accel, drives, record, "soft.host", sweep("randread")[:2], BRIEF)
