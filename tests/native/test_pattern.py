"""The pattern finds every wrong byte, at every vector width, and says what went wrong."""

import os
import struct
import zlib

import pytest

from tutti_native.errors import DATA_CORRUPTION
from tutti_native.nvme import CorruptionError, Damage, pattern
from tutti_native.process import run


@pytest.fixture(params=[16, 32, 64])
def width(request):
    chosen = pattern.limit_vectors(request.param)
    if chosen == request.param:
        yield chosen
    pattern.limit_vectors()
    if chosen != request.param:
        pytest.skip(f"this CPU has no {request.param}-byte vectors")


def test_the_header_alone_gives_the_same_words(width, tmp_path):
    source, program = tmp_path / "words.c", tmp_path / "words"
    source.write_text(
        '#include <stdio.h>\n#include "pattern.h"\nint main(void) { for (int i = 0; i < 128; i++) '
        'printf("%llu ", tq_pattern_word(5ULL * 512 + 8 * i, 77)); }'
    )
    run(["cc", "-I", pattern.HEADER.parent, source, "-o", program], timeout=120)
    words = tuple(map(int, run([program], timeout=60).stdout.split()))
    assert struct.unpack("<128Q", pattern.make(1024, 5, 512, 77)) == words


def test_one_flipped_bit_is_found_at_any_byte(width):
    data = memoryview(bytearray(1028))[4:]  # not aligned for any vector
    pattern.fill(data, 10, 512, 3)
    assert pattern.find_mismatch(data, 10, 512, 3) is None
    for index in range(len(data)):
        data[index] ^= 1 << index % 8
        found = pattern.find_mismatch(data, 10, 512, 3)
        assert found[:3] == (Damage.CORRUPT, 10 + index // 512, index % 512)
        assert (found.found, found.wrong_bytes) == (data[index], 1)
        data[index] = found.expected


@pytest.mark.parametrize("size", [512, 4096])
@pytest.mark.parametrize(
    ("content", "damage", "words"),
    [
        (lambda size: pattern.make(size, 1 << 33, size, 0x41), Damage.STALE, "from write 0x41"),
        (lambda size: pattern.make(size, 99, size, 0x42), Damage.MISPLACED, "from block 99 "),
        (bytes, Damage.UNWRITTEN, "never written"),
        (lambda size: b"\xff" * size, Damage.UNWRITTEN, "never written"),
        (lambda size: bytes([pattern.POISON]) * size, Damage.UNTOUCHED, "never arrived"),
        (os.urandom, Damage.FOREIGN, "no pattern"),
    ],
)
def test_a_wrong_block_is_diagnosed(size, content, damage, words):
    first = (1 << 33) - 2
    data = pattern.make(4 * size, first, size, 0x42)
    data[2 * size : 3 * size] = content(size)
    with pytest.raises(CorruptionError, match=f"block {1 << 33} byte .*{words}") as caught:
        pattern.check(data, first, size, 0x42)
    assert (caught.value.mismatch.damage, caught.value.category) == (damage, DATA_CORRUPTION)


def test_data_that_slipped_within_a_block_is_misplaced():
    found = pattern.find_mismatch(pattern.make(8192, 7, 4096, 1)[64:4160], 7, 4096, 1)
    assert (found.damage, found.found_lba) == (Damage.MISPLACED, 7)
    assert found.found_byte == found.byte + 64


@pytest.mark.parametrize("length", [0, 100, 513])
def test_part_of_a_sector_is_refused_rather_than_left_unchecked(length):
    with pytest.raises(ValueError, match="whole 512-byte sectors"):
        pattern.check(bytes(length), 0, 512, 1)


@pytest.mark.parametrize("write", [1, 0x9F3A1C77E210001])
def test_a_drive_can_neither_compress_the_pattern_nor_find_two_blocks_alike(write):
    data = bytes(pattern.make(256 << 10, 4096, 4096, write))
    blocks = {data[at : at + 4096] for at in range(0, len(data), 4096)}
    assert len(blocks) == 64
    assert min(len(zlib.compress(each, 9)) for each in blocks) >= 4096
