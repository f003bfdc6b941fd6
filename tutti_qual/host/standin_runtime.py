"""The VM's GPU runtime: kernels run on CPU threads, and device memory is the stand-in GPU's BAR."""

from dataclasses import replace
from pathlib import Path

import tutti_native
from tutti_native.accel.vendors import HOST, Vendor
from tutti_native.cache import cached, digest
from tutti_native.process import run
from tutti_qual.toolchain.module_build import SOURCES

PROFILE = "standin"
_NATIVE = Path(tutti_native.__file__).parent
_LIBRARY = "libtutti_standin.so"
_OWN_CALLS = (
    "Malloc",
    "Free",
    "GetDeviceCount",
    "SetDevice",
    "GetDevice",
    "GetDeviceProperties",
    "DeviceGetAttribute",
    "DeviceGetPCIBusId",
)


def build_runtime() -> Path:
    """The library, from the cache. A guest compiles slowly, so its host calls this first."""
    accel, uapi = _NATIVE / "accel", SOURCES / "standin/standin_uapi.h"
    sources = [accel / "standin.c", *sorted(accel.glob("host/*.c"))]
    headers = [uapi, _NATIVE / "device/host_abi.h", *sorted(accel.glob("host/*.h"))]

    def fill(folder: Path) -> None:
        flags = ["-shared", "-fPIC", "-O2", "-pthread", "-Wall", "-Wextra", f"-I{uapi.parent}"]
        run(["cc", *flags, *sources, "-ldl", "-o", folder / _LIBRARY], timeout=600)

    key = digest(*(path.read_bytes() for path in sources + headers))
    return cached(f"device/standin-runtime-{key}", fill) / _LIBRARY


def standin_vendor() -> Vendor:
    return replace(
        HOST,
        name=PROFILE,
        libraries=(str(build_runtime()),),
        kernel_driver="nvidia",  # whose peer-memory calls its driver exports
        symbols={call: (f"standin{call}",) for call in _OWN_CALLS},
        dmabuf_export="standinExportDmaBuf",
    )
