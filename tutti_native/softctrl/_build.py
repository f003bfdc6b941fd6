"""Builds the `_softctrl` extension: the software controller and the fence test's watcher."""

from pathlib import Path

from cffi import FFI

HERE = Path(__file__).resolve().parent
# One translation unit, so that the per-command path is inlined across the files.
SOURCES = "".join(f'#include "{source.name}"\n' for source in sorted(HERE.glob("*.c")))

ffibuilder = FFI()
ffibuilder.cdef((HERE / "softctrl.h").read_text())
ffibuilder.set_source(
    "tutti_native.softctrl._softctrl",
    SOURCES,
    include_dirs=[str(HERE)],
    depends=[str(source) for source in HERE.glob("*.[ch]")],
    extra_compile_args=[
        *("-O2", "-fvisibility=hidden", "-pthread"),
        *("-Wall", "-Wextra", "-Werror"),
    ],
)
