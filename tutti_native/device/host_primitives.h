// The primitives on HOST, where every device thread is a CPU thread.
#pragma once

#include <string.h>
#include <time.h>

#include "host_entry.h"

namespace tutti_host {

template <class T> struct Same { using type = T; };

template <class T> inline T atomic_add(T *pointer, typename Same<T>::type value) {
    return __atomic_fetch_add(pointer, value, __ATOMIC_SEQ_CST);
}

template <class T>
inline T atomic_cas(T *pointer, typename Same<T>::type expected, typename Same<T>::type value) {
    __atomic_compare_exchange_n(pointer, &expected, value, false, __ATOMIC_SEQ_CST,
                                __ATOMIC_SEQ_CST);
    return expected;
}

inline void fence() {
#ifdef __SANITIZE_THREAD__
    // ThreadSanitizer rejects fences. It follows tutti::load and tutti::store instead.
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
#else
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

template <class T> inline T shuffle(T value, unsigned source, unsigned width) {
    static_assert(sizeof(T) <= sizeof(uint64_t), "a shuffle moves at most 8 bytes");
    uint64_t bits = 0, lanes[TUTTI_HOST_WARP_WIDTH];
    memcpy(&bits, &value, sizeof value);
    self->exchange(self, bits, lanes);
    if (width > TUTTI_HOST_WARP_WIDTH) width = TUTTI_HOST_WARP_WIDTH;
    unsigned lane = self->thread_index % TUTTI_HOST_WARP_WIDTH;
    memcpy(&value, &lanes[lane / width * width + source % width], sizeof value);
    return value;
}

inline unsigned ballot(bool predicate) {
    uint64_t lanes[TUTTI_HOST_WARP_WIDTH];
    self->exchange(self, predicate, lanes);
    unsigned votes = 0;
    for (unsigned lane = 0; lane < TUTTI_HOST_WARP_WIDTH; lane++) votes |= lanes[lane] << lane;
    return votes;
}

// Always a real sleep: there are far more threads than cores, and a waiter must give way.
inline void pause(unsigned ns) {
    timespec length = {ns / 1000000000, ns % 1000000000 + 1};
    nanosleep(&length, nullptr);
}

inline long long nanoseconds() {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

}  // namespace tutti_host

#define TUTTI_DEVICE
#define TUTTI_HOST
#define TUTTI_GLOBAL
#define TUTTI_FORCEINLINE inline __attribute__((always_inline))
// The runtime loads a separate copy of the module for each running block.
#define TUTTI_SHARED static
#define TUTTI_THREAD_IDX_X (+tutti_host::self->thread_index)
#define TUTTI_BLOCK_IDX_X (+tutti_host::self->block_index)
#define TUTTI_BLOCK_DIM_X (+tutti_host::self->block_size)
#define TUTTI_THREADFENCE_SYSTEM tutti_host::fence()
#define TUTTI_THREADFENCE tutti_host::fence()
#define TUTTI_SYNC_THREADS tutti_host::self->sync_block(tutti_host::self)
#define TUTTI_ATOMIC_ADD(pointer, value) tutti_host::atomic_add(pointer, value)
#define TUTTI_ATOMIC_CAS(pointer, expected, value) tutti_host::atomic_cas(pointer, expected, value)
#define TUTTI_SHFL_SYNC(mask, value, source, width) \
    ((void)(mask), tutti_host::shuffle(value, source, width))
#define TUTTI_BALLOT_SYNC(mask, predicate) ((void)(mask), tutti_host::ballot(predicate))
#define TUTTI_NANOSLEEP(ns) tutti_host::pause(ns)
#define TUTTI_CLOCK ((unsigned)tutti_host::nanoseconds())
#define TUTTI_CLOCK64 tutti_host::nanoseconds()
