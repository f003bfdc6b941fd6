"""The submission kernel on HOST, through snvme, with rings and data in stand-in memory."""

import pytest

from tutti_native.errors import DATA_CORRUPTION

from ..common.submission_io import (
    IoChecks,
    check_read_past_the_end,
    check_striping,
    check_top_of_the_drive,
)
from ..common.submission_ladder import climb_rounds
from ..common.submission_reports import layerwise_figures, run_layerwise

pytestmark = [pytest.mark.destructive, pytest.mark.vm_only, pytest.mark.claim("gpu-path")]


@pytest.mark.once
class TestQemuController(IoChecks):
    @pytest.fixture
    def io_drive(self, peer_drive):
        return peer_drive

    def test_read_past_the_end_gets_the_controllers_status(self, accel, io_drive):
        check_read_past_the_end(accel, io_drive)


@pytest.mark.category(DATA_CORRUPTION)
def test_the_top_of_the_drive_is_told_from_every_block_below(accel, peer_drive):
    check_top_of_the_drive(accel, peer_drive)


@pytest.mark.once
def test_gpu_ladder_passes_every_round(accel, peer_drive, site, record):
    climb_rounds(accel, peer_drive, site.rounds, record)


@pytest.mark.once
@pytest.mark.measures(*layerwise_figures("standin"))
def test_layerwise_workload_verifies(accel, peer_drive, record):
    run_layerwise(accel, [peer_drive], record, "standin")


@pytest.mark.once
def test_one_launch_stripes_over_the_targets(accel, peer_drives):
    check_striping(accel, peer_drives)
