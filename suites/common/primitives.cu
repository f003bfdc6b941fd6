// One kernel for each promise of the primitives. primitives.py judges what they write.
#include "device.cuh"
#ifdef WEAKENED
#include "weakened.cuh"
#endif

using tutti::load;
using tutti::store;
using tutti::thread_in_grid;
using tutti::u64;

TUTTI_DEVICE uint32_t on_device(uint32_t value) { return value + 1; }
TUTTI_HOST TUTTI_DEVICE uint32_t on_both(uint32_t value) { return value * 2; }
TUTTI_HOST uint32_t on_host(uint32_t value) { return on_both(value); }
uint32_t plain_host_code() { return on_host(1); }

extern "C" TUTTI_GLOBAL void qualifiers(uint32_t *out) { *out = on_both(on_device(*out)); }

// Long, and called often, so that a compiler left to itself would keep it a function.
TUTTI_DEVICE TUTTI_FORCEINLINE uint32_t must_leave_no_symbol(const uint32_t *word, uint32_t sum) {
#define STEP sum = sum * 3 + load(word);
#define STEP8 STEP STEP STEP STEP STEP STEP STEP STEP
    STEP8 STEP8 STEP8 STEP8 STEP8 STEP8 STEP8 STEP8
    return sum;
}

extern "C" TUTTI_GLOBAL void inlined(uint32_t *words) {
    words[1] = must_leave_no_symbol(words, words[1]);
    words[2] = must_leave_no_symbol(words, words[2]);
    words[3] = must_leave_no_symbol(words, words[3]);
}

// Rows are claimed by ticket, so that a wrong index cannot send a store astray.
extern "C" TUTTI_GLOBAL void indices(uint32_t *tickets, uint32_t *rows) {
    uint32_t *row = rows + 3 * TUTTI_ATOMIC_ADD(tickets, 1u);
    row[0] = TUTTI_BLOCK_IDX_X;
    row[1] = TUTTI_THREAD_IDX_X;
    row[2] = TUTTI_BLOCK_DIM_X;
}

static TUTTI_DEVICE void linger(u64 ticks) {
    for (tutti::Deadline deadline(ticks); !deadline.passed();) TUTTI_NANOSLEEP(10000);
}

// Each thread reads its mirror's slot, after other blocks have had time to write theirs.
extern "C" TUTTI_GLOBAL void shared(uint32_t *out, u64 ticks) {
    TUTTI_SHARED uint32_t slots[1024];
    store(&slots[TUTTI_THREAD_IDX_X], thread_in_grid());
    linger(ticks);
    TUTTI_SYNC_THREADS;
    out[thread_in_grid()] = load(&slots[TUTTI_BLOCK_DIM_X - 1 - TUTTI_THREAD_IDX_X]);
}

// In each round another thread is late. All must see its mark once they are past the barrier.
extern "C" TUTTI_GLOBAL void barrier(uint32_t *marks, uint32_t *early, u64 ticks) {
    uint32_t *mark = marks + TUTTI_BLOCK_IDX_X;
    for (uint32_t round = 1; round <= 4; round++) {
        if (TUTTI_THREAD_IDX_X == round * TUTTI_BLOCK_DIM_X / 4 - 1) {
            linger(ticks);
            store(mark, round);
        }
        TUTTI_SYNC_THREADS;
        if (load(mark) != round) store(early, 1);
        TUTTI_SYNC_THREADS;
    }
}

extern "C" TUTTI_GLOBAL void atomic_add(uint32_t *counter, u64 *wide, uint32_t *drawn,
                                        uint32_t rounds) {
    for (uint32_t round = 0; round < rounds; round++) {
        drawn[thread_in_grid() * rounds + round] = TUTTI_ATOMIC_ADD(counter, 1u);
        TUTTI_ATOMIC_ADD(wide, 0x100000001ull);
    }
}

// Every thread tries for every slot, and counts those it won.
extern "C" TUTTI_GLOBAL void atomic_cas(uint32_t *slots, uint32_t count, uint32_t *wins) {
    uint32_t won = 0, name = thread_in_grid() + 1;
    for (uint32_t slot = 0; slot < count; slot++)
        won += TUTTI_ATOMIC_CAS(&slots[slot], 0u, name) == 0;
    wins[thread_in_grid()] = won;
}

extern "C" TUTTI_GLOBAL void shuffle(uint32_t *out, uint32_t width) {
    uint32_t thread = TUTTI_THREAD_IDX_X;
    out[thread] = TUTTI_SHFL_SYNC(tutti::all_lanes, 100 + thread, (thread + 1) % width, width);
}

extern "C" TUTTI_GLOBAL void ballot(u64 *out) {
    out[TUTTI_THREAD_IDX_X] = TUTTI_BALLOT_SYNC(tutti::all_lanes, TUTTI_THREAD_IDX_X % 3 == 1);
}

extern "C" TUTTI_GLOBAL void sleep_often(uint32_t count, uint32_t ns, uint32_t *woken) {
    for (uint32_t pass = 1; pass <= count; pass++) {
        TUTTI_NANOSLEEP(ns);
        store(woken, pass);
    }
}

// Rows of CLOCK64 and CLOCK, with work between them.
extern "C" TUTTI_GLOBAL void clocks(u64 *rows, uint32_t count, uint32_t *wide_bytes) {
    *wide_bytes = sizeof(TUTTI_CLOCK64);
    for (uint32_t row = 0; row < count; row++) {
        store(&rows[2 * row], TUTTI_CLOCK64);
        store(&rows[2 * row + 1], static_cast<uint32_t>(TUTTI_CLOCK));
        for (int pass = 0; pass < 16; pass++) store(wide_bytes, load(wide_bytes));
        TUTTI_NANOSLEEP(2000);
    }
}

// Watches TUTTI_CLOCK64 until it passes 2^32, goes back, or has run for `ticks`.
// Writes its last two readings.
extern "C" TUTTI_GLOBAL void watch_clock(long long *readings, u64 ticks) {
    long long last = TUTTI_CLOCK64, now = last;
    for (u64 run = 0, unchanged = 0; now >= last && !(now >> 32) && run < ticks && unchanged < 4096;) {
        last = now;
        TUTTI_NANOSLEEP(1000);
        now = TUTTI_CLOCK64;
        run += now - last;
        unchanged = now == last ? unchanged + 1 : 0;
    }
    readings[0] = last;
    readings[1] = now;
}

// Each block draws a ticket between two readings of the timer, and a third comes `ticks` later.
extern "C" TUTTI_GLOBAL void global_timer(uint32_t *tickets, u64 *rows, u64 ticks) {
#ifdef TUTTI_GLOBALTIMER_NS
    const u64 before = TUTTI_GLOBALTIMER_NS();
    TUTTI_THREADFENCE;
    u64 *row = rows + 3 * TUTTI_ATOMIC_ADD(tickets, 1u);
    store(&row[0], before);
    TUTTI_THREADFENCE;
    store(&row[1], TUTTI_GLOBALTIMER_NS());
    linger(ticks);
    store(&row[2], TUTTI_GLOBALTIMER_NS());
#endif
}

// An even block's threads publish data and then a flag; the next block's read them back in the
// other order. No one waits, so the blocks need not run together. Counts {stale, mid-run} reads.
extern "C" TUTTI_GLOBAL void pass_messages(uint32_t *data, uint32_t *flags, uint32_t rounds,
                                           uint32_t fenced, u64 *counts) {
    u64 slot = TUTTI_BLOCK_IDX_X / 2 * TUTTI_BLOCK_DIM_X + TUTTI_THREAD_IDX_X;
    uint32_t *word = data + slot * 32, *flag = flags + slot;
    u64 stale = 0, mid_run = 0;
    for (uint32_t round = 1; round <= rounds; round++) {
        if (TUTTI_BLOCK_IDX_X % 2 == 0) {
            store(word, round);
            if (fenced) TUTTI_THREADFENCE;
            store(flag, round);
        } else {
            uint32_t announced = load(flag);
            if (fenced) TUTTI_THREADFENCE;
            // The address depends on the flag, so an unfenced reader is not the one to reorder.
            stale += load(word + (announced > rounds)) < announced;
            mid_run += announced && announced < rounds;
        }
    }
    TUTTI_ATOMIC_ADD(&counts[0], stale);
    TUTTI_ATOMIC_ADD(&counts[1], mid_run);
}

// Each block publishes a word for each thread and then its flag, to the CPU, until told to stop.
extern "C" TUTTI_GLOBAL void publish(uint32_t *words, uint32_t *flags, const uint32_t *stop,
                                     uint32_t fenced, u64 ticks) {
    TUTTI_SHARED uint32_t stopping;
    tutti::Deadline deadline(ticks);
    for (uint32_t round = 1;; round++) {
        store(&words[thread_in_grid() * 16], round);
        if (fenced) TUTTI_THREADFENCE_SYSTEM;
        TUTTI_SYNC_THREADS;
        if (TUTTI_THREAD_IDX_X == 0) {
            store(&flags[TUTTI_BLOCK_IDX_X * 16], round);
            store(&stopping, load(stop) || deadline.passed());
        }
        TUTTI_SYNC_THREADS;
        // Every thread has the limit too, in case the barrier or the shared word is what is wrong.
        if (load(&stopping) || (round % 1024 == 0 && deadline.passed())) return;
    }
}
