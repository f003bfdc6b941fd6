// The submission kernels: one that is launched for each batch, and one that stays.
#include <string.h>

#include "cuda/resident.cuh"
#include "driver.cuh"

extern "C" TUTTI_GLOBAL void submit(io_launch launch) {
    TUTTI_SHARED Shared shared;
    Driver(launch, shared).run();
    // What the drive wrote before its completions is in place for whatever runs next.
    TUTTI_THREADFENCE_SYSTEM;
}

constexpr uint32_t request_words = IO_REQUEST_WORDS, most_requests = IO_DESK_REQUESTS;

static_assert(sizeof(io_request) == 4 * request_words &&
                  sizeof(io_desk::others) == (most_requests - 1) * sizeof(io_request) &&
                  sizeof(io_desk::replies) >= 8 * IO_MAX_DRIVES &&
                  sizeof(io_desk::mailbox) == sizeof(Mailbox) && sizeof(io_desk) <= 4096,
              "the desk's layout");

struct Message {
    io_request requests[most_requests];
    uint32_t results[most_requests];
    uint32_t words[request_words + 1];
    uint32_t over, failed;
};

// Each thread waits for its own word. Returns false if the kernel's life ended first.
TUTTI_DEVICE TUTTI_FORCEINLINE bool await_word(const uint64_t *word, uint32_t number,
                                               const Lifetime &life, uint32_t &value) {
    for (u64 pass = 1;; pass++) {
        // Reading the stop flag is another trip across the bus, so most passes leave it out.
        // Messages count too, so that a kernel which is never idle still ends.
        if ((pass + number) % 64 == 0 && life.over()) return false;
        const u64 seen = tutti::poll(word);
        value = static_cast<uint32_t>(seen);
        if (seen >> 32 == number) return true;
        if (pass > 1024) TUTTI_NANOSLEEP(256);
    }
}

// Returns how many requests are now in `message`, or 0 if the kernel is to end.
TUTTI_DEVICE TUTTI_FORCEINLINE uint32_t receive(const io_desk &desk, uint32_t number,
                                                const Lifetime &life, Message &message) {
    const uint32_t thread = TUTTI_THREAD_IDX_X, threads = TUTTI_BLOCK_DIM_X;
    for (uint32_t i = thread; i <= request_words; i += threads)
        if (!await_word(&desk.posted[i], number, life, message.words[i]))
            tutti::store(&message.over, 1);
    TUTTI_SYNC_THREADS;
    if (message.over) return 0;
    const uint32_t count = smaller(message.words[request_words], most_requests);
    if (thread == 0) {
        memcpy(&message.requests[0], message.words, sizeof(io_request));
        message.failed = 0;
    }
    if (count > 1) {
        TUTTI_THREADFENCE_SYSTEM;  // the others are read after the words that announced them
        for (uint32_t i = thread; i < (count - 1) * request_words / 2; i += threads) {
            const u64 word = tutti::load(reinterpret_cast<const uint64_t *>(desk.others) + i);
            memcpy(reinterpret_cast<char *>(&message.requests[1]) + 8 * i, &word, 8);
        }
    }
    TUTTI_SYNC_THREADS;
    return count;
}

// A block for each drive. Every block reads every message, and runs its own drive's requests.
extern "C" TUTTI_GLOBAL void serve(io_desk *desk, void *, u64 ticks, io_launch launch) {
    TUTTI_SHARED Shared shared;
    TUTTI_SHARED Message message;
    Mailbox *mailbox = reinterpret_cast<Mailbox *>(desk->mailbox);
    const Lifetime life(mailbox, ticks);
    launch.requests = reinterpret_cast<uint64_t>(message.requests);
    launch.results = reinterpret_cast<uint64_t>(message.results);
    Driver driver(launch, shared);
    if (TUTTI_THREAD_IDX_X == 0) {
        message.over = 0;
        tutti::store(&mailbox->ready, 1);
    }
    TUTTI_SYNC_THREADS;
    for (uint32_t number = 1; (launch.count = receive(*desk, number, life, message)); number++) {
        if (driver.run()) tutti::store(&message.failed, 1);
        // Whoever sees the reply also sees the drive's data, and the record of what went wrong.
        TUTTI_THREADFENCE_SYSTEM;
        TUTTI_SYNC_THREADS;
        if (TUTTI_THREAD_IDX_X == 0)
            tutti::store(&desk->replies[TUTTI_BLOCK_IDX_X], u64{number} << 32 | message.failed);
    }
}
