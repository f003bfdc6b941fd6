// Reaching another device's registers and seeing its writes, which no primitive covers.
#pragma once

#include "device.cuh"

// A volatile load on NVIDIA's GPUs sees what a peer wrote. Elsewhere it may hit a stale cache line,
// as MetaX's port of Tutti found. A primitives header may overrule this.
#ifndef TUTTI_POLL_NEEDS_FENCE
#if defined(TUTTI_USE_CUDA) || defined(TUTTI_USE_HOST)
#define TUTTI_POLL_NEEDS_FENCE 0
#else
#define TUTTI_POLL_NEEDS_FENCE 1
#endif
#endif

// PTX has .mmio from CUDA 12.2.
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1202
#define TUTTI_PTX_MMIO ".mmio.relaxed.sys.global.u32"
#else
#define TUTTI_PTX_MMIO ".relaxed.sys.global.u32"
#endif

namespace tutti {

// Exactly one write on the bus. Volatile stores may be merged or held back, so one will not do.
TUTTI_DEVICE TUTTI_FORCEINLINE void write_register(uint32_t *address, uint32_t value) {
#if defined(TUTTI_USE_HOST)
    store(address, value);
#elif defined(TUTTI_USE_CUDA)
    asm volatile("st" TUTTI_PTX_MMIO " [%0], %1;" : : "l"(address), "r"(value) : "memory");
#elif defined(TUTTI_USE_HIP)
    __hip_atomic_store(static_cast<volatile uint32_t *>(address), value, __ATOMIC_RELAXED,
                       __HIP_MEMORY_SCOPE_SYSTEM);
#else
    // System-scope atomics hang MUSA's compiler, so the fence pushes the store out.
    store(address, value);
    TUTTI_THREADFENCE_SYSTEM;
#endif
}

TUTTI_DEVICE TUTTI_FORCEINLINE uint32_t read_register(const uint32_t *address) {
#if defined(TUTTI_USE_CUDA)
    uint32_t value;
    asm volatile("ld" TUTTI_PTX_MMIO " %0, [%1];" : "=r"(value) : "l"(address) : "memory");
    return value;
#else
    return load(address);
#endif
}

// One look at a word that a drive or the CPU will write.
template <class T> TUTTI_DEVICE TUTTI_FORCEINLINE T poll(const T *word) {
#if TUTTI_POLL_NEEDS_FENCE
    TUTTI_THREADFENCE_SYSTEM;
#endif
    return load(word);
}

}  // namespace tutti
