// SPDX-License-Identifier: GPL-2.0
/* Admin commands. function->lock keeps them to one at a time. */
#include <linux/dma-mapping.h>
#include <linux/slab.h>

#include "ctrl.h"

#define POLL_MS 50
#define STATUS_CODE_MASK 0x7ff /* type and code, without the retry hints */

irqreturn_t snvme_admin_interrupt(int irq, void *data)
{
	struct snvme_queue *queue = data;
	struct snvme_ctrl *ctrl = queue->ctrl;
	struct nvme_completion cqe;
	unsigned long flags;
	bool found = false;

	spin_lock_irqsave(&queue->lock, flags);
	while (snvme_queue_pop(queue, &cqe)) {
		found = true;
		if (cqe.command_id == ctrl->admin_id) {
			ctrl->admin_result = cqe;
			complete(&ctrl->admin_done);
		}
	}
	if (found)
		snvme_queue_acknowledge(queue);
	spin_unlock_irqrestore(&queue->lock, flags);
	return IRQ_RETVAL(found);
}

/* Polls as well: whoever has BAR0 mapped can mask the interrupt, or disable the controller. */
static int wait_for_result(struct snvme_ctrl *ctrl)
{
	unsigned long deadline = jiffies + READ_ONCE(snvme_admin_timeout) * HZ;

	while (!wait_for_completion_timeout(&ctrl->admin_done, msecs_to_jiffies(POLL_MS))) {
		bool late = time_after(jiffies, deadline);

		snvme_admin_interrupt(0, ctrl->admin);
		if (try_wait_for_completion(&ctrl->admin_done))
			break;
		if (!snvme_regs_ready(ctrl))
			return -EIO;
		if (late)
			return -ETIMEDOUT;
	}
	return 0;
}

/*
 * Returns the NVMe status, or a negative errno if there was no completion. The controller is
 * then halted, so the command's buffers may be freed either way.
 */
int snvme_admin(struct snvme_ctrl *ctrl, struct nvme_command *cmd, u64 *result)
{
	int error;

	if (!ctrl->enabled)
		return -ENODEV;
	spin_lock_irq(&ctrl->admin->lock);
	reinit_completion(&ctrl->admin_done);
	ctrl->admin_id = (ctrl->admin_id + 1) % U16_MAX; /* 0xffff is reserved */
	cmd->common.command_id = ctrl->admin_id;
	snvme_queue_push(ctrl->admin, cmd);
	spin_unlock_irq(&ctrl->admin->lock);

	error = wait_for_result(ctrl);
	if (error) {
		dev_err(&ctrl->dev, "admin command %#x %s; disabling the controller\n",
			cmd->common.opcode, error == -EIO ? "found it not ready" : "timed out");
		snvme_ctrl_halt(ctrl);
		return error;
	}
	if (result)
		*result = le64_to_cpu(ctrl->admin_result.result.u64);
	return le16_to_cpu(ctrl->admin_result.status) >> 1;
}

/* Returns a page for the caller to kfree(); ERR_PTR(-EINVAL) if the controller declined. */
void *snvme_identify(struct snvme_ctrl *ctrl, u8 cns, u32 nsid)
{
	struct nvme_command cmd = {};
	dma_addr_t bus;
	void *page = dma_alloc_coherent(ctrl->dma_dev, NVME_IDENTIFY_DATA_SIZE, &bus, GFP_NOIO);
	void *copy;
	int status;

	if (!page)
		return ERR_PTR(-ENOMEM);
	cmd.identify.opcode = nvme_admin_identify;
	cmd.identify.nsid = cpu_to_le32(nsid);
	cmd.identify.dptr.prp1 = cpu_to_le64(bus);
	cmd.identify.cns = cns;
	status = snvme_admin(ctrl, &cmd, NULL);
	if (status)
		copy = ERR_PTR(status < 0 ? status : -EINVAL);
	else
		copy = kmemdup(page, NVME_IDENTIFY_DATA_SIZE, GFP_NOIO) ?: ERR_PTR(-ENOMEM);
	dma_free_coherent(ctrl->dma_dev, NVME_IDENTIFY_DATA_SIZE, page, bus);
	return copy;
}

/* Someone else has deleted the queue, so it does no DMA: no reason to reset everyone's queues. */
static bool already_deleted(u8 opcode, int status)
{
	int code = status & STATUS_CODE_MASK;

	if (opcode == nvme_admin_delete_cq && code == NVME_SC_CQ_INVALID)
		return true; /* QEMU's answer */
	return (opcode == nvme_admin_delete_sq || opcode == nvme_admin_delete_cq) &&
	       code == NVME_SC_QID_INVALID;
}

static int must_succeed(struct snvme_ctrl *ctrl, struct nvme_command *cmd, u64 *result,
			const char *name, unsigned int number)
{
	int status = snvme_admin(ctrl, cmd, result);

	if (status <= 0)
		return status;
	if (already_deleted(cmd->common.opcode, status))
		return 0;
	dev_err(&ctrl->dev, "%s %u failed with status %#x\n", name, number, status);
	return -EIO;
}

/* Returns how many queue pairs the controller grants, which may be more than @count. */
int snvme_request_queues(struct snvme_ctrl *ctrl, unsigned int count)
{
	struct nvme_command cmd = {};
	u64 granted;
	int error;

	cmd.features.opcode = nvme_admin_set_features;
	cmd.features.fid = cpu_to_le32(NVME_FEAT_NUM_QUEUES);
	cmd.features.dword11 = cpu_to_le32((count - 1) << 16 | (count - 1));
	error = must_succeed(ctrl, &cmd, &granted, "Set Number of Queues", count);
	return error ?: min_t(u16, granted, granted >> 16) + 1;
}

static int delete_queue(struct snvme_ctrl *ctrl, u8 opcode, u16 qid)
{
	struct nvme_command cmd = {};

	cmd.delete_queue.opcode = opcode;
	cmd.delete_queue.qid = cpu_to_le16(qid);
	return must_succeed(ctrl, &cmd, NULL,
			    opcode == nvme_admin_delete_sq ? "Delete I/O SQ" : "Delete I/O CQ",
			    qid);
}

/* After a failure the controller may still use the rings: the caller must halt it. */
int snvme_delete_pair(struct snvme_ctrl *ctrl, u16 qid)
{
	return delete_queue(ctrl, nvme_admin_delete_sq, qid) ?:
	       delete_queue(ctrl, nvme_admin_delete_cq, qid);
}

/* A negative @vector means no interrupts. After a failure the controller uses neither ring. */
int snvme_create_pair(struct snvme_ctrl *ctrl, u16 qid, u16 depth, u64 sq, u64 cq, int vector)
{
	struct nvme_command cmd = {};
	int error;

	cmd.create_cq.opcode = nvme_admin_create_cq;
	cmd.create_cq.prp1 = cpu_to_le64(cq);
	cmd.create_cq.cqid = cpu_to_le16(qid);
	cmd.create_cq.qsize = cpu_to_le16(depth - 1);
	cmd.create_cq.cq_flags =
		cpu_to_le16(NVME_QUEUE_PHYS_CONTIG | (vector < 0 ? 0 : NVME_CQ_IRQ_ENABLED));
	cmd.create_cq.irq_vector = cpu_to_le16(max(vector, 0));
	error = must_succeed(ctrl, &cmd, NULL, "Create I/O CQ", qid);
	if (error)
		return error;

	memset(&cmd, 0, sizeof(cmd));
	cmd.create_sq.opcode = nvme_admin_create_sq;
	cmd.create_sq.prp1 = cpu_to_le64(sq);
	cmd.create_sq.sqid = cpu_to_le16(qid);
	cmd.create_sq.qsize = cpu_to_le16(depth - 1);
	cmd.create_sq.sq_flags = cpu_to_le16(NVME_QUEUE_PHYS_CONTIG);
	cmd.create_sq.cqid = cpu_to_le16(qid);
	error = must_succeed(ctrl, &cmd, NULL, "Create I/O SQ", qid);
	if (error && delete_queue(ctrl, nvme_admin_delete_cq, qid))
		snvme_ctrl_halt(ctrl);
	return error;
}
