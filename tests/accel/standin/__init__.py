"""Stand-in SDKs for HIP, MUSA and MACA: header, libraries and compiler, all over HOST.

The spellings are written out here, not taken from the table that they test.
"""

import shlex
from dataclasses import dataclass
from pathlib import Path

from tutti_native import accel
from tutti_native.process import run

HERE = Path(__file__).parent
HOST_RUNTIME = Path(accel.__file__).with_name("host")


@dataclass(frozen=True)
class Sdk:
    variable: str
    header: str
    library: str
    compiler: str
    demanded_flags: tuple[str, ...]
    spellings: str
    driver: str = ""


SDKS = {
    "hip": Sdk(
        "ROCM_PATH",
        "hip/hip_runtime_api.h",
        "libamdhip64.so.6",
        "bin/hipcc",
        ("--genco", "--offload-arch=gfx90a:xnack-", "-DTUTTI_USE_HIP=1"),
        """
        #define REAL_NUMBERS
        #define NAME(x) hip##x
        #define MODULE(x) hip##x
        #define ATTRIBUTE(x) hipDeviceAttribute##x
        #define MULTIPROCESSORS hipDeviceAttributeMultiprocessorCount
        #define PROPERTIES hipDeviceProp_t
        #define POINTER_ATTRIBUTES hipPointerAttribute_t
        #define GET_PROPERTIES hipGetDevicePropertiesR0600
        #define PINNED_TAKES_FLAGS
        #define MALLOC_HOST hipHostMalloc
        #define FREE_HOST hipHostFree
        #define LAUNCH hipModuleLaunchKernel
        """,
    ),
    "musa": Sdk(
        "MUSA_HOME",
        "musa_runtime.h",
        "libmusart.so.4",
        "bin/mcc",
        ("musa", "-mtgpu", "--cuda-gpu-arch=mp_31", "--cuda-device-only"),
        """
        #define NAME(x) musa##x
        #define MODULE(x) mu##x
        #define ATTRIBUTE(x) musaDevAttr##x
        #define MULTIPROCESSORS musaDevAttrMultiProcessorCount
        #define PROPERTIES musaDeviceProp
        #define POINTER_ATTRIBUTES musaPointerAttributes
        #define GET_PROPERTIES musaGetDeviceProperties
        #define FREE_HOST musaFreeHost
        #define LAUNCH muLaunchKernel
        """,
        driver="libmusa.so.1",
    ),
    "maca": Sdk(
        "MACA_PATH",
        "mcr/mc_runtime.h",
        "libmcruntime.so",
        "mxgpu_llvm/bin/mxcc",
        ("maca", "-offload-arch=native", "--maca-path={root}", "-device-obj"),
        """
        #define NAME(x) mc##x
        #define MODULE(x) mc##x
        #define ATTRIBUTE(x) mcDeviceAttribute##x
        #define MULTIPROCESSORS mcDeviceAttributeMultiProcessorCount
        #define PROPERTIES _mcDeviceProp_t
        #define POINTER_ATTRIBUTES mcPointerAttribute_t
        #define GET_PROPERTIES mcGetDeviceProperties
        #define PINNED_TAKES_FLAGS
        #define MALLOC_HOST mcMallocHost
        #define FREE_HOST mcFreeHost
        #define LAUNCH mcModuleLaunchKernel
        """,
    ),
}


def write(path: Path, text: str, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


def build(sdk: Sdk, root: Path) -> Path:
    header, libraries = root / "include" / sdk.header, root / "lib"
    write(header, sdk.spellings + (HERE / "sdk.h").read_text())
    demanded = shlex.join(flag.format(root=root) for flag in sdk.demanded_flags)
    script = (HERE / "compiler.sh").read_text().replace("@DEMANDED@", demanded)
    write(root / sdk.compiler, script, 0o755)
    libraries.mkdir()

    def link(name: str, *inputs: str | Path) -> None:
        flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", f"-Wl,-soname,{name}"]
        includes = ["-include", str(header), f"-I{HOST_RUNTIME}", "-D_GNU_SOURCE"]
        run(["gcc", *flags, *includes, *inputs, "-o", libraries / name], timeout=120)

    core = [HERE / "modules.c", *HOST_RUNTIME.glob("*.c")]
    if sdk.driver:
        link(sdk.driver, *core)
        link(sdk.library, HERE / "runtime.c", libraries / sdk.driver, "-Wl,-rpath,$ORIGIN")
    else:
        link(sdk.library, HERE / "runtime.c", *core)
    return root
