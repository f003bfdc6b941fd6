// SPDX-License-Identifier: GPL-2.0
/* Faults on the kernel's own queues: silent corruption, and shadow doorbells. */
#include <linux/dma-mapping.h>
#include <linux/scatterlist.h>

#include "faults.h"

static void set_shadow(struct snvme_queue *queue, bool cq, u16 index)
{
	u32 offset = snvme_doorbell(queue->ctrl, queue->qid, cq) - NVME_REG_DBS;
	u8 *shadow = fault_drive(queue->ctrl->function)->shadow_doorbells;

	if (shadow)
		WRITE_ONCE(*(__le32 *)(shadow + offset), cpu_to_le32(index));
}

/* The kernel's queues keep their shadow doorbells up, as a driver that enables them would. */
WRAP(snvme_disks_add, int, struct snvme_ctrl *ctrl)
{
	struct nvme_command cmd = { .dbbuf.opcode = nvme_admin_dbbuf };
	bool offered = le16_to_cpu(ctrl->id->oacs) & NVME_CTRL_OACS_DBBUF_SUPP;
	dma_addr_t bus;
	u8 *shadow;

	if (offered && seeded("shadow-doorbells-on") &&
	    (shadow = dmam_alloc_coherent(ctrl->dma_dev, 2 * SNVME_PAGE_SIZE, &bus, GFP_KERNEL))) {
		cmd.dbbuf.prp1 = cpu_to_le64(bus);
		cmd.dbbuf.prp2 = cpu_to_le64(bus + SNVME_PAGE_SIZE);
		mutex_lock(&ctrl->function->lock);
		if (!snvme_admin(ctrl, &cmd, NULL))
			fault_drive(ctrl->function)->shadow_doorbells = shadow;
		mutex_unlock(&ctrl->function->lock);
	}
	return REAL(snvme_disks_add)(ctrl);
}

WRAP(snvme_io_exit, void, struct snvme_ctrl *ctrl)
{
	fault_drive(ctrl->function)->shadow_doorbells = NULL;
	REAL(snvme_io_exit)(ctrl);
}

WRAP(snvme_queue_acknowledge, void, struct snvme_queue *queue)
{
	set_shadow(queue, true, queue->cq_head);
	REAL(snvme_queue_acknowledge)(queue);
}

WRAP(snvme_queue_push, void, struct snvme_queue *queue, const struct nvme_command *original)
{
	struct nvme_command cmd = *original;
	bool write = queue->qid && cmd.rw.opcode == nvme_cmd_write;
	bool read = queue->qid && cmd.rw.opcode == nvme_cmd_read;

	if ((write && seeded("disk-write-misplaced")) ||
	    ((read || write) && seeded("disk-shifted")))
		le64_add_cpu(&cmd.rw.slba, 1);
	if (write && seeded("disk-write-dropped"))
		cmd.rw.opcode = nvme_cmd_flush;
	/* The command must be in the ring before the shadow says so. */
	queue->sq[queue->sq_tail] = cmd;
	dma_wmb();
	set_shadow(queue, false, (queue->sq_tail + 1) % queue->depth);
	REAL(snvme_queue_push)(queue, &cmd);
}

WRAP(dma_unmap_sg_attrs, void, struct device *dev, struct scatterlist *sg, int count,
     enum dma_data_direction direction, unsigned long attrs)
{
	REAL(dma_unmap_sg_attrs)(dev, sg, count, direction, attrs);
	if (direction == DMA_FROM_DEVICE && seeded("disk-read-flips-a-bit"))
		((u8 *)sg_virt(sg))[sg->length - 1] ^= 1;
}
