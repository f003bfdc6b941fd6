"""The submission kernel against a controller that misbehaves on request."""

import pytest

from tutti_native.errors import DeadlineError
from tutti_native.nvme.status import NvmeError
from tutti_native.softctrl import Faults, ProtocolError
from tutti_native.submit import (
    CommandTimeout,
    Opcode,
    RequestRefused,
    Resident,
    Result,
    StrayCompletion,
    Volume,
    WrongData,
)

from .expect import expect, said
from .submission_io import (
    KIB,
    MIB,
    IoChecks,
    Rig,
    blocks,
    check_read_past_the_end,
    check_resident,
    check_striping,
)
from .submission_ladder import climb_rounds


class SoftControllerChecks(IoChecks):
    """A subclass sets how many queues, of how many threads, make a crowd."""

    crowd: tuple[int, int]

    @pytest.fixture
    def io_drive(self, soft_drives):
        return soft_drives(1, 16 * MIB, block_size=512, margin=MIB)[0]

    @pytest.mark.parametrize("count", [1, 2, 3, 4])
    def test_one_launch_stripes_over_the_controllers(self, accel, soft_drives, count):
        check_striping(accel, soft_drives(count, 4 * MIB, margin=MIB))

    def test_resident_kernel_stripes_over_the_controllers(self, accel, soft_drives):
        check_resident(accel, soft_drives(3, 4 * MIB, margin=MIB, depth=16))

    def test_resident_kernel_names_each_failure(self, volume, io_drive):
        rig, reads = Rig(volume, 1, timeout=1), volume.requests(Opcode.READ, blocks(2))
        with Resident(rig.queues, rig.buffer) as resident:
            with pytest.raises(RequestRefused, match="request 1, a read"):
                resident.run([reads[0], reads[1]._replace(offset=volume.capacity)])
            resident.run(reads)
            io_drive.controller.inject(Faults(fail_at=1, fail_status=0x281, drop_at=2))
            with pytest.raises(NvmeError, match="unrecovered read error"):
                resident.run(reads[:1])
            with pytest.raises(CommandTimeout):
                resident.run(reads[:1])

    def test_resident_kernel_gives_its_queue_back_after_its_time_limit(self, accel, volume):
        rig, flush = Rig(volume, 1), volume.flushes(1)
        with Resident(rig.queues, rig.buffer, time_limit=0.01) as resident:
            with pytest.raises(ValueError, match="holds the first queue"):
                rig.queues.run(flush, None)
            accel.synchronize()
            with pytest.raises(DeadlineError, match="time limit"):
                resident.run(volume.requests(Opcode.READ, blocks(1)))
        rig.round_trip(blocks(4))

    def test_resident_kernel_that_is_never_idle_still_ends(self, volume):
        rig, read = Rig(volume, 1), volume.requests(Opcode.READ, blocks(1))
        resident = Resident(rig.queues, rig.buffer, time_limit=0.05)
        with resident, pytest.raises(DeadlineError, match="time limit"):
            for _ in range(200_000):
                resident.run(read)

    def test_gpu_ladder_passes_every_round(self, accel, soft_drives, site, record):
        climb_rounds(accel, soft_drives(1, 16 * MIB, depth=64)[0], site.rounds, record)

    def test_read_past_the_end_gets_the_controllers_status(self, accel, io_drive):
        check_read_past_the_end(accel, io_drive)
        with pytest.raises(ProtocolError, match="past the end"):
            io_drive.controller.check()

    @pytest.mark.parametrize("depth", [2, 61, 2048])
    def test_crowd_of_threads_takes_completions_in_any_order(self, accel, soft_drives, site, depth):
        queues, threads = self.crowd
        extents = blocks(4 * queues * threads, 512)
        (drive,) = soft_drives(1, 16 * MIB, block_size=512, depth=depth, threads=2)
        drive.controller.inject(Faults(reorder=True, seed=site.seed))
        rig = Rig(Volume(accel, [drive]), queues, len(extents) * 512, threads=threads)
        rig.round_trip(extents)
        shares = [2 * len(extents) // queues] * queues
        expect("commands completed on each queue", rig.queues.completed(), shares)
        assert drive.controller.counters().reordered or depth == 2, said(
            "asked the controller to reorder", "some completions out of order", "none"
        )

    def test_requests_are_sent_close_to_their_order(self, volume, io_drive):
        rig, batch = Rig(volume, 1, threads=4), volume.batch(Opcode.READ, blocks(256))
        io_drive.controller.inject(Faults(fail_at=130))
        with pytest.raises(NvmeError):
            rig.queues.run(batch, rig.buffer, in_flight=5)
        failed = batch.results().index(Faults().fail_status)
        assert failed in range(128, 132), said("failed command 130", "request 128 to 131", failed)

    def test_slow_completions_are_awaited(self, volume, io_drive):
        io_drive.controller.inject(Faults(delay_us=50_000, reorder=True))
        Rig(volume).round_trip(blocks(32))

    def test_failed_command_is_named_and_spoils_no_other(self, volume, io_drive):
        rig = Rig(volume, 1)
        batch = volume.batch(Opcode.READ, blocks(32))
        io_drive.controller.inject(Faults(fail_at=7, fail_status=0x281))
        with pytest.raises(NvmeError, match="unrecovered read error") as failure:
            rig.queues.run(batch, rig.buffer)
        results = batch.results()
        expect("failed one of 32 reads", sorted(results), [Result.DONE] * 31 + [0x281])
        named = f"request {results.index(0x281)}, a read"
        assert named in str(failure.value), said("failed one read", named, failure.value)
        rig.round_trip(blocks(32))

    def test_dropped_completion_times_out_by_name_and_the_device_lives(self, volume, io_drive):
        rig = Rig(volume, timeout=1)
        batch = volume.batch(Opcode.READ, blocks(64))
        io_drive.controller.inject(Faults(drop_at=20))
        with pytest.raises(CommandTimeout) as timeout:
            rig.queues.run(batch, rig.buffer)
        dropped = io_drive.controller.dropped()
        done = "dropped one of 64 completions"
        for named in (f"queue {dropped.qid} of {io_drive.name}", f"command {dropped.command_id} "):
            assert named in str(timeout.value), said(done, named, timeout.value)
        offset = timeout.value.index * 4 * KIB + volume.start
        expect(f"{done}, and asked for its offset", offset, dropped.value * 512)
        expect(done, sorted(batch.results()), [Result.DONE] * 63 + [Result.UNANSWERED])
        with pytest.raises(CommandTimeout):
            rig.queues.run(batch, rig.buffer)
        assert Result.NOT_SENT in batch.results(), said(
            "launched on a queue that had timed out", "some requests not sent", batch.results()
        )
        rig.queues.close()
        Rig(volume).round_trip(blocks(64))

    def test_completion_of_an_unknown_command_stops_the_queue(self, volume, io_drive):
        io_drive.controller.inject(Faults(stray_at=5))
        with pytest.raises(StrayCompletion, match=f"queue 1 of {io_drive.name}"):
            Rig(volume, 1).write(blocks(32))

    def test_block_read_from_the_wrong_place_is_caught(self, volume, io_drive):
        rig, extents = Rig(volume, 1), blocks(32)
        write = rig.write(blocks(33))
        io_drive.controller.inject(Faults(misplace_at=9))
        with pytest.raises(WrongData, match=r"^512 of .* misplaced, from offset"):
            rig.check(extents, write)
