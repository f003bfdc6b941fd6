"""Loads a matrix tile by tile on the GPU, and says what the tiles should hold."""

import struct
from pathlib import Path

from tutti_native.accel import Accelerator, Buffer, Module, u32, u64
from tutti_native.cuda.driver import Driver, RuleError
from tutti_native.cuda.rules import SHARED_WITHOUT_OPT_IN
from tutti_native.cuda.tensormap import ENCODER, TensorMap
from tutti_native.errors import DATA_CORRUPTION, DeadlineError, QualError

_THREADS = 128
TILE_SECONDS = 5
_LARGEST_BOX = SHARED_WITHOUT_OPT_IN - 1024  # leaves room for the barrier and for alignment


class TileMismatchError(QualError):
    category = DATA_CORRUPTION


def _tile_counts(matrix: TensorMap) -> tuple[int, int]:
    """Across and down."""
    if len(matrix.dimensions) != 2:
        raise RuleError("rank", "tiles are loaded from matrices only")
    (cols, rows), (tile_cols, tile_rows) = matrix.dimensions, matrix.box
    return -(-cols // tile_cols), -(-rows // tile_rows)


def tiling_of(matrix: TensorMap) -> tuple[int, bytes]:
    """How many tiles there are, and struct Tiling of tma.cuh."""
    across, down = _tile_counts(matrix)
    return across * down, struct.pack("<4I", *matrix.box, across, matrix.box_bytes)


def expected_tiles(matrix: TensorMap, data: bytes) -> bytes:
    """The tiles of `data` in row-major order, with zeros past the matrix's edges."""
    (cols, rows), (tile_cols, tile_rows) = matrix.dimensions, matrix.box
    across, down = _tile_counts(matrix)
    width, stride = tile_cols * matrix.data_type.size, matrix.strides[0]
    lines = [data[row * stride :][: cols * matrix.data_type.size] for row in range(rows)]
    lines += [b""] * (down * tile_rows - rows)
    return b"".join(
        line[x * width : (x + 1) * width].ljust(width, b"\0")
        for y in range(down)
        for x in range(across)
        for line in lines[y * tile_rows : (y + 1) * tile_rows]
    )


def check_tiles(matrix: TensorMap, data: bytes, loaded: bytes) -> None:
    """Compare every byte, and name the first wrong one."""
    expected = expected_tiles(matrix, data)
    if len(loaded) != len(expected):
        raise TileMismatchError(f"the tiles hold {len(loaded)} bytes, not {len(expected)}")
    if wrong := [at for at, byte in enumerate(loaded) if byte != expected[at]]:
        tile, within = divmod(wrong[0], matrix.box_bytes)
        row, col = divmod(within // matrix.data_type.size, matrix.box[0])
        raise TileMismatchError(
            f"{len(wrong)} of {len(expected)} bytes differ, first in tile {tile}, row {row}, "
            f"column {col}: expected {expected[wrong[0]]:#04x}, found {loaded[wrong[0]]:#04x}"
        )


def why_no_tma(has_encoder: bool, capability_major: int) -> str:
    """Empty if TMA can be used."""
    if not has_encoder:
        return f"the driver has no {ENCODER}, which came with CUDA 12.0"
    return "" if capability_major >= 9 else "TMA needs compute capability 9.0 or later"


class TileLoader:
    """`load` uses TMA, or else the plain path, with the reason in `no_tma`."""

    def __init__(self, accel: Accelerator) -> None:
        self._accel, self._driver = accel, Driver(accel)
        major = accel.attribute("ComputeCapabilityMajor")
        self.no_tma = why_no_tma(self._driver.has(ENCODER), major)
        image = accel.compiler.compile(Path(__file__).with_suffix(".cu"))
        self._module = Module(accel, image, ["load_plain", "load_tma"][: 1 if self.no_tma else 2])

    def load(self, matrix: TensorMap) -> bytes:
        return self.load_plain(matrix) if self.no_tma else self.load_tma(matrix)

    def _prepare(self, matrix: TensorMap) -> tuple[int, bytes, Buffer]:
        tiles, tiling = tiling_of(matrix)
        out = self._accel.malloc(tiles * matrix.box_bytes)
        out.fill(0xDD)
        return tiles, tiling, out

    def load_plain(self, matrix: TensorMap) -> bytes:
        tiles, tiling, out = self._prepare(matrix)
        layout = map(u64, (matrix.address, *matrix.dimensions, *matrix.strides))
        with out:
            element = u32(matrix.data_type.size)
            self._module["load_plain"].run(tiles, _THREADS, *layout, element, tiling, out)
            return out.read()

    def load_tma(self, matrix: TensorMap, through: TensorMap | None = None) -> bytes:
        """`through` gives the hardware another map than the one meant, for negative controls."""
        through = through or matrix
        room = max(through.box_bytes, matrix.box_bytes)
        if room > _LARGEST_BOX:
            raise RuleError("box", f"{room} bytes exceed this loader's {_LARGEST_BOX}")
        accel, descriptor = self._accel, through.encode(self._driver)
        ticks = u64(accel.ticks(TILE_SECONDS))
        tiles, tiling, out = self._prepare(matrix)
        with out, accel.pinned(4) as late:
            arguments = (descriptor, u32(through.box_bytes), tiling, out, ticks, late)
            self._module["load_tma"].run(tiles, _THREADS, *arguments, shared_bytes=room)
            if late.read() != u32(0):
                raise DeadlineError(f"a TMA load did not complete within {TILE_SECONDS} s")
            return out.read()
