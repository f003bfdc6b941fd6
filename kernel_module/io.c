// SPDX-License-Identifier: GPL-2.0
/* Block requests on the kernel's queues: submission, completion and timeouts. */
#include <linux/dma-mapping.h>
#include <linux/dmapool.h>
#include <linux/slab.h>

#include "compat/block.h"
#include "ctrl.h"

#define PRP_LIST_SIZE (SNVME_MAX_TRANSFER / SNVME_PAGE_SIZE * sizeof(__le64))
/* How often a request is sent again after resets that other commands caused. */
#define MAX_RESENDS 3

struct snvme_io {
	struct snvme_queue *queue;
	blk_status_t status;
	bool resend;
	u8 resends;
	int segments;
	__le64 *prp_list;
	dma_addr_t prp_list_bus;
	struct scatterlist sg[SNVME_MAX_SEGMENTS];
};

static void unmap_data(struct request *rq)
{
	struct snvme_io *io = blk_mq_rq_to_pdu(rq);
	struct snvme_ctrl *ctrl = io->queue->ctrl;

	if (io->prp_list)
		dma_pool_free(ctrl->prp_lists, io->prp_list, io->prp_list_bus);
	if (io->segments)
		dma_unmap_sg(ctrl->dma_dev, io->sg, io->segments, rq_dma_dir(rq));
}

/* The disk's virtual boundary ensures that only the first page can start at an offset. */
static void list_later_pages(struct snvme_io *io, int mapped, __le64 *list)
{
	struct scatterlist *sg;
	int i;

	for_each_sg(io->sg, sg, mapped, i) {
		u64 page = sg_dma_address(sg), end = page + sg_dma_len(sg);

		if (!i)
			page = round_down(page, SNVME_PAGE_SIZE) + SNVME_PAGE_SIZE;
		for (; page < end; page += SNVME_PAGE_SIZE)
			*list++ = cpu_to_le64(page);
	}
}

static blk_status_t map_data(struct request *rq, union nvme_data_ptr *dptr)
{
	struct snvme_io *io = blk_mq_rq_to_pdu(rq);
	struct snvme_ctrl *ctrl = io->queue->ctrl;
	int segments, mapped;
	u64 first;

	sg_init_table(io->sg, blk_rq_nr_phys_segments(rq));
	segments = compat_rq_map_sg(rq, io->sg);
	mapped =
		dma_map_sg_attrs(ctrl->dma_dev, io->sg, segments, rq_dma_dir(rq), DMA_ATTR_NO_WARN);
	if (!mapped)
		return BLK_STS_RESOURCE;
	io->segments = segments;

	first = sg_dma_address(io->sg);
	dptr->prp1 = cpu_to_le64(first);
	if (first % SNVME_PAGE_SIZE + blk_rq_bytes(rq) <= 2 * SNVME_PAGE_SIZE) {
		list_later_pages(io, mapped, &dptr->prp2);
		return BLK_STS_OK;
	}
	io->prp_list =
		dma_pool_alloc(ctrl->prp_lists, GFP_ATOMIC | __GFP_NOWARN, &io->prp_list_bus);
	if (!io->prp_list)
		return BLK_STS_RESOURCE;
	list_later_pages(io, mapped, io->prp_list);
	dptr->prp2 = cpu_to_le64(io->prp_list_bus);
	return BLK_STS_OK;
}

static blk_status_t build_command(struct request *rq, struct nvme_command *cmd)
{
	struct snvme_namespace *ns = rq->q->queuedata;
	unsigned int sector_shift = ns->block_shift - SECTOR_SHIFT;

	cmd->common.command_id = rq->tag;
	cmd->common.nsid = cpu_to_le32(ns->nsid);
	if (req_op(rq) == REQ_OP_FLUSH) {
		cmd->common.opcode = nvme_cmd_flush;
		return BLK_STS_OK;
	}
	if (req_op(rq) != REQ_OP_READ && req_op(rq) != REQ_OP_WRITE)
		return BLK_STS_NOTSUPP;
	/* Rounding a partial block would move bytes that nobody asked for. */
	if (!blk_rq_sectors(rq) ||
	    !IS_ALIGNED(blk_rq_pos(rq) | blk_rq_sectors(rq), 1 << sector_shift))
		return BLK_STS_IOERR;

	cmd->rw.opcode = req_op(rq) == REQ_OP_WRITE ? nvme_cmd_write : nvme_cmd_read;
	cmd->rw.slba = cpu_to_le64(blk_rq_pos(rq) >> sector_shift);
	cmd->rw.length = cpu_to_le16((blk_rq_sectors(rq) >> sector_shift) - 1);
	if (rq->cmd_flags & REQ_FUA)
		cmd->rw.control = cpu_to_le16(NVME_RW_FUA);
	return map_data(rq, &cmd->rw.dptr);
}

static blk_status_t submit(struct snvme_queue *queue, struct request *rq, struct nvme_command *cmd)
{
	blk_status_t status = BLK_STS_OK;
	unsigned long flags;

	spin_lock_irqsave(&queue->lock, flags);
	if (queue->running) {
		blk_mq_start_request(rq);
		queue->in_flight[rq->tag] = rq;
		snvme_queue_push(queue, cmd);
	} else {
		/* The block layer offers the request again until the reset is over. */
		status = READ_ONCE(queue->ctrl->state) == SNVME_DEAD ? BLK_STS_IOERR :
								       BLK_STS_RESOURCE;
	}
	spin_unlock_irqrestore(&queue->lock, flags);
	return status;
}

static blk_status_t io_queue_rq(struct blk_mq_hw_ctx *hctx, const struct blk_mq_queue_data *data)
{
	struct request *rq = data->rq;
	struct snvme_namespace *ns = rq->q->queuedata;
	struct snvme_io *io = blk_mq_rq_to_pdu(rq);
	struct nvme_command cmd;
	blk_status_t status;

	memset(&cmd, 0, sizeof(cmd));
	if (!(rq->rq_flags & RQF_DONTPREP))
		io->resends = 0;
	rq->rq_flags |= RQF_DONTPREP;
	io->queue = ns->ctrl->queues[hctx->queue_num];
	io->status = BLK_STS_OK;
	io->resend = false;
	io->segments = 0;
	io->prp_list = NULL;

	status = build_command(rq, &cmd) ?: submit(io->queue, rq, &cmd);
	if (status)
		unmap_data(rq);
	return status;
}

static void io_complete(struct request *rq)
{
	struct snvme_io *io = blk_mq_rq_to_pdu(rq);

	unmap_data(rq);
	if (io->resend)
		blk_mq_requeue_request(rq, true);
	else
		blk_mq_end_request(rq, io->status);
}

static struct request *take_request(struct snvme_queue *queue, u16 id)
{
	struct request *rq = id < SNVME_KERNEL_DEPTH ? queue->in_flight[id] : NULL;

	if (rq)
		queue->in_flight[id] = NULL;
	return rq;
}

static void finish(struct snvme_queue *queue, struct request *rq, const struct nvme_completion *cqe)
{
	u16 status = le16_to_cpu(cqe->status) >> 1;
	struct snvme_io *io;

	if (!rq) {
		dev_err_ratelimited(&queue->ctrl->dev, "queue %u completed unknown command %u\n",
				    queue->qid, cqe->command_id);
		return;
	}
	io = blk_mq_rq_to_pdu(rq);
	io->status = BLK_STS_OK;
	if (status) {
		dev_err_ratelimited(&queue->ctrl->dev,
				    "queue %u command %u failed with status %#x\n", queue->qid,
				    cqe->command_id, status);
		io->status = (status >> 8 & 7) == 2 ? BLK_STS_MEDIUM : BLK_STS_IOERR; /* by type */
	}
	blk_mq_complete_request(rq);
}

irqreturn_t snvme_io_interrupt(int irq, void *data)
{
	struct snvme_queue *queue = data;
	struct nvme_completion cqe;
	unsigned long flags;
	bool found = false;

	spin_lock_irqsave(&queue->lock, flags);
	while (snvme_queue_pop(queue, &cqe)) {
		struct request *rq = take_request(queue, cqe.command_id);

		found = true;
		/* Completing a request may submit another. */
		spin_unlock_irqrestore(&queue->lock, flags);
		finish(queue, rq, &cqe);
		spin_lock_irqsave(&queue->lock, flags);
	}
	if (found)
		snvme_queue_acknowledge(queue);
	spin_unlock_irqrestore(&queue->lock, flags);
	return IRQ_RETVAL(found);
}

/* The controller has stopped: fail what timed out, and send the bystanders again. */
void snvme_io_cancel(struct snvme_queue *queue)
{
	for (u16 id = 0; id < queue->depth; id++) {
		struct snvme_io *io;
		struct request *rq;

		spin_lock_irq(&queue->lock);
		rq = take_request(queue, id);
		spin_unlock_irq(&queue->lock);
		if (!rq)
			continue;
		io = blk_mq_rq_to_pdu(rq);
		io->resend = !io->status && io->resends++ < MAX_RESENDS;
		io->status = io->status ?: BLK_STS_IOERR;
		blk_mq_complete_request(rq);
	}
}

/* A late request is never ended here: its pages are the controller's until that is disabled. */
#ifdef HAVE_TIMEOUT_RESERVED
static enum blk_eh_timer_return io_timeout(struct request *rq, bool reserved)
#else
static enum blk_eh_timer_return io_timeout(struct request *rq)
#endif
{
	struct snvme_io *io = blk_mq_rq_to_pdu(rq);
	struct snvme_queue *queue = io->queue;
	struct snvme_ctrl *ctrl = queue->ctrl;
	int tag = rq->tag;

	if (snvme_io_interrupt(0, queue) == IRQ_HANDLED)
		dev_warn_ratelimited(&ctrl->dev, "queue %u: an interrupt was lost\n", queue->qid);

	spin_lock_irq(&queue->lock);
	if (tag >= 0 && queue->in_flight[tag] == rq) {
		dev_err_ratelimited(&ctrl->dev, "queue %u command %d timed out\n", queue->qid, tag);
		io->status = BLK_STS_TIMEOUT;
		WRITE_ONCE(ctrl->reset_wanted, true);
		queue_work(snvme_reset_queue, &ctrl->reset_work);
	}
	spin_unlock_irq(&queue->lock);
	return BLK_EH_RESET_TIMER;
}

static const struct blk_mq_ops io_ops = {
	.queue_rq = io_queue_rq,
	.complete = io_complete,
	.timeout = io_timeout,
};

int snvme_io_init(struct snvme_ctrl *ctrl)
{
	struct blk_mq_tag_set *tags;
	int error;

	/* Aligned to its size, a list never crosses a page. */
	ctrl->prp_lists =
		dma_pool_create("snvme prp", ctrl->dma_dev, PRP_LIST_SIZE, PRP_LIST_SIZE, 0);
	tags = ctrl->prp_lists ? kzalloc(sizeof(*tags), GFP_KERNEL) : NULL;
	if (!tags)
		return -ENOMEM;
	tags->ops = &io_ops;
	tags->nr_hw_queues = ctrl->nr_queues;
	tags->queue_depth = ctrl->queues[0]->depth - 1;
	tags->numa_node = dev_to_node(ctrl->dma_dev);
	tags->cmd_size = sizeof(struct snvme_io);
	tags->timeout = READ_ONCE(snvme_io_timeout) * HZ;
	tags->flags = COMPAT_TAG_SET_FLAGS;
	error = blk_mq_alloc_tag_set(tags);
	if (error)
		kfree(tags);
	else
		ctrl->tags = tags;
	return error;
}

void snvme_io_exit(struct snvme_ctrl *ctrl)
{
	if (ctrl->tags)
		blk_mq_free_tag_set(ctrl->tags);
	kfree(ctrl->tags);
	dma_pool_destroy(ctrl->prp_lists);
}
