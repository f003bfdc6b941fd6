/* The load generator. cffi reads this file too, so it holds nothing but declarations. */

/* transfer.c: one thread's calls to the storage and to the GPU. */

enum tl_way { TL_POSIX, TL_AIO, TL_PLAIN, TL_BATCH, TL_STREAM };

enum tl_failure {
    TL_SOUND,
    TL_TRANSFER, /* `failed` has a wrong count or state */
    TL_SYSTEM,   /* these three: `call` returned `error` */
    TL_LIBRARY,
    TL_GPU,
    TL_DAMAGE,
    TL_COOKIE, /* after these two, transfers may still be under way */
    TL_LATE
};

struct tl_transfer {
    void *file; /* the library's handle, or an fd */
    size_t size;
    int64_t offset, skip, result; /* `skip` counts from the lane's base */
    int writes, number, state;    /* errno, and a batch's state */
    struct tl_stamp stamp;
    bool may_be_there; /* its slot may hold this very block already */
};

struct tl_lane {
    enum tl_way way;
    char *base;
    void *batch, *stream, *event;
    uint64_t aio, timeout_ns;
    /* The library's calls, for reads and then for writes, and the runtime's. */
    int64_t (*plain[2])(void *, void *, size_t, int64_t, int64_t);
    struct gds_error (*queue[2])(void *, void *, size_t *, int64_t *, int64_t *, int64_t *, void *);
    struct gds_error (*submit)(void *, unsigned, struct gds_request *, unsigned);
    struct gds_error (*poll)(void *, unsigned, unsigned *, struct gds_event *,
                             struct gds_timeout *);
    int (*copy)(void *, void *, size_t, int, void *);
    int (*record)(void *, void *);
    int (*query)(void *);
    int (*launch)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                  void *, void **, void **);
    int to_device, to_host, not_ready;
    struct gds_request requests[TL_SLOTS];
    /* Results. The latencies are of reads and of writes, each a tq_histogram. */
    void *latency[2];
    uint64_t done, started_at, finished_at;
    enum tl_failure failure;
    unsigned unfinished; /* of the batch that the library has taken */
    const char *call;
    struct gds_error error;
    struct tl_transfer failed;
};

int tl_open_aio(struct tl_lane *lane, unsigned depth);
void tl_close_aio(struct tl_lane *lane);

/* loop.c */

struct tl_bank {
    void *event;
    bool busy; /* the GPU has work on it */
    unsigned planned, moved;
    struct tl_transfer transfers[TL_SLOTS];
};

struct tl_loop {
    struct tl_lane *lane;
    void *file;
    char *host, *device; /* either may be null; with both, the transfers are staged */
    uint64_t first, blocks; /* this thread's part of the file */
    uint64_t key, dice;     /* with a key of 0 the order is sequential */
    unsigned write_percent, depth, slots, bank_count;
    bool verifies;
    uint32_t *rewrites; /* of each block of the file; null if there are none */
    void *kernel;
    unsigned grid, block;
    struct tl_turn turn;
    uint64_t cursor, limit;
    struct tl_bank banks[2];
};

/* With a length of 0, each block is moved once. `damage` is `turn.damage`, as the CPU sees it. */
void tl_run(struct tl_loop *loop, uint64_t length_ns, const struct tl_damage *damage, int *stop);

/* records.c */

struct tl_lease {
    uint64_t record, expires;
};

struct tl_records {
    struct tl_transfer *reads;
    uint64_t count, size, step, batch;
    /* Only for staged reads. The leases' clock runs only during a pass. */
    char *device;
    struct tl_lease *leases;
    uint64_t slots, lease_ns, clock, hits;
};

void tl_read_records(struct tl_lane *lane, struct tl_records *records, int *stop);
