"""Builds `_accel`: the dynamic loader's calls, with the HOST runtime linked in."""

from pathlib import Path

from cffi import FFI

_PACKAGE = Path("tutti_native/accel")

ffibuilder = FFI()
ffibuilder.cdef(
    """
    #define RTLD_NOW ...
    #define RTLD_GLOBAL ...
    void *dlopen(const char *, int);
    void *dlsym(void *, const char *);
    char *dlerror(void);
    """
)
ffibuilder.set_source(
    "tutti_native.accel._accel",
    "#include <dlfcn.h>\n"
    + "".join(f'#include "host/{path.name}"\n' for path in sorted(_PACKAGE.glob("host/*.c"))),
    include_dirs=[str(_PACKAGE.resolve())],
    depends=[str(path) for path in sorted(_PACKAGE.glob("host/*.[ch]"))],
    libraries=["dl", "pthread"],
    extra_compile_args=["-Wall", "-Wextra", "-Werror"],
)
