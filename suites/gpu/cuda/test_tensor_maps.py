"""TMA loads of bf16 tiles, compared byte for byte."""

import random
from dataclasses import replace

import pytest

from tutti_native.cuda.tensormap import DataType, TensorMap
from tutti_native.cuda.tiles import TileLoader, TileMismatchError, check_tiles

pytestmark = pytest.mark.gpu

# rows, cols, row stride, tile rows, tile cols
LAYOUTS = {
    "whole-tiles": (128, 256, 256, 32, 64),
    "zero-filled-edges": (70, 104, 104, 32, 64),
    "padded-stride": (64, 128, 200, 16, 32),
    "padded-and-ragged": (37, 51, 72, 8, 16),
    "tile-larger-than-matrix": (3, 8, 8, 64, 256),
    "tallest-tile": (300, 16, 16, 256, 8),
}


@pytest.fixture
def loader(cuda):
    return TileLoader(cuda)


@pytest.fixture
def tma(loader):
    if loader.no_tma:
        pytest.skip(f"only the plain path applies: {loader.no_tma}")
    return loader


def upload(cuda, rows, cols, row_stride, tile_rows, tile_cols):
    """No byte is zero, in the padding or the rows that follow, so none can pass for fill."""
    count = 2 * row_stride * (max(rows, cols) + tile_rows)
    data = random.Random(rows).randbytes(count).replace(b"\0", b"\1")
    address = cuda.upload(data).address
    sizes = {"rows": rows, "cols": cols, "tile_rows": tile_rows, "tile_cols": tile_cols}
    return TensorMap.matrix(address, row_stride=row_stride, **sizes), data


@pytest.mark.parametrize("layout", LAYOUTS)
def test_tma_loads_exact_tiles(cuda, tma, layout):
    matrix, data = upload(cuda, *LAYOUTS[layout])
    check_tiles(matrix, data, tma.load(matrix))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_plain_path_loads_the_same_tiles(cuda, loader, layout):
    matrix, data = upload(cuda, *LAYOUTS[layout])
    check_tiles(matrix, data, loader.load_plain(matrix))


@pytest.mark.parametrize(
    "mistake",
    [
        {"dimensions": (40, 64)},
        {"data_type": DataType.FLOAT32_FTZ},
        {"data_type": DataType.FLOAT64},
        {"strides": (128,)},
    ],
    ids=["swapped-dimensions", "type-one-above", "type-one-below", "padding-ignored"],
)
def test_mistake_that_the_driver_accepts_is_caught(cuda, tma, mistake):
    matrix, data = upload(cuda, 40, 64, 256, 16, 32)
    check_tiles(matrix, data, tma.load_tma(matrix))
    loaded = tma.load_tma(matrix, through=replace(matrix, **mistake))
    with pytest.raises(TileMismatchError, match="bytes differ"):
        check_tiles(matrix, data, loaded)
