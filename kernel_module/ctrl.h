/* SPDX-License-Identifier: GPL-2.0 */
/* A bound controller. Unless a comment says otherwise, callers hold function->lock. */
#ifndef SNVME_CTRL_H
#define SNVME_CTRL_H

#include <linux/completion.h>
#include <linux/device.h>
#include <linux/irqreturn.h>
#include <linux/nvme.h>
#include <linux/sizes.h>
#include <linux/workqueue.h>

#include "snvme.h"

#define SNVME_PAGE_SIZE 4096
#define SNVME_ADMIN_DEPTH 32
/* The kernel's queues only have to carry a filesystem; small ones keep a bind cheap. */
#define SNVME_KERNEL_DEPTH 64
/* Small enough that one PRP list describes any transfer. */
#define SNVME_MAX_TRANSFER SZ_1M
#define SNVME_MAX_SEGMENTS 64

enum snvme_state { SNVME_NEW, SNVME_LIVE, SNVME_RESETTING, SNVME_DEAD };

/* The admin queue, or one of the kernel's I/O queues. */
struct snvme_queue {
	struct snvme_ctrl *ctrl;
	u16 qid, depth, vector;
	struct nvme_command *sq;
	struct nvme_completion *cq;
	dma_addr_t sq_bus, cq_bus;

	spinlock_t lock;
	bool running;
	u16 sq_tail, cq_head, phase;
	struct request *in_flight[SNVME_KERNEL_DEPTH]; /* by command id */
};

/* Queue ids 1 to @kernel are the kernel's, and the rest up to @ceiling are for users. */
struct snvme_budget {
	unsigned int wanted, kernel, ceiling;
};

struct snvme_ctrl {
	struct device dev; /* /dev/snvme<instance>; its reference count is the controller's */
	int instance;
	struct snvme_function *function;
	struct device *dma_dev;
	enum snvme_state state;
	bool enabled; /* the admin queue takes commands */
	bool reset_wanted;
	struct work_struct reset_work;

	void __iomem *bar;
	u64 cap;
	unsigned int depth, vectors;
	struct nvme_id_ctrl *id;
	u32 max_transfer;

	struct snvme_budget budget;
	unsigned long *user_qids; /* bit set: in use */

	struct snvme_queue *admin;
	u16 admin_id;
	struct nvme_completion admin_result;
	struct completion admin_done;

	struct snvme_queue **queues; /* qid 1 first */
	unsigned int nr_queues;
	struct dma_pool *prp_lists;
	struct blk_mq_tag_set *tags;
	struct list_head namespaces; /* changed only by probe and remove */
};

struct snvme_namespace {
	struct list_head link;
	struct snvme_ctrl *ctrl;
	struct gendisk *disk;
	u32 nsid;
	unsigned int block_shift;
};

static inline u32 snvme_doorbell(const struct snvme_ctrl *ctrl, unsigned int qid, bool cq)
{
	return NVME_REG_DBS + ((2 * qid + cq) << (2 + NVME_CAP_STRIDE(ctrl->cap)));
}

/* ctrl.c: the first four take the lock themselves */
extern struct workqueue_struct *snvme_reset_queue;
int snvme_ctrl_create(struct snvme_function *function, u32 kernel_cap);
void snvme_ctrl_destroy(struct snvme_function *function);
void snvme_ctrl_power_down(struct snvme_function *function);
int snvme_ctrl_reset(struct snvme_ctrl *ctrl);
void snvme_ctrl_halt(struct snvme_ctrl *ctrl);
struct snvme_ctrl *snvme_ctrl_live(struct snvme_function *function);

/* ctrl_node.c: no lock */
int snvme_ctrl_class_init(void);
void snvme_ctrl_class_exit(void);
struct snvme_ctrl *snvme_ctrl_alloc(struct snvme_function *function);

/* regs.c */
bool snvme_regs_ready(struct snvme_ctrl *ctrl);
int snvme_regs_enable(struct snvme_ctrl *ctrl);
int snvme_regs_disable(struct snvme_ctrl *ctrl);
int snvme_regs_shutdown(struct snvme_ctrl *ctrl);

/* admin.c */
irqreturn_t snvme_admin_interrupt(int irq, void *queue);
int snvme_admin(struct snvme_ctrl *ctrl, struct nvme_command *cmd, u64 *result);
void *snvme_identify(struct snvme_ctrl *ctrl, u8 cns, u32 nsid);
int snvme_request_queues(struct snvme_ctrl *ctrl, unsigned int count);
int snvme_create_pair(struct snvme_ctrl *ctrl, u16 qid, u16 depth, u64 sq, u64 cq, int vector);
int snvme_delete_pair(struct snvme_ctrl *ctrl, u16 qid);

/* budget.c */
unsigned int snvme_queues_wanted(void);
int snvme_budget_negotiate(struct snvme_ctrl *ctrl, u32 kernel_cap);
int snvme_qids_available(struct snvme_ctrl *ctrl, unsigned int count);
u16 snvme_qid_take(struct snvme_ctrl *ctrl);
void snvme_qid_return(struct snvme_ctrl *ctrl, u16 qid);

/* queue.c: push, pop and acknowledge need only the queue's lock */
struct snvme_queue *snvme_queue_alloc(struct snvme_ctrl *ctrl, u16 qid, u16 depth,
				      irqreturn_t (*interrupt)(int, void *));
void snvme_queue_free(struct snvme_queue *queue);
void snvme_queue_start(struct snvme_queue *queue);
void snvme_queue_stop(struct snvme_queue *queue);
void snvme_queue_push(struct snvme_queue *queue, const struct nvme_command *cmd);
bool snvme_queue_pop(struct snvme_queue *queue, struct nvme_completion *cqe);
void snvme_queue_acknowledge(struct snvme_queue *queue);

/* io.c: no lock */
irqreturn_t snvme_io_interrupt(int irq, void *queue);
int snvme_io_init(struct snvme_ctrl *ctrl);
void snvme_io_exit(struct snvme_ctrl *ctrl);
void snvme_io_cancel(struct snvme_queue *queue);

/* disk.c: the lock must not be held, since disk I/O may need a reset */
int snvme_disks_add(struct snvme_ctrl *ctrl);
void snvme_disks_remove(struct snvme_ctrl *ctrl);

#endif
