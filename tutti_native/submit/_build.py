"""Builds the `_wire` extension: the structures that the host shares with the kernels."""

from pathlib import Path

from cffi import FFI

HERE = Path(__file__).resolve().parent
WIRE = (HERE / "wire.h").read_text()

ffibuilder = FFI()
ffibuilder.cdef(WIRE)
ffibuilder.set_source(
    "tutti_native.submit._wire", WIRE, extra_compile_args=["-Wall", "-Wextra", "-Werror"]
)
