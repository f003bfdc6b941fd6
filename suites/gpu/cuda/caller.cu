// Calls a function that only linking with callee.cu supplies.
#include "cuda/resident.cuh"

extern "C" TUTTI_DEVICE uint32_t triple(uint32_t value);

extern "C" TUTTI_GLOBAL void call_across(Mailbox *mailbox, uint32_t *, tutti::u64) {
    tutti::store(&mailbox->reply, triple(14));
}
