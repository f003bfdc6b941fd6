"""The layerwise workload of whole objects, and several GPUs on the same drives."""

from dataclasses import replace

import pytest

from tutti_native.accel import Accelerator
from tutti_native.errors import SetupError
from tutti_native.nvme import pattern
from tutti_native.softctrl import Faults
from tutti_native.submit import (
    Batch,
    Opcode,
    Queues,
    Request,
    RequestRefused,
    SoftDrive,
    Volume,
    WrongData,
)
from tutti_native.submit.layerwise import Layerwise
from tutti_native.submit.sharing import run_together, total_bandwidths
from tutti_native.submit.timeline import Span, Timeline
from tutti_native.submit.volume import Share
from tutti_native.submit.workload import ObjectWorkload, Outcome

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
SMALL = ObjectWorkload(
    layers=2, ctx_tokens=2560, tensor_kb=12, requests=1, compute_us=1, gemm_n=8, page_kb=8
)


@pytest.fixture
def second():
    with Accelerator("host") as accel:
        yield accel


def ranks_on(accels, drives, shares, workload=SMALL):
    return {
        f"gpu{number}": Layerwise(accel, drives, workload, share)
        for number, (accel, share) in enumerate(zip(accels, shares, strict=True))
    }


def test_defaults_are_upstreams():
    work = ObjectWorkload()
    assert [extent.size for extent in work.extents(5, 4)] == [64 * KIB] * 16
    assert [len(batch) for batch in work.batches([None] * 20000)] == [16384, 3616]
    assert work.fitted(40 * GIB, 4) == work


@pytest.mark.parametrize("drives", [1, 3, 4])
@pytest.mark.parametrize("each", [10 * GIB - 4096, 256 * MIB, MIB])
def test_scaled_objects_fit_each_drive_whole(each, drives):
    fit = ObjectWorkload().fitted(each * drives, drives)
    assert each / 2 < -(-fit.chunks // drives) * fit.chunk_size(drives) <= each


@pytest.mark.parametrize("bad", [{"page_kb": 6}, {"page_kb": 0}, {"batch_entries": 0}])
def test_senseless_pages_and_batches_are_refused(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        ObjectWorkload(**bad)


def test_each_object_lies_whole_on_the_next_drive_of_its_share(host):
    drives = [SoftDrive(host, MIB, margin=64 * KIB) for _ in range(3)]
    layerwise = Layerwise(host, drives, SMALL, Share(1, 2))
    layerwise.prepare()
    size = 48 * KIB
    start = 64 * KIB + 9 * size
    for chunk in range(SMALL.hits):
        stored = drives[chunk % 3].peek(start + chunk // 3 * size, size)
        pattern.check(stored, chunk * size // 512, 512, layerwise._hits_write, f"chunk {chunk}")
    assert [drive.peek(0, start) for drive in drives] == [bytes(start)] * 3
    pages = SMALL.hits * 2 * SMALL.layers * 2
    assert sum(drive.controller.counters().commands for drive in drives) == pages


def test_a_rank_cannot_reach_the_next_share(host):
    volume = Volume(host, [SoftDrive(host, 2 * MIB)], share=Share(0, 2))
    with pytest.raises(RequestRefused):
        beyond = Batch.of(host, [Request(MIB, 0, 4096, Opcode.WRITE)])
        Queues(volume, 1).run(beyond, volume.buffer(4096))


@pytest.mark.parametrize(("pool", "ranks", "queues"), [(119, 8, 14), (119, 2, 32), (0, 2, 16)])
def test_ranks_divide_the_drives_queues(host, pool, ranks, queues):
    drive = SoftDrive(host, 8 * MIB)
    drive.limits = drive.limits._replace(queues=32, pool=pool)
    assert Volume(host, [drive], share=Share(0, ranks)).max_queues == queues


def test_more_ranks_than_queues_is_an_error_with_its_cure(host):
    drive = SoftDrive(host, 8 * MIB)
    drive.limits = drive.limits._replace(queues=1)
    with pytest.raises(SetupError, match="SNVME_TEST_KERNEL_IOQ_CAP"):
        Layerwise(host, [drive], SMALL, Share(0, 2))


def test_gpus_that_overwrite_each_other_are_caught(host, second):
    ranks = ranks_on([host, second], [SoftDrive(host, MIB)], [Share(0, 2)] * 2)
    with pytest.raises(WrongData, match=r"^gpu\d: "):
        run_together(ranks)


def test_the_failed_gpu_alone_is_named_and_the_other_stops(host, second):
    drives = [SoftDrive(host, MIB), SoftDrive(host, MIB)]
    ranks = {
        "gpu0": Layerwise(host, drives[:1], SMALL),
        "gpu1": Layerwise(second, drives[1:], SMALL),
    }
    drives[1].controller.inject(Faults(misplace_at=3))
    with pytest.raises(WrongData, match=r"^gpu1: [^\n]*$"):
        run_together(ranks)


def test_covered_is_the_share_of_io_time_beside_compute():
    io = [Span("read", 0, 0, 0, 2), Span("read", 0, 1, 2, 4), Span("write", 0, 0, 4, 8)]
    compute = [Span("compute", 0, 0, 2, 5), Span("compute", 0, 1, 6, 20)]
    assert Timeline(io + compute).covered() == 5 / 8
    assert Timeline([*io, Span("compute", 0, 0, 8, 9)]).covered() == 0


def test_a_shared_request_lasts_until_its_slowest_gpu_ends():
    def outcome(first, second):
        spans = [Span("read", 0, 0, 0, first), Span("read", 1, 0, first, first + second)]
        return Outcome(Timeline(spans), 400, 40, 440, 1)

    totals = total_bandwidths([outcome(1, 4), outcome(4, 1)])
    assert totals == {"read_by_wall_time": 100, "write_by_wall_time": 10}


@pytest.mark.gpu
def test_two_ranks_with_full_batches_verify_on_a_gpu(accel):
    """Both are on the one GPU, which is all that the software controller can serve."""
    work = replace(SMALL, ctx_tokens=1200 * 256, tensor_kb=32, page_kb=4)
    drives = [SoftDrive(accel, 80 * MIB) for _ in range(4)]
    with Accelerator(accel.runtime, accel.index) as second:
        ranks = ranks_on([accel, second], drives, [Share(0, 2), Share(1, 2)], work)
        assert [batch.count for batch in ranks["gpu1"]._read_hits] == [16384, 896]
        outcomes = run_together(ranks)
    assert [each.bytes_verified for each in outcomes.values()] == [1200 * 128 * KIB] * 2
