"""Every accelerator profile, as data. A new vendor is one more Vendor.

Names are spelt as CUDA's with the vendor's prefix, unless `spellings` says otherwise. `values`
holds only confirmed numbers: any other is learnt from the installed SDK (see constants.py).
"""

from collections import UserDict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from tutti_native.errors import SetupError
from tutti_native.extensions import extensions


@dataclass(frozen=True)
class Toolchain:
    programs: tuple[str, ...]  # tried under each SDK root, then on PATH
    flags: tuple[str, ...]  # may hold {arch} and {root}
    arch: str = ""  # may hold {major}, {minor} and {arch_name}
    # Unconfirmed ways to ask for a loadable image. The first that `--help` lists is used.
    image_flags: tuple[str, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    lane_mask: str = "unsigned"  # the type of a warp mask


@dataclass(frozen=True)
class Vendor:
    name: str
    maker: str
    prefix: str
    header: str
    toolchain: Toolchain
    libraries: tuple[str, ...] = ()  # empty: built into this package
    driver_libraries: tuple[str, ...] = ()  # empty: the module calls are in the runtime
    driver_prefix: str = ""
    root_variables: tuple[str, ...] = ()
    roots: tuple[str, ...] = ()
    wheels: tuple[str, ...] = ()  # SDK roots below site-packages
    pci_vendor: int | None = None
    kernel_driver: str = ""
    peer_symbols: tuple[str, ...] = ()  # what that driver exports for pinning its memory
    snvme_backend: bool = False  # whether snvme can use them
    header_flags: tuple[str, ...] = ()  # lets a plain C++ compiler read `header`
    environment: Mapping[str, str] = field(default_factory=dict)  # defaults, set before loading
    symbols: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # in order of preference
    spellings: Mapping[str, str] = field(default_factory=dict)  # C expressions, by constant
    values: Mapping[str, int] = field(default_factory=dict)
    # What GetDeviceCount returns on a host with no driver or GPU. If unknown, any error may.
    no_gpu_errors: tuple[int, ...] = ()
    pinned_takes_flags: bool = False  # MallocHost has a third argument
    ticks_per_second: float | None = None  # of TUTTI_CLOCK64; None measures it
    dmabuf_export: str = ""  # the call that exports device memory as a dma-buf
    # Numbers that go with the name under which the runtime exports GetDeviceProperties. The
    # installed headers may be another release's.
    abi_values: Mapping[str, Mapping[str, int]] = field(default_factory=dict)


_PIN_CALLS = ("get_pages", "put_pages", "dma_map_pages", "dma_unmap_pages")
_COPY_KINDS = {"MemcpyHostToDevice": 1, "MemcpyDeviceToHost": 2, "MemcpyDeviceToDevice": 3}
_LIKE_CUDA = {
    **_COPY_KINDS,
    "MemcpyDefault": 4,
    "ErrorInvalidValue": 1,
    "ErrorNotSupported": 801,
    "ErrorNotReady": 600,
    "StreamNonBlocking": 1,
    "EventDisableTiming": 2,
    "HostRegisterMapped": 2,
    "HostRegisterIoMemory": 4,
    "properties.name": 0,
    "attributes.type": 0,
    "attributes.device": 4,
}

CUDA = Vendor(
    name="cuda",
    maker="NVIDIA",
    prefix="cuda",
    header="cuda_runtime_api.h",
    toolchain=Toolchain(("bin/nvcc",), ("-cubin", "-arch={arch}"), "sm_{major}{minor}"),
    libraries=("libcudart.so.13", "libcudart.so.12", "libcudart.so"),
    driver_libraries=("libcuda.so.1",),
    driver_prefix="cu",
    root_variables=("CUDA_HOME", "CUDA_PATH"),
    roots=("/usr/local/cuda",),
    wheels=("nvidia/cu13", "nvidia/cuda_runtime", "nvidia/nvjitlink", "nvidia/cufile"),
    pci_vendor=0x10DE,
    kernel_driver="nvidia",
    peer_symbols=tuple(
        f"nvidia_p2p_{name}" for name in (*_PIN_CALLS, "free_dma_mapping", "free_page_table")
    ),
    snvme_backend=True,
    no_gpu_errors=(34, 35, 100),
    # A lazy load, or a hardware queue shared by two streams, waits behind a resident kernel.
    environment={"CUDA_MODULE_LOADING": "EAGER", "CUDA_DEVICE_MAX_CONNECTIONS": "32"},
    symbols={"ModuleLaunchKernel": ("cuLaunchKernel",)},
    values={
        **_LIKE_CUDA,
        "MemoryTypeHost": 1,
        "MemoryTypeDevice": 2,
        "DevAttrMaxThreadsPerBlock": 1,
        "DevAttrWarpSize": 10,
        "DevAttrMultiProcessorCount": 16,
        "DevAttrComputeCapabilityMajor": 75,
        "DevAttrComputeCapabilityMinor": 76,
        "DevAttrHostNativeAtomicSupported": 86,
    },
    dmabuf_export="cuMemGetHandleForAddressRange",
)

HIP = Vendor(
    name="hip",
    maker="AMD",
    prefix="hip",
    header="hip/hip_runtime_api.h",
    toolchain=Toolchain(
        ("bin/hipcc",),
        ("--genco", "--offload-arch={arch}", "-x", "hip", "-include", "hip/hip_runtime.h"),
        "{arch_name}",
        # Otherwise hipcc hands the job to nvcc where it finds one.
        environment={"HIP_PLATFORM": "amd"},
        lane_mask="uint64_t",
    ),
    libraries=("libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"),
    root_variables=("ROCM_PATH", "HIP_PATH"),
    roots=("/opt/rocm",),
    pci_vendor=0x1002,
    kernel_driver="amdgpu",
    peer_symbols=("amdkfd_query_rdma_interface",),
    no_gpu_errors=(35, 100, 101),
    header_flags=("-D__HIP_PLATFORM_AMD__",),
    symbols={
        "GetDeviceProperties": ("hipGetDevicePropertiesR0600", "hipGetDeviceProperties"),
        "MallocHost": ("hipHostMalloc",),
        "FreeHost": ("hipHostFree",),
    },
    spellings={
        "Properties": "hipDeviceProp_t",
        "Attributes": "hipPointerAttribute_t",
        "DevAttr": "hipDeviceAttribute",
        "DevAttrMultiProcessorCount": "hipDeviceAttributeMultiprocessorCount",
        "properties.arch_name": "offsetof(hipDeviceProp_t, gcnArchName)",
    },
    # ROCm 6 moved the fields and renumbered the memory types.
    abi_values={
        "hipGetDevicePropertiesR0600": {
            "properties.arch_name": 1160,
            "MemoryTypeHost": 1,
            "MemoryTypeDevice": 2,
        },
        "hipGetDeviceProperties": {
            "properties.arch_name": 396,
            "MemoryTypeHost": 0,
            "MemoryTypeDevice": 1,
        },
    },
    values={
        **_LIKE_CUDA,
        "DevAttrMaxThreadsPerBlock": 56,
        "DevAttrWarpSize": 87,
        "DevAttrMultiProcessorCount": 63,
        "DevAttrComputeCapabilityMajor": 23,
        "DevAttrComputeCapabilityMinor": 61,
        "DevAttrHostNativeAtomicSupported": 15,
    },
    pinned_takes_flags=True,
    dmabuf_export="hsa_amd_portable_export_dmabuf",  # in the library beneath HIP, from ROCm 5.6
)

MUSA = Vendor(
    name="musa",
    maker="Moore Threads",
    prefix="musa",
    header="musa_runtime.h",
    toolchain=Toolchain(
        ("bin/mcc",),
        ("-x", "musa", "-mtgpu", "--cuda-gpu-arch={arch}", "-c"),
        "mp_{major}{minor}",
        image_flags=("--musa-device-only", "--cuda-device-only"),
    ),
    libraries=("libmusart.so", "libmusart.so.5", "libmusart.so.4"),
    driver_libraries=("libmusa.so.1",),
    driver_prefix="mu",
    root_variables=("MUSA_HOME", "MUSA_PATH"),
    roots=("/usr/local/musa", "/opt/musa"),
    pci_vendor=0x1ED5,
    kernel_driver="mtgpu",
    peer_symbols=tuple(f"mtgpu_p2p_{name}" for name in _PIN_CALLS),
    symbols={
        "GetDeviceProperties": ("musaGetDeviceProperties_v2", "musaGetDeviceProperties"),
        "ModuleLaunchKernel": ("muLaunchKernel",),
    },
)

MACA = Vendor(
    name="maca",
    maker="MetaX",
    prefix="mc",
    header="mcr/mc_runtime.h",
    toolchain=Toolchain(
        ("mxgpu_llvm/bin/mxcc",),
        ("-x", "maca", "-offload-arch={arch}", "--maca-path={root}", "-device-obj"),
        "native",
        lane_mask="uint64_t",
    ),
    libraries=("libmcruntime.so",),
    root_variables=("MACA_PATH", "MACA_HOME"),
    roots=("/opt/maca",),
    pci_vendor=0x9999,
    kernel_driver="metax",
    peer_symbols=tuple(
        f"metax_p2p_{name}"
        for name in ("acquire_mem", "get_mem", "put_mem", "release_mem", "get_page_size")
    ),
    snvme_backend=True,
    spellings={
        "Properties": "_mcDeviceProp_t",
        "Attributes": "mcPointerAttribute_t",
        "DevAttr": "mcDeviceAttribute",
    },
    pinned_takes_flags=True,
)

HOST = Vendor(
    name="host",
    maker="",
    prefix="host",
    header="host/runtime.h",
    toolchain=Toolchain(
        ("g++", "c++"),
        # Device code reinterprets memory freely, as every GPU compiler allows.
        ("-x", "c++", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing", "-Wall"),
    ),
    values={
        **_LIKE_CUDA,
        "ErrorNotSupported": 2,
        "ErrorNotReady": 3,
        "MemoryTypeHost": 1,
        "MemoryTypeDevice": 2,
        "DevAttrMaxThreadsPerBlock": 0,
        "DevAttrWarpSize": 1,
        "DevAttrMultiProcessorCount": 2,
    },
    ticks_per_second=1e9,
)


class _Vendors(UserDict[str, Vendor]):
    """Filled on first use, since a lab's module imports this one to define its profile."""

    def __init__(self) -> None:
        pass

    @cached_property
    def data(self) -> dict[str, Vendor]:  # type: ignore[override]
        # In order of detection. CUDA follows the others because MetaX ships CUDA-named libraries.
        ours = {vendor.name: vendor for vendor in (MACA, MUSA, HIP, CUDA, HOST)}
        added = extensions("vendors")
        for name, vendor in added.items():
            if (
                not isinstance(vendor, Vendor)
                or vendor.name != name
                or not name.islower()
                or name in ours
            ):
                raise SetupError(
                    f"the entry point {name} must name a Vendor called {name!r}, in lower case and "
                    f"other than {', '.join(ours)}. Correct it in its package."
                )
        return {**added, **ours}


VENDORS = _Vendors()


def vendor_named(name: str) -> Vendor:
    if name not in VENDORS:
        raise SetupError(f"{name!r} is no accelerator profile. Choose from {', '.join(VENDORS)}.")
    return VENDORS[name]
