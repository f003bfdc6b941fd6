// What the submission kernel and the fence test share: writing to a ring, and waiting on one.
#pragma once

#include "registers.cuh"
#include "wire.h"

using tutti::u64;

// The widest store that every vendor has.
struct alignas(16) Quad {
    u64 low, high;
};

constexpr uint32_t quads_per_command = 4;

struct Command {
    Quad quads[quads_per_command];
};

static_assert(sizeof(Command) == 64, "submission entry size");
static_assert(sizeof(io_request) == 24 && sizeof(io_progress) == 112 && sizeof(io_queue) == 88,
              "the host's layouts");

template <class T> TUTTI_DEVICE TUTTI_FORCEINLINE T *at(uint64_t address) {
    return reinterpret_cast<T *>(address);
}

template <class T> TUTTI_DEVICE TUTTI_FORCEINLINE T smaller(T a, T b) { return a < b ? a : b; }

// For an index below twice the size.
TUTTI_DEVICE TUTTI_FORCEINLINE uint32_t wrap(uint32_t index, uint32_t size) {
    return index < size ? index : index - size;
}

// Neighbouring threads write neighbouring quads, so the bus carries whole lines.
TUTTI_DEVICE TUTTI_FORCEINLINE void copy_to_ring(Command *ring, uint32_t depth, uint32_t tail,
                                                 const Command *staged, uint32_t count) {
    for (uint32_t i = TUTTI_THREAD_IDX_X; i < count * quads_per_command; i += TUTTI_BLOCK_DIM_X) {
        uint32_t command = i / quads_per_command, quad = i % quads_per_command;
        ring[wrap(tail + command, depth)].quads[quad] = staged[command].quads[quad];
    }
}

// One thread's wait for the other side of a ring: pauses that grow, up to a time limit.
class Patience {
  public:
    TUTTI_DEVICE explicit Patience(u64 ticks) : ticks_(ticks) { renew(); }

    TUTTI_DEVICE void renew() {
        since_ = TUTTI_CLOCK64;
        looks_ = 0;
        expired_ = false;
    }

    // False once a look that began after the time limit has found nothing. So a thread that was
    // descheduled for the whole time does not blame the other side.
    TUTTI_DEVICE bool wait() {
        if (expired_) return false;
        // The count ends the wait if the clock stands still: no look takes less than a tick.
        const long long waited = static_cast<long long>(TUTTI_CLOCK64) - since_;
        expired_ = waited > static_cast<long long>(ticks_) || ++looks_ > ticks_;
        if (looks_ > quick_looks)
            TUTTI_NANOSLEEP(static_cast<uint32_t>(smaller<u64>(looks_ * 16, longest_pause_ns)));
        return true;
    }

  private:
#ifdef TUTTI_USE_HOST
    static constexpr u64 quick_looks = 0;  // the other side needs this core
#else
    static constexpr u64 quick_looks = 32;  // the shortest pause is long beside a fast command
#endif
    static constexpr u64 longest_pause_ns = 1024;
    u64 ticks_, looks_;
    long long since_;
    bool expired_;
};
