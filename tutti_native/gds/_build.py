"""Builds `_gds`: the vendors' structures, and the load generator's loops."""

from pathlib import Path

from cffi import FFI

HERE = Path(__file__).resolve().parent
DECLARED = ("layouts.h", "load/turn.h", "load/load.h")
SHARED = ("platform.h", "pattern.h", "engine.h", "pattern.c", "histogram.c")
PARTS = (
    *(f"../nvme/{name}" for name in SHARED),
    *DECLARED,
    *(f"load/{name}.c" for name in ("transfer", "loop", "records")),
)
HEADERS = ("errno.h", "linux/aio_abi.h", "sys/syscall.h", "time.h", "unistd.h")

ffibuilder = FFI()
ffibuilder.cdef("".join((HERE / name).read_text() for name in DECLARED))
ffibuilder.set_source(
    "tutti_native.gds._gds",
    "".join(f"#include <{name}>\n" for name in HEADERS)
    + "".join(f'#line 1 "{name}"\n{(HERE / name).read_text()}' for name in PARTS),
    extra_compile_args=["-O2", "-Wall", "-Wextra", "-Werror", "-fvisibility=hidden"],
)
