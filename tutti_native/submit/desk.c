/* The host's side of struct io_desk. Each word must be stored whole, and in its turn. */
#include <string.h>
#include <time.h>

/* Most replies come within this, sooner than a sleep would notice. */
#define SPIN_NS 2000000

static int64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* -1 until every block has answered the newest message. Then 1 if anything failed, or else 0. */
static int io_reply(const struct io_desk *desk, uint32_t blocks)
{
    int failed = 0;

    for (uint32_t block = 0; block < blocks; block++) {
        uint64_t reply = __atomic_load_n(&desk->replies[block], __ATOMIC_ACQUIRE);
        if (reply >> 32 != desk->number)
            return -1;
        failed |= reply & 1;
    }
    return failed;
}

/* Posts 1 to IO_DESK_REQUESTS requests, spins for a while, and returns as io_reply does. */
static int io_ask(struct io_desk *desk, uint32_t blocks, const char *requests, uint32_t count)
{
    const uint64_t tag = (uint64_t)++desk->number << 32;
    uint32_t words[IO_REQUEST_WORDS + 1];

    memcpy(words, requests, sizeof(struct io_request));
    words[IO_REQUEST_WORDS] = count;
    memcpy(desk->others, requests + sizeof(struct io_request), (count - 1) * sizeof *desk->others);
    for (int i = 0; i <= IO_REQUEST_WORDS; i++)
        __atomic_store_n(&desk->posted[i], tag | words[i], __ATOMIC_RELEASE);

    int reply;
    for (int64_t began = now_ns(); (reply = io_reply(desk, blocks)) < 0;)
        if (now_ns() - began > SPIN_NS)
            break;
    return reply;
}
