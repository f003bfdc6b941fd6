/*
 * The CPU half of the fence test: reads commands the moment that a doorbell announces them.
 *
 * A doorbell holds the number of commands published on its ring, and every dword of command n
 * holds n + 1. Anything else in an announced command is stale.
 */
#include <errno.h>
#include <stdlib.h>

#include "internal.h"

#define WORDS_PER_COMMAND 8u

struct watcher {
    _Alignas(CACHE_LINE) struct sc_watch *watch;
    pthread_t thread;
    uint32_t index;
    struct sc_watch_report seen;
};

struct sc_watch {
    struct sc_watch_config config;
    bool stopping;
    uint32_t running;
    struct watcher watchers[];
};

static bool is_stale(const uint64_t *command, uint32_t number)
{
    const uint64_t expected = (uint64_t)(number + 1) * 0x100000001ull;
    uint64_t difference = 0;

    for (uint32_t word = 0; word < WORDS_PER_COMMAND; word++)
        difference |= command[word] ^ expected;
    return difference != 0;
}

static bool check_ring(struct watcher *watcher, uint32_t ring)
{
    const struct sc_watch_config *config = &watcher->watch->config;
    const uint64_t *entries =
        (const uint64_t *)config->entries + (size_t)ring * config->depth * WORDS_PER_COMMAND;
    uint32_t *progress = sc_doorbell(config->doorbells, 2 * ring + 1);
    uint32_t checked = __atomic_load_n(progress, __ATOMIC_RELAXED);
    /* Acquire: this side is in order, so a stale command is the publisher's doing. */
    uint32_t announced =
        __atomic_load_n(sc_doorbell(config->doorbells, 2 * ring), __ATOMIC_ACQUIRE);
    uint64_t stale = 0;

    if (announced == checked)
        return false;
    /* Newest first: those are the writes most likely to be still on their way. */
    for (uint32_t number = announced; number-- != checked;)
        stale += is_stale(entries + (number & (config->depth - 1)) * WORDS_PER_COMMAND, number);
    watcher->seen.stale += stale;
    watcher->seen.commands += announced - checked;
    /* Release: the slots are given back only after they were read. */
    __atomic_store_n(progress, announced, __ATOMIC_RELEASE);
    return true;
}

static void *keep_watch(void *argument)
{
    struct watcher *watcher = argument;
    const struct sc_watch_config *config = &watcher->watch->config;
    struct idleness idle = {0};

    for (bool last_pass = false; !last_pass;) {
        bool worked = false;
        last_pass = __atomic_load_n(&watcher->watch->stopping, __ATOMIC_ACQUIRE);
        for (uint32_t ring = watcher->index; ring < config->rings; ring += config->threads)
            worked |= check_ring(watcher, ring);
        sc_pace(&idle, worked, config->spin_us);
    }
    return NULL;
}

int sc_watch_start(const struct sc_watch_config *config, struct sc_watch **started)
{
    if (!config->threads || !config->depth || config->depth & (config->depth - 1))
        return -EINVAL;

    struct sc_watch *watch =
        aligned_alloc(CACHE_LINE, sizeof *watch + config->threads * sizeof(struct watcher));
    if (!watch)
        return -ENOMEM;
    *watch = (struct sc_watch){.config = *config};
    for (; watch->running < config->threads; watch->running++) {
        struct watcher *watcher = &watch->watchers[watch->running];
        *watcher = (struct watcher){.watch = watch, .index = watch->running};
        int error = pthread_create(&watcher->thread, NULL, keep_watch, watcher);
        if (error) {
            struct sc_watch_report unused;
            sc_watch_stop(watch, &unused);
            return -error;
        }
    }
    *started = watch;
    return 0;
}

void sc_watch_stop(struct sc_watch *watch, struct sc_watch_report *report)
{
    *report = (struct sc_watch_report){0};
    __atomic_store_n(&watch->stopping, true, __ATOMIC_RELEASE);
    for (uint32_t i = 0; i < watch->running; i++) {
        pthread_join(watch->watchers[i].thread, NULL);
        report->commands += watch->watchers[i].seen.commands;
        report->stale += watch->watchers[i].seen.stale;
    }
    free(watch);
}
