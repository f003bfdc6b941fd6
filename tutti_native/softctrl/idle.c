/* How a polling thread waits: it spins while work is likely, and otherwise frees its core. */
#include <time.h>

#include "internal.h"

#define PASSES_PER_CLOCK_READ 64u
#define SHORT_SLEEP_NS 20000
#define LONG_SLEEP_NS 1000000
#define LONG_IDLE_NS 50000000u

uint64_t sc_now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

void sc_pace(struct idleness *idle, bool worked, uint32_t spin_us)
{
    if (worked) {
        *idle = (struct idleness){0};
        return;
    }
    if (++idle->passes < PASSES_PER_CLOCK_READ)
        return;

    uint64_t now = sc_now_ns();
    if (!idle->since_ns)
        idle->since_ns = now;
    uint64_t waited = now - idle->since_ns;
    if (waited < (uint64_t)spin_us * 1000) {
        idle->passes = 0;
        return;
    }
    struct timespec pause = {.tv_nsec = waited < LONG_IDLE_NS ? SHORT_SLEEP_NS : LONG_SLEEP_NS};
    nanosleep(&pause, NULL);
}
