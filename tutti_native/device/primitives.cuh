// The 19 TUTTI_* device primitives, for every profile. Sources include "device.cuh".
// The fence, barrier, index and clock macros take no parentheses.
#pragma once

#if defined(TUTTI_USE_HOST)
#include "host_primitives.h"
#else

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
#define TUTTI_ATOMIC_ADD(pointer, value) atomicAdd(pointer, value)
#define TUTTI_ATOMIC_CAS(pointer, expected, value) atomicCAS(pointer, expected, value)
#define TUTTI_CLOCK clock()
#define TUTTI_CLOCK64 clock64()

#if defined(TUTTI_USE_HIP)
// A wavefront runs in lockstep, so the maskless forms, which every ROCm has, are equivalent.
#define TUTTI_SHFL_SYNC(mask, value, source, width) ((void)(mask), __shfl(value, source, width))
#define TUTTI_BALLOT_SYNC(mask, predicate) ((void)(mask), __ballot(predicate))
// s_sleep takes only a constant, in units of 64 cycles.
#define TUTTI_NANOSLEEP(ns)                                      \
    do {                                                         \
        for (long long left_ = (ns); left_ > 0; left_ -= 64)     \
            __builtin_amdgcn_s_sleep(1);                         \
    } while (0)
#else
#define TUTTI_SHFL_SYNC(mask, value, source, width) __shfl_sync(mask, value, source, width)
#define TUTTI_BALLOT_SYNC(mask, predicate) __ballot_sync(mask, predicate)
#define TUTTI_NANOSLEEP(ns) __nanosleep(ns)
#endif

#endif

#include "timer.cuh"
