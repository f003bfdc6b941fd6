"""Builds the `_wire` extension: what the host shares with the kernels, and its side of the desk."""

from pathlib import Path

from cffi import FFI

HERE = Path(__file__).resolve().parent
WIRE = (HERE / "wire.h").read_text()

ffibuilder = FFI()
ffibuilder.cdef(WIRE)
ffibuilder.cdef(
    """
    int io_reply(const struct io_desk *desk, uint32_t blocks);
    int io_ask(struct io_desk *desk, uint32_t blocks, const char *requests, uint32_t count);
    """
)
ffibuilder.set_source(
    "tutti_native.submit._wire",
    WIRE + (HERE / "desk.c").read_text(),
    extra_compile_args=["-O2", "-Wall", "-Wextra", "-Werror"],
)
