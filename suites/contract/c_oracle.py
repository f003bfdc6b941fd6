"""Asks the C compiler what a header means."""

import os
from collections.abc import Iterable
from pathlib import Path

from tutti_native.cache import cache_dir
from tutti_native.process import run

_PROGRAM = r"""
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include "%s"

#define WITH(type, ...) ({ struct type x; memset(&x, 0, sizeof x); __VA_ARGS__; x; })
#define SHOW(...) { __auto_type value = (__VA_ARGS__); show(&value, sizeof value); }

static void show(const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        printf("%%02x", ((const unsigned char *)bytes)[i]);
    puts("");
}

int main(void)
{
%s
}
"""

# Just enough of the kernel's environment for its nvme.h to compile in user space.
KERNEL_SHIMS = {
    "linux/bits.h": "",
    "linux/uuid.h": "typedef struct { unsigned char b[16]; } uuid_t;\n",
    "linux/types.h": """
#include_next <linux/types.h>
#include <assert.h>
#include <stdbool.h>
typedef __u8 u8; typedef __u16 u16; typedef __u32 u32; typedef __u64 u64;
#define BIT(n) (1UL << (n))
#define GENMASK(high, low) ((2UL << (high)) - (1UL << (low)))
#define __packed __attribute__((packed))
#define __counted_by(count)
#define struct_group(name, ...) union { struct { __VA_ARGS__ }; struct { __VA_ARGS__ } name; }
#define unlikely(condition) (condition)
#undef static_assert
#define static_assert(condition, ...) _Static_assert(condition, #condition)
""",
}


def evaluate(
    header: Path, expressions: Iterable[str], folder: Path, shims: dict[str, str] | None = None
) -> dict[str, bytes]:
    """The bytes of each expression. `WITH(tag, x.a = 1; ...)` is a struct, zero but for those."""
    wanted = list(expressions)
    for name, text in (shims or {}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    (folder / "subject.h").symlink_to(header)
    source, program = folder / "oracle.c", folder / "oracle"
    source.write_text(_PROGRAM % ("subject.h", "\n".join(f"SHOW({each})" for each in wanted)))
    run(["cc", "-I", folder, source, "-o", program], timeout=240)
    lines = run([program], timeout=60).stdout.splitlines()
    return dict(zip(wanted, map(bytes.fromhex, lines), strict=True))


def number(value: bytes) -> int:
    return int.from_bytes(value, "little")


def find_kernel_nvme_header() -> Path | None:
    """The running kernel's if it is installed, else any other's, a guest's included."""
    tail = "include/linux/nvme.h"
    found = [
        *Path("/lib/modules", os.uname().release).glob(f"*/{tail}"),
        *sorted(cache_dir().glob(f"kernels/*/usr/src/*/{tail}"), reverse=True),
        *sorted(Path("/usr/src").glob(f"*/{tail}"), reverse=True),
    ]
    return found[0] if found else None
