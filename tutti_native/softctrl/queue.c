/* One queue pair: doorbells, fetching, injected faults and posting completions. */
#include "internal.h"

/* Small enough that the submitter has completions to work on while the next ones are made. */
#define BURST 128u
#define BURST_BYTES (2u << 20)
#define PREFETCH_AHEAD 16u
#define STRAY_ID_BIT 0x8000u

struct outcome {
    uint16_t id;
    uint16_t status;
};

static uint32_t advance(uint32_t index, uint32_t by, uint32_t depth)
{
    return index + by >= depth ? index + by - depth : index + by;
}

static uint32_t distance(uint32_t from, uint32_t to, uint32_t depth)
{
    return to >= from ? to - from : to + depth - from;
}

static uint32_t smaller(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

static uint32_t random_below(struct worker *worker, uint32_t bound)
{
    worker->random = worker->random * 6364136223846793005ull + 1442695040888963407ull;
    return (uint32_t)((worker->random >> 32) * bound >> 32);
}

static void record(struct worker *worker, const struct queue *queue, uint16_t id,
                   struct finding found)
{
    struct sc_controller *controller = worker->controller;
    struct sc_incident *incident = found.rule ? &controller->first_violation : &controller->dropped;

    worker->counters.violations += found.rule != SC_RULE_NONE;
    pthread_mutex_lock(&controller->incident_lock);
    if (!incident->qid)
        *incident = (struct sc_incident){found.rule, queue->qid, id, found.value};
    pthread_mutex_unlock(&controller->incident_lock);
}

/* As on a drive, a queue that was given a bad doorbell value is served no more. */
static uint32_t halt(struct worker *worker, struct queue *queue, enum sc_rule rule, uint32_t value)
{
    record(worker, queue, 0, (struct finding){rule, value});
    queue->halted = true;
    return 0;
}

static uint32_t fetch(struct worker *worker, struct queue *queue)
{
    const struct sc_controller *controller = worker->controller;
    const uint32_t depth = controller->config.depth;
    /* Acquire: the entries are read after the doorbell that announced them. */
    uint32_t tail = __atomic_load_n(queue->sq_doorbell, __ATOMIC_ACQUIRE);

    if (tail >= depth)
        return halt(worker, queue, SC_RULE_SQ_DOORBELL, tail);
    uint32_t head = queue->sq_head;
    uint32_t announced = distance(head, tail, depth);
    uint32_t count = smaller(smaller(announced, BURST), depth - queue->held_count);
    uint32_t place = advance(queue->first_held, queue->held_count, depth);
    uint32_t delay_us = controller->faults.delay_us;
    uint64_t due_ns = count && delay_us ? sc_now_ns() + delay_us * 1000ull : 0;

    for (uint32_t i = 0; i < count; i++) {
        struct held *held = &queue->held[place];
        if (i + PREFETCH_AHEAD < announced)
            __builtin_prefetch(&queue->sq[advance(head, PREFETCH_AHEAD, depth)], 1);
        held->command = queue->sq[head];
        /* Otherwise a doorbell that overtook its command would replay a valid old one. */
        queue->sq[head].opcode = OP_FETCHED;
        uint64_t *busy = &queue->busy_ids[held->command.id / 64];
        uint64_t bit = 1ull << held->command.id % 64;
        held->id_in_use = *busy & bit;
        held->due_ns = due_ns;
        *busy |= bit;
        head = advance(head, 1, depth);
        place = advance(place, 1, depth);
    }
    queue->sq_head = head;
    queue->held_count += count;
    return count;
}

static uint32_t completion_room(struct worker *worker, struct queue *queue)
{
    const uint32_t depth = worker->controller->config.depth;
    /* Acquire: an entry is overwritten only after the submitter has read it. */
    uint32_t head = __atomic_load_n(queue->cq_doorbell, __ATOMIC_ACQUIRE);

    if (head >= depth ||
        distance(queue->cq_head, head, depth) > distance(queue->cq_head, queue->cq_tail, depth))
        return halt(worker, queue, SC_RULE_CQ_DOORBELL, head);
    queue->cq_head = head;
    return depth - 1 - distance(head, queue->cq_tail, depth);
}

static void bring_any_forward(struct worker *worker, struct queue *queue)
{
    uint32_t skipped = random_below(worker, queue->held_count);
    struct held *first = &queue->held[queue->first_held];
    struct held *other =
        &queue->held[advance(queue->first_held, skipped, worker->controller->config.depth)];
    struct held chosen = *other;

    *other = *first;
    *first = chosen;
    worker->counters.reordered += skipped != 0;
}

/* Data moves now, not at the fetch, so that a buffer that is reused too early shows. */
static bool run(struct worker *worker, struct queue *queue, const struct held *held,
                struct outcome *outcome)
{
    struct sc_controller *controller = worker->controller;
    const struct sc_faults *faults = &controller->faults;
    const uint16_t id = held->command.id;
    uint64_t number = UINT64_MAX;

    if (controller->counts_commands)
        number = __atomic_add_fetch(&controller->commands_since_faults, 1, __ATOMIC_RELAXED);
    if (number == faults->drop_at) {
        record(worker, queue, id, (struct finding){SC_RULE_NONE, held->command.lba});
        return false;
    }
    *outcome = (struct outcome){number == faults->stray_at ? id ^ STRAY_ID_BIT : id, 0};
    if (!held->id_in_use)
        queue->busy_ids[id / 64] &= ~(1ull << id % 64);
    if (number == faults->fail_at) {
        outcome->status = faults->fail_status;
        return true;
    }
    struct finding found = {SC_RULE_ID_IN_USE, id};
    if (!held->id_in_use || held->command.opcode == OP_FETCHED)
        found = sc_execute(worker, &held->command, number == faults->misplace_at);
    if (found.rule) {
        record(worker, queue, id, found);
        outcome->status = sc_status_of(found.rule);
    }
    return true;
}

static void post(struct worker *worker, struct queue *queue, const struct outcome *outcomes,
                 uint32_t count)
{
    const uint32_t depth = worker->controller->config.depth;
    const uint64_t origin = queue->sq_head | (uint32_t)queue->qid << 16;
    uint32_t tail = queue->cq_tail;

    for (uint32_t i = 0; i < count; i++) {
        uint64_t dword3 = outcomes[i].id | queue->phase << 16 | (uint32_t)outcomes[i].status << 17;
        queue->cq[tail].result = 0;
        /* Release: whoever sees the phase also sees the data. */
        __atomic_store_n(&queue->cq[tail].outcome, origin | dword3 << 32, __ATOMIC_RELEASE);
        if (++tail == depth) {
            tail = 0;
            queue->phase ^= 1;
            worker->counters.wraps++;
        }
    }
    queue->cq_tail = tail;
    worker->counters.commands += count;
}

static uint64_t bytes_moved(const struct worker *worker)
{
    return worker->counters.bytes_read + worker->counters.bytes_written;
}

static uint32_t complete(struct worker *worker, struct queue *queue)
{
    const struct sc_faults *faults = &worker->controller->faults;
    uint32_t most = smaller(smaller(queue->held_count, BURST), completion_room(worker, queue));
    uint64_t now_ns = most && faults->delay_us ? sc_now_ns() : UINT64_MAX;
    uint64_t byte_limit = bytes_moved(worker) + BURST_BYTES;
    struct outcome outcomes[BURST];
    uint32_t count = 0;

    if (most && faults->reorder)
        most = 1 + random_below(worker, most); /* the rest can be overtaken by later commands */
    for (; most && bytes_moved(worker) < byte_limit; most--) {
        if (faults->reorder)
            bring_any_forward(worker, queue);
        const struct held *held = &queue->held[queue->first_held];
        if (held->due_ns > now_ns)
            break;
        count += run(worker, queue, held, &outcomes[count]);
        queue->first_held = advance(queue->first_held, 1, worker->controller->config.depth);
        queue->held_count--;
    }
    int error = count ? sc_finish_moves(worker) : 0;
    for (uint32_t i = 0; error && i < count; i++) {
        record(worker, queue, outcomes[i].id, (struct finding){SC_RULE_COPY, (uint64_t)error});
        outcomes[i].status = sc_status_of(SC_RULE_COPY);
    }
    post(worker, queue, outcomes, count);
    return count;
}

bool sc_serve_queue(struct worker *worker, struct queue *queue)
{
    uint32_t fetched = queue->halted ? 0 : fetch(worker, queue);
    uint32_t completed = queue->halted ? 0 : complete(worker, queue);

    return fetched || completed;
}
