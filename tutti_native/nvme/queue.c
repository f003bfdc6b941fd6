/* One queue pair: its rings, its doorbells and its command ids. */

#define SLICE_NS 100000000u /* the longest that Python waits to see a signal */
#define SPIN_NS 100000u
#define NAP_NS 50000u

uint64_t tq_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000u + now.tv_nsec;
}

static void nap(uint64_t nanoseconds)
{
    nanosleep(&(struct timespec){.tv_nsec = nanoseconds}, NULL);
}

static inline uint32_t following(const struct tq_queue *queue, uint32_t index)
{
    return index + 1 == queue->depth ? 0 : index + 1;
}

void tq_queue_init(struct tq_queue *queue)
{
    queue->phase = 1;
    /* A ring holds one entry less than its depth, which also leaves the id 0xffff unused. */
    queue->return_at = queue->depth - 1;
    for (uint32_t cid = 0; cid < queue->depth; cid++) {
        queue->free_cids[cid] = cid;
        queue->tags[cid] = -1;
    }
}

/* The caller keeps `in_flight` below the depth, so the SQ has room. */
static inline void push(struct tq_queue *queue, struct tq_command *command, int32_t tag)
{
    command->cid = queue->free_cids[queue->take_at];
    queue->take_at = following(queue, queue->take_at);
    queue->tags[command->cid] = tag;
    ((struct tq_command *)queue->sq)[queue->sq_tail] = *command;
    queue->sq_tail = following(queue, queue->sq_tail);
    queue->in_flight++;
    queue->unrung++;
}

static inline void acknowledge(struct tq_queue *queue)
{
    if (!queue->unacknowledged)
        return;
    /* The entries must have been read before the controller may reuse them. */
    tq_read_barrier();
    *(volatile uint32_t *)queue->cq_doorbell = queue->cq_head;
    queue->unacknowledged = 0;
}

/* A doorbell costs far more than a command, so the CQ's rings only when the CQ could fill. */
static inline void ring(struct tq_queue *queue)
{
    if (queue->relay) {
        queue->unrung = queue->unacknowledged = 0;
        queue->relay(queue->relay_state);
        return;
    }
    if (queue->unacknowledged + queue->in_flight >= queue->depth - 1)
        acknowledge(queue);
    if (!queue->unrung)
        return;
    /* Commands, pointer lists and data must be visible before the tail that announces them. */
    tq_write_barrier();
    *(volatile uint32_t *)queue->sq_doorbell = queue->sq_tail;
    queue->unrung = 0;
}

static inline bool posted(const struct tq_queue *queue)
{
    const volatile struct tq_cqe *entry = (struct tq_cqe *)queue->cq + queue->cq_head;
    return (entry->status & 1) == queue->phase;
}

/* Whether a completion is posted, once a relay has had its turn. */
static inline bool arrived(struct tq_queue *queue)
{
    if (queue->relay && !posted(queue))
        queue->relay(queue->relay_state);
    return posted(queue);
}

/* Take the posted entry into `last`. Returns its command's tag, or -1 if it has no command. */
static inline int32_t pop(struct tq_queue *queue)
{
    /* The phase must be read before the rest of the entry and the data that it vouches for. */
    tq_read_barrier();
    struct tq_cqe entry = queue->last = ((struct tq_cqe *)queue->cq)[queue->cq_head];
    if (entry.cid >= queue->depth || queue->tags[entry.cid] < 0 ||
        entry.sq_head >= queue->depth || (queue->qid && entry.sqid != queue->qid))
        return -1;
    int32_t tag = queue->tags[entry.cid];
    queue->tags[entry.cid] = -1;
    queue->free_cids[queue->return_at] = entry.cid;
    queue->return_at = following(queue, queue->return_at);
    queue->cq_head = following(queue, queue->cq_head);
    queue->phase ^= !queue->cq_head;
    queue->in_flight--;
    queue->unacknowledged++;
    return tag;
}

/* Submit `count` commands, at most `window` in flight, until `wanted` have completed. */
enum tq_outcome tq_execute(struct tq_queue *queue, struct tq_batch *batch)
{
    uint64_t entered_at = tq_now();
    if (!batch->progress_at)
        batch->progress_at = entered_at;
    for (;;) {
        for (; batch->submitted < batch->count && queue->in_flight < batch->window;
             batch->submitted++)
            push(queue, &batch->commands[batch->submitted], batch->submitted);
        ring(queue);
        if (batch->completed == batch->wanted) {
            acknowledge(queue);
            return TQ_DONE;
        }
        /* The clock comes before the look at the CQ, so being descheduled is never a timeout. */
        uint64_t now = tq_now();
        if (arrived(queue))
            batch->progress_at = now;
        else if (now - batch->progress_at > batch->timeout_ns)
            return TQ_TIMEOUT;
        else if (now - batch->progress_at > SPIN_NS)
            nap(NAP_NS); /* an emulated controller may need this very CPU */
        while (batch->completed < batch->wanted && posted(queue)) {
            int32_t tag = pop(queue);
            if (tag < 0)
                return TQ_UNEXPECTED;
            batch->completions[batch->completed++] = (struct tq_completion){queue->last, tag};
        }
        if (now - entered_at > SLICE_NS)
            return TQ_AGAIN;
    }
}
