// The one header that a device source includes: the primitives in use, and helpers built on them.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef TUTTI_PRIMITIVES_HEADER
#include TUTTI_PRIMITIVES_HEADER
#else
#include "primitives.cuh"
#endif

namespace tutti {

// The 64-bit type that every vendor's atomics take. uint64_t is a different type on Linux.
using u64 = unsigned long long;

// The first argument of TUTTI_SHFL_SYNC and TUTTI_BALLOT_SYNC.
constexpr TUTTI_LANE_MASK all_lanes = ~static_cast<TUTTI_LANE_MASK>(0);

// One access to a word that another thread, the CPU or a device also uses. It orders nothing
// on a GPU: add the fence. On HOST it is atomic, which is what ThreadSanitizer follows.
template <class T> TUTTI_DEVICE TUTTI_FORCEINLINE T load(const T *word) {
#ifdef TUTTI_USE_HOST
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
#else
    return *static_cast<const volatile T *>(word);
#endif
}

template <class T, class Value> TUTTI_DEVICE TUTTI_FORCEINLINE void store(T *word, Value value) {
#ifdef TUTTI_USE_HOST
    __atomic_store_n(word, static_cast<T>(value), __ATOMIC_RELEASE);
#else
    *static_cast<volatile T *>(word) = static_cast<T>(value);
#endif
}

TUTTI_DEVICE TUTTI_FORCEINLINE u64 thread_in_grid() {
    return static_cast<u64>(TUTTI_BLOCK_IDX_X) * TUTTI_BLOCK_DIM_X + TUTTI_THREAD_IDX_X;
}

// Bounds a wait. The host gets the ticks from Accelerator.ticks(seconds).
class Deadline {
  public:
    TUTTI_DEVICE explicit Deadline(u64 ticks) : start_(TUTTI_CLOCK64), ticks_(ticks) {}
    TUTTI_DEVICE bool passed() const { return static_cast<u64>(TUTTI_CLOCK64) - start_ >= ticks_; }

  private:
    u64 start_, ticks_;
};

}  // namespace tutti
