// Kernels for the tests of launching and of streams.
#include "device.cuh"

struct Pair {
    uint32_t small;
    tutti::u64 large;
};

extern "C" TUTTI_GLOBAL void echo_arguments(uint32_t small, tutti::u64 large, Pair pair,
                                            const void *null, tutti::u64 *out) {
    out[0] = small;
    out[1] = large;
    out[2] = pair.small;
    out[3] = pair.large;
    out[4] = null == nullptr;
}

// Holds its stream until the flag is set, then reports the flag. Gives up with 0.
extern "C" TUTTI_GLOBAL void await_flag(const uint32_t *flag, tutti::u64 ticks, uint32_t *seen) {
    for (tutti::Deadline deadline(ticks); !tutti::load(flag) && !deadline.passed();)
        TUTTI_NANOSLEEP(10000);
    tutti::store(seen, tutti::load(flag));
}

extern "C" TUTTI_GLOBAL void set_flag(uint32_t *flag, uint32_t value) { tutti::store(flag, value); }
