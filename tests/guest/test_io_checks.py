"""Each data check of the ladder, the ext4 test, the link check and the soak, shown failing."""

import os

import pytest

from tutti_native.direct import DirectFile
from tutti_native.errors import DATA_CORRUPTION, QualError
from tutti_native.nvme import CorruptionError, Damage, Opcode, QueueError, Transfer
from tutti_native.nvme.blockio import BlockIo
from tutti_native.snvme import HostBuffer, MapKind, NotContiguousError, UserQueues
from tutti_qual.access.timed import TimedIo
from tutti_qual.host.placement import Route
from tutti_qual.recorder import Recorder
from tutti_qual.suites.destructive import test_filesystem as ext4
from tutti_qual.suites.destructive.ladder import test_smoke_io as ladder
from tutti_qual.suites.destructive.ladder.round_trips import RoundTrips
from tutti_qual.suites.destructive.performance import test_soak as soak
from tutti_qual.suites.destructive.performance import test_throughput as throughput

from ..native.damage import after, flip_byte

pytestmark = [pytest.mark.destructive, pytest.mark.once, pytest.mark.vm_only]


@pytest.fixture
def rig(bound):
    with UserQueues(bound, 2) as queues, RoundTrips(queues) as opened:
        yield opened


def test_a_write_that_spills_into_the_next_block_is_caught(rig):
    def spill(transfers):
        (_, lba, blocks, region, _), *_ = transfers
        rig.reader.write(lba + blocks, 1, region)

    after(rig.writer, "run", spill)
    with pytest.raises(CorruptionError, match="/dev/snvme") as caught:
        rig.round_trips(1, 4096)
    assert caught.value.mismatch.damage is Damage.MISPLACED


def test_a_read_that_spills_past_its_buffer_is_caught(rig):
    after(rig.reader, "run", lambda transfers: transfers[0].region.view.__setitem__(4096, 0))
    with pytest.raises(AssertionError, match="outside its buffer"):
        rig.round_trips(1, 4096)


def test_queues_that_agree_on_the_wrong_place_are_caught_by_the_block_device(rig):
    for io in rig.queues:

        def shifted(transfers, run=io.run, **options):
            return run([each._replace(lba=each.lba + 1000) for each in transfers], **options)

        io.run = shifted
    with pytest.raises(CorruptionError, match="read of /dev/snvme"):
        rig.round_trips(1, 4096)


def test_an_lba_that_a_user_queue_cuts_both_ways_is_caught(accesses, monkeypatch):
    run = BlockIo.run

    def cut(io, transfers, **options):
        return run(io, [each._replace(lba=each.lba % (1 << 32)) for each in transfers], **options)

    monkeypatch.setattr(BlockIo, "run", cut)
    with pytest.raises(CorruptionError, match="misplaced"):
        ladder.test_a_user_queue_tells_the_top_of_the_disk_from_every_block_below(accesses(2)[1])


def test_closing_with_commands_in_flight_is_safe_and_final(bound):
    with UserQueues(bound, 1) as queues:
        io, data = queues[0], queues.allocate(4096)
        io.queue.submit([io.command(Transfer(Opcode.READ, 0, 1, data))] * 32)
    with pytest.raises(QueueError, match="deleted"):
        io.queue.reap()


def test_a_scattered_ring_is_refused(bound, monkeypatch):
    with HostBuffer(4 << 20) as scattered, bound.create_group() as group:
        # Pages that are first touched two at a time, far apart, are not neighbours in memory.
        for page in range(512):
            scattered.view[page * 4096] = scattered.view[(2 << 20) + page * 4096] = 1
        monkeypatch.setattr(group, "_ring_memory", lambda size: scattered.address)
        with pytest.raises(NotContiguousError, match="huge pages"):
            group.host_ring(2 << 20, MapKind.RING_SQ)


def test_both_ext4_directions_catch_a_wrong_extent(drive, bound, monkeypatch):
    with UserQueues(bound, 1) as queues, drive.filesystem() as folder:
        io, data, path = queues[0], queues.allocate(ext4.FILE_BYTES), folder / "shared"
        ext4.posix_to_user_queue(path, io, data)
        (first, first_lba, blocks), (_, second_lba, _), *rest = ext4.placements(path, io)
        assert rest and first_lba != second_lba
        monkeypatch.setattr(ext4, "placements", lambda *_: [(first, second_lba, blocks)])
        with pytest.raises(CorruptionError, match="misplaced"):
            ext4.posix_to_user_queue(path, io, data)
        with pytest.raises(CorruptionError, match="stale"):
            ext4.user_queue_to_posix(path, io, data)

        with DirectFile(folder / "reserved", 4096, os.O_RDWR | os.O_CREAT) as file:
            for block in range(0, 80, 2):
                file.write_pattern(block, 1)
            assert [extent.offset for extent in file.extents()] == list(range(0, 80 << 12, 8192))
            os.posix_fallocate(file.fd, 1 << 20, 4096)
            with pytest.raises(QualError, match="not the file's data"):
                file.extents()


def test_the_soak_names_a_damaged_byte_and_how_to_replay(access, bdf, site, near_cpus, monkeypatch):
    fill = TimedIo.fill

    def fill_and_damage(rig):
        fill(rig)
        for share in rig.shares(rig.largest.queues):
            flip_byte(rig.info, share[-1], 77)

    monkeypatch.setattr(TimedIo, "fill", fill_and_damage)
    with pytest.raises(QualError, match=rf"byte 77 .*--seed {site.seed} ") as caught:
        soak.test_soak(access, bdf, site, near_cpus, Recorder())
    assert caught.value.category == DATA_CORRUPTION


def test_the_link_check_fails_a_drive_far_below_its_link(access, bdf, near_cpus):
    route, record = Route("x1", 1e6, "x4", 4e6), Recorder()
    with (
        access.timed(near_cpus(bdf), 4) as rig,
        pytest.raises(AssertionError, match="trained below"),
    ):
        throughput.test_read_bandwidth_suits_the_pcie_link(
            lambda: route, lambda *_: [rig], access, record, bdf
        )
    assert 0 < record.measurements[0]["value"] < 50
