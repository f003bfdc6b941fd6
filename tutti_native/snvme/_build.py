"""Builds the `_snvme` extension: the ABI's structures, and unfiltered system calls."""

from pathlib import Path

from cffi import FFI

HERE = Path(__file__).parent
LAYOUTS = (HERE / "layouts.h").read_text()

ffibuilder = FFI()
ffibuilder.cdef(
    LAYOUTS
    + """
    long tq_ioctl(int fd, unsigned long number, uintptr_t argument);
    intptr_t tq_mmap(uintptr_t at, size_t length, int prot, int flags, int fd, int64_t offset);
    int tq_munmap(uintptr_t at, size_t length);
    int tq_mprotect(uintptr_t at, size_t length, int prot);
    int tq_madvise(uintptr_t at, size_t length, int advice);
    uint32_t tq_read32(uintptr_t at);
    void tq_write32(uintptr_t at, uint32_t value);
    """
)
ffibuilder.set_source(
    "tutti_native.snvme._snvme",
    (HERE / "calls.c").read_text() + LAYOUTS,
    extra_compile_args=["-Wall", "-Wextra", "-Werror"],
)
