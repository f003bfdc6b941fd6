/* Stands where the controller would, behind one queue pair of the engine: it hands each new
 * command to the kernel, and posts each result as a completion. So the workloads, their seeds and
 * their checks are the same as on user queues.
 *
 * Data regions are identity-mapped, so a command's first PRP is the address of all its data. */
#include <errno.h>
#include <liburing.h>
#include <linux/aio_abi.h>
#include <linux/nvme_ioctl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Ubuntu 22.04's headers are too old for pass-through. */
#if defined(IORING_URING_CMD_FIXED) && defined(NVME_URING_CMD_IO)
#define PASSTHROUGH_RING (IORING_SETUP_SQE128 | IORING_SETUP_CQE32)
#endif
#ifdef IORING_SETUP_TASKRUN_FLAG
#define QUIET_RING (IORING_SETUP_COOP_TASKRUN | IORING_SETUP_TASKRUN_FLAG)
#else
#define QUIET_RING 0
#endif

#define KERNEL_ERROR 0x600 /* plus an errno; see nvme/status.py */
#define AIO_BATCH 64

struct tq_relay {
    struct tq_queue *queue;
    unsigned engine;
    int fd;
    uint32_t block_size, sq_head, cq_tail, phase;
    uintptr_t pinned;
    uint32_t stride, buffers; /* registered ones, end to end from `pinned` */
    struct io_uring ring;
    aio_context_t context;
};

static inline uint32_t following(const struct tq_relay *relay, uint32_t index)
{
    return index + 1 == relay->queue->depth ? 0 : index + 1;
}

static inline const struct tq_command *command_at(const struct tq_relay *relay, uint32_t index)
{
    return (const struct tq_command *)relay->queue->sq + index;
}

static inline uint32_t length_of(const struct tq_relay *relay, const struct tq_command *command)
{
    return (command->nlb + 1u) * relay->block_size;
}

/* What comes back with a result: the command's id, and the length that it must have moved. */
static inline uint64_t tag_of(const struct tq_relay *relay, const struct tq_command *command)
{
    return (uint64_t)length_of(relay, command) << 16 | command->cid;
}

/* Pass-through gives an NVMe status, and the block layer a length. Either may give an errno. */
static inline void post(struct tq_relay *relay, uint64_t tag, int64_t result)
{
    uint16_t status;
    if (result < 0)
        status = KERNEL_ERROR | (-result & 0xff);
    else if (relay->engine & TQ_PASSTHROUGH)
        status = result;
    else
        status = (uint64_t)result == tag >> 16 ? 0 : KERNEL_ERROR | EIO;
    ((struct tq_cqe *)relay->queue->cq)[relay->cq_tail] = (struct tq_cqe){
        .sq_head = relay->sq_head,
        .cid = tag & 0xffff,
        .status = status << 1 | relay->phase,
    };
    relay->cq_tail = following(relay, relay->cq_tail);
    relay->phase ^= !relay->cq_tail;
}

static inline void prepare(struct tq_relay *relay, struct io_uring_sqe *sqe,
                           const struct tq_command *command)
{
    uint32_t length = length_of(relay, command);
    bool write = command->opcode == TQ_WRITE;
    uint64_t buffer = (command->prp1 - relay->pinned) / relay->stride;
    uint64_t offset = (command->prp1 - relay->pinned) % relay->stride;
    bool pinned = buffer < relay->buffers && offset + length <= relay->stride;
    *sqe = (struct io_uring_sqe){.flags = IOSQE_FIXED_FILE, .user_data = tag_of(relay, command)};
#ifdef PASSTHROUGH_RING
    if (relay->engine & TQ_PASSTHROUGH) {
        struct nvme_uring_cmd nvme = {
            .opcode = command->opcode,
            .nsid = command->nsid,
            .addr = command->prp1,
            .data_len = length,
            .cdw10 = command->slba,
            .cdw11 = command->slba >> 32,
            .cdw12 = command->nlb,
        };
        sqe->opcode = IORING_OP_URING_CMD;
        sqe->cmd_op = NVME_URING_CMD_IO;
        /* Many kernels pass a registered buffer through only as a whole. */
        if (pinned && length == relay->stride) {
            sqe->uring_cmd_flags = IORING_URING_CMD_FIXED;
            sqe->buf_index = buffer;
        }
        memcpy((char *)sqe + offsetof(struct io_uring_sqe, cmd), &nvme, sizeof(nvme));
        return;
    }
#endif
    if (pinned) {
        sqe->opcode = write ? IORING_OP_WRITE_FIXED : IORING_OP_READ_FIXED;
        sqe->buf_index = buffer;
    } else {
        sqe->opcode = write ? IORING_OP_WRITE : IORING_OP_READ;
    }
    sqe->addr = command->prp1;
    sqe->len = length;
    sqe->off = command->slba * relay->block_size;
}

/* One system call at most. What the kernel cannot take now stays in its ring for the next. */
static void serve_uring(void *state)
{
    struct tq_relay *relay = state;
    struct io_uring_sqe *sqe;
    struct io_uring_cqe *cqe;
    unsigned head, seen = 0;
    while (relay->sq_head != relay->queue->sq_tail && (sqe = io_uring_get_sqe(&relay->ring))) {
        prepare(relay, sqe, command_at(relay, relay->sq_head));
        relay->sq_head = following(relay, relay->sq_head);
    }
    io_uring_submit(&relay->ring);
    io_uring_for_each_cqe(&relay->ring, head, cqe) {
        post(relay, cqe->user_data, cqe->res);
        seen++;
    }
    io_uring_cq_advance(&relay->ring, seen);
}

/* Returns whether the kernel has room for more. */
static bool submit_aio(struct tq_relay *relay)
{
    struct iocb blocks[AIO_BATCH], *list[AIO_BATCH];
    long count = 0;
    for (uint32_t at = relay->sq_head; at != relay->queue->sq_tail && count < AIO_BATCH; count++) {
        const struct tq_command *command = command_at(relay, at);
        list[count] = &blocks[count];
        blocks[count] = (struct iocb){
            .aio_data = tag_of(relay, command),
            .aio_lio_opcode = command->opcode == TQ_WRITE ? IOCB_CMD_PWRITE : IOCB_CMD_PREAD,
            .aio_fildes = relay->fd,
            .aio_buf = command->prp1,
            .aio_nbytes = length_of(relay, command),
            .aio_offset = command->slba * relay->block_size,
        };
        at = following(relay, at);
    }
    long taken = syscall(SYS_io_submit, relay->context, count, list);
    if (taken < 0 && errno != EAGAIN) {
        post(relay, blocks[0].aio_data, -errno);
        taken = 1;
    }
    if (taken > 0)
        relay->sq_head = (relay->sq_head + taken) % relay->queue->depth;
    return taken > 0;
}

static void serve_aio(void *state)
{
    struct tq_relay *relay = state;
    struct io_event events[AIO_BATCH];
    while (relay->sq_head != relay->queue->sq_tail && submit_aio(relay))
        continue;
    long count = syscall(SYS_io_getevents, relay->context, 0L, (long)AIO_BATCH, events, NULL);
    for (long i = 0; i < count; i++)
        post(relay, events[i].data, events[i].res);
}

/* Returns 0 or a negative errno. */
static int open_uring(struct tq_relay *relay)
{
    unsigned flags = relay->engine & TQ_POLLED ? IORING_SETUP_IOPOLL : 0;
    if (relay->engine & TQ_PASSTHROUGH) {
#ifdef PASSTHROUGH_RING
        flags |= PASSTHROUGH_RING;
#else
        return -EOPNOTSUPP;
#endif
    }
    /* The loop looks for completions by itself, so the kernel need not interrupt it for them. */
    int error = io_uring_queue_init(relay->queue->depth, &relay->ring, flags | QUIET_RING);
    if (error == -EINVAL) /* before Linux 5.19 */
        error = io_uring_queue_init(relay->queue->depth, &relay->ring, flags);
    if (!error && (error = io_uring_register_files(&relay->ring, &relay->fd, 1)))
        io_uring_queue_exit(&relay->ring);
    return error;
}

struct tq_relay *tq_relay_open(uintptr_t queue, int fd, unsigned engine, uint32_t block_size)
{
    struct tq_relay *relay = malloc(sizeof(*relay));
    if (!relay)
        return NULL;
    *relay = (struct tq_relay){
        .queue = (struct tq_queue *)queue,
        .engine = engine,
        .fd = fd,
        .block_size = block_size,
        .phase = 1,
        .stride = 1,
    };
    int error = 0;
    if (engine & TQ_URING)
        error = -open_uring(relay);
    else if (syscall(SYS_io_setup, relay->queue->depth, &relay->context))
        error = errno;
    if (error) {
        free(relay);
        errno = error;
        return NULL;
    }
    relay->queue->relay = engine & TQ_URING ? serve_uring : serve_aio;
    relay->queue->relay_state = relay;
    /* Direct I/O takes a buffer that starts on a block's boundary, on every kernel. */
    relay->queue->offset_mask = block_size - 1;
    return relay;
}

bool tq_relay_pin(struct tq_relay *relay, uintptr_t address, uint32_t stride, uint32_t count)
{
    if (relay->buffers)
        io_uring_unregister_buffers(&relay->ring);
    relay->buffers = 0;
    struct iovec *list = relay->engine & TQ_URING && count ? calloc(count, sizeof(*list)) : NULL;
    for (uint32_t i = 0; list && i < count; i++)
        list[i] = (struct iovec){(void *)(address + (uintptr_t)i * stride), stride};
    if (list && !io_uring_register_buffers(&relay->ring, list, count)) {
        relay->pinned = address;
        relay->stride = stride;
        relay->buffers = count;
    }
    free(list);
    return relay->buffers;
}

void tq_relay_close(struct tq_relay *relay)
{
    relay->queue->relay = NULL;
    /* A closed ring lets go of its file only later, and the guard would find the disk open. This
     * waits for commands in flight, so it is left out if there are any. */
    if (relay->engine & TQ_URING && !relay->queue->in_flight)
        io_uring_unregister_files(&relay->ring);
    if (relay->engine & TQ_URING)
        io_uring_queue_exit(&relay->ring);
    else
        syscall(SYS_io_destroy, relay->context);
    free(relay);
}
