"""The relay to this machine's own io_uring and Linux AIO, on a plain file."""

import os

import pytest

from tutti_native.errors import SetupError
from tutti_native.nvme import CorruptionError, NvmeError, QueueError, pattern, streams
from tutti_native.nvme.metrics import Shape
from tutti_native.nvme.streams import Lane, Stream
from tutti_native.stock import Engine, StockDisk, StockQueues

BLOCK, BLOCKS = 4096, 512
SPAN = range(32, 288)


@pytest.fixture
def disk(tmp_path):
    path = tmp_path / "disk"
    path.write_bytes(bytes(BLOCK * BLOCKS))
    try:
        os.close(os.open(path, os.O_DIRECT))
    except OSError:
        pytest.skip(f"{tmp_path} has no direct I/O")
    return StockDisk(str(path), BLOCK, 16 * BLOCK, 128)


@pytest.fixture(params=[Engine.URING, Engine.AIO], ids=lambda engine: engine.name)
def queues(request, disk):
    try:
        opened = StockQueues(disk, 1, [request.param])
    except SetupError as error:
        if "not permitted" not in str(error) and "not implemented" not in str(error):
            raise
        pytest.skip(str(error))  # as in most containers; tests/vm has every engine
    with opened:
        yield opened


def contents(queues):
    with open(queues.info.disk, "rb") as file:
        return file.read()


def run(queues, shape, count=None, **options):
    (io,) = queues.add(1, shape.depth + 1)
    stream = Stream(io, queues.allocate, shape, SPAN, **options)
    io.pin(stream.data, stream.struct.data_stride, shape.depth)
    return streams.run([Lane([stream])], count=count, nap=1e-4)[0]


def test_a_pass_writes_its_span_and_nothing_else(queues):
    sample = run(queues, Shape("seqwrite", BLOCK, 100), write=5)
    assert (sample.commands, len(sample.latency)) == (len(SPAN), len(SPAN))
    written = bytes(SPAN.start * BLOCK) + pattern.make(len(SPAN) * BLOCK, SPAN.start, BLOCK, 5)
    assert contents(queues) == written.ljust(BLOCK * BLOCKS, b"\0")


def test_a_seed_gives_the_same_data_at_any_depth(queues):
    images = []
    for depth in (1, 8):
        run(queues, Shape("seqwrite", 16 * BLOCK, 4), write=5)
        run(queues, Shape("mixed", 16 * BLOCK, depth), 100, write=5, seed=3)
        images.append(contents(queues))
    assert images[0] == images[1]
    with pytest.raises(CorruptionError, match="stale"):
        run(queues, Shape("seqread", BLOCK, 4), write=5)


def test_a_wrong_byte_is_named(queues):
    data = queues.allocate(40 * BLOCK)
    write = queues[0].write_pattern(7, 40, data)
    queues[0].flush()
    queues[0].check_pattern(write, 7, 40, data)
    with open(queues.info.disk, "r+b") as file:
        os.pwrite(file.fileno(), bytes([contents(queues)[30 * BLOCK + 9] ^ 1]), 30 * BLOCK + 9)
    with pytest.raises(CorruptionError, match="block 30 byte 9 "):
        queues[0].check_pattern(write, 7, 40, data)


def test_a_short_read_and_a_refused_one_fail(queues):
    data = queues.allocate(2 * BLOCK)
    with pytest.raises(NvmeError, match=r"at LBA 511 .* kernel answered Input/output error"):
        queues[0].read(BLOCKS - 1, 2, data)
    with pytest.raises(NvmeError, match="kernel answered Invalid argument"):
        queues[0].read(1 << 51, 1, data)


def test_a_closed_queue_refuses_work(queues):
    data = queues.allocate(BLOCK)
    queues.close()
    with pytest.raises(QueueError, match="closed"):
        queues[0].read(0, 1, data)


def test_an_engine_that_the_file_lacks_is_passed_over(disk):
    with StockQueues(disk._replace(generic=disk.disk), 0) as queues:
        assert queues.engine in (Engine.URING, Engine.AIO)
    with pytest.raises(SetupError, match="offers no way"):
        StockQueues(disk._replace(generic=disk.disk), 0, [Engine.PASSTHROUGH])
