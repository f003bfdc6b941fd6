"""The submission kernel on HOST threads, against the software controller."""

import pytest

from tutti_native.accel import Accelerator
from tutti_native.nvme.metrics import BRIEF, sweep

from ..common.submission_io import MIB
from ..common.submission_reports import (
    check_fence,
    layerwise_figures,
    measure_shapes,
    run_layerwise,
    run_shared_layerwise,
    whole_objects,
)
from ..common.submission_soft import SoftControllerChecks

pytestmark = pytest.mark.host


class TestSoftController(SoftControllerChecks):
    crowd = (6, 12)


@pytest.mark.measures("host.fence.(commands|stale_system|stale_device|stale_none)")
def test_no_command_is_stale_behind_the_system_fence(accel, record):
    check_fence(accel, record, "host")


@pytest.mark.measures(*layerwise_figures("soft.host"))
def test_layerwise_workload_verifies(accel, soft_drives, record):
    run_layerwise(accel, soft_drives(4, MIB), record, "soft.host")


@pytest.mark.measures(*layerwise_figures("soft.host.objects"))
def test_layerwise_workload_of_whole_objects_verifies(accel, soft_drives, record):
    run_layerwise(accel, soft_drives(4, MIB), record, "soft.host.objects", whole_objects(accel))


@pytest.mark.measures(*layerwise_figures("soft.host{n}.shared"))
@pytest.mark.measures("soft.hosts.shared.layerwise.(read|write)_by_wall_time")
def test_layerwise_workload_verifies_on_gpus_that_share_the_drives(accel, soft_drives, record):
    drives = soft_drives(2, 2 * MIB)
    # HOST has one address space, so any accelerator can use the first one's controllers.
    with Accelerator(accel.runtime, primitives=accel.primitives) as second:
        gpus = {"soft.host0.shared": (accel, drives), "soft.host1.shared": (second, drives)}
        run_shared_layerwise(gpus, record, "soft.hosts.shared")


@pytest.mark.measures("soft.host.{sweep}.{figure}")
def test_rates_and_latencies_are_measured(accel, soft_drives, record):
    drives = soft_drives(1, BRIEF.span)
    measure_shapes(accel, drives, record, "soft.host", sweep("randread")[:2], BRIEF)
