"""snvme_smoke_io: data through an access's queues, on one-page rings and on rings of many pages."""

import os

import pytest

from tutti_native.direct import DirectFile
from tutti_native.errors import DATA_CORRUPTION
from tutti_native.nvme import NvmeError, Opcode, Transfer, pattern
from tutti_native.nvme.identify import Capabilities, Register
from tutti_native.nvme.region import view
from tutti_native.snvme import UserQueues
from tutti_qual.access.snvme import SnvmeAccess
from tutti_qual.access.spans import confusable_lbas

from ...common.expect import expect, expect_error
from .round_trips import PAGE, RoundTrips

pytestmark = [
    pytest.mark.destructive,
    pytest.mark.claim("drive-data"),
    pytest.mark.ladder,
    pytest.mark.category(DATA_CORRUPTION),
]

LBA_OUT_OF_RANGE = 0x80


# A change of depth costs a bind. The scope makes pytest run all tests at one depth together.
@pytest.fixture(scope="module", params=[64, 1024], ids="depth{}".format)
def depth(request):
    return request.param


@pytest.fixture
def trips(access, depth):
    with access.queues(2, depth) as queues, RoundTrips(queues) as opened:
        yield opened


@pytest.fixture
def queues(drive, depth, completions):
    """For the tests of the rings themselves, which only snvme hands out."""
    with SnvmeAccess(drive.bdf, drive).queues(2, depth) as opened:
        yield opened


@pytest.fixture
def rig(queues):
    with RoundTrips(queues) as opened:
        yield opened


@pytest.fixture
def lacks_four_page_commands(request):
    most = request.getfixturevalue("rig" if "rig" in request.fixturenames else "trips").info
    if most.max_data_size < 4 * PAGE:
        return f"the drive moves at most {most.max_data_size} bytes in one command"


@pytest.fixture
def lacks_sgls(queues):
    return "" if queues.info.sgl else "the drive does not support SGLs"


def odd_offset(access):
    """Within a page, and as little aligned as the access allows."""
    return -(-516 // access.alignment) * access.alignment


def test_rings_have_the_depth_that_was_asked_for(queues, depth):
    most = Capabilities.parse(queues.bar.read64(Register.CAP)).max_entries
    done = f"q_depth with io_queue_depth={depth}, on a controller that allows {most}"
    expect(done, queues.info.q_depth, min(depth, most))


def test_one_prp(trips):
    trips.round_trips(16, PAGE)
    trips.round_trips(4, trips.block_size)


def test_two_prps(trips, access):
    trips.round_trips(8, 2 * PAGE)  # MDTS cannot be under two pages
    trips.round_trips(2, PAGE, offset=odd_offset(access))


@pytest.mark.needs("four_page_commands")
def test_prp_list(trips, access):
    trips.round_trips(4, 4 * PAGE)
    trips.round_trips(1, trips.writer.max_blocks * trips.block_size, offset=odd_offset(access))


@pytest.mark.needs("four_page_commands")
def test_chained_prp_list(rig):
    """Few drives take the 2 MiB that fill a list page, so the list starts near a page's end."""
    lba, blocks = rig.take(4 * PAGE)
    data, write = rig.queues.allocate(4 * PAGE), pattern.new_write()
    pattern.fill(view(data), lba, rig.block_size, write)
    for io, opcode in ((rig.writer, Opcode.WRITE), (rig.reader, Opcode.READ)):
        transfer = Transfer(opcode, lba, blocks, data)
        io.queue.execute([io.command(transfer, list_offset=PAGE - 16)])
        pattern.check(view(data), lba, rig.block_size, write)
        pattern.poison(view(data))
    rig.disk.check_pattern(write, lba, blocks)


@pytest.mark.needs("sgls")
def test_sgl(rig):
    rig.round_trips(8, PAGE, sgl=True)
    rig.round_trips(2, min(4 * PAGE, rig.info.max_data_size), offset=512, sgl=True)


def test_rings_wrap_and_the_phase_flips(rig):
    rig.round_trips(rig.info.q_depth + 8, PAGE)
    expect("the queues' phases after one lap", [io.queue.phase for io in rig.queues], [0, 0])


def test_full_rings_wrap_twice(rig):
    rig.round_trips(2 * rig.info.q_depth + 1, rig.block_size, window=rig.info.q_depth - 1)
    expect("the queues' phases after two laps", [io.queue.phase for io in rig.queues], [1, 1])


def test_a_block_device_write_is_read_by_a_user_queue(trips):
    lba, blocks = trips.take(16 * PAGE)
    write = trips.disk.write_pattern(lba, blocks)
    trips.writer.flush()
    trips.reader.check_pattern(write, lba, blocks, trips.queues.allocate(16 * PAGE))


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


def test_the_block_device_tells_the_top_of_the_disk_from_every_block_below(access):
    info = access.disk()
    with DirectFile(info.disk, info.block_size, os.O_RDWR) as disk:
        writes = {lba: disk.write_pattern(lba, 1) for lba in confusable_lbas(info)}
        for lba, write in writes.items():
            disk.check_pattern(write, lba, 1)


def test_a_user_queue_tells_the_top_of_the_disk_from_every_block_below(access):
    with access.queues(1) as queues:
        io, data = queues[0], queues.allocate(queues.info.block_size)
        writes = {lba: io.write_pattern(lba, 1, data) for lba in confusable_lbas(queues.info)}
        for lba, write in writes.items():
            io.check_pattern(write, lba, 1, data)


def test_data_maps_outlive_their_group(queues):
    device = queues.device
    with device.allocate(2 * PAGE) as source, device.allocate(2 * PAGE) as sink:
        with queues, RoundTrips(queues) as rig:
            rig.round_trips(1, PAGE, buffers=(source, sink))
        with UserQueues(device, 2) as again, RoundTrips(again) as rig:
            rig.round_trips(1, PAGE, buffers=(source, sink))


def test_io_at_the_depth_that_this_host_is_set_up_for(access):
    """Runs even where the module's depth is neither of the two above, and may not be changed."""
    with access.queues(2) as queues, RoundTrips(queues) as rig:
        for pages in (1, 2, 4):
            rig.round_trips(4, pages * PAGE)
        rig.round_trips(rig.info.q_depth + 8, rig.block_size, window=32)
