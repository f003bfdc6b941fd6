// The kernels around the I/O: making and checking data, planning a run, and computing a layer.
#include "ring.cuh"

#define TQ_PATTERN_FN TUTTI_DEVICE TUTTI_FORCEINLINE
#include "nvme/pattern.h"

TUTTI_DEVICE TUTTI_FORCEINLINE u64 threads_in(uint32_t blocks) {
    return static_cast<u64>(blocks) * TUTTI_BLOCK_DIM_X;
}

// A runtime's memset is not promised to be visible to a drive. A kernel's fenced stores are.
extern "C" TUTTI_GLOBAL void set_words(u64 *words, u64 count, u64 value, uint32_t blocks) {
    for (u64 i = tutti::thread_in_grid(); i < count; i += threads_in(blocks)) words[i] = value;
    TUTTI_THREADFENCE_SYSTEM;
}

// Calls `visit(word, offset in the volume)` for this thread's share of what the batch moves.
template <class Visit>
TUTTI_DEVICE TUTTI_FORCEINLINE void each_word(const io_contents &batch, uint32_t blocks,
                                              Visit visit) {
    for (u64 index = TUTTI_BLOCK_IDX_X; index < batch.count; index += blocks) {
        const io_request request = at<io_request>(batch.requests)[index];
        u64 *words = at<u64>(batch.buffer + request.buffer_offset);
        for (uint32_t i = TUTTI_THREAD_IDX_X; i < request.size / 8; i += TUTTI_BLOCK_DIM_X)
            visit(words[i], batch.shift + request.offset + 8 * i);
    }
}

extern "C" TUTTI_GLOBAL void fill(io_contents batch, uint32_t blocks) {
    each_word(batch, blocks,
              [&](u64 &word, u64 offset) { word = tq_pattern_word(offset, batch.write); });
    TUTTI_THREADFENCE_SYSTEM;
}

// Leaves poison behind, so that the same data cannot pass twice.
extern "C" TUTTI_GLOBAL void verify(io_contents batch, io_mismatch *total, uint32_t blocks) {
    io_mismatch mine = {};
    each_word(batch, blocks, [&](u64 &word, u64 offset) {
        const u64 expected = tq_pattern_word(offset, batch.write), found = word;
        word = TQ_POISON_BYTE * 0x0101010101010101ull;
        mine.checked_bytes += 8;
        if (found != expected && !mine.wrong_words++) {
            mine.offset = offset;
            mine.write = batch.write;
            mine.found = found;
        }
    });
    TUTTI_THREADFENCE_SYSTEM;
    TUTTI_ATOMIC_ADD(reinterpret_cast<u64 *>(&total->checked_bytes), u64{mine.checked_bytes});
    u64 *wrong_words = reinterpret_cast<u64 *>(&total->wrong_words);
    if (mine.wrong_words && TUTTI_ATOMIC_ADD(wrong_words, u64{mine.wrong_words}) == 0) {
        total->offset = mine.offset;
        total->write = mine.write;
        total->found = mine.found;
    }
}

TUTTI_DEVICE TUTTI_FORCEINLINE u64 scramble(u64 value) {
    for (int round = 0; round < 2; round++) value = (value ^ value >> 32) * TQ_PATTERN_SPREAD;
    return value ^ value >> 32;
}

extern "C" TUTTI_GLOBAL void plan(io_plan run, uint32_t blocks) {
    for (u64 i = tutti::thread_in_grid(); i < run.count; i += threads_in(blocks)) {
        const u64 place = (run.seed ? scramble(run.seed + i) : i) % run.places;
        at<io_request>(run.requests)[i] = {place * run.size, i % run.slots * run.size, run.size,
                                           static_cast<uint8_t>(run.opcode), 0, 0, 0};
    }
}

// Each thread works out `steps` elements of a product of two n by n matrices, which lie one after
// the other. The step count sets the length of a layer far more finely than whole products could.
extern "C" TUTTI_GLOBAL void multiply(const float *matrices, float *sums, uint32_t n, u64 steps,
                                      uint32_t blocks) {
    const u64 elements = static_cast<u64>(n) * n;
    float sum = 0;
    for (u64 step = 0; step < steps; step++) {
        const u64 element = (step * threads_in(blocks) + tutti::thread_in_grid()) % elements;
        const float *row = matrices + element / n * n, *column = matrices + elements + element % n;
        for (uint32_t k = 0; k < n; k++) sum += row[k] * column[static_cast<u64>(k) * n];
    }
    sums[tutti::thread_in_grid()] = sum;
}
