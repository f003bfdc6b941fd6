// What device code may use with no include. Nothing has a body, so each use shows in the IR.
#ifndef TUTTI_QUAL_BUILTINS
#define TUTTI_QUAL_BUILTINS
#include <assert.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "qualifiers.h"

extern "C" {
__device__ int printf(const char *, ...);
__device__ void *malloc(size_t);
__device__ void free(void *);
__device__ void *memcpy(void *, const void *, size_t);
__device__ void *memset(void *, int, size_t);
__device__ void __assert_fail(const char *, const char *, unsigned, const char *);
__device__ clock_t clock();
__device__ long long clock64();
}

#define __AXIS(name, axis) \
    static __device__ unsigned name##_##axis(); \
    __declspec(property(get = name##_##axis)) unsigned axis;
#define __INDEX(name) \
    struct __##name { \
        __AXIS(name, x) __AXIS(name, y) __AXIS(name, z) \
        template <class T, class = decltype(T::z)> __device__ operator T() const { \
            return T{name##_x(), name##_y(), name##_z()}; \
        } \
    }; \
    extern const __device__ __##name name;
__INDEX(threadIdx) __INDEX(blockIdx) __INDEX(blockDim) __INDEX(gridDim)
__device__ const int warpSize = 32;

// clang would turn this one into NVIDIA's instruction.
#define __syncthreads __syncthreads_
__device__ void __syncthreads();

// AMD's, which clang has only for AMD's target.
__device__ void __amdgcn_fence(int order, int scope);
__device__ void __builtin_amdgcn_s_sleep(int), __builtin_amdgcn_s_barrier();
__device__ unsigned long long __builtin_amdgcn_s_memrealtime();
#define __builtin_amdgcn_fence(order, scope) \
    __amdgcn_fence(order, sizeof(scope) == sizeof("") ? 0 : sizeof(scope) == sizeof("agent") ? 1 : 2)

// clang turns a launch into one of these two calls, whoever the vendor is.
struct __anything { template <class T> __anything(T); };
int cudaConfigureCall(__anything, __anything, size_t = 0, __anything = 0);
int __cudaPushCallConfiguration(__anything, __anything, size_t = 0, __anything = 0);
#endif
