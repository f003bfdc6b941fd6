/* One thread's calls to the storage and to the GPU. Each returns false once the lane has failed. */

#define SECOND 1000000000ULL
#define SPIN_NS 30000
#define POLL_NS 50000000
/* As in queued.py. */
#define UNSET (-(1LL << 62))
enum { BATCH_MODE = 1, WAITING = 1, PENDING = 2, COMPLETE = 16 };

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static void nap(uint64_t ns)
{
    nanosleep(&(struct timespec){ns / SECOND, ns % SECOND}, NULL);
}

/* The first failure is the one to report, unless memory is still in use. */
static bool fail(struct tl_lane *lane, enum tl_failure failure, const char *call,
                 struct gds_error error)
{
    if (!lane->failure || failure >= TL_COOKIE) {
        lane->failure = failure;
        lane->call = call;
        lane->error = error;
    }
    return false;
}

#define CODE(number) ((struct gds_error){number, 0})

static bool gpu_did(struct tl_lane *lane, const char *call, int code)
{
    return !code || fail(lane, TL_GPU, call, CODE(code));
}

static bool library_did(struct tl_lane *lane, const char *call, struct gds_error error)
{
    return !error.code || fail(lane, TL_LIBRARY, call, error);
}

static bool in_time(struct tl_lane *lane, uint64_t since, const char *what)
{
    return now() - since <= lane->timeout_ns || fail(lane, TL_LATE, what, CODE(0));
}

/* Between two looks at something unfinished. Sleeping adds at most a sixteenth to a long wait. */
static bool give_way(struct tl_lane *lane, uint64_t since, const char *what)
{
    uint64_t waited = now() - since;
    if (waited > SPIN_NS)
        nap(waited / 16);
    return in_time(lane, since, what);
}

static bool await_event(struct tl_lane *lane, void *event)
{
    uint64_t since = now();
    int code;
    while ((code = lane->query(event)) == lane->not_ready)
        if (!give_way(lane, since, "a stream"))
            return false;
    return gpu_did(lane, "EventQuery", code);
}

static bool drain(struct tl_lane *lane)
{
    return gpu_did(lane, "EventRecord", lane->record(lane->event, lane->stream)) &&
           await_event(lane, lane->event);
}

static bool copy(struct tl_lane *lane, char *to, char *from, size_t size, int kind)
{
    return gpu_did(lane, "MemcpyAsync", lane->copy(to, from, size, kind, lane->stream));
}

static void settle(struct tl_lane *lane, struct tl_transfer *transfer, uint64_t since)
{
    if (transfer->result == (int64_t)transfer->size && transfer->state == COMPLETE) {
        count_value(lane->latency[transfer->writes], now() - since, 1);
        __atomic_store_n(&lane->done, lane->done + 1, __ATOMIC_RELAXED);
    } else if (!lane->failure) {
        lane->failed = *transfer;
        fail(lane, TL_TRANSFER, "", CODE(0));
    }
}

static void move_one(struct tl_lane *lane, struct tl_transfer *it)
{
    uint64_t since = now();
    int fd = (intptr_t)it->file;
    errno = 0;
    if (lane->way == TL_PLAIN)
        it->result = lane->plain[it->writes](it->file, lane->base, it->size, it->offset, it->skip);
    else if (it->writes)
        it->result = pwrite(fd, lane->base + it->skip, it->size, it->offset);
    else
        it->result = pread(fd, lane->base + it->skip, it->size, it->offset);
    it->number = errno;
    settle(lane, it, since);
}

int tl_open_aio(struct tl_lane *lane, unsigned depth)
{
    return syscall(SYS_io_setup, depth, &lane->aio) ? errno : 0;
}

void tl_close_aio(struct tl_lane *lane)
{
    syscall(SYS_io_destroy, lane->aio);
}

static void reap_aio(struct tl_lane *lane, struct tl_transfer *all, long left, uint64_t since)
{
    struct io_event events[TL_SLOTS];
    while (left) {
        long count = syscall(SYS_io_getevents, lane->aio, 1L, left, events,
                             &(struct timespec){0, POLL_NS});
        if (count <= 0 && !in_time(lane, since, "a batch"))
            return;
        for (long i = 0; i < count; i++, left--) {
            struct tl_transfer *transfer = &all[events[i].data];
            transfer->result = events[i].res < 0 ? -1 : events[i].res;
            transfer->number = -events[i].res;
            settle(lane, transfer, since);
        }
    }
}

static void move_by_aio(struct tl_lane *lane, struct tl_transfer *all, long count)
{
    struct iocb blocks[TL_SLOTS], *list[TL_SLOTS];
    long sent = 0;
    for (long i = 0; i < count; i++) {
        blocks[i] = (struct iocb){
            .aio_data = i,
            .aio_lio_opcode = all[i].writes ? IOCB_CMD_PWRITE : IOCB_CMD_PREAD,
            .aio_fildes = (intptr_t)all[i].file,
            .aio_buf = (uintptr_t)(lane->base + all[i].skip),
            .aio_nbytes = all[i].size,
            .aio_offset = all[i].offset,
        };
        list[i] = &blocks[i];
    }
    uint64_t since = now();
    while (sent < count && !lane->failure) {
        long taken = syscall(SYS_io_submit, lane->aio, count - sent, list + sent);
        if (taken > 0)
            sent += taken;
        else
            fail(lane, TL_SYSTEM, "io_submit", CODE(errno));
    }
    reap_aio(lane, all, sent, since);
}

static bool take_event(struct tl_lane *lane, struct tl_transfer *all, unsigned count,
                       const struct gds_event *event, uint64_t since)
{
    if (event->cookie - 1 >= count || all[event->cookie - 1].result != UNSET)
        return fail(lane, TL_COOKIE, "", CODE(event->cookie));
    struct tl_transfer *transfer = &all[event->cookie - 1];
    transfer->result = event->result;
    transfer->state = event->status;
    settle(lane, transfer, since);
    return true;
}

static void move_as_batch(struct tl_lane *lane, struct tl_transfer *all, unsigned count)
{
    struct gds_event events[TL_SLOTS];
    for (unsigned i = 0; i < count; i++)
        lane->requests[i] = (struct gds_request){
            .mode = BATCH_MODE,
            .base = lane->base + all[i].skip, /* each slot is registered by itself */
            .file_offset = all[i].offset,
            .size = all[i].size,
            .file = all[i].file,
            .opcode = all[i].writes,
            .cookie = i + 1,
        };
    uint64_t since = now();
    if (!library_did(lane, "BatchIOSubmit", lane->submit(lane->batch, count, lane->requests, 0)))
        return;
    for (lane->unfinished = count; lane->unfinished;) {
        unsigned got = lane->unfinished, before = got;
        struct gds_timeout pause = {0, POLL_NS};
        if (!library_did(lane, "BatchIOGetStatus", lane->poll(lane->batch, 1, &got, events, &pause)))
            return;
        for (unsigned i = 0; i < got; i++) {
            if (events[i].status == WAITING || events[i].status == PENDING)
                continue;
            if (!take_event(lane, all, count, &events[i], since))
                return;
            lane->unfinished--;
        }
        if (lane->unfinished == before && !give_way(lane, since, "a batch"))
            return;
    }
}

/* The library reads and writes each transfer's numbers when the stream reaches it. */
static void move_on_stream(struct tl_lane *lane, struct tl_transfer *all, unsigned count)
{
    uint64_t since = now();
    for (struct tl_transfer *it = all; it < all + count && !lane->failure; it++)
        library_did(lane, it->writes ? "WriteAsync" : "ReadAsync",
                    lane->queue[it->writes](it->file, lane->base, &it->size, &it->offset,
                                            &it->skip, &it->result, lane->stream));
    if (drain(lane))
        for (unsigned i = 0; i < count; i++)
            settle(lane, &all[i], since);
}

/* At most TL_SLOTS transfers: all at once, where the lane's way allows it. */
static bool move(struct tl_lane *lane, struct tl_transfer *all, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        all[i].result = UNSET;
        all[i].state = COMPLETE;
    }
    if (lane->way == TL_AIO)
        move_by_aio(lane, all, count);
    else if (lane->way == TL_BATCH)
        move_as_batch(lane, all, count);
    else if (lane->way == TL_STREAM)
        move_on_stream(lane, all, count);
    else
        for (unsigned i = 0; i < count && !lane->failure; i++)
            move_one(lane, &all[i]);
    return !lane->failure;
}

static bool is_set(const int *flag)
{
    return __atomic_load_n(flag, __ATOMIC_RELAXED);
}
