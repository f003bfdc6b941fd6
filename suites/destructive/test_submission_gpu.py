"""The submission kernel on a GPU, through snvme, with rings and data in GPU memory."""

import pytest

from tutti_native.errors import DATA_CORRUPTION
from tutti_native.nvme.metrics import BRIEF, THOROUGH, Shape, sweep
from tutti_native.submit import PeerDrive, Volume
from tutti_qual.host.doctor.suspects import on_the_way

from ..common.first_contact import FirstContact, climb
from ..common.submission_io import (
    IoChecks,
    Rig,
    check_striping,
    check_top_of_the_drive,
    pointer_shapes,
)
from ..common.submission_ladder import climb_rounds
from ..common.submission_reports import (
    layerwise_figures,
    measure_shapes,
    run_layerwise,
    run_shared_layerwise,
    whole_objects,
)
from ..common.submission_tma import TmaChecks

pytestmark = [pytest.mark.gpu, pytest.mark.destructive, pytest.mark.claim("gpu-path")]


@pytest.mark.ladder
@pytest.mark.usefixtures("peer_allocator")
def test_first_contact_takes_one_new_thing_at_a_time(accel, drive, findings):
    contact = FirstContact(accel, drive.bound(), str(drive.bdf))
    climb(contact, on_the_way(findings, drive.bdf, accel.bdf))


@pytest.mark.ladder
def test_gpu_ladder_passes_every_round(accel, peer_drive, site, record):
    climb_rounds(accel, peer_drive, site.rounds, record)


class TestDrive(IoChecks, TmaChecks):
    @pytest.fixture
    def io_drive(self, peer_drive):
        return peer_drive


@pytest.mark.category(DATA_CORRUPTION)
def test_the_top_of_the_drive_is_told_from_every_block_below(accel, peer_drive):
    check_top_of_the_drive(accel, peer_drive)


@pytest.mark.category(DATA_CORRUPTION)
@pytest.mark.needs("dmabuf_export")
@pytest.mark.usefixtures("dmabuf_module", "peer_allocator")
def test_rings_and_data_work_through_a_dmabuf(accel, drive):
    peer = PeerDrive(accel, drive.bound(), str(drive.bdf), dmabuf=True)
    with peer, Volume(accel, [peer]) as volume:
        Rig(volume).round_trip(pointer_shapes(volume))


@pytest.mark.once
def test_one_launch_stripes_over_the_targets(accel, peer_drives):
    check_striping(accel, peer_drives)


@pytest.mark.timeout(1800)
@pytest.mark.measures(*layerwise_figures("gpu{n}"))
def test_layerwise_workload_verifies(accel, peer_drive, record):
    run_layerwise(accel, [peer_drive], record, f"gpu{accel.index}")


@pytest.mark.once
@pytest.mark.timeout(1800)
@pytest.mark.measures(*layerwise_figures("gpu{n}.striped"))
def test_striped_layerwise_workload_verifies(accel, peer_drives, record):
    run_layerwise(accel, peer_drives, record, f"gpu{accel.index}.striped")


@pytest.mark.once
@pytest.mark.timeout(1800)
@pytest.mark.measures(*layerwise_figures("gpu{n}.objects"))
def test_layerwise_workload_of_whole_objects_verifies(accel, peer_drives, record):
    run_layerwise(accel, peer_drives, record, f"gpu{accel.index}.objects", whole_objects(accel))


@pytest.mark.once
@pytest.mark.timeout(1800)
@pytest.mark.measures(*layerwise_figures("gpu{n}.shared"))
@pytest.mark.measures("gpus.shared.layerwise.(read|write)_by_wall_time")
def test_layerwise_workload_verifies_on_gpus_that_share_the_drives(shared_drives, record):
    gpus = {f"gpu{index}.shared": each for index, each in shared_drives.items()}
    run_shared_layerwise(gpus, record, "gpus.shared")


@pytest.mark.perf
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("mode", ["seqread", "randread", "seqwrite", "randwrite"])
@pytest.mark.measures("gpu{n}.{sweep}.{figure}")
def test_rates_and_latencies_are_measured(accel, peer_drive, record, mode):
    effort = BRIEF if accel.emulated else THOROUGH
    shapes = sweep(mode)[1:2] if accel.emulated else sweep(mode)
    measure_shapes(accel, [peer_drive], record, f"gpu{accel.index}", shapes, effort)


@pytest.mark.once
@pytest.mark.perf
@pytest.mark.timeout(1800)
@pytest.mark.measures("gpu{n}.striped.{shape}.{figure}")
def test_several_drives_are_measured_at_once(accel, peer_drives, record):
    shapes = [Shape("randread", 4096, 32, 16), Shape("seqread", 128 << 10, 16, 4)]
    shapes = [Shape("randread", 4096, 8, 2)] if accel.emulated else shapes
    effort = BRIEF if accel.emulated else THOROUGH
    measure_shapes(accel, peer_drives, record, f"gpu{accel.index}.striped", shapes, effort)
