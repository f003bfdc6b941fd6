"""A matrix goes from a drive to GPU memory, and from there through a TMA descriptor."""

import pytest

from tutti_native.cuda.driver import Driver
from tutti_native.cuda.tensormap import ENCODER, TensorMap
from tutti_native.cuda.tiles import check_tiles, why_no_tma
from tutti_native.errors import DATA_CORRUPTION
from tutti_native.nvme import pattern
from tutti_native.submit import Opcode, Volume
from tutti_native.submit.tma import read_and_load

from .submission_io import KIB, MIB, Rig, blocks

ROWS, COLS = 500, 1024  # of bf16. The last row of tiles is ragged


def check_tma_consumer(rig, before_reading=lambda: None):
    extents = [each._replace(buffer_offset=each.offset) for each in blocks(MIB // (4 * KIB))]
    write, memory = rig.write(extents), rig.buffer.memory
    matrix = TensorMap.matrix(memory.address, rows=ROWS, cols=COLS, tile_rows=32, tile_cols=128)
    rig.volume.work.poison(memory)
    before_reading()
    reads = rig.volume.batch(Opcode.READ, extents)
    before, after = read_and_load(rig.queues, reads, rig.buffer, matrix)
    check_tiles(matrix, bytes([pattern.POISON]) * MIB, before)
    check_tiles(matrix, bytes(pattern.make(MIB, 0, 512, write)), after)


class TmaChecks:
    """A subclass gives the fixture `io_drive`."""

    @pytest.fixture
    def lacks_tma(self, accel):
        if accel.vendor.name != "cuda":
            return f"TMA is NVIDIA's, and this is {accel}"
        return why_no_tma(Driver(accel).has(ENCODER), accel.attribute("ComputeCapabilityMajor"))

    @pytest.mark.needs("tma")
    @pytest.mark.category(DATA_CORRUPTION)
    def test_data_just_read_is_consumed_by_tma_in_the_same_kernel(self, accel, io_drive):
        check_tma_consumer(Rig(Volume(accel, [io_drive]), 1))
