"""The submission kernel on a GPU, against the software controller. Needs no SSD."""

import pytest

from tutti_native.errors import DATA_CORRUPTION
from tutti_native.nvme.metrics import Effort, median, spread, sweep
from tutti_native.submit import fence
from tutti_native.submit.rate import command_rates

from ..common.submission_io import MIB
from ..common.submission_reports import (
    EMULATED_COMMANDS,
    check_fence,
    measure_shapes,
    run_layerwise,
)
from ..common.submission_soft import SoftControllerChecks

pytestmark = pytest.mark.gpu


class TestSoftController(SoftControllerChecks):
    crowd = (16, 256)


@pytest.mark.category(DATA_CORRUPTION)
@pytest.mark.measures("gpu{n}.fence.(commands|stale_system|stale_device|stale_none)")
def test_no_command_is_stale_behind_the_system_fence(accel, record):
    check_fence(accel, record, f"gpu{accel.index}")


@pytest.mark.measures(
    "soft.gpu{n}.layerwise.overlap", "soft.gpu{n}.layerwise.(read|write)_by_(io|wall)_time"
)
def test_layerwise_workload_verifies(accel, soft_drives, record):
    drives = soft_drives(4, MIB if accel.emulated else 1024 * MIB)
    run_layerwise(accel, drives, record, f"soft.gpu{accel.index}")


@pytest.mark.perf
@pytest.mark.measures("soft.gpu{n}.flush.(completed|publish_only)")
def test_command_rate_is_measured(accel, record):
    record.emulated()
    repeats = command_rates(accel, EMULATED_COMMANDS if accel.emulated else fence.COMMANDS, 3)
    for name in ("completed", "publish_only"):
        rates = [getattr(repeat, name) for repeat in repeats]
        record.measure(f"soft.gpu{accel.index}.flush.{name}", median(rates), "IOPS", spread(rates))


@pytest.mark.perf
@pytest.mark.measures("soft.gpu{n}.{sweep}.{figure}")
def test_rates_and_latencies_are_measured(accel, soft_drives, record):
    drives = soft_drives(1, 256 * MIB, threads=4)
    shapes = sweep("randread") + sweep("seqwrite")
    effort = Effort(warm_up=0.02, seconds=0.05, repeats=3, span=256 * MIB)
    measure_shapes(accel, drives, record, f"soft.gpu{accel.index}", shapes, effort)
