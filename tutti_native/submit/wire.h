/*
 * What the host and the submission kernels share. Addresses are device addresses.
 *
 * cffi reads this file as it is, so it has no includes and no guard.
 */

#define IO_MAX_DRIVES 4
#define IO_MAX_THREADS 256    /* in a block */
#define IO_MAX_IN_FLIGHT 1024 /* on a queue */
#define IO_MAP_PAGE 65536     /* bytes that are contiguous on the bus */

/* Latencies in clock ticks: 2^IO_LATENCY_BITS bins for each power of two. */
#define IO_LATENCY_BITS 6
#define IO_LATENCY_BINS 3776

enum io_opcode { IO_FLUSH, IO_WRITE, IO_READ };

/* A request's result is its NVMe status, or one of these. */
enum io_result { IO_REFUSED = 0x10000, IO_UNANSWERED, IO_NOT_SENT };

enum io_fault { IO_SOUND, IO_TIMED_OUT, IO_STRAY };

enum io_fence { IO_NO_FENCE, IO_DEVICE_FENCE, IO_SYSTEM_FENCE, IO_DOORBELL_FIRST };

/* One command's worth of I/O: within one stripe unit, and no more than a drive takes at once. */
struct io_request {
    uint64_t offset; /* in the striped volume */
    uint64_t buffer_offset;
    uint32_t size;
    uint8_t opcode;
    uint8_t rotation;
    uint8_t use_sgl;
    uint8_t unused;
};

/* Names a command in a report. `detail` is a result, or a stray completion's queue id. */
struct io_incident {
    struct io_request request;
    uint32_t index;
    uint32_t command_id;
    uint32_t detail;
    uint32_t in_flight;
};

/* What a queue keeps from launch to launch, so that launches follow each other without the host. */
struct io_progress {
    uint32_t sq_tail;
    uint32_t cq_head;
    uint32_t cq_laps;
    uint32_t fault;
    uint64_t completed;
    uint64_t failed;
    struct io_incident first_failure;
    struct io_incident at_fault;
};

struct io_queue {
    uint64_t sq;
    uint64_t cq;
    uint64_t sq_doorbell;
    uint64_t cq_doorbell;
    uint64_t lists;      /* `list_size` bytes for each command id: its PRP list or SGL segment */
    uint64_t list_pages; /* their bus addresses, one for each IO_MAP_PAGE */
    uint64_t first_lba;  /* the range of the drive that requests may touch */
    uint64_t capacity;   /* in bytes */
    uint32_t list_size;
    uint32_t max_transfer;
    uint32_t block_size;
    uint32_t depth;
    uint32_t qid;
    uint32_t unused;
};

struct io_launch {
    uint64_t queues;   /* io_queue[][drives], one for each block */
    uint64_t progress; /* io_progress, likewise */
    uint64_t requests;
    uint64_t results;      /* a uint32_t for each request */
    uint64_t latencies;    /* uint64_t[IO_LATENCY_BINS], or zero */
    uint64_t buffer_pages; /* bus addresses: [drives][pages of the buffer] */
    uint64_t buffer_size;
    uint64_t shift; /* added to every request's offset */
    uint64_t stripe_unit;
    uint64_t timeout_ticks;
    uint32_t count;
    uint32_t passes; /* over the requests */
    uint32_t drives;
    uint32_t queues_per_drive;
    uint32_t in_flight; /* the most on one queue */
    uint32_t unused;
};

#define IO_DESK_REQUESTS 128
#define IO_REQUEST_WORDS 6

/*
 * The page through which the host gives the resident kernel its work.
 *
 * The upper half of each word of `posted` and `replies` is the message's number. So a word vouches
 * for itself, and a lone request costs one read across the bus.
 */
struct io_desk {
    uint64_t mailbox[16];          /* a struct Mailbox */
    uint64_t posted[8];            /* the first request's words, then how many requests there are */
    uint64_t replies[8];           /* by block. The lower half is 1 if anything failed */
    struct io_request others[127]; /* the rest of IO_DESK_REQUESTS */
    uint32_t number;               /* of the newest message, for the host alone */
};

/* The pattern kernels' view of a batch. */
struct io_contents {
    uint64_t requests;
    uint64_t buffer;
    uint64_t shift;
    uint64_t write; /* the pattern's write number */
    uint64_t count;
};

/* Requests of one size, for a performance run. */
struct io_plan {
    uint64_t requests;
    uint64_t count;
    uint64_t places; /* how many of that size the volume's range holds */
    uint64_t slots;  /* and the buffer */
    uint64_t seed;   /* of the random order; zero for sequential */
    uint32_t size;
    uint32_t opcode;
};

/* How many words are wrong, and one of them. */
struct io_mismatch {
    uint64_t checked_bytes;
    uint64_t wrong_words;
    uint64_t offset;
    uint64_t write;
    uint64_t found;
};

/* The fence test's rings. sc_watch_config describes the same memory to the CPU. */
struct io_publish {
    uint64_t entries;
    uint64_t doorbells;
    uint64_t timeout_ticks;
    uint64_t gave_up; /* a uint32_t: one more than a ring whose watcher stopped reading */
    uint32_t doorbell_stride;
    uint32_t depth;
    uint32_t commands; /* on each ring */
    uint32_t fence;
    uint32_t scattered; /* each thread writes its own command, and no store fills a line */
    uint32_t unused;
};
