// SPDX-License-Identifier: GPL-2.0
/* The rings of the queues that the kernel drives itself. */
#include <linux/dma-mapping.h>
#include <linux/pci.h>
#include <linux/slab.h>

#include "ctrl.h"

/* Each ring is one page, and so is aligned as the controller requires. */
static_assert(SNVME_KERNEL_DEPTH * SNVME_SQE_SIZE <= SNVME_PAGE_SIZE);
static_assert(SNVME_ADMIN_DEPTH * SNVME_SQE_SIZE <= SNVME_PAGE_SIZE);
#define RINGS_SIZE (2 * SNVME_PAGE_SIZE)

struct snvme_queue *snvme_queue_alloc(struct snvme_ctrl *ctrl, u16 qid, u16 depth,
				      irqreturn_t (*interrupt)(int, void *))
{
	struct snvme_queue *queue = kzalloc(sizeof(*queue), GFP_KERNEL);

	if (!queue)
		return NULL;
	queue->ctrl = ctrl;
	queue->qid = qid;
	queue->depth = depth;
	queue->vector = qid < ctrl->vectors ? qid : 0;
	spin_lock_init(&queue->lock);
	queue->sq = dma_alloc_coherent(ctrl->dma_dev, RINGS_SIZE, &queue->sq_bus, GFP_KERNEL);
	if (!queue->sq)
		goto free;
	queue->cq = (void *)queue->sq + SNVME_PAGE_SIZE;
	queue->cq_bus = queue->sq_bus + SNVME_PAGE_SIZE;
	if (!pci_request_irq(ctrl->function->pdev, queue->vector, interrupt, NULL, queue,
			     "snvme%dq%u", ctrl->instance, qid))
		return queue;

	dma_free_coherent(ctrl->dma_dev, RINGS_SIZE, queue->sq, queue->sq_bus);
free:
	kfree(queue);
	return NULL;
}

void snvme_queue_free(struct snvme_queue *queue)
{
	pci_free_irq(queue->ctrl->function->pdev, queue->vector, queue);
	dma_free_coherent(queue->ctrl->dma_dev, RINGS_SIZE, queue->sq, queue->sq_bus);
	kfree(queue);
}

void snvme_queue_start(struct snvme_queue *queue)
{
	spin_lock_irq(&queue->lock);
	memset(queue->cq, 0, SNVME_PAGE_SIZE);
	queue->sq_tail = queue->cq_head = 0;
	queue->phase = 1;
	queue->running = true;
	spin_unlock_irq(&queue->lock);
}

void snvme_queue_stop(struct snvme_queue *queue)
{
	spin_lock_irq(&queue->lock);
	queue->running = false;
	spin_unlock_irq(&queue->lock);
}

/* There are fewer command ids than slots, so the ring is never full. */
void snvme_queue_push(struct snvme_queue *queue, const struct nvme_command *cmd)
{
	queue->sq[queue->sq_tail] = *cmd;
	if (++queue->sq_tail == queue->depth)
		queue->sq_tail = 0;
	/* writel() orders the command before the doorbell. */
	writel(queue->sq_tail, queue->ctrl->bar + snvme_doorbell(queue->ctrl, queue->qid, false));
}

bool snvme_queue_pop(struct snvme_queue *queue, struct nvme_completion *cqe)
{
	struct nvme_completion *slot = &queue->cq[queue->cq_head];

	if (!queue->running || (le16_to_cpu(READ_ONCE(slot->status)) & 1) != queue->phase)
		return false;
	dma_rmb(); /* the rest of the entry, and the data, are valid only after the phase bit */
	*cqe = *slot;
	if (++queue->cq_head == queue->depth) {
		queue->cq_head = 0;
		queue->phase ^= 1;
	}
	return true;
}

void snvme_queue_acknowledge(struct snvme_queue *queue)
{
	if (queue->running)
		writel(queue->cq_head,
		       queue->ctrl->bar + snvme_doorbell(queue->ctrl, queue->qid, true));
}
