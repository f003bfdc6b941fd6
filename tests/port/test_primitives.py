"""A primitive is judged by what it does. Each header below changes many at once."""

import re

import pytest

from tests.port.tree import MACROS
from tutti_qual.portcheck import device, meanings
from tutti_qual.portcheck.checkout import PRIMITIVES, Checkout, primitives_of
from tutti_qual.portcheck.profile import Profile

slow = pytest.mark.slow
HELPERS = """\
#pragma once
#include <cuda/atomic>
#define INLINE static __device__ inline
#define SWAPPED(f, p, a, b) f(p, b, a)
template <class T> INLINE T plain_add(T *p, T v) { T old = *p; *p = old + v; return old; }
template <class T> INLINE T looped_add(T *p, T v) {
    T old = *p, seen;
    do { seen = old; old = atomicCAS(p, seen, seen + v); } while (old != seen);
    return old;
}
template <class T> INLINE T exchange(T *p, T e, T v) {
    __atomic_compare_exchange_n(p, &e, v, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    return e;
}
template <cuda::thread_scope S, class T> INLINE T scoped_add(T *p, T v) {
    return cuda::atomic_ref<T, S>(*p).fetch_add(v);
}
template <bool system> INLINE void fence() { system ? __threadfence_system() : __threadfence(); }
INLINE void fence_in_lane_0() { if (threadIdx.x == 0) __threadfence_system(); }
INLINE void spin(unsigned ns) { for (auto end = clock64() + ns; clock64() < end;) {} }
namespace own { __attribute__((noinline)) INLINE unsigned block() { return blockIdx.x; } }
"""
# Each primitive's body, and the finding's words.
WRONG = [
    {
        "ATOMIC_CAS": ("atomicCAS(p, v, e)", "operands in order"),
        "SYNC_THREADS": ("", "has no barrier"),
        "THREADFENCE": ("__threadfence_block()", "only a fence of block scope"),
        "THREADFENCE_SYSTEM": ("TUTTI_THREADFENCE", "only a fence of block scope"),
        "BLOCK_IDX_X": ("threadIdx.x", "is threadIdx.x, not blockIdx.x"),
        "BLOCK_DIM_X": ("32", "is a constant"),
        "THREAD_IDX_X": ("threadIdx.y", "is threadIdx.y"),
        "NANOSLEEP": ('asm volatile("nanosleep.u32 %0;" :: "r"(ns))', "only CUDA has"),
        "ATOMIC_ADD": ("plain_add(p, v)", "has no atomic add"),
        "SHFL_SYNC": ("__shfl_sync(m, v, n, s)", "operands in order"),
        "BALLOT_SYNC": ("__ballot_sync(m, !(p))", "operands in order"),
        "CLOCK": ("0u", "has no clock"),
        "CLOCK64": ("(unsigned)clock64()", "does not return"),
        "SHARED": ("static", "one shared copy"),
        "GLOBAL": ("__device__", "does not compile"),
        "DEVICE": ("__host__", "does not compile"),
        "FORCEINLINE": ("", "defined twice"),
    },
    {
        "ATOMIC_CAS": ("SWAPPED(atomicCAS, p, e, v)", "operands in order"),
        "ATOMIC_ADD": ("scoped_add<cuda::thread_scope_block>(p, v)", "only within a block"),
        "SYNC_THREADS": ("do { if (threadIdx.x < 32) __syncthreads(); } while (0)", "its paths"),
        "THREADFENCE_SYSTEM": ("fence_in_lane_0()", "on one of its paths"),
        "THREADFENCE": ('asm volatile("" ::: "memory")', "has no fence"),
        "THREAD_IDX_X": ("__nvvm_read_ptx_sreg_tid_x()", "only CUDA has"),
        "BLOCK_IDX_X": ("(own::block() + 1)", "does not return"),
        "NANOSLEEP": ("__nanosleep(0)", "ignores its argument"),
        "SHFL_SYNC": ("__shfl_down_sync(m, v, s, n)", "has no shfl"),
        "CLOCK64": ("clock()", "has no 64-bit clock"),
    },
    {
        "ATOMIC_CAS": ("atomicCAS_block(p, e, v)", "only within a block"),
        "ATOMIC_ADD": ("(atomicAdd(p, v) + (v))", "does not return"),
        "SYNC_THREADS": ("__syncwarp()", "has no barrier"),
        "THREADFENCE_SYSTEM": ("fence<false>()", "only a fence of device scope"),
        "THREADFENCE": ("cuda::atomic_thread_fence(cuda::memory_order_acquire)", "acquire fence"),
        "NANOSLEEP": ("((void)0)", "does not pause"),
        "BALLOT_SYNC": ("__ballot_sync(m, p)\n#define __ballot_sync __any_sync", "has no ballot"),
    },
]
RIGHT = [
    {
        "ATOMIC_ADD": "looped_add(p, v)",
        "ATOMIC_CAS": "exchange(p, e, v)",
        "THREADFENCE_SYSTEM": "fence<true>()",
        "THREADFENCE": "TUTTI_THREADFENCE_SYSTEM",
        "SYNC_THREADS": "do { __threadfence_block(); __syncthreads(); } while (0)",
        "BLOCK_IDX_X": "((int)own::block())",
        "SHFL_SYNC": "__shfl(v, s, n)",
        "BALLOT_SYNC": "__ballot_sync(~0u, (p) != 0)",
        "NANOSLEEP": "spin(ns)",
        "CLOCK": "((unsigned)clock64())",
        "FORCEINLINE": "inline",
        "HOST": "__attribute__((host))",
    },
    {
        "ATOMIC_ADD": "scoped_add<cuda::thread_scope_device>(p, v)",
        "ATOMIC_CAS": "SWAPPED(atomicCAS_system, p, v, e)",
        "THREADFENCE_SYSTEM": "cuda::atomic_thread_fence(cuda::memory_order_acq_rel)",
        "THREADFENCE": "__atomic_thread_fence(__ATOMIC_SEQ_CST)",
        "BLOCK_DIM_X": "(dim3(blockDim).x)",
        "SYNC_THREADS": "(void)__syncthreads_or(0)",
        "NANOSLEEP": "do { if (ns) __nanosleep(ns); } while (0)",
    },
]


def header(bodies):
    def change(line):
        return f"{line[1]} {bodies[line[2]]}" if line[2] in bodies else line[0]

    return re.sub(r"(#define TUTTI_(\w+)(?:\(.*?\))?) .*", change, MACROS)


def faults(tree, profile):
    return {each.name[6:]: each for each in meanings.faults(Profile(Checkout(tree.root), profile))}


@pytest.mark.parametrize(
    "wrong", [WRONG[0], *(pytest.param(each, marks=slow) for each in WRONG[1:])]
)
def test_each_wrong_primitive_is_found_at_its_line(tree, wrong):
    path = primitives_of("maca")
    tree.write(path, HELPERS + header({name: body for name, (body, _) in wrong.items()}))
    found = faults(tree, "maca")
    assert set(found) == set(wrong)
    for name, (_, words) in wrong.items():
        assert words in found[name].text
        line = tree.file(path).read_text().splitlines()[found[name].place[1] - 1]
        assert re.match(rf"#define TUTTI_{name}\b", line)


@pytest.mark.parametrize("right", [RIGHT[0], pytest.param(RIGHT[1], marks=slow)])
def test_a_right_primitive_may_be_written_in_any_way(tree, right):
    tree.write(primitives_of("musa"), HELPERS + header(right))
    assert faults(tree, "musa") == {}


@slow
def test_ptx_is_read_for_cuda(tree):
    in_ptx = {
        "THREADFENCE_SYSTEM": 'asm volatile("fence.acq_rel.sys;" ::: "memory")',
        "THREADFENCE": 'asm volatile("membar.cta;")',
        "THREAD_IDX_X": '({ unsigned t; asm("mov.u32 %0, %tid.x;" : "=r"(t)); t; })',
        "SYNC_THREADS": 'asm volatile("bar.sync 0;")',
    }
    tree.edit(PRIMITIVES, MACROS, header(in_ptx))
    assert set(faults(tree, "cuda")) == {"THREADFENCE"}


@slow
def test_each_side_of_an_sdks_condition_is_judged_but_not_the_host_pass(tree):
    old = "#if MUSA_VERSION < 5000\n#undef TUTTI_THREADFENCE\n#define TUTTI_THREADFENCE\n#endif"
    host = "#ifndef __MUSA_ARCH__\n#undef TUTTI_SYNC_THREADS\n#define TUTTI_SYNC_THREADS\n#endif"
    guard = '#if !defined(MUSA_SDK_LEVEL)\n#error "install a newer SDK"\n#endif'
    tree.add(primitives_of("musa"), f"{old}\n{host}\n{guard}")
    ((name, fault),) = faults(tree, "musa").items()
    assert name == "THREADFENCE" and "MUSA_VERSION=4999" in fault.text


def test_the_usual_primitives_are_those_of_the_small_tree():
    assert set(device.required_macros()) == set(re.findall(r"define (\w+)", MACROS))
