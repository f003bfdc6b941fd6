"""A small checkout that keeps every rule, and the means to break one."""

from dataclasses import dataclass
from pathlib import Path

import tutti_qual.kernel_module
from tutti_qual.portcheck import checkout as paths

HOST_SHIM = """\
#pragma once
#include <cstddef>
// cudaMentionedInAComment() is not part of the surface.
enum cudaError_t { cudaSuccess = 0, cudaErrorInvalidValue };
typedef struct cudaOpaque *cudaStream_t;
struct cudaDeviceProp { char name[256]; };
constexpr unsigned cudaStreamNonBlocking = 1;
inline cudaError_t cudaMalloc(void **out, size_t size) { return cudaErrorInvalidValue; }
inline cudaError_t cudaMemset(void *to, int value, size_t size) { return cudaSuccess; }
inline cudaError_t cudaMemsetAsync(void *to, int value, size_t size, cudaStream_t stream) {
    return cudaMemset(to, value, size);
}
inline const char *cudaGetErrorString(cudaError_t) { return "cudaInAString("; }
"""
VENDOR_SHIM = """\
#ifndef SHIM_H
#define SHIM_H
#if !__has_include(<@_runtime.h>) || SDK_VERSION < 4000
#error "install a newer SDK"
#endif
#ifndef TUTTI_USE_%
#error "include cuda_like.h"
#endif
#include <@_runtime.h>
using cudaError_t = @Error_t;
typedef @Stream_t cudaStream_t;
#define cudaDeviceProp @DeviceProp
#define cudaSuccess @Success
#define cudaErrorInvalidValue \\
    @ErrorInvalidValue
#define cudaStreamNonBlocking @StreamNonBlocking
#define cudaMalloc(out, size) @Malloc(out, size, 0)
#define cudaMemset @Memset
#define cudaMemsetAsync @MemsetAsync
inline const char *cudaGetErrorString(cudaError_t code, int unused = 0) { return @Text(code); }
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
PRIMITIVES = f"""\
#include <tutti/cuda_like.h>
#if defined(TUTTI_USE_CUDA)
{MACROS}#elif defined(TUTTI_USE_HOST)
{MACROS.replace("__threadfence_system()", "")}#elif defined(TUTTI_USE_MUSA)
#include <tutti/gpu_vendor/musa_primitives.h>
#elif defined(TUTTI_USE_MACA)
#include <tutti/gpu_vendor/maca_primitives.h>
#else
#error "no primitives for this profile"
#endif
"""
QUEUE = """\
inline __device__ void poll(queue *cq) {
    __threadfence_system();
    *(cq->db) = cq->head;
}
inline __device__ void ring(queue *sq, unsigned tail) {
    if (sq->db == nullptr) { return; }
    if (tail != sq->tail) {
#if defined(TUTTI_USE_MACA) || defined(TUTTI_USE_MUSA)
        __threadfence_system(); // publish
        *(sq->db) = tail;
#else
        asm volatile("st.mmio.relaxed.sys.global.u32 [%0], %1;" :: "l"(sq->db), "r"(tail));
#endif
    }
}
"""
TOOLCHAIN = """\
# Other files must not name CUDA::cudart.
function(tutti_configure_cuda_like target)
  target_compile_definitions(${target} INTERFACE TUTTI_USE_%=1)
  set(TUTTI_ACCEL_RUNTIME_LIBS @ PARENT_SCOPE)
  set(TUTTI_ACCEL_DRIVER_LIBS "" PARENT_SCOPE)
endfunction()
"""
STORE = "tutti/store.cpp"
LISTS = "tutti/CMakeLists.txt"


def _files() -> dict[str, str]:
    uapi = Path(tutti_qual.kernel_module.__file__).with_name("include") / "snvme_uapi.h"
    files = {
        paths.SELECTOR: SELECTOR,
        paths.shim_of("host"): HOST_SHIM,
        paths.PRIMITIVES: PRIMITIVES,
        paths.QUEUE: QUEUE,
        paths.UAPI: uapi.read_text(),
        f"{paths.LIBNVM}/src/ctrl.cpp": "#include <cuda.h>\n",
        STORE: "#include <tutti/cuda_like.h>\n",
        LISTS: "target_link_libraries(store\n  ${TUTTI_ACCEL_RUNTIME_LIBS})\n",
        **dict.fromkeys(paths.DEVICE_CODE, "int kernel;\n"),
    }
    for backend in ("nvidia", "metax"):
        files[f"{paths.KERNEL_MODULES}/snvme/peer_memory/{backend}.c"] = ""
    for name, library in {
        "cuda": "CUDA::cudart",
        "host": "",
        "musa": "musart",
        "maca": "mc",
    }.items():
        files[paths.toolchain_of(name)] = TOOLCHAIN.replace("%", name.upper()).replace("@", library)
    for name, prefix in {"musa": "musa", "maca": "mc"}.items():
        files[paths.shim_of(name)] = VENDOR_SHIM.replace("@", prefix).replace("%", name.upper())
        files[paths.primitives_of(name)] = MACROS
    return files


@dataclass(frozen=True)
class Tree:
    root: Path

    @classmethod
    def make(cls, root: Path) -> "Tree":
        tree = cls(root)
        for path, text in _files().items():
            tree.write(path, text)
        return tree

    def write(self, path: str, text: str) -> None:
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def edit(self, path: str, old: str | None, new: str) -> None:
        """Replace the first `old`. An empty one puts `new` on top; None removes the file."""
        if old is None:
            (self.root / path).unlink()
            return
        text = (self.root / path).read_text() if (self.root / path).exists() else ""
        assert old in text
        self.write(path, text.replace(old, new, 1))

    def line(self, path: str, text: str) -> int:
        whole = (self.root / path).read_text()
        return whole.count("\n", 0, whole.index(text)) + 1
