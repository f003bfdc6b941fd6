"""Tensor maps for the TMA unit, checked before the driver sees them."""

from dataclasses import dataclass
from enum import IntEnum
from math import prod

from tutti_native.accel import ffi, pointer
from tutti_native.accel.runtime import address_of
from tutti_native.cuda.driver import VALUES, Driver, RuleError

ENCODER = "cuTensorMapEncodeTiled"
_MODES = ("INTERLEAVE_NONE", "SWIZZLE_NONE", "L2_PROMOTION_L2_128B", "FLOAT_OOB_FILL_NONE")


class DataType(IntEnum):
    """CU_TENSOR_MAP_DATA_TYPE_*. The driver accepts a wrong one and reinterprets the bytes."""

    UINT8 = 0
    UINT16 = 1
    UINT32 = 2
    INT32 = 3
    UINT64 = 4
    INT64 = 5
    FLOAT16 = 6
    FLOAT32 = 7
    FLOAT64 = 8
    BFLOAT16 = 9
    FLOAT32_FTZ = 10

    @property
    def size(self) -> int:
        return int("".join(filter(str.isdigit, self.name))) // 8


@dataclass(frozen=True)
class TensorMap:
    """Dimensions are in elements, fastest-varying first. Strides are in bytes, less the first."""

    address: int
    data_type: DataType
    dimensions: tuple[int, ...]
    strides: tuple[int, ...]
    box: tuple[int, ...]

    @classmethod
    def matrix(
        cls,
        address: int,
        *,
        rows: int,
        cols: int,
        tile_rows: int,
        tile_cols: int,
        row_stride: int | None = None,
        data_type: DataType = DataType.BFLOAT16,
    ) -> "TensorMap":
        """A row-major matrix. `row_stride` is in elements, and `cols` by default."""
        stride = (cols if row_stride is None else row_stride) * data_type.size
        return cls(address, data_type, (cols, rows), (stride,), (tile_cols, tile_rows))

    def __post_init__(self) -> None:
        rank = len(self.dimensions)
        if not 1 <= rank <= 5 or len(self.box) != rank or len(self.strides) != rank - 1:
            raise RuleError(
                "rank", f"{self} needs 1 to 5 dimensions, a box for each, a stride less"
            )
        if not 0 < self.address < 1 << 64 or self.address % 16:
            raise RuleError("address", f"{self.address:#x} must be a non-zero multiple of 16")
        if not all(1 <= length <= 1 << 32 for length in self.dimensions):
            raise RuleError("dimensions", f"each of {self.dimensions} must be 1 to 2^32")
        if not all(1 <= length <= 256 for length in self.box):
            raise RuleError("box", f"each of {self.box} must be 1 to 256")
        if (inner := self.box[0] * self.data_type.size) % 16:
            raise RuleError("box", f"its inner side spans {inner} bytes, not a multiple of 16")
        self._check_strides()

    def _check_strides(self) -> None:
        step = self.data_type.size
        for length, stride in zip(self.dimensions, self.strides, strict=False):
            if stride % 16 or stride >= 1 << 40:
                raise RuleError("stride", f"{stride} bytes must be a multiple of 16 below 2^40")
            if stride < length * step:
                raise RuleError(
                    "stride", f"{stride} bytes is less than the {length * step} it spans"
                )
            step = stride

    @property
    def box_bytes(self) -> int:
        return prod(self.box) * self.data_type.size

    def encode(self, driver: Driver) -> bytes:
        """The descriptor, to pass by value. Raises UnsupportedError without the encoder."""
        size, alignment = VALUES["sizeof(CUtensorMap)"], VALUES["alignof(CUtensorMap)"]
        room = ffi.new("char[]", size + alignment)
        descriptor = room + -address_of(room) % alignment
        driver.call(
            ENCODER,
            descriptor,
            self.data_type,
            len(self.dimensions),
            pointer(self.address),
            self.dimensions,
            [*self.strides, 0],  # never empty, which would be a null pointer
            self.box,
            [1] * len(self.box),
            *(VALUES[f"CU_TENSOR_MAP_{mode}"] for mode in _MODES),
        )
        return bytes(ffi.buffer(descriptor, size))
