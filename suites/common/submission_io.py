"""The I/O checks that the submission kernel must pass against every controller."""

import pytest

from tutti_native.cuda.context import smallest_context
from tutti_native.nvme import pattern
from tutti_native.nvme.status import NvmeError
from tutti_native.submit import (
    Batch,
    Contents,
    Extent,
    Opcode,
    Queues,
    Request,
    RequestRefused,
    Resident,
    Result,
    Volume,
)
from tutti_native.submit.drive import Drive
from tutti_native.submit.resident import MOST_REQUESTS
from tutti_qual.access.addresses import confusable

from .expect import expect, expect_error, said

KIB, MIB = 1 << 10, 1 << 20
LBA_OUT_OF_RANGE = 0x80


class Rig:
    """A volume with queues and a buffer, on which data makes verified round trips."""

    def __init__(
        self, volume: Volume, queues: int = 2, buffer_size: int = 2 * MIB, **options: int
    ) -> None:
        self.volume, self.stream = volume, volume.work.stream
        self.buffer, self.contents = volume.buffer(buffer_size), Contents(volume)
        self.queues = Queues(volume, min(queues, volume.max_queues), **options)

    def write(self, extents: list[Extent], sgl: bool = False) -> int:
        write, batch = pattern.new_write(), self.volume.batch(Opcode.WRITE, extents, sgl=sgl)
        self.contents.fill(batch, self.buffer, write, self.stream)
        self.queues.run(batch, self.buffer)
        return write

    def check(self, extents: list[Extent], write: int, sgl: bool = False) -> None:
        batch = self.volume.batch(Opcode.READ, extents, sgl=sgl)
        self.volume.work.poison(self.buffer.memory)
        self.queues.run(batch, self.buffer)
        self.contents.verify(batch, self.buffer, write, self.stream)
        size = sum(extent.size for extent in extents)
        expect("the bytes verified after reading back", self.contents.finish(), size)

    def round_trip(self, extents: list[Extent]) -> None:
        self.check(extents, self.write(extents))


def blocks(count: int, size: int = 4 * KIB) -> list[Extent]:
    """One command for each block, laid out backwards in the buffer."""
    return [Extent(index * size, size, (count - 1 - index) * size) for index in range(count)]


def pointer_shapes(volume: Volume) -> list[Extent]:
    """Transfers of one page, two, a list and the most, aligned and across a 64 KiB boundary."""
    sizes = [volume.block_size, 4 * KIB, 8 * KIB, 12 * KIB, min(volume.max_transfer, 512 * KIB)]
    extents, offset, place = [], 0, 0
    for size in sizes:
        for start in (0, 64 * KIB - 520):
            extents.append(Extent(offset, size, place + start))
            offset += size
            place += -(-(start + size) // (64 * KIB)) * 64 * KIB
    return extents


def check_placement(drives: list[Drive], volume: Volume, extent: Extent, write: int) -> None:
    """Hold each unit to the striping formula, reading it from its drive by another path."""
    unit = volume.stripe_unit
    for offset in range(extent.offset, extent.offset + extent.size, unit):
        drive = drives[(offset // unit + extent.rotation) % len(drives)]
        place = offset // (unit * len(drives)) * unit + offset % unit
        data = drive.peek(volume.start + place, min(unit, extent.size))
        pattern.check(data, offset // 512, 512, write, f"offset {offset}, on {drive.name}")


def check_striping(accel, drives: list[Drive]) -> None:
    volume = Volume(accel, drives, stripe_unit=16 * KIB)
    size = 3 * len(drives) * volume.stripe_unit
    extents = [Extent(turn * size, size, turn * size, turn) for turn in range(len(drives))]
    rig = Rig(volume)
    write = rig.write(extents)
    for extent in extents:
        check_placement(drives, volume, extent, write)
    rig.check(extents, write)


def check_top_of_the_drive(accel, drive: Drive) -> None:
    """The last block, and those that a cut address would take it for, each keep their own data."""
    volume = Volume(accel, [drive])
    size = volume.block_size
    spots = confusable(volume.capacity // size - 1)
    extents = [Extent(block * size, size, index * size) for index, block in enumerate(spots)]
    rig = Rig(volume, 1, len(extents) * size)
    write = rig.write(extents)
    rig.check(extents, write)
    check_placement([drive], volume, extents[0], write)


def check_resident(accel, drives: list[Drive]) -> None:
    """Lone requests and a full message, each way, with other kernels running in between."""
    volume, write = Volume(accel, drives, stripe_unit=16 * KIB), pattern.new_write()
    extents = blocks(8 + MOST_REQUESTS)
    rig, whole = Rig(volume, 1), volume.batch(Opcode.READ, extents)
    rig.contents.fill(whole, rig.buffer, write, rig.stream)
    rig.stream.synchronize(what="a fill")
    with smallest_context(accel) as context, Resident(rig.queues, rig.buffer, context) as resident:
        for opcode in (Opcode.WRITE, Opcode.READ):
            requests = volume.requests(opcode, extents)
            for request in requests[:8]:
                resident.run([request])
            resident.run(requests[8:])
            rig.contents.verify(whole, rig.buffer, write, rig.stream)  # which leaves poison
            expect(
                "the bytes verified beside the resident kernel", rig.contents.finish(), whole.size
            )
    expect(
        "commands that the resident kernel completed", sum(rig.queues.completed()), 2 * whole.count
    )
    check_placement(drives, volume, Extent(0, whole.size // (16 * KIB) * 16 * KIB), write)


class IoChecks:
    """A subclass gives the fixture `io_drive`, with room for 8 MiB."""

    @pytest.fixture
    def volume(self, accel, io_drive):
        return Volume(accel, [io_drive])

    @pytest.fixture
    def lacks_sgls(self, io_drive):
        return "" if io_drive.limits.sgl else f"{io_drive.name} does not offer SGLs"

    @pytest.mark.parametrize(
        "pointers", ["prp", pytest.param("sgl", marks=pytest.mark.needs("sgls"))]
    )
    def test_every_transfer_shape_lands_at_its_lba(self, volume, io_drive, pointers):
        rig, extents = Rig(volume), pointer_shapes(volume)
        write = rig.write(extents, sgl=pointers == "sgl")
        stored = io_drive.peek(volume.start, sum(extent.size for extent in extents))
        pattern.check(stored, 0, 512, write, f"what the kernel wrote to {io_drive.name}")
        rig.check(extents, write, sgl=pointers == "sgl")

    def test_rings_wrap_and_the_phase_flips_both_ways(self, volume, io_drive):
        count = min(io_drive.limits.depth + 8, volume.capacity // volume.block_size)
        rig = Rig(volume, 1, count * volume.block_size)
        for _ in range(-(-io_drive.limits.depth // count)):
            rig.round_trip(blocks(count, volume.block_size))
        laps = rig.queues.laps()[0]
        assert laps >= 2, said("wrote and read a ring's worth each", "2 laps or more", laps)

    def test_launches_from_two_streams_share_queues(self, accel, volume):
        rig, streams = Rig(volume), [accel.stream(), accel.stream()]
        extents, write = blocks(64), pattern.new_write()
        batches = [volume.batch(Opcode.WRITE, extents[part::4]) for part in range(4)]
        for part, batch in enumerate(batches):
            rig.contents.fill(batch, rig.buffer, write, streams[part % 2])
            rig.queues.launch(batch, rig.buffer, streams[part % 2])
        rig.queues.run(volume.flushes(2), None)
        expect("commands completed from two streams", sum(rig.queues.completed()), len(extents) + 2)
        rig.check(extents, write)

    def test_resident_kernel_takes_requests_with_no_launch(self, accel, io_drive):
        check_resident(accel, [io_drive])

    def test_unsound_requests_never_reach_the_drive(self, accel, volume):
        rig, block = Rig(volume), volume.block_size
        sound = Request(0, 0, block, Opcode.READ)
        unsound = [
            {"offset": volume.capacity},
            {"offset": (1 << 64) - block},
            {"offset": 8},
            {"size": 0},
            {"size": block + 8},
            {"size": volume.max_transfer + block},
            {"buffer_offset": rig.buffer.memory.size - 8},
            {"buffer_offset": 2},
            {"opcode": 0x7E},
        ]
        batch = Batch.of(accel, [sound, *(sound._replace(**fields) for fields in unsound)])
        with expect_error("launched requests that are out of range", RequestRefused):
            rig.queues.run(batch, rig.buffer)
        done = f"launched one sound request and {len(unsound)} unsound ones"
        expect(done, batch.results(), [Result.DONE] + [Result.REFUSED] * len(unsound))
        expect(f"{done}, and counted completions", sum(rig.queues.completed()), 1)


def check_read_past_the_end(accel, drive: Drive) -> None:
    """The controller's own refusal comes back as its status, and the queue carries on."""
    size, margin = drive.limits.capacity, drive.limits.margin
    end = size - margin
    drive.limits = drive.limits._replace(capacity=size + margin + MIB)
    rig = Rig(Volume(accel, [drive]), 1)
    batch = rig.volume.batch(Opcode.READ, [Extent(0, 4 * KIB), Extent(end, 4 * KIB)])
    done = f"a read inside {drive.name} and one past its end"
    with expect_error(done, NvmeError, "request 1, a read") as failure:
        rig.queues.run(batch, rig.buffer)
    expect(f"the status after {done}", hex(failure.value.code), hex(LBA_OUT_OF_RANGE))
    expect(f"the results of {done}", batch.results(), [Result.DONE, failure.value.status])
    rig.round_trip(blocks(4))
