"""The tensor map builder, and the comparison that judges TMA loads."""

from dataclasses import replace

import pytest

from tutti_native.cuda.driver import RuleError
from tutti_native.cuda.tensormap import DataType, TensorMap
from tutti_native.cuda.tiles import TileMismatchError, check_tiles, expected_tiles, why_no_tma

pytestmark = pytest.mark.contract

MATRIX = TensorMap.matrix(0x1000, rows=3, cols=10, row_stride=16, tile_rows=2, tile_cols=8)
DATA = bytes(range(1, 97))
REFUSALS = {
    "unaligned-address": ({"address": 0x1008}, "address"),
    "null-address": ({"address": 0}, "address"),
    "stride-not-16-bytes": ({"strides": (24,)}, "stride"),
    "stride-below-cols": ({"strides": (16,)}, "stride"),
    "stride-too-large": ({"strides": (1 << 40,)}, "stride"),
    "planes-overlap": ({"dimensions": (10, 3, 2), "strides": (32, 80), "box": (8, 1, 1)}, "stride"),
    "innermost-stride-given": ({"strides": (2, 32)}, "rank"),
    "box-of-other-rank": ({"box": (8,)}, "rank"),
    "rank-0": ({"dimensions": (), "strides": (), "box": ()}, "rank"),
    "rank-6": ({"dimensions": (8,) * 6, "strides": (16,) * 5, "box": (8,) * 6}, "rank"),
    "empty-dimension": ({"dimensions": (10, 0)}, "dimensions"),
    "dimension-too-large": ({"dimensions": (10, (1 << 32) + 1)}, "dimensions"),
    "empty-box": ({"box": (8, 0)}, "box"),
    "box-above-256": ({"box": (8, 257)}, "box"),
    "inner-box-not-16-bytes": ({"box": (4, 2)}, "box"),
}


def test_matrix_lists_columns_first_and_its_stride_in_bytes():
    assert (MATRIX.dimensions, MATRIX.strides, MATRIX.box) == ((10, 3), (32,), (8, 2))
    assert (MATRIX.data_type, MATRIX.box_bytes) == (DataType.BFLOAT16, 32)


def test_bfloat16_lies_between_types_of_other_sizes():
    assert [(DataType(number).name, DataType(number).size) for number in (8, 9, 10)] == [
        ("FLOAT64", 8),
        ("BFLOAT16", 2),
        ("FLOAT32_FTZ", 4),
    ]


def test_values_at_the_limits_are_accepted():
    widest = replace(MATRIX, address=16, dimensions=(16, 1 << 32), box=(256, 256))
    assert widest.box_bytes == 1 << 17


@pytest.mark.parametrize("case", REFUSALS)
def test_map_that_breaks_a_rule_is_refused_by_name(case):
    change, rule = REFUSALS[case]
    with pytest.raises(RuleError) as refusal:
        replace(MATRIX, **change)
    assert refusal.value.rule == rule


def test_expected_tiles_skip_padding_and_are_zero_past_the_edges():
    assert expected_tiles(MATRIX, DATA) == b"".join(
        [
            DATA[0:16] + DATA[32:48],
            DATA[16:20] + bytes(12) + DATA[48:52] + bytes(12),
            DATA[64:80] + bytes(16),
            DATA[80:84] + bytes(28),
        ]
    )


def test_one_wrong_byte_is_located():
    loaded = bytearray(expected_tiles(MATRIX, DATA))
    check_tiles(MATRIX, DATA, bytes(loaded))
    loaded[32 + 16 + 5] = 0xEE
    with pytest.raises(
        TileMismatchError, match="tile 1, row 1, column 2: expected 0x00, found 0xee"
    ):
        check_tiles(MATRIX, DATA, bytes(loaded))


def test_short_load_is_caught():
    with pytest.raises(TileMismatchError, match="127 bytes, not 128"):
        check_tiles(MATRIX, DATA, expected_tiles(MATRIX, DATA)[:-1])


def test_plain_path_is_chosen_with_a_reason():
    assert why_no_tma(True, 9) == ""
    assert "cuTensorMapEncodeTiled" in why_no_tma(False, 9)
    assert "9.0" in why_no_tma(True, 8)
