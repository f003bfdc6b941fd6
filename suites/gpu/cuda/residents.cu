// Resident kernels, each showing one rule of the driver.
#include "cuda/resident.cuh"

using tutti::load;
using tutti::store;
using tutti::u64;

static TUTTI_DEVICE void announce(Mailbox *mailbox, uint32_t value) {
    store(&mailbox->reply, value);
    TUTTI_THREADFENCE_SYSTEM;
    store(&mailbox->ready, 1);
}

// The whole block stays, so that it keeps its threads and registers.
static TUTTI_DEVICE void stay(Mailbox *mailbox, u64 ticks) {
    if (TUTTI_THREAD_IDX_X == 0)
        for (Lifetime life(mailbox, ticks); !life.over();) TUTTI_NANOSLEEP(200000);
    TUTTI_SYNC_THREADS;
}

// Answers each request with its complement.
extern "C" TUTTI_GLOBAL void echo(Mailbox *mailbox, uint32_t *, u64 ticks) {
    if (tutti::thread_in_grid()) return;
    announce(mailbox, 0);
    uint32_t answered = 0;
    // Reading the stop flag is a trip over PCIe, so most passes leave it out.
    Lifetime life(mailbox, ticks);
    for (uint32_t pass = 0; pass % 64 || !life.over(); pass++) {
        uint32_t number = load(&mailbox->request_number);
        if (number == answered) continue;
        TUTTI_THREADFENCE_SYSTEM;
        store(&mailbox->reply, ~load(&mailbox->request));
        TUTTI_THREADFENCE_SYSTEM;
        store(&mailbox->reply_number, answered = number);
    }
}

// Ready once all blocks are running together. Counts them by multiprocessor in scratch[1...].
extern "C" TUTTI_GLOBAL void census(Mailbox *mailbox, uint32_t *scratch, u64 ticks) {
    if (TUTTI_THREAD_IDX_X == 0) {
        uint32_t multiprocessor;
        asm volatile("mov.u32 %0, %%smid;" : "=r"(multiprocessor));
        TUTTI_ATOMIC_ADD(&scratch[1 + multiprocessor], 1);
        TUTTI_THREADFENCE;
        if (TUTTI_ATOMIC_ADD(scratch, 1) == gridDim.x - 1) announce(mailbox, gridDim.x);
    }
    stay(mailbox, ticks);
}

// Fills all its dynamic shared memory, and announces how many words read back right.
extern "C" TUTTI_GLOBAL void use_shared(Mailbox *mailbox, uint32_t *, u64 ticks) {
    extern TUTTI_SHARED uint32_t words[];
    if (TUTTI_THREAD_IDX_X == 0) {
        uint32_t bytes, right = 0;
        asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
        for (uint32_t at = 0; at < bytes / 4; at++) store(&words[at], ~at);
        for (uint32_t at = 0; at < bytes / 4; at++) right += load(&words[at]) == ~at;
        announce(mailbox, right);
    }
    stay(mailbox, ticks);
}

// Holds 230 values across its stay, in as many registers as it is allowed.
extern "C" TUTTI_GLOBAL void use_registers(Mailbox *mailbox, uint32_t *scratch, u64 ticks) {
    uint32_t held[230];
#pragma unroll
    for (int at = 0; at < 230; at++) held[at] = load(&scratch[at]);
    if (TUTTI_THREAD_IDX_X == 0) announce(mailbox, TUTTI_BLOCK_DIM_X);
    stay(mailbox, ticks);
#pragma unroll
    for (int at = 0; at < 230; at++) store(&scratch[at], held[at]);
}

// Needs 4 KiB of stack. Announces the sum of 0 to 1023, having kept the terms there.
extern "C" TUTTI_GLOBAL void use_stack(Mailbox *mailbox, uint32_t *scratch, u64 ticks) {
    volatile uint32_t terms[1024];
    uint32_t zero = load(scratch), sum = 0;
    for (uint32_t at = 0; at < 1024; at++) terms[(at + zero) % 1024] = at;
    for (uint32_t at = 0; at < 1024; at++) sum += terms[at];
    if (TUTTI_THREAD_IDX_X == 0) announce(mailbox, sum);
    stay(mailbox, ticks);
}

// Announces how many of its 1024 scratch words were not zero, and leaves them all dirty.
extern "C" TUTTI_GLOBAL void dirty_scratch(Mailbox *mailbox, uint32_t *scratch, u64 ticks) {
    if (TUTTI_THREAD_IDX_X == 0) {
        uint32_t dirty = 0;
        for (int at = 0; at < 1024; at++) {
            dirty += scratch[at] != 0;
            scratch[at] = ~0u;
        }
        announce(mailbox, dirty);
    }
    stay(mailbox, ticks);
}
