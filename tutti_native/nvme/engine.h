/* What Python sees of the engine. cffi parses this file, so it has no preprocessor lines.
 * Python allocates everything; no function here allocates or keeps global state, other than the
 * choice of vector width. */

enum tq_outcome {
    TQ_DONE,
    TQ_AGAIN,      /* unfinished: Python may now handle signals, and then calls again */
    TQ_TIMEOUT,
    TQ_FAILED,     /* a completion with a status */
    TQ_UNEXPECTED, /* a completion that matches no command */
    TQ_MISMATCH,
    TQ_NO_ROOM     /* the data or its pointer list does not fit its region */
};

enum tq_opcode { TQ_FLUSH, TQ_WRITE, TQ_READ };

struct tq_command {
    uint8_t opcode, flags;
    uint16_t cid;
    uint32_t nsid;
    uint64_t reserved, metadata;
    uint64_t prp1, prp2; /* or one SGL descriptor */
    uint64_t slba;
    uint16_t nlb, control;
    uint32_t cdw13, cdw14, cdw15;
};

struct tq_cqe {
    uint32_t dw0, dw1;
    uint16_t sq_head, sqid, cid;
    uint16_t status; /* bit 0 is the phase */
};

uint64_t tq_now(void);

/* pattern.c. Lengths are multiples of 512; `offset` is the byte's place on the disk. */

enum tq_damage { TQ_CORRUPT, TQ_STALE, TQ_MISPLACED, TQ_UNWRITTEN, TQ_UNTOUCHED, TQ_FOREIGN };

struct tq_mismatch {
    enum tq_damage damage;
    uint64_t offset, write; /* of the first wrong byte */
    uint64_t wrong_bytes;
    uint64_t found_offset, found_write; /* what stale or misplaced data says of itself */
    uint8_t expected, found;
};

void tq_fill(void *data, size_t length, uint64_t offset, uint64_t write);
void tq_poison(void *data, size_t length);
bool tq_check(const void *data, size_t length, uint64_t offset, uint64_t write,
              struct tq_mismatch *mismatch);
/* Use vectors of at most this many bytes, and return the width chosen. */
unsigned tq_limit_vectors(unsigned bytes);

/* pointers.c */

struct tq_region {
    uintptr_t address;
    uint64_t size;
    uint32_t page_size; /* a multiple of 4096 */
    const uint64_t *bus; /* one per page */
};

struct tq_transfer {
    uint8_t opcode;
    bool sgl;
    uint32_t nsid, block_size, blocks;
    uint64_t lba;
    const struct tq_region *data, *lists;
    uint64_t data_offset, list_offset;
};

/* Cut a transfer into commands of `most` blocks, whose lists lie `list_stride` bytes apart. */
enum tq_outcome tq_build(struct tq_command *commands, const struct tq_transfer *transfer,
                         uint32_t most, uint64_t list_stride);

/* queue.c */

struct tq_queue {
    uintptr_t sq, cq, sq_doorbell, cq_doorbell;
    uint32_t depth, qid; /* a qid of 0 is not checked */
    uint32_t sq_tail, cq_head, phase;
    uint32_t in_flight, unrung, unacknowledged;
    /* Command ids go round in order, so that a repeated completion rarely finds its id in use. */
    uint16_t *free_cids;
    uint32_t take_at, return_at;
    int32_t *tags; /* by command id: the caller's number for the command, or -1 */
    struct tq_cqe last;
    /* Set where no controller watches the rings. It takes new commands and posts completions,
     * and never waits. See stock/relay.c. */
    void (*relay)(void *state);
    void *relay_state;
    uint32_t offset_mask; /* the bits that must be clear in a buffer's offset */
};

struct tq_completion {
    struct tq_cqe cqe;
    int32_t tag;
};

struct tq_batch {
    struct tq_command *commands; /* each receives its command id */
    struct tq_completion *completions; /* in order of arrival */
    uint32_t count, wanted, window;
    uint32_t submitted, completed;
    uint64_t timeout_ns, progress_at;
};

void tq_queue_init(struct tq_queue *queue);
enum tq_outcome tq_execute(struct tq_queue *queue, struct tq_batch *batch);

/* histogram.c */

struct tq_histogram {
    uint64_t count;
    uint64_t buckets[3776];
};

void tq_histogram_add(struct tq_histogram *histogram, const uint64_t *values, size_t count,
                      uint64_t times);
void tq_histogram_merge(struct tq_histogram *into, const struct tq_histogram *from);
uint64_t tq_histogram_rank(const struct tq_histogram *histogram, uint64_t rank);

/* stream.c */

struct tq_slot {
    struct tq_command command;
    uint64_t data_offset, number, started_at;
};

struct tq_stream {
    struct tq_queue *queue;
    struct tq_transfer shape; /* `lba` starts the span; `blocks` is the most for one command */
    uint64_t span_blocks, data_stride, list_stride;
    uint32_t depth;
    bool random, verify;
    bool audit; /* a mixed stream now only reads, in order from `cursor` */
    uint64_t write, rng;
    /* Set for a mix of reads and writes: each block's last write, and whether it is in flight. */
    uint64_t *writes;
    uint8_t *busy;
    struct tq_transfer next; /* drawn, and waiting for its blocks if `next.blocks` */
    struct tq_slot *slots;
    uint32_t *idle; /* slot numbers; the first `idle_count` are free */
    uint32_t idle_count;
    uint64_t cursor, issued, limit, progress_at;
    /* Results. */
    uint64_t commands, bytes, finished_at;
    struct tq_histogram *latency;
    enum tq_outcome outcome;
    struct tq_slot failed;
    struct tq_mismatch mismatch;
};

struct tq_schedule {
    uint64_t count_from, until; /* on the tq_now clock */
    uint64_t timeout_ns, nap_ns;
    int stop; /* set by Python, or by the first stream that fails */
};

enum tq_outcome tq_stream_init(struct tq_stream *stream);
void tq_run(struct tq_stream **streams, size_t count, struct tq_schedule *schedule);
