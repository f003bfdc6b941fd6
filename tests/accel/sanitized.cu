#include "device.cuh"

// Sums a block's thread numbers in shared memory. Without the barrier it has a data race.
extern "C" TUTTI_GLOBAL void sum(uint32_t *total, uint32_t with_barrier) {
    TUTTI_SHARED uint32_t terms[16];
    terms[TUTTI_THREAD_IDX_X] = TUTTI_THREAD_IDX_X;
    if (with_barrier) TUTTI_SYNC_THREADS;
    uint32_t term = terms[15 - TUTTI_THREAD_IDX_X];
    TUTTI_THREADFENCE_SYSTEM;
    TUTTI_ATOMIC_ADD(total, term);
}

// Half of the threads leave early, which must not hold up the barrier.
extern "C" TUTTI_GLOBAL void leave_early(uint32_t *total) {
    if (TUTTI_THREAD_IDX_X % 2) return;
    TUTTI_SYNC_THREADS;
    TUTTI_ATOMIC_ADD(total, 1u);
}

extern "C" TUTTI_GLOBAL void linger(tutti::u64 ticks, uint32_t *ended) {
    for (tutti::Deadline deadline(ticks); !deadline.passed();) TUTTI_NANOSLEEP(100000);
    *ended = 1;
}
