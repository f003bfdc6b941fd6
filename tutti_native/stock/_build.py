"""Builds the `_stock` extension. liburing is linked in, so a host needs no copy of it."""

from pathlib import Path

from cffi import FFI

HERE = Path(__file__).parent
PARTS = ("../nvme/platform.h", "../nvme/engine.h", "relay.h", "relay.c")

ffibuilder = FFI()
ffibuilder.cdef((HERE / "relay.h").read_text())
ffibuilder.set_source(
    "tutti_native.stock._stock",
    "".join(f'#line 1 "{name}"\n{(HERE / name).read_text()}' for name in PARTS),
    extra_compile_args=["-O2", "-Wall", "-Wextra", "-Werror", "-fvisibility=hidden"],
    extra_link_args=["-l:liburing.a", "-Wl,--exclude-libs,ALL"],
    optional=True,  # without liburing all else still installs, and `--via stock` says what it lacks
)
