"""Builds the `_nvme` extension, as one unit so that the hot loop can inline the ring code."""

from pathlib import Path

from cffi import FFI

HERE = Path(__file__).parent
PARTS = (
    "platform.h",
    "pattern.h",
    "engine.h",
    "pattern.c",
    "pointers.c",
    "queue.c",
    "histogram.c",
    "stream.c",
)

ffibuilder = FFI()
ffibuilder.cdef((HERE / "engine.h").read_text())
ffibuilder.set_source(
    "tutti_native.nvme._nvme",
    "".join(f'#line 1 "{name}"\n{(HERE / name).read_text()}' for name in PARTS),
    extra_compile_args=["-O2", "-Wall", "-Wextra", "-Werror", "-fvisibility=hidden"],
)
