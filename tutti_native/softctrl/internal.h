/* What the controller's source files share. */
#ifndef SOFTCTRL_INTERNAL_H
#define SOFTCTRL_INTERNAL_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "softctrl.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "NVMe structures are read in place");

#define NVME_PAGE 4096u
#define MAX_REGIONS 256u
#define CACHE_LINE 64

enum { OP_FLUSH, OP_WRITE, OP_READ, OP_FETCHED = 0xff };

struct command {
    uint8_t opcode;
    uint8_t flags;
    uint16_t id;
    uint32_t nsid;
    uint64_t reserved;
    uint64_t metadata;
    uint64_t data[2];
    uint64_t lba;
    uint32_t dword12;
    uint32_t dword13;
    uint64_t protection;
};
_Static_assert(sizeof(struct command) == 64, "submission entry size");
_Static_assert(offsetof(struct command, data) == 24, "data pointer offset");
_Static_assert(offsetof(struct command, dword12) == 48, "block count offset");

struct completion {
    uint64_t result;
    uint64_t outcome; /* SQ head, SQ id, command id, phase, status */
};
_Static_assert(sizeof(struct completion) == 16, "completion entry size");

/* A command that has been fetched and not yet completed. */
struct held {
    struct command command;
    uint64_t due_ns;
    bool id_in_use;
};

struct queue {
    struct command *sq;
    struct completion *cq;
    uint32_t *sq_doorbell;
    uint32_t *cq_doorbell;
    uint32_t sq_head;
    uint32_t cq_head;
    uint32_t cq_tail;
    uint32_t phase;
    uint16_t qid;
    bool halted;
    uint32_t first_held;
    uint32_t held_count;
    uint64_t busy_ids[65536 / 64];
    struct held held[]; /* a ring of `depth` */
};

struct region {
    char *start;
    uint64_t size;
    bool on_device;
};

/* A run of pages that is contiguous in memory, and so is moved in one copy. */
struct span {
    char *memory;
    char *media;
    size_t size;
    uint64_t region;
    bool on_device;
    bool to_media;
};

struct worker {
    _Alignas(CACHE_LINE) pthread_mutex_t lock; /* held for each pass over its queues */
    struct sc_controller *controller;
    pthread_t thread;
    uint32_t index;
    uint64_t random;
    struct sc_counters counters;
    struct span span;
    bool copies_in_flight;
    int copy_error;
};

struct sc_controller {
    struct sc_config config;
    struct sc_faults faults;
    bool counts_commands;
    struct region regions[MAX_REGIONS];
    struct queue *queues[SC_MAX_QUEUES + 1];
    uint32_t last_qid;
    uint32_t running;
    struct worker *workers;
    bool stopping;
    uint32_t pausers;
    pthread_mutex_t incident_lock;
    struct sc_incident first_violation;
    struct sc_incident dropped;
    uint64_t commands_since_faults;
};

/* The rule that a command broke, and the field that shows it. */
struct finding {
    enum sc_rule rule;
    uint64_t value;
};

/* queue.c: one pass over a queue. Returns whether anything happened. */
bool sc_serve_queue(struct worker *worker, struct queue *queue);

/* command.c */
struct finding sc_execute(struct worker *worker, const struct command *command, bool misplace);
uint16_t sc_status_of(enum sc_rule rule);

/* dma.c */
uint64_t sc_bus_address(const struct sc_controller *controller, uint32_t region);
const void *sc_host_pointer(const struct sc_controller *controller, uint64_t bus, size_t size);
bool sc_move(struct worker *worker, uint64_t bus, char *media, size_t size, bool to_media);
int sc_finish_moves(struct worker *worker);

/* idle.c */
struct idleness {
    uint32_t passes;
    uint64_t since_ns;
};
uint64_t sc_now_ns(void);
void sc_pace(struct idleness *idle, bool worked, uint32_t spin_us);

static inline uint32_t *sc_doorbell(void *doorbells, uint32_t index)
{
    return (uint32_t *)((char *)doorbells + (size_t)index * SC_DOORBELL_STRIDE);
}

#endif
