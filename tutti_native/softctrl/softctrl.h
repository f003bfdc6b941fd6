/*
 * A software NVMe controller, and the ring watcher of the fence test.
 *
 * cffi reads this file as it is, so it has no includes and no guard. Calls return zero or a
 * positive value on success, and a negative errno on failure.
 */

#define SC_MAP_PAGE 65536       /* bytes that are contiguous on the controller's bus */
#define SC_DOORBELL_STRIDE 128  /* apart enough that no two doorbells share a cache line pair */
#define SC_MAX_QUEUES 128

/* The accelerator runtime's own functions, through which device memory is reached. */
struct sc_copier {
    int (*set_device)(int device);
    int (*copy)(void *to, const void *from, size_t size, int kind, void *stream);
    int (*wait)(void *stream);
    int device;
    int to_device;
    int to_host;
    void **streams; /* one for each thread */
};

struct sc_config {
    void *media;
    uint64_t blocks;
    uint32_t block_size;
    uint32_t max_transfer;
    uint32_t depth;
    uint32_t threads;
    uint32_t spin_us; /* how long an idle thread polls before it starts to sleep */
    uint16_t tag;     /* goes into bus addresses, so that another controller's are refused */
    void *doorbells;  /* SQ doorbell of queue q at 2q strides, CQ doorbell one stride later */
    struct sc_copier copier;
};

/* `*_at` count commands from 1, starting when the faults are set. Zero means never. */
struct sc_faults {
    uint64_t seed;
    uint32_t reorder;
    uint32_t delay_us;
    uint64_t fail_at;
    uint16_t fail_status;
    uint64_t drop_at;
    uint64_t stray_at;
    uint64_t misplace_at;
};

struct sc_counters {
    uint64_t commands;
    uint64_t bytes_read;
    uint64_t bytes_written;
    uint64_t prp_lists;
    uint64_t sgls;
    uint64_t reordered;
    uint64_t wraps;
    uint64_t violations;
};

enum sc_rule {
    SC_RULE_NONE,
    SC_RULE_SQ_DOORBELL,
    SC_RULE_CQ_DOORBELL,
    SC_RULE_STALE,
    SC_RULE_OPCODE,
    SC_RULE_RESERVED,
    SC_RULE_NAMESPACE,
    SC_RULE_ID_IN_USE,
    SC_RULE_LBA_RANGE,
    SC_RULE_TOO_LARGE,
    SC_RULE_PRP_OFFSET,
    SC_RULE_SGL_TYPE,
    SC_RULE_SGL_LENGTH,
    SC_RULE_UNMAPPED,
    SC_RULE_COPY
};

/* A command that broke `rule`, or with SC_RULE_NONE one whose completion was dropped. */
struct sc_incident {
    enum sc_rule rule;
    uint16_t qid;
    uint16_t command_id;
    uint64_t value;
};

struct sc_report {
    struct sc_counters counters;
    struct sc_incident first_violation;
    struct sc_incident dropped;
};

struct sc_controller;

int sc_start(const struct sc_config *config, struct sc_controller **started);
void sc_stop(struct sc_controller *controller);
/* Page n of the range gets the bus address `*bus + 2 * n * SC_MAP_PAGE`. */
int sc_map(struct sc_controller *controller, void *start, uint64_t size, int on_device,
           uint64_t *bus);
int sc_unmap(struct sc_controller *controller, uint64_t bus);
/* Returns the queue id. */
int sc_create_queue(struct sc_controller *controller, void *sq, void *cq);
int sc_delete_queue(struct sc_controller *controller, uint32_t qid);
void sc_set_faults(struct sc_controller *controller, const struct sc_faults *faults);
void sc_get_report(struct sc_controller *controller, struct sc_report *report);

/* Ring r has its doorbell at 2r strides, and the count that was checked one stride later. */
struct sc_watch_config {
    void *entries;
    void *doorbells;
    uint32_t rings;
    uint32_t depth;
    uint32_t threads;
    uint32_t spin_us;
};

struct sc_watch_report {
    uint64_t commands;
    uint64_t stale;
};

struct sc_watch;

int sc_watch_start(const struct sc_watch_config *config, struct sc_watch **started);
/* Checks what has been announced so far, then stops. */
void sc_watch_stop(struct sc_watch *watch, struct sc_watch_report *report);
