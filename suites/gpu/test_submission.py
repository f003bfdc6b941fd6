"""The submission kernel on a GPU, against the software controller. Needs no SSD."""

import pytest

from tutti_native.cuda.context import smallest_context
from tutti_native.cuda.tiles import TileMismatchError
from tutti_native.errors import DATA_CORRUPTION
from tutti_native.nvme.metrics import Effort, median, spread, sweep
from tutti_native.softctrl import Faults
from tutti_native.submit import Volume, fence
from tutti_native.submit.cost import command_cost, resident_figures
from tutti_native.submit.rate import command_rates

from ..common.submission_io import MIB, Rig
from ..common.submission_reports import (
    EMULATED_COMMANDS,
    check_fence,
    layerwise_figures,
    measure_shapes,
    run_layerwise,
    whole_objects,
)
from ..common.submission_soft import SoftControllerChecks
from ..common.submission_tma import TmaChecks, check_tma_consumer

pytestmark = pytest.mark.gpu


class TestSoftController(SoftControllerChecks, TmaChecks):
    crowd = (16, 256)

    @pytest.mark.needs("tma")
    def test_misplaced_block_is_caught_after_tma(self, accel, io_drive):
        rig = Rig(Volume(accel, [io_drive]), 1)
        with pytest.raises(TileMismatchError):
            check_tma_consumer(rig, lambda: io_drive.controller.inject(Faults(misplace_at=9)))


@pytest.mark.category(DATA_CORRUPTION)
@pytest.mark.measures("gpu{n}.fence.(commands|stale_system|stale_device|stale_none)")
def test_no_command_is_stale_behind_the_system_fence(accel, record):
    check_fence(accel, record, f"gpu{accel.index}")


@pytest.mark.measures(*layerwise_figures("soft.gpu{n}"))
def test_layerwise_workload_verifies(accel, soft_drives, record):
    drives = soft_drives(4, MIB if accel.emulated else 1024 * MIB)
    run_layerwise(accel, drives, record, f"soft.gpu{accel.index}")


@pytest.mark.measures(*layerwise_figures("soft.gpu{n}.objects"))
def test_layerwise_workload_of_whole_objects_verifies(accel, soft_drives, record):
    drives = soft_drives(4, MIB if accel.emulated else 256 * MIB)
    run_layerwise(accel, drives, record, f"soft.gpu{accel.index}.objects", whole_objects(accel))


@pytest.mark.perf
@pytest.mark.measures("soft.gpu{n}.flush.(completed|publish_only)")
def test_command_rate_is_measured(accel, record):
    record.emulated()
    repeats = command_rates(accel, EMULATED_COMMANDS if accel.emulated else fence.COMMANDS, 3)
    for name in ("completed", "publish_only"):
        rates = [getattr(repeat, name) for repeat in repeats]
        record.measure(f"soft.gpu{accel.index}.flush.{name}", median(rates), "IOPS", spread(rates))


@pytest.mark.perf
@pytest.mark.measures(
    "soft.gpu{n}.(command_cost|compute_kept)",
    "soft.gpu{n}.lone_(flush|read).(launched|bare_launch|resident)",
    "soft.gpu{n}.lone_read.beside_compute",
)
def test_cost_of_submitting_is_measured(accel, record):
    record.emulated()
    costs = command_cost(accel, 3, EMULATED_COMMANDS if accel.emulated else 65535)
    record.measure(f"soft.gpu{accel.index}.command_cost", median(costs) * 1e9, "ns", spread(costs))
    with smallest_context(accel) as context:
        record.describe(f"gpu {accel.index} resident kernel", context or "an ordinary stream")
        for name, values in resident_figures(accel, context, 3).items():
            unit = "%" if name == "compute_kept" else "us"
            record.measure(f"soft.gpu{accel.index}.{name}", median(values), unit, spread(values))


@pytest.mark.perf
@pytest.mark.measures("soft.gpu{n}.{sweep}.{figure}")
def test_rates_and_latencies_are_measured(accel, soft_drives, record):
    drives = soft_drives(1, 256 * MIB, threads=4)
    shapes = sweep("randread") + sweep("seqwrite")
    effort = Effort(warm_up=0.02, seconds=0.05, repeats=3, span=256 * MIB)
    measure_shapes(accel, drives, record, f"soft.gpu{accel.index}", shapes, effort)
