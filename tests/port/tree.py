"""A small checkout that keeps every rule, and the means to break one."""

from dataclasses import dataclass
from pathlib import Path

import tutti_qual.kernel_module
from tutti_qual.portcheck import checkout as paths
from tutti_qual.portcheck import cmake, compiled, device, shims
from tutti_qual.portcheck.cases import by_id

HOST_SHIM = """\
#pragma once
#include <stddef.h>
// cudaMentionedInAComment() is not part of the surface.
enum cudaError_t { cudaSuccess = 0, cudaErrorInvalidValue };
typedef struct Opaque *cudaStream_t;
constexpr unsigned cudaStreamNonBlocking = 1;
inline cudaError_t cudaMalloc(void **out, size_t size) { return cudaErrorInvalidValue; }
inline cudaError_t cudaMemset(void *to, int value, size_t size) {
    cudaError_t cudaStatus = cudaSuccess;
    return cudaStatus;
}
inline const char *cudaGetErrorString(cudaError_t) { return "cudaFree("; }
"""
VENDOR_SHIM = """\
#ifndef SHIM_H
#define SHIM_H
#ifndef TUTTI_USE_%
#error "include cuda_like.h"
#endif
#include <$>
using cudaError_t = @Error_t;
typedef @Stream_t cudaStream_t;
#define cudaSuccess @Success
#define cudaErrorInvalidValue \\
    @ErrorInvalidValue
#define cudaStreamNonBlocking @StreamNonBlocking
#define cudaMalloc(out, size) @Malloc(out, size)
#define cudaMemset @Memset
inline const char *cudaGetErrorString(cudaError_t code) { return @GetErrorString(code); }
#endif
"""
SELECTOR = """\
#pragma once
#if defined(TUTTI_USE_CUDA) + defined(TUTTI_USE_HOST) + \\
    defined(TUTTI_USE_MUSA) + defined(TUTTI_USE_MACA) > 1
#error "choose one profile"
#elif defined(TUTTI_USE_CUDA)
#include <cuda.h>
#include <cuda_runtime.h>
#elif defined(TUTTI_USE_HOST)
#include <tutti/gpu_vendor/host.h>
#elif defined(TUTTI_USE_MUSA)
#include <tutti/gpu_vendor/musa.h>
#elif defined(TUTTI_USE_MACA)
#include "gpu_vendor/maca.h"
#else
#error "choose a profile"
#endif
"""
MACROS = """\
#define TUTTI_DEVICE __device__
#define TUTTI_HOST __host__
#define TUTTI_GLOBAL __global__
#define TUTTI_FORCEINLINE __forceinline__
#define TUTTI_SHARED __shared__
#define TUTTI_THREAD_IDX_X threadIdx.x
#define TUTTI_BLOCK_IDX_X blockIdx.x
#define TUTTI_BLOCK_DIM_X blockDim.x
#define TUTTI_THREADFENCE_SYSTEM __threadfence_system()
#define TUTTI_THREADFENCE __threadfence()
#define TUTTI_SYNC_THREADS __syncthreads()
#define TUTTI_ATOMIC_ADD(p, v) atomicAdd(p, v)
#define TUTTI_ATOMIC_CAS(p, e, v) atomicCAS(p, e, v)
#define TUTTI_SHFL_SYNC(m, v, s, n) __shfl_sync(m, v, s, n)
#define TUTTI_BALLOT_SYNC(m, p) __ballot_sync(m, p)
#define TUTTI_NANOSLEEP(ns) __nanosleep(ns)
#define TUTTI_CLOCK clock()
#define TUTTI_CLOCK64 clock64()
"""
INERT = "".join(f"{line.partition(' _')[0]}\n" for line in MACROS.splitlines())
PRIMITIVES = f"""\
#pragma once
#include <tutti/cuda_like.h>
#if defined(TUTTI_USE_CUDA)
{MACROS}#elif defined(TUTTI_USE_HOST)
{INERT}#elif defined(TUTTI_USE_MUSA)
#include <tutti/gpu_vendor/musa_primitives.h>
#elif defined(TUTTI_USE_MACA)
#include <tutti/gpu_vendor/maca_primitives.h>
#else
#error "no primitives for this profile"
#endif
"""
QUEUE = """\
#pragma once
struct command { unsigned word[16]; };
struct queue { volatile unsigned *db; volatile void *vaddr; unsigned tail, *marks; };
inline __device__ void retire(queue *cq) { *(cq->db) = cq->tail; }
inline __device__ void ring(queue *sq, const command *cmd, unsigned tail) {
    if (sq->db == nullptr) { return; }
    ((command *)sq->vaddr)[sq->tail] = *cmd;
    if (tail != sq->tail) {
#if defined(TUTTI_USE_CUDA)
        asm volatile("st.mmio.relaxed.sys.global.u32 [%0], %1;" :: "l"(sq->db), "r"(tail));
#else
        __threadfence_system(); // publish
        *(sq->db) = tail;
#endif
    }
}
"""
KERNEL = """\
#include "tutti_gpu_primitives.cuh"
#include <nvm_parallel_queue.h>
TUTTI_GLOBAL void submit(queue *all, command *cmd) { ring(all, cmd, TUTTI_THREAD_IDX_X); }
void launch(queue *all, cudaStream_t stream) { submit<<<1, 32, 0, stream>>>(all, nullptr); }
"""
TOOLCHAIN = """\
# Other files must not name CUDA::cudart.
function(tutti_configure_cuda_like target)
  target_compile_definitions(${target} INTERFACE TUTTI_USE_%=1)
  target_include_directories(${target} INTERFACE "${TUTTI_SOURCE_DIR}/include")
  set(TUTTI_ACCEL_RUNTIME_LIBS @ PARENT_SCOPE)
  set(TUTTI_ACCEL_DRIVER_LIBS "" PARENT_SCOPE)
endfunction()
"""
TOP = """\
cmake_minimum_required(VERSION 3.18)
project(small CXX)
if(NOT TUTTI_ACCELERATOR STREQUAL HOST)
  enable_language(CUDA)
endif()
add_subdirectory(@)
"""
LIBRARY = """\
set(TUTTI_SOURCE_DIR "${CMAKE_CURRENT_SOURCE_DIR}")
include(cmake/accelerators/${TUTTI_ACCELERATOR}.cmake)
add_library(profile INTERFACE)
tutti_configure_cuda_like(profile)
add_library(store store.cpp)
target_link_libraries(store PUBLIC profile
  ${TUTTI_ACCEL_RUNTIME_LIBS})
if(NOT TUTTI_ACCELERATOR STREQUAL HOST)
  target_sources(store PRIVATE data_paths/local_nvme/io/submit_one.cu)
  target_include_directories(store PRIVATE device_manager/nvme/libnvm/include)
endif()
"""
STORE = "tutti/store.cpp"
LISTS = "tutti/CMakeLists.txt"
RULES = {
    "toolchain": (cmake.toolchain_gaps, ""),
    "backend": (cmake.backend_gaps, "host"),
    "shim": (shims.shim_gaps, "cuda"),
    "error": (shims.leftover_errors, ""),
    "primitive": (device.primitive_gaps, ""),
    "fence": (device.weak_fences, "host"),
    "doorbell": (device.doorbell_gaps, "host"),
    "source": (compiled.source_errors, ""),
    "foreign": (compiled.foreign_code, ""),
}
TREE_RULES = {"include": shims.direct_includes, "link": cmake.direct_links}


def _files(layout: str) -> dict[str, str]:
    uapi = Path(tutti_qual.kernel_module.__file__).with_name("include") / "snvme_uapi.h"
    files = {
        "CMakeLists.txt": TOP.replace("@", layout),
        LISTS: LIBRARY,
        paths.SELECTOR: SELECTOR,
        paths.shim_of("host"): HOST_SHIM,
        paths.PRIMITIVES: PRIMITIVES,
        paths.QUEUE: QUEUE,
        paths.UAPI: uapi.read_text(),
        f"{paths.LIBNVM}/include/ctrl.h": "#include <cuda.h>\n",
        STORE: "#include <tutti/cuda_like.h>\nint clear(void *p) { return cudaMemset(p, 0, 8); }\n",
        paths.DEVICE_CODE[0]: KERNEL,
    }
    for backend in ("nvidia", "metax"):
        files[f"{paths.KERNEL_MODULES}/snvme/peer_memory/{backend}.c"] = ""
    libraries = {"cuda": "CUDA::cudart", "host": '""', "musa": "musart", "maca": "mcruntime"}
    for name, library in libraries.items():
        files[paths.toolchain_of(name)] = TOOLCHAIN.replace("%", name.upper()).replace("@", library)
    files[paths.toolchain_of("cuda")] += "find_package(CUDAToolkit 12.6 REQUIRED)\n"
    for name, prefix, header in ("musa", "musa", "musa_runtime.h"), ("maca", "mc", "mcr/maca.h"):
        files[paths.shim_of(name)] = shim(name, prefix, header)
        files[paths.primitives_of(name)] = f"#pragma once\n{MACROS}"
    return files


def shim(name: str, prefix: str, header: str) -> str:
    return VENDOR_SHIM.replace("@", prefix).replace("%", name.upper()).replace("$", header)


@dataclass(frozen=True)
class Tree:
    """Paths are given as in the older layout, whichever this one has."""

    root: Path
    layout: str = "tutti"

    @classmethod
    def make(cls, root: Path, layout: str = "tutti") -> "Tree":
        tree = cls(root, layout)
        for path, text in _files(layout).items():
            tree.write(path, text)
        if layout != "tutti":
            (root / "tutti").mkdir()
            (root / "tutti/__init__.py").touch()
        return tree

    def file(self, path: str) -> Path:
        return self.root / (self.layout + path[5:] if path.startswith("tutti/") else path)

    def write(self, path: str, text: str) -> None:
        self.file(path).parent.mkdir(parents=True, exist_ok=True)
        self.file(path).write_text(text)

    def add(self, path: str, text: str) -> None:
        self.write(path, f"{self.file(path).read_text()}{text}\n")

    def edit(self, path: str, old: str | None, new: str) -> None:
        """Replace the first `old`. An empty one puts `new` on top; None removes the file."""
        if old is None:
            self.file(path).unlink()
            return
        text = self.file(path).read_text() if self.file(path).exists() else ""
        assert old in text
        self.write(path, text.replace(old, new, 1))

    def line(self, path: str, text: str) -> int:
        whole = self.file(path).read_text()
        return whole.count("\n", 0, whole.index(text)) + 1

    def findings(self, accel: str | None, *rules: str) -> dict[str, list[paths.Finding]]:
        """By the rule's short name and the test's id."""
        checkout, found = paths.Checkout(self.root, accel), {}
        for name in rules or (*RULES, *TREE_RULES):
            if name in TREE_RULES:
                cases = by_id("", TREE_RULES[name](checkout))
            else:
                rule, exempt = RULES[name]
                chosen = (each for each in checkout.profiles() if each != exempt)
                cases = {k: v for x in chosen for k, v in by_id(x, rule(checkout, x)).items()}
            found |= {f"{name}:{k}": [*map(checkout.located, v)] for k, v in cases.items() if v}
        return found
