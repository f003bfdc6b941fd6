/* The controller's threads, and the calls that stand in for its admin queue. */
#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

#define MAX_REGION_SIZE (1ull << 39)

static bool serve_queues(struct worker *worker)
{
    struct sc_controller *controller = worker->controller;
    bool worked = false;

    pthread_mutex_lock(&worker->lock);
    for (uint32_t qid = 1 + worker->index; qid <= controller->last_qid;
         qid += controller->config.threads)
        if (controller->queues[qid])
            worked |= sc_serve_queue(worker, controller->queues[qid]);
    pthread_mutex_unlock(&worker->lock);
    return worked;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct sc_controller *controller = worker->controller;
    const struct sc_copier *copier = &controller->config.copier;
    struct idleness idle = {0};

    if (copier->set_device)
        worker->copy_error = copier->set_device(copier->device);
    while (!__atomic_load_n(&controller->stopping, __ATOMIC_RELAXED)) {
        /* A mutex is not fair: a thread that took it again at once would starve the caller. */
        if (__atomic_load_n(&controller->pausers, __ATOMIC_RELAXED))
            sched_yield();
        else
            sc_pace(&idle, serve_queues(worker), controller->config.spin_us);
    }
    return NULL;
}

static void pause_workers(struct sc_controller *controller)
{
    __atomic_add_fetch(&controller->pausers, 1, __ATOMIC_RELAXED);
    for (uint32_t i = 0; i < controller->running; i++)
        pthread_mutex_lock(&controller->workers[i].lock);
}

static void resume_workers(struct sc_controller *controller)
{
    for (uint32_t i = 0; i < controller->running; i++)
        pthread_mutex_unlock(&controller->workers[i].lock);
    __atomic_sub_fetch(&controller->pausers, 1, __ATOMIC_RELAXED);
}

int sc_start(const struct sc_config *config, struct sc_controller **started)
{
    if (!config->threads || config->depth < 2 || config->depth > 65536 || !config->block_size)
        return -EINVAL;

    struct sc_controller *controller = calloc(1, sizeof *controller);
    if (!controller)
        return -ENOMEM;
    controller->config = *config;
    pthread_mutex_init(&controller->incident_lock, NULL);
    controller->workers = aligned_alloc(CACHE_LINE, config->threads * sizeof(struct worker));
    int error = controller->workers ? 0 : ENOMEM;
    while (!error && controller->running < config->threads) {
        struct worker *worker = &controller->workers[controller->running];
        *worker = (struct worker){.controller = controller, .index = controller->running};
        pthread_mutex_init(&worker->lock, NULL);
        error = pthread_create(&worker->thread, NULL, work, worker);
        controller->running += !error;
    }
    if (error) {
        sc_stop(controller);
        return -error;
    }
    *started = controller;
    return 0;
}

void sc_stop(struct sc_controller *controller)
{
    __atomic_store_n(&controller->stopping, true, __ATOMIC_RELAXED);
    for (uint32_t i = 0; i < controller->running; i++)
        pthread_join(controller->workers[i].thread, NULL);
    for (uint32_t qid = 1; qid <= controller->last_qid; qid++)
        free(controller->queues[qid]);
    free(controller->workers);
    free(controller);
}

int sc_map(struct sc_controller *controller, void *start, uint64_t size, int on_device,
           uint64_t *bus)
{
    uint32_t slot = 0;

    if (!size || size > MAX_REGION_SIZE || (uintptr_t)start % sizeof(uint64_t) ||
        (on_device && !controller->config.copier.copy))
        return -EINVAL;
    pause_workers(controller);
    while (slot < MAX_REGIONS && controller->regions[slot].size)
        slot++;
    if (slot < MAX_REGIONS)
        controller->regions[slot] = (struct region){start, size, on_device};
    resume_workers(controller);
    *bus = sc_bus_address(controller, slot);
    return slot < MAX_REGIONS ? 0 : -ENOSPC;
}

int sc_unmap(struct sc_controller *controller, uint64_t bus)
{
    int result = -ENOENT;

    pause_workers(controller);
    for (uint32_t slot = 0; slot < MAX_REGIONS; slot++)
        if (controller->regions[slot].size && sc_bus_address(controller, slot) == bus) {
            controller->regions[slot] = (struct region){0};
            result = 0;
        }
    resume_workers(controller);
    return result;
}

int sc_create_queue(struct sc_controller *controller, void *sq, void *cq)
{
    const struct sc_config *config = &controller->config;
    struct queue *queue = calloc(1, sizeof *queue + config->depth * sizeof(struct held));
    uint16_t qid = 1;

    if (!queue)
        return -ENOMEM;
    pause_workers(controller);
    while (qid <= SC_MAX_QUEUES && controller->queues[qid])
        qid++;
    if (qid > SC_MAX_QUEUES) {
        resume_workers(controller);
        free(queue);
        return -ENOSPC;
    }
    queue->sq = sq;
    queue->cq = cq;
    queue->qid = qid;
    queue->phase = 1;
    queue->sq_doorbell = sc_doorbell(config->doorbells, 2u * qid);
    queue->cq_doorbell = sc_doorbell(config->doorbells, 2u * qid + 1);
    *queue->sq_doorbell = *queue->cq_doorbell = 0;
    for (uint32_t slot = 0; slot < config->depth; slot++)
        queue->sq[slot].opcode = OP_FETCHED;
    controller->queues[qid] = queue;
    if (qid > controller->last_qid)
        controller->last_qid = qid;
    resume_workers(controller);
    return qid;
}

int sc_delete_queue(struct sc_controller *controller, uint32_t qid)
{
    if (qid > SC_MAX_QUEUES)
        return -ENOENT;
    pause_workers(controller);
    struct queue *queue = controller->queues[qid];
    int result = queue ? 0 : -ENOENT;
    controller->queues[qid] = NULL;
    resume_workers(controller);
    free(queue);
    return result;
}

void sc_set_faults(struct sc_controller *controller, const struct sc_faults *faults)
{
    pause_workers(controller);
    controller->faults = *faults;
    controller->counts_commands =
        faults->fail_at || faults->drop_at || faults->stray_at || faults->misplace_at;
    controller->commands_since_faults = 0;
    controller->dropped = (struct sc_incident){0};
    for (uint32_t i = 0; i < controller->running; i++)
        controller->workers[i].random = faults->seed + i;
    resume_workers(controller);
}

void sc_get_report(struct sc_controller *controller, struct sc_report *report)
{
    struct sc_counters *total = &report->counters;

    memset(report, 0, sizeof *report);
    pause_workers(controller);
    for (uint32_t i = 0; i < controller->running; i++) {
        const struct sc_counters *part = &controller->workers[i].counters;
        total->commands += part->commands;
        total->bytes_read += part->bytes_read;
        total->bytes_written += part->bytes_written;
        total->prp_lists += part->prp_lists;
        total->sgls += part->sgls;
        total->reordered += part->reordered;
        total->wraps += part->wraps;
        total->violations += part->violations;
    }
    report->first_violation = controller->first_violation;
    report->dropped = controller->dropped;
    resume_workers(controller);
}
