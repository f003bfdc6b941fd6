"""The vendors' own libraries, and a CUDA installation in which only cuFile is real."""

import json
import sys
from pathlib import Path

from tests.accel import standin
from tutti_native.cache import cached
from tutti_native.process import run

HERE = Path(__file__).parent
SECONDS = 1200
# 1.7 is the oldest whose header can be had, and 1.14 is the last for CUDA 12.
OLDEST, OLDEST_PACKAGES = "1.7", ["libcufile==1.7.2.10", "libcufile-dev==1.7.2.10"]
WHEELS = {
    "1.14": "nvidia-cufile-cu12==1.14.1.1",
    "1.15": "nvidia-cufile==1.15.1.6",
    "1.20": "nvidia-cufile==1.20.1.14",
}
# What the packaged cufile.json sets, and a library without a file does not assume.
SETTINGS = {
    "properties": {"allow_compat_mode": True, "max_direct_io_size_kb": 16384},
    "execution": {
        "max_io_threads": 4,
        "parallel_io": True,
        "max_request_parallelism": 4,
        "min_io_threshold_size_kb": 8192,
        "max_io_queue_depth": 128,
    },
}
SPELLINGS = """
    #define REAL_NUMBERS
    #define CUDA_NUMBERS
    #define NAME(x) cuda##x
    #define MODULE(x) cu##x
    #define ATTRIBUTE(x) cudaDevAttr##x
    #define MULTIPROCESSORS cudaDevAttrMultiProcessorCount
    #define PROPERTIES cudaDeviceProp
    #define POINTER_ATTRIBUTES cudaPointerAttributes
    #define GET_PROPERTIES cudaGetDeviceProperties
    #define FREE_HOST cudaFreeHost
    #define LAUNCH cuLaunchKernel
"""


def conda(name, specs, alone=False):
    """A folder with these packages of conda-forge and, unless `alone`, with what they need."""
    install = [sys.executable, HERE / "conda_forge.py", *specs, *["--alone"] * alone, "--into"]
    return cached(name, lambda folder: run([*install, folder], timeout=SECONDS)) / "env"


def cufile(release):
    """A folder with its lib/ and include/."""
    name = f"cufile-{release}"
    if release == OLDEST:
        return next(conda(name, OLDEST_PACKAGES, alone=True).glob("targets/*"))
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", WHEELS[release], "--target"]
    root = cached(name, lambda folder: run([*pip, folder], timeout=SECONDS))
    return next(root.glob("nvidia/*/include/cufile.h")).parents[1]


def hip_runtime():
    return conda("hip-6.3", ["hip-runtime-amd==6.3.3"])


def environment(runtime, release, nvidia_fs):
    """Two stand-in GPUs, on a host whose drive is NVMe."""
    return {
        "CUDA_HOME": str(runtime),
        "CUDA_PATH": str(cufile(release)),
        "CUFILE_ENV_PATH_JSON": str(runtime / "cufile.json"),
        "LD_LIBRARY_PATH": str(runtime / "lib"),
        "LD_PRELOAD": str(runtime / "host_files.so"),
        "STANDIN_DEVICES": "2",
        **({"STANDIN_NVIDIA_FS": "1"} if nvidia_fs else {}),
    }


def build_runtime(root):
    """One library serves as the runtime and as the driver, so the two share their devices."""
    header, library = root / "include/cuda_runtime_api.h", root / "lib/libcuda.so.1"
    standin.write(header, SPELLINGS + (standin.HERE / "sdk.h").read_text())
    script = (standin.HERE / "compiler.sh").read_text().replace("@DEMANDED@", "-cubin")
    standin.write(root / "bin/nvcc", script, 0o755)
    library.parent.mkdir()
    gcc = ["gcc", "-fPIC", "-Wall", "-Wextra", "-Werror", f"-I{standin.HOST_RUNTIME}"]
    gcc += ["-D_GNU_SOURCE", "-include", header]
    through_driver = ["-DhostMalloc=cuMemAlloc_v2", "-DhostFree=cuMemFree_v2"]
    runtime = root / "runtime.o"
    run([*gcc, *through_driver, "-c", standin.HERE / "runtime.c", "-o", runtime], timeout=120)
    sources = [HERE / "libcuda.c", standin.HERE / "modules.c", *standin.HOST_RUNTIME.glob("*.c")]
    run(
        [*gcc, "-shared", "-Wl,-soname,libcuda.so.1", runtime, *sources, "-o", library], timeout=120
    )
    library.with_name("libcudart.so.13").symlink_to(library.name)
    host = [HERE / "host_files.c", HERE / "nvidia_fs.c"]
    run([*gcc[:5], "-shared", *host, "-o", root / "host_files.so"], timeout=120)
    run([*gcc[:5], "-shared", HERE / "libudev.c", "-o", root / "lib/libudev.so"], timeout=120)
    for name in ("libudev.so.1", "libudev.so.0"):
        (root / "lib" / name).symlink_to("libudev.so")
    standin.write(root / "cufile.json", json.dumps(SETTINGS))
    return root
