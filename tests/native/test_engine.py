"""The queue engine against a controller that shares none of its code."""

import signal
import time

import pytest

from tutti_native.errors import DeadlineError
from tutti_native.nvme import (
    CorruptionError,
    Damage,
    NvmeError,
    Opcode,
    QueueError,
    Transfer,
    commands,
    pattern,
)
from tutti_native.nvme.region import view

from .model_drive import ModelDrive


@pytest.mark.parametrize("sgl", [False, True])
@pytest.mark.parametrize("block_size", [512, 4096])
@pytest.mark.parametrize("offset", [0, 4, 4092])
@pytest.mark.parametrize("pages", [1, 2, 3, 512, 513, 1024])
def test_every_pointer_form_moves_the_right_bytes(pages, offset, block_size, sgl):
    length = pages * 4096
    with ModelDrive(block_size) as drive:
        io, data = drive.open(), drive.allocate(length + offset)
        write = io.write_pattern(3, length // block_size, data, offset, sgl=sgl)
        assert drive.media[3 * block_size :][:length] == pattern.make(length, 3, block_size, write)
        io.check_pattern(write, 3, length // block_size, data, offset, sgl=sgl)
        assert len(drive.seen) == 2


@pytest.mark.parametrize(("sgl", "entry"), [(False, 8), (True, 16)])
@pytest.mark.parametrize("room", [1, 2, 3, 4, 5, 6])
def test_a_list_chains_wherever_its_page_ends(model, sgl, entry, room):
    io, data = model.open(), model.allocate(5 * 4096)
    pattern.fill(view(data), 0, 512, 7)
    transfer = Transfer(Opcode.WRITE, 0, 40, data)
    io.queue.execute([io.command(transfer, sgl=sgl, list_offset=4096 - room * entry)])
    assert model.media[: data.size] == view(data)


@pytest.mark.parametrize("sgl", [False, True])
def test_64_kib_pages_are_cut_up_for_the_controller(model, sgl):
    io, data = model.open(), model.allocate(3 << 16, page_size=1 << 16)
    write = io.write_pattern(0, 256, data, 8192, sgl=sgl)
    assert model.media[: 256 * 512] == pattern.make(256 * 512, 0, 512, write)


@pytest.mark.parametrize("depth", [2, 3, 64, 100, 1024])
def test_a_batch_fills_and_wraps_a_ring_of_any_depth(model, depth):
    count = 2 * depth + 3
    io, data = model.open(depth), model.allocate(count * 512)
    pattern.fill(view(data, 0, count * 512), 0, 512, 9)
    io.run([Transfer(Opcode.WRITE, 0, count, data)], per_command=1)
    pattern.check(model.media[: count * 512], 0, 512, 9)
    assert model.largest_batch > min(depth - 2, 32)
    assert len(model.seen) == count


def test_a_long_transfer_is_split_at_the_drives_limit(model):
    io, data = model.open(max_transfer=8192), model.allocate(20 << 10)
    io.check_pattern(io.write_pattern(0, 40, data), 0, 40, data)
    assert [request.blocks for request in model.seen[:3]] == [16, 16, 8]


def test_completions_come_back_in_the_order_of_the_commands(model):
    io, data = model.open(), model.allocate(512)
    lbas = [model.blocks if index % 3 else 0 for index in range(40)]
    entries = [io.command(Transfer(Opcode.READ, lba, 1, data)) for lba in lbas]
    statuses = [each.status for each in io.queue.execute(entries, check=False)]
    assert statuses == [0x4080 if lba else 0 for lba in lbas]


def test_submit_and_reap_are_separate_steps(model):
    queue = model.open(depth=4).queue
    cids = queue.submit([commands.flush()] * 3)
    with pytest.raises(ValueError, match="room for 0"):
        queue.submit([commands.flush()])
    with pytest.raises(QueueError, match="3 command"):
        queue.execute([commands.flush()])
    assert sorted(each.cid for each in queue.reap(1) + queue.reap()) == cids


def test_a_status_is_decoded_and_leaves_the_queue_usable(model):
    io, data = model.open(), model.allocate(512)
    with pytest.raises(NvmeError, match=r"LBA 16384 on queue 1.*LBA out of range") as caught:
        io.read(model.blocks, 1, data)
    assert (caught.value.status, caught.value.code) == (0x4080, 0x80)
    io.flush()


def test_a_lost_completion_ends_at_the_deadline(model):
    model.fault = lambda request: setattr(request, "completions", 0)
    with pytest.raises(DeadlineError, match=r"0\.2 s waiting for 1 command\(s\) on queue 1"):
        model.open(timeout=0.2).flush()


@pytest.mark.usefixtures("interruptible")
def test_a_signal_gets_through_a_long_wait(model):
    model.fault = lambda request: signal.raise_signal(signal.SIGINT) or time.sleep(0.5)
    queue = model.open(timeout=600).queue
    with pytest.raises(KeyboardInterrupt):
        queue.execute([commands.flush()])
    assert queue.in_flight == 1


@pytest.mark.parametrize(
    ("field", "value"), [("cid", 9), ("cid", 60000), ("sqid", 5), ("completions", 2)]
)
def test_a_completion_that_matches_no_command_retires_the_queue(model, field, value):
    model.fault = lambda request: setattr(request, field, value)
    io = model.open()
    with pytest.raises(QueueError, match="matches no command"):
        io.queue.execute([commands.flush()] * 2, window=1)
    with pytest.raises(QueueError, match="cannot be used"):
        io.flush()


def test_a_read_that_completes_without_data_fails(model):
    io, data = model.open(), model.allocate(4096)
    write = io.write_pattern(0, 8, data)
    model.fault = lambda request: request.pieces.clear()
    with pytest.raises(CorruptionError) as caught:
        io.check_pattern(write, 0, 8, data)
    assert caught.value.mismatch.damage is Damage.UNTOUCHED


@pytest.mark.parametrize(("blocks", "offset"), [(0, 0), (9, 0), (8, 4), (1, 2)])
def test_a_transfer_outside_its_region_is_never_sent(model, blocks, offset):
    with pytest.raises(ValueError, match="cannot"):
        model.open().read(0, blocks, model.allocate(4096), offset)
    assert not model.seen
