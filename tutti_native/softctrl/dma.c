/*
 * The controller's view of memory.
 *
 * A bus address is tag : region : page : offset, and only even pages exist. So a virtual address,
 * another controller's address and a transfer that runs off a page are all refused.
 */
#include <string.h>

#include "internal.h"

#define REGION_SHIFT 40
#define TAG_SHIFT 48

uint64_t sc_bus_address(const struct sc_controller *controller, uint32_t region)
{
    return (uint64_t)controller->config.tag << TAG_SHIFT | (uint64_t)region << REGION_SHIFT;
}

static char *translate(const struct sc_controller *controller, uint64_t bus, size_t size,
                       bool *on_device)
{
    const struct region *region = &controller->regions[(bus >> REGION_SHIFT) % MAX_REGIONS];
    uint64_t page = (bus & ((1ull << REGION_SHIFT) - 1)) / SC_MAP_PAGE;
    uint64_t within = bus % SC_MAP_PAGE;
    uint64_t offset = page / 2 * SC_MAP_PAGE + within;

    if (bus >> TAG_SHIFT != controller->config.tag || page % 2 || within + size > SC_MAP_PAGE ||
        offset + size > region->size)
        return NULL;
    *on_device = region->on_device;
    return region->start + offset;
}

/* For PRP lists and SGL segments, which must be in host memory. */
const void *sc_host_pointer(const struct sc_controller *controller, uint64_t bus, size_t size)
{
    bool on_device = false;
    const char *memory = translate(controller, bus, size, &on_device);

    return on_device ? NULL : memory;
}

static void start_copy(struct worker *worker)
{
    const struct sc_copier *copier = &worker->controller->config.copier;
    struct span *span = &worker->span;
    void *to = span->to_media ? span->media : span->memory;
    const void *from = span->to_media ? span->memory : span->media;

    if (!span->size)
        return;
    if (span->on_device) {
        int kind = span->to_media ? copier->to_host : copier->to_device;
        int error = copier->copy(to, from, span->size, kind, copier->streams[worker->index]);
        if (error)
            worker->copy_error = error;
        worker->copies_in_flight = true;
    } else {
        memcpy(to, from, span->size);
    }
    span->size = 0;
}

/* Queues a transfer, which is certain to have happened only after sc_finish_moves. */
bool sc_move(struct worker *worker, uint64_t bus, char *media, size_t size, bool to_media)
{
    struct span *span = &worker->span;
    bool on_device = false;
    char *memory = translate(worker->controller, bus, size, &on_device);

    if (!memory)
        return false;
    /* Regions may be neighbours, but a runtime refuses one copy across two allocations. */
    if (span->size && span->region == bus >> REGION_SHIFT && span->to_media == to_media &&
        span->memory + span->size == memory && span->media + span->size == media) {
        span->size += size;
        return true;
    }
    start_copy(worker);
    *span = (struct span){memory, media, size, bus >> REGION_SHIFT, on_device, to_media};
    return true;
}

/* Returns the runtime's error code, if a copy failed. */
int sc_finish_moves(struct worker *worker)
{
    const struct sc_copier *copier = &worker->controller->config.copier;

    start_copy(worker);
    int error = worker->copies_in_flight ? copier->wait(copier->streams[worker->index]) : 0;
    if (worker->copy_error)
        error = worker->copy_error;
    worker->copies_in_flight = false;
    worker->copy_error = 0;
    return error;
}
