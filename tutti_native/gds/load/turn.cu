// Verification on the GPU: one launch checks a bank's reads and readies it for its next transfers.
#include "device.cuh"

#define TQ_PATTERN_FN static TUTTI_DEVICE TUTTI_FORCEINLINE
#include "nvme/pattern.h"
#include "turn.h"

using tutti::u64;

constexpr unsigned sector = 512, pairs = sector / 16;

struct alignas(16) Pair {
    u64 low, high;
};

static TUTTI_DEVICE bool holds(const Pair *data, u64 word, u64 step) {
    u64 wrong = 0;
    for (unsigned i = 0; i < pairs; i++, word += 2 * step) {
        Pair found = data[i];
        wrong |= (found.low ^ word) | (found.high ^ (word + step));
    }
    return !wrong;
}

static TUTTI_DEVICE void fill(Pair *data, u64 word, u64 step) {
    for (unsigned i = 0; i < pairs; i++, word += 2 * step) data[i] = Pair{word, word + step};
}

static TUTTI_DEVICE void keep(tl_damage *damage, const Pair *data, u64 offset, u64 write) {
    for (unsigned i = 0; i < pairs; i++) {
        damage->words[2 * i] = data[i].low;
        damage->words[2 * i + 1] = data[i].high;
    }
    damage->offset = offset;
    damage->write = write;
    TUTTI_THREADFENCE_SYSTEM;
    tutti::store(&damage->found, 1);
}

// A thread has a whole sector, so it can keep a wrong one for the host to explain.
extern "C" TUTTI_GLOBAL void turn_bank(const tl_turn turn) {
    u64 sectors = turn.size / sector;
    for (u64 i = tutti::thread_in_grid(); i < sectors * turn.slots; i += turn.threads) {
        Pair *data = reinterpret_cast<Pair *>(turn.data) + i * pairs;
        u64 slot = i / sectors, within = turn.origin + i % sectors * sector;
        tl_stamp was = turn.checks[slot], next = turn.fills[slot];
        u64 offset = was.block * turn.size + within, write = turn.write + was.version;
        if (was.version && !holds(data, tq_pattern_word(offset, write), tq_pattern_step(write)) &&
            !TUTTI_ATOMIC_CAS(turn.claim, 0u, 1u))
            keep(turn.damage, data, offset, write);
        offset = next.block * turn.size + within;
        write = turn.write + next.version;
        if (next.version)
            fill(data, tq_pattern_word(offset, write), tq_pattern_step(write));
        else
            fill(data, 0x0101010101010101ULL * TQ_POISON_BYTE, 0);
    }
}
