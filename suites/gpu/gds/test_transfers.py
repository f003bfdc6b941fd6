"""Synchronous reads and writes. Every buffer lies between guard bytes."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tutti_native.gds.results import Cause, GdsError, require_count
from tutti_native.gds.verify import WrongDataError, fresh_data, require_same

pytestmark = [pytest.mark.gpu, pytest.mark.claim("gds-path")]

KIB, MIB = 1 << 10, 1 << 20
# The offset in the file, the size, and how far the buffer lies from a page boundary.
SHAPES = {
    "one_page": (0, 4096, 0),
    "aligned": (64 * KIB, MIB, 4096),
    "split_by_the_library": (4096, 17 * MIB, 0),
    "one_byte": (4095, 1, 0),
    "one_sector": (512, 512, 512),
    "odd_offset": (1, 64 * KIB, 0),
    "odd_size": (4096, 64 * KIB + 1, 0),
    "odd_address": (4096, 64 * KIB, 3),
    "all_odd": (4099, 2 * MIB + 5, 7),
}
every_shape = pytest.mark.parametrize(("offset", "size", "skew"), SHAPES.values(), ids=SHAPES)
either_buffer = pytest.mark.parametrize(
    "registered", [True, False], ids=["registered", "unregistered"]
)


# On some GPUs only the pinning fails: github.com/NVIDIA/gds-nvidia-fs/issues/14.
@either_buffer
@every_shape
def test_a_read_fills_its_range_and_no_more(bench, offset, size, skew, registered):
    file, data = bench.file_of(offset + size + 8192)
    landing = bench.landing(size, skew, registered)
    require_count("the read", file.read(landing.buffer, offset), size)
    landing.check(data[offset : offset + size])


@either_buffer
@every_shape
def test_a_write_changes_its_range_and_no_more(bench, offset, size, skew, registered):
    old, new = fresh_data(offset + size + 8192), fresh_data(size)
    path, source = bench.scratch.file(old), bench.landing(size, skew, registered)
    source.buffer.write(new)
    require_count("the write", bench.open(path, os.O_RDWR).write(source.buffer, offset), size)
    require_same(path.read_bytes(), old[:offset] + new + old[offset + size :], "the written file")
    source.check(new, "after the write, what was put")


@pytest.mark.parametrize("size", [4096, 5000])
def test_a_write_past_the_end_extends_the_file_exactly(bench, size):
    path, source, data = bench.scratch.file(), bench.landing(size), fresh_data(size)
    source.buffer.write(data)
    require_count("the write", bench.open(path, os.O_RDWR).write(source.buffer, 8192), size)
    require_same(path.read_bytes(), bytes(8192) + data, "the extended file")


# The count is the file's, not the padded size: github.com/LMCache/LMCache/pull/1605.
@either_buffer
@pytest.mark.parametrize("length", [1, 4095, 4097, 8192, MIB + 513])
def test_a_read_stops_at_the_end_of_the_file(bench, length, registered):
    file, data = bench.file_of(length)
    for size in (length, (length + 4096) & -4096):
        landing = bench.landing(size, registered=registered)
        require_count(f"a read of {size} bytes", file.read(landing.buffer, 0), length)
        landing.check(data)


@pytest.mark.parametrize("offset", [8192, 65536], ids=["at", "past"])
def test_a_read_beyond_the_end_moves_nothing(bench, offset):
    file, landing = bench.file_of(8192)[0], bench.landing(4096)
    assert file.read(landing.buffer, offset) == 0
    landing.check(b"")


@either_buffer
@pytest.mark.parametrize("preallocated", [False, True], ids=["holes", "unwritten_extents"])
def test_what_was_never_written_reads_as_zeros(bench, preallocated, registered):
    data = fresh_data(64 * KIB)
    path = bench.scratch.file(data, at=MIB)
    with path.open("r+b") as plain:
        plain.truncate(2 * MIB)
        if preallocated:
            os.posix_fallocate(plain.fileno(), 0, 2 * MIB)
        os.fsync(plain.fileno())
    landing = bench.landing(2 * MIB, registered=registered)
    require_count("the read", bench.open(path).read(landing.buffer, 0), 2 * MIB)
    landing.check(bytes(MIB) + data + bytes(MIB - len(data)))


@either_buffer
@pytest.mark.parametrize("shared", [True, False], ids=["one_handle", "a_handle_each"])
def test_many_threads_read_at_once(bench, accel, shared, registered):
    threads, step, steps = 16, 64 * KIB, 8
    data = fresh_data(threads * step * steps)
    path, landing = bench.scratch.file(data), bench.landing(len(data), registered=registered)
    files = [bench.open(path)] * threads if shared else [bench.open(path) for _ in range(threads)]

    def read_share(index):
        accel.activate()
        for at in range(index * step, len(data), threads * step):
            require_count("a read", files[index].read(landing.buffer.part(at, step), at), step)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(read_share, range(threads)))
    landing.check(data)


# This and the next two: a -1 taken for a code, and a check that compared nothing, in
# github.com/hpc/ior/pull/546.
def test_a_corrupted_byte_is_noticed(bench):
    data = fresh_data(MIB)
    path = bench.scratch.file(data[:70000] + bytes([data[70000] ^ 0x10]) + data[70001:])
    landing = bench.landing(MIB)
    assert bench.open(path).read(landing.buffer, 0) == MIB
    with pytest.raises(WrongDataError, match="byte 70000 is"):
        landing.check(data)


def test_a_write_to_a_read_only_file_is_an_error_with_a_cause(bench):
    data = fresh_data(8192)
    path = bench.scratch.file(data)
    file, source = bench.open(path), bench.landing(8192)
    with pytest.raises(GdsError) as caught:
        file.write(source.buffer, 0)
    assert caught.value.cause in (Cause.ERRNO, Cause.LIBRARY), caught.value
    require_same(path.read_bytes(), data, "the read-only file")


@pytest.fixture
def lacks_known_codes(gds):
    return "" if gds.library.flavour.last_code else f"the codes of {gds.library} are not known"


@pytest.mark.needs("known_codes")
def test_registering_twice_gives_the_documented_codes(bench, gds):
    fd, buffer = bench.scratch.open(bench.scratch.file(bytes(4096))), bench.landing(4096).whole
    gds.register_file(fd)
    with pytest.raises(GdsError, match="library code 5028"):
        gds.register_file(fd)
    with pytest.raises(GdsError, match="library code 5023"):
        gds.register_buffer(buffer)
