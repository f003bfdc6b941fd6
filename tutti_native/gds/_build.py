"""Builds `_gds`: the vendors' structures. Their libraries are found at run time."""

from pathlib import Path

from cffi import FFI

HERE = Path(__file__).resolve().parent

ffibuilder = FFI()
layouts = (HERE / "layouts.h").read_text()
ffibuilder.cdef(layouts)
ffibuilder.set_source(
    "tutti_native.gds._gds", layouts, extra_compile_args=["-Wall", "-Wextra", "-Werror"]
)
