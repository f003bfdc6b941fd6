"""snvme_smoke_io: data through user queues, on one-page rings and on rings of many pages."""

import os

import pytest

from tutti_native.direct import DirectFile
from tutti_native.errors import DATA_CORRUPTION
from tutti_native.nvme import NvmeError, Opcode, Transfer, pattern
from tutti_native.nvme.identify import Capabilities, Register
from tutti_native.nvme.region import view
from tutti_native.snvme import NotContiguousError, UserQueues

from ...common.expect import expect, expect_error
from ..scratch import confusable_lbas
from .rig import PAGE, Rig

pytestmark = [
    pytest.mark.destructive,
    pytest.mark.claim("drive-data"),
    pytest.mark.ladder,
    pytest.mark.category(DATA_CORRUPTION),
    pytest.mark.usefixtures("completions"),
]

LBA_OUT_OF_RANGE = 0x80


# A change of depth costs a bind. The scope makes pytest run all tests at one depth together.
@pytest.fixture(scope="module", params=[64, 1024], ids="depth{}".format)
def depth(request):
    return request.param


@pytest.fixture
def device(drive, depth):
    return drive.bound(depth=depth)


@pytest.fixture
def queues(device, snvme):
    try:
        opened = UserQueues(device, 2)
    except NotContiguousError:
        if int(snvme.parameter("io_queue_depth")) > 64:
            raise
        pytest.skip("this host cannot make long rings contiguous, and is set up for short ones")
    with opened:
        yield opened


@pytest.fixture
def rig(queues):
    with Rig(queues) as opened:
        yield opened


def require(rig, size=0, sgl=False):
    if size > rig.info.max_data_size:
        pytest.skip(f"the drive moves at most {rig.info.max_data_size} bytes in one command")
    if sgl and not rig.info.sgl:
        pytest.skip("the drive does not support SGLs")


def test_rings_have_the_depth_that_was_asked_for(queues, depth):
    most = Capabilities.parse(queues.bar.read64(Register.CAP)).max_entries
    done = f"q_depth with io_queue_depth={depth}, on a controller that allows {most}"
    expect(done, queues.info.q_depth, min(depth, most))


def test_one_prp(rig):
    rig.round_trips(16, PAGE)
    rig.round_trips(4, rig.block_size)


def test_two_prps(rig):
    require(rig, 2 * PAGE)
    rig.round_trips(8, 2 * PAGE)
    rig.round_trips(2, PAGE, offset=516)


def test_prp_list(rig):
    require(rig, 4 * PAGE)
    rig.round_trips(4, 4 * PAGE)
    rig.round_trips(1, rig.writer.max_blocks * rig.block_size, offset=516)


def test_chained_prp_list(rig):
    """Few drives take the 2 MiB that fill a list page, so the list starts near a page's end."""
    require(rig, 4 * PAGE)
    lba, blocks = rig.take(4 * PAGE)
    data, write = rig.queues.allocate(4 * PAGE), pattern.new_write()
    pattern.fill(view(data), lba, rig.block_size, write)
    for io, opcode in ((rig.writer, Opcode.WRITE), (rig.reader, Opcode.READ)):
        transfer = Transfer(opcode, lba, blocks, data)
        io.queue.execute([io.command(transfer, list_offset=PAGE - 16)])
        pattern.check(view(data), lba, rig.block_size, write)
        pattern.poison(view(data))
    rig.disk.check_pattern(write, lba, blocks)


def test_sgl(rig):
    require(rig, sgl=True)
    rig.round_trips(8, PAGE, sgl=True)
    rig.round_trips(2, min(4 * PAGE, rig.info.max_data_size), offset=512, sgl=True)


def test_rings_wrap_and_the_phase_flips(rig):
    rig.round_trips(rig.info.q_depth + 8, PAGE)
    expect("the queues' phases after one lap", [io.queue.phase for io in rig.queues], [0, 0])


def test_full_rings_wrap_twice(rig):
    rig.round_trips(2 * rig.info.q_depth + 1, rig.block_size, window=rig.info.q_depth - 1)
    expect("the queues' phases after two laps", [io.queue.phase for io in rig.queues], [1, 1])


def test_a_block_device_write_is_read_by_a_user_queue(rig):
    lba, blocks = rig.take(16 * PAGE)
    write = rig.disk.write_pattern(lba, blocks)
    rig.writer.flush()
    rig.reader.check_pattern(write, lba, blocks, rig.queues.allocate(16 * PAGE))


def test_user_queues_and_the_block_device_agree_where_the_disk_ends(rig):
    last, data = rig.disk.blocks - 1, rig.queues.allocate(rig.block_size)
    write = rig.writer.write_pattern(last, 1, data)
    rig.disk.check_pattern(write, last, 1)
    done = f"a read of LBA {last + 1}, just past the end of {rig.disk.path}"
    with expect_error(done, NvmeError) as caught:
        rig.reader.read(last + 1, 1, data)
    expect(f"the status of {done}", hex(caught.value.code), hex(LBA_OUT_OF_RANGE))
    rig.reader.check_pattern(write, last, 1, data)
    # Some RAID signatures are two bytes of the last block, which a pattern could pass for.
    rig.writer.write(last, 1, rig.queues.allocate(rig.block_size))


def test_the_block_device_tells_the_top_of_the_disk_from_every_block_below(bound):
    info = bound.info()
    with DirectFile(info.disk, info.block_size, os.O_RDWR) as disk:
        writes = {lba: disk.write_pattern(lba, 1) for lba in confusable_lbas(info)}
        for lba, write in writes.items():
            disk.check_pattern(write, lba, 1)


def test_a_user_queue_tells_the_top_of_the_disk_from_every_block_below(bound):
    with UserQueues(bound, 1) as queues:
        io, data = queues[0], queues.allocate(queues.info.block_size)
        writes = {lba: io.write_pattern(lba, 1, data) for lba in confusable_lbas(queues.info)}
        for lba, write in writes.items():
            io.check_pattern(write, lba, 1, data)


def test_data_maps_outlive_their_group(device, queues):
    with device.allocate(2 * PAGE) as source, device.allocate(2 * PAGE) as sink:
        with queues, Rig(queues) as rig:
            rig.round_trips(1, PAGE, buffers=(source, sink))
        with UserQueues(device, 2) as again, Rig(again) as rig:
            rig.round_trips(1, PAGE, buffers=(source, sink))


def test_io_at_the_depth_that_this_host_is_set_up_for(bound):
    """Runs even where the module's depth is neither of the two above, and may not be changed."""
    with UserQueues(bound, 2) as queues, Rig(queues) as rig:
        for pages in (1, 2, 4):
            rig.round_trips(4, pages * PAGE)
        rig.round_trips(rig.info.q_depth + 8, rig.block_size, window=32)
