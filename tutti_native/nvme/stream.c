/* The hot loop: keeps queues full of generated commands, for measurements and for the soak.
 *
 * Each command in flight has a slot, with its own part of the data and list regions. A uniform
 * stream builds a slot's data pointers once, and afterwards changes only the LBA. */

#define POLLS_PER_CLOCK 256

/* SplitMix64, scaled to [0, bound). */
static inline uint64_t draw(struct tq_stream *stream, uint64_t bound)
{
    uint64_t value = stream->rng += 0x9e3779b97f4a7c15ULL;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9ULL;
    value = (value ^ value >> 27) * 0x94d049bb133111ebULL;
    return (unsigned __int128)(value ^ value >> 31) * bound >> 64;
}

static enum tq_outcome build_slot(struct tq_stream *stream, uint32_t index,
                                  struct tq_transfer transfer)
{
    transfer.data_offset += index * stream->data_stride;
    transfer.list_offset += index * stream->list_stride;
    stream->slots[index].data_offset = transfer.data_offset;
    return build_one(&stream->slots[index].command, &transfer);
}

enum tq_outcome tq_stream_init(struct tq_stream *stream)
{
    for (uint32_t index = 0; index < stream->depth; index++) {
        stream->idle[index] = index;
        if (build_slot(stream, index, stream->shape) != TQ_DONE)
            return TQ_NO_ROOM;
    }
    stream->idle_count = stream->depth;
    return TQ_DONE;
}

static inline uint8_t *data_of(const struct tq_stream *stream, const struct tq_slot *slot)
{
    return (uint8_t *)stream->shape.data->address + slot->data_offset;
}

static inline void prepare_data(struct tq_stream *stream, struct tq_slot *slot, uint64_t write)
{
    uint64_t block_size = stream->shape.block_size;
    uint64_t length = (slot->command.nlb + 1) * block_size;
    if (slot->command.opcode == TQ_WRITE)
        tq_fill(data_of(stream, slot), length, slot->command.slba * block_size, write);
    else
        tq_poison(data_of(stream, slot), length);
}

static inline void next_uniform(struct tq_stream *stream, struct tq_slot *slot)
{
    uint64_t blocks = stream->shape.blocks;
    if (stream->random)
        stream->cursor = draw(stream, stream->span_blocks / blocks) * blocks;
    else if (stream->cursor + blocks > stream->span_blocks)
        stream->cursor = 0;
    slot->command.slba = stream->shape.lba + stream->cursor;
    stream->cursor += blocks;
    if (stream->verify)
        prepare_data(stream, slot, stream->write);
}

static void draw_mixed(struct tq_stream *stream)
{
    struct tq_transfer *next = &stream->next;
    *next = stream->shape;
    if (stream->audit) {
        next->lba += stream->cursor;
        next->blocks = TQ_MIN(next->blocks, stream->span_blocks - stream->cursor);
        stream->cursor += next->blocks;
        if (stream->cursor == stream->span_blocks) {
            stream->cursor = 0;
            stream->limit = stream->issued + 1;
        }
        return;
    }
    next->opcode = draw(stream, 2) ? TQ_READ : TQ_WRITE;
    /* Halving the bound a few times favours short commands, which stress the queues more. */
    next->blocks = 1 + draw(stream, next->blocks >> draw(stream, 6));
    next->lba += draw(stream, stream->span_blocks - next->blocks + 1);
    next->data_offset += draw(stream, 2) ? 4 * draw(stream, TQ_PAGE / 4) : 0;
    next->data_offset &= ~(uint64_t)stream->queue->offset_mask;
    next->sgl &= !draw(stream, 4);
}

/* A command whose blocks are in flight waits and is not redrawn, so that the sequence of commands,
 * and what each read must return, depend on the seed alone and never on timing. */
static bool next_mixed(struct tq_stream *stream, uint32_t index)
{
    struct tq_transfer *next = &stream->next;
    if (!next->blocks)
        draw_mixed(stream);
    uint64_t first = next->lba - stream->shape.lba, write = stream->write + stream->issued;
    if (memchr(stream->busy + first, 1, next->blocks))
        return false;
    if ((stream->outcome = build_slot(stream, index, *next)) != TQ_DONE)
        return false;
    memset(stream->busy + first, 1, next->blocks);
    for (uint32_t i = 0; next->opcode == TQ_WRITE && i < next->blocks; i++)
        stream->writes[first + i] = write;
    prepare_data(stream, &stream->slots[index], write);
    next->blocks = 0;
    return true;
}

static inline bool check_slot(struct tq_stream *stream, const struct tq_slot *slot)
{
    uint64_t size = stream->shape.block_size, lba = slot->command.slba;
    uint32_t blocks = slot->command.nlb + 1;
    const uint8_t *data = data_of(stream, slot);
    bool read = slot->command.opcode == TQ_READ;
    if (!stream->writes)
        return !read || tq_check(data, blocks * size, lba * size, stream->write, &stream->mismatch);
    const uint64_t *writes = stream->writes + (lba - stream->shape.lba);
    memset(stream->busy + (lba - stream->shape.lba), 0, blocks);
    for (uint32_t i = 0; read && i < blocks; i++)
        if (!tq_check(data + i * size, size, (lba + i) * size, writes[i], &stream->mismatch))
            return false;
    return true;
}

/* Fill the idle slots. `now` is recent, unless making data has taken time since. */
static inline void refill(struct tq_stream *stream, uint64_t now)
{
    uint32_t before = stream->idle_count;
    while (stream->idle_count && stream->issued < stream->limit) {
        uint32_t index = stream->idle[stream->idle_count - 1];
        struct tq_slot *slot = &stream->slots[index];
        if (!stream->writes)
            next_uniform(stream, slot);
        else if (!next_mixed(stream, index))
            break;
        slot->number = stream->issued++;
        stream->idle_count--;
        push(stream->queue, &slot->command, index);
        if (stream->verify) {
            /* Let the drive start on this one while the next one's data is made. */
            slot->started_at = tq_now();
            if (stream->queue->unrung * 2 >= stream->queue->in_flight)
                ring(stream->queue);
        } else {
            slot->started_at = now;
        }
    }
    if (before != stream->idle_count)
        ring(stream->queue);
}

/* Take all posted completions, then read the clock once for all of them, and return the time. */
static inline uint64_t reap(struct tq_stream *stream, const struct tq_schedule *schedule)
{
    struct tq_queue *queue = stream->queue;
    uint32_t first = stream->idle_count;
    do {
        int32_t index = pop(queue);
        if (index < 0) {
            stream->outcome = TQ_UNEXPECTED;
        } else if (queue->last.status >> 1) {
            stream->outcome = TQ_FAILED;
            stream->failed = stream->slots[index];
        } else {
            stream->idle[stream->idle_count++] = index;
        }
    } while (!stream->outcome && posted(queue));

    uint64_t now = stream->progress_at = stream->finished_at = tq_now();
    bool counted = now >= schedule->count_from && now < schedule->until;
    for (uint32_t i = first; i < stream->idle_count && !stream->outcome; i++) {
        const struct tq_slot *slot = &stream->slots[stream->idle[i]];
        if (stream->verify && !check_slot(stream, slot)) {
            stream->outcome = TQ_MISMATCH;
            stream->failed = *slot;
        } else if (counted) {
            count_value(stream->latency, now - slot->started_at, 1);
            stream->commands++;
            stream->bytes += (slot->command.nlb + 1ULL) * stream->shape.block_size;
        }
    }
    return now;
}

/* Reap and refill one stream. Returns whether it still has commands in flight. */
static inline bool serve(struct tq_stream *stream, struct tq_schedule *schedule, uint64_t *now)
{
    if (stream->outcome || !stream->queue->in_flight)
        return false;
    if (arrived(stream->queue)) {
        *now = reap(stream, schedule);
        if (!stream->outcome && *now < schedule->until &&
            !__atomic_load_n(&schedule->stop, __ATOMIC_RELAXED))
            refill(stream, *now);
    } else if (*now > stream->progress_at + schedule->timeout_ns) {
        stream->outcome = TQ_TIMEOUT;
    }
    if (stream->outcome)
        __atomic_store_n(&schedule->stop, 1, __ATOMIC_RELAXED);
    return true;
}

/* Run until the schedule ends or each stream reaches its limit, then wait for what is in flight. */
void tq_run(struct tq_stream **streams, size_t count, struct tq_schedule *schedule)
{
    uint64_t now = 0;
    for (size_t i = 0; i < count; i++) {
        now = streams[i]->progress_at = streams[i]->finished_at = tq_now();
        refill(streams[i], now);
    }
    /* A relay's poll may be a system call. */
    unsigned empty_polls = 0, polls_per_clock = streams[0]->queue->relay ? 1 : POLLS_PER_CLOCK;
    for (bool active = true; active;) {
        uint64_t before = now;
        active = false;
        for (size_t i = 0; i < count; i++)
            active |= serve(streams[i], schedule, &now);
        if (now != before) {
            empty_polls = 0;
        } else if (++empty_polls == polls_per_clock) {
            empty_polls = 0;
            if (schedule->nap_ns)
                nap(schedule->nap_ns);
            else
                tq_relax();
            now = tq_now();
        }
    }
    for (size_t i = 0; i < count; i++)
        acknowledge(streams[i]->queue);
}
