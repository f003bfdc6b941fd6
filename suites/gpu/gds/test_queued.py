"""Batches and streams. That a transfer was accepted says nothing: each result is checked."""

import os

import pytest

from tutti_native.gds.queued import Batch, FileStream, Transfer
from tutti_native.gds.verify import fresh_data, require_same

pytestmark = [pytest.mark.gpu, pytest.mark.claim("gds-path")]

KIB, MIB = 1 << 10, 1 << 20
# Depth and size. Streams have failed from a depth of 134, and come up short at 64 MiB:
# github.com/NVIDIA/MagnumIO/issues/18.
SWEEP = [(depth, size) for depth in (1, 16, 128, 256) for size in (4 * KIB, 5000, 256 * KIB)]
SWEEP += [(16, 4 * MIB), (1, 64 * MIB), (2, 64 * MIB)]


@pytest.fixture(
    params=[pytest.param(x, marks=pytest.mark.needs(x)) for x in ("batches", "streams")]
)
def run_queued(request, bench, gds, accel):
    """Runs transfers to their end, with as many under way as the library allows."""

    def run(transfers):
        is_batch = request.param == "batches"
        capacity = min(len(transfers), gds.largest_batch)
        with Batch(gds, capacity) if is_batch else FileStream(gds, accel.stream()) as queue:
            while transfers:
                depth = queue.room_for(transfers) if is_batch else len(transfers)
                queue.submit(transfers[:depth])
                queue.wait()
                transfers = transfers[depth:]

    return run


@pytest.fixture
def lacks_such_transfers(request, gds):
    given, library = request.node.callspec.params, gds.library
    feature, size = given["run_queued"], given.get("size", 4 * KIB)
    if feature == "batches" and size > (gds.largest_batch_entry or size):
        return f"{library} takes at most {gds.largest_batch_entry} bytes in an entry of a batch"
    if feature == "streams" and size % library.flavour.stream_alignment:
        return f"{library} takes only aligned transfers on a stream"
    return ""


def mirrored(file, buffer, size, is_write=False):
    """Piece n of the buffer belongs to the n-th last of the file, so mixed-up offsets show."""
    starts = range(0, buffer.size, size)
    return [Transfer(file, buffer.part(at, size), starts[-1] - at, is_write) for at in starts]


def reverse(data, size):
    return b"".join(data[at : at + size] for at in reversed(range(0, len(data), size)))


@pytest.mark.parametrize(("depth", "size"), SWEEP)
@pytest.mark.needs("such_transfers")
def test_every_read_completes_whole(bench, run_queued, depth, size):
    (file, data), landing = bench.file_of(depth * size), bench.landing(depth * size)
    transfers = mirrored(file, landing.buffer, size)
    run_queued(transfers)
    for transfer in transfers:
        transfer.require()
    landing.check(reverse(data, size))


@pytest.mark.parametrize(("depth", "size"), [(1, 5000), (128, 4 * KIB), (16, MIB)])
@pytest.mark.needs("such_transfers")
def test_every_write_completes_whole(bench, run_queued, depth, size):
    data, source = fresh_data(depth * size), bench.landing(depth * size)
    source.buffer.write(data)
    path = bench.scratch.file(fresh_data(len(data)))
    transfers = mirrored(bench.open(path, os.O_RDWR), source.buffer, size, is_write=True)
    run_queued(transfers)
    for transfer in transfers:
        transfer.require()
    require_same(path.read_bytes(), reverse(data, size), "the written file")


@pytest.mark.needs("such_transfers")
def test_reads_reach_an_unregistered_buffer(bench, run_queued):
    (file, data), landing = bench.file_of(MIB), bench.landing(MIB, registered=False)
    transfers = mirrored(file, landing.buffer, 64 * KIB)
    run_queued(transfers)
    for transfer in transfers:
        transfer.require()
    landing.check(reverse(data, 64 * KIB))


@pytest.mark.needs("such_transfers")
def test_a_read_across_the_end_reports_its_own_short_count(bench, run_queued):
    (file, data), landing = bench.file_of(12288), bench.landing(16384)
    whole, short = (Transfer(file, landing.buffer.part(at, 8192), at) for at in (0, 8192))
    run_queued([whole, short])
    whole.require()
    short.require(4096)
    landing.check(data)


@pytest.mark.needs("streams")
def test_a_read_keeps_its_place_in_the_stream(bench, gds, accel):
    (file, data), landing, copy = bench.file_of(MIB), bench.landing(MIB), bench.landing(MIB)
    stream, transfer = accel.stream(), Transfer(file, landing.buffer, 0)
    with FileStream(gds, stream) as queue:
        stream.fill(landing.buffer, 0)
        queue.submit([transfer])
        stream.copy(copy.buffer, landing.buffer)
    transfer.require()
    copy.check(data, "the copy that followed the read")
    landing.check(data, "the read that followed a fill")
