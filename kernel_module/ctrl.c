// SPDX-License-Identifier: GPL-2.0
/* A controller's life: bring-up, reset and shutdown. Every change of its state is made here. */
#include <linux/dma-mapping.h>
#include <linux/io-64-nonatomic-lo-hi.h>
#include <linux/pci.h>
#include <linux/slab.h>

#include "ctrl.h"
#include "probed.h"

#define CAP_NVM_COMMAND_SET BIT_ULL(37)

/* On return the controller does no DMA, and every queue has let go of its memory. */
static void stop(struct snvme_ctrl *ctrl)
{
	for (unsigned int i = 0; i < ctrl->nr_queues; i++)
		snvme_queue_stop(ctrl->queues[i]);
	if (ctrl->enabled && snvme_regs_disable(ctrl)) {
		dev_err(&ctrl->dev, "cannot be disabled; cutting it off from the bus\n");
		pci_clear_master(ctrl->function->pdev);
		WRITE_ONCE(ctrl->state, SNVME_DEAD);
	}
	ctrl->enabled = false;
	snvme_queue_stop(ctrl->admin);
	snvme_userq_all_stopped(ctrl->function);
	for (unsigned int i = 0; i < ctrl->nr_queues; i++)
		snvme_io_cancel(ctrl->queues[i]);
	WRITE_ONCE(ctrl->reset_wanted, false);
}

/* Stops all DMA now, and has a live controller restarted. */
void snvme_ctrl_halt(struct snvme_ctrl *ctrl)
{
	if (ctrl->state == SNVME_LIVE) {
		dev_warn(&ctrl->dev, "resetting the controller; user queues stop\n");
		WRITE_ONCE(ctrl->state, SNVME_RESETTING);
		queue_work(snvme_reset_queue, &ctrl->reset_work);
	}
	stop(ctrl);
}

/* Doorbell Buffer Config is never sent: user queues could not reach the shadow doorbells. */
static int enable(struct snvme_ctrl *ctrl)
{
	int error = snvme_regs_disable(ctrl);

	if (error)
		return error;
	/* Only now, when whatever the last owner left running has stopped. */
	pci_set_master(ctrl->function->pdev);
	snvme_queue_start(ctrl->admin);
	ctrl->enabled = true;
	return snvme_regs_enable(ctrl);
}

static int go_live(struct snvme_ctrl *ctrl)
{
	for (unsigned int i = 0; i < ctrl->nr_queues; i++) {
		struct snvme_queue *queue = ctrl->queues[i];
		int error = snvme_create_pair(ctrl, queue->qid, queue->depth, queue->sq_bus,
					      queue->cq_bus, queue->vector);

		if (error)
			return error;
		snvme_queue_start(queue);
	}
	WRITE_ONCE(ctrl->state, SNVME_LIVE);
	return 0;
}

static int restart(struct snvme_ctrl *ctrl)
{
	int granted = enable(ctrl) ?: snvme_request_queues(ctrl, ctrl->budget.wanted);

	if (granted < 0)
		return granted;
	return granted < ctrl->budget.ceiling ? -ENOSPC : go_live(ctrl);
}

/* The function's controller if it can take commands, finishing a pending reset first. */
struct snvme_ctrl *snvme_ctrl_live(struct snvme_function *function)
{
	struct snvme_ctrl *ctrl = function->ctrl;
	int error;

	if (ctrl && ctrl->state == SNVME_RESETTING && (error = restart(ctrl))) {
		dev_err(&ctrl->dev, "reset failed with error %d; unbind the drive\n", error);
		WRITE_ONCE(ctrl->state, SNVME_DEAD);
		stop(ctrl);
	}
	return ctrl && ctrl->state == SNVME_LIVE ? ctrl : NULL;
}

static void reset_work(struct work_struct *work)
{
	struct snvme_ctrl *ctrl = container_of(work, struct snvme_ctrl, reset_work);

	mutex_lock(&ctrl->function->lock);
	if (READ_ONCE(ctrl->reset_wanted) && ctrl->state == SNVME_LIVE)
		snvme_ctrl_halt(ctrl);
	snvme_ctrl_live(ctrl->function);
	mutex_unlock(&ctrl->function->lock);
}

int snvme_ctrl_reset(struct snvme_ctrl *ctrl)
{
	int error = -ENODEV;

	mutex_lock(&ctrl->function->lock);
	if (snvme_ctrl_live(ctrl->function) == ctrl) {
		snvme_ctrl_halt(ctrl);
		error = snvme_ctrl_live(ctrl->function) ? 0 : -EIO;
	}
	mutex_unlock(&ctrl->function->lock);
	return error;
}

static int read_capabilities(struct snvme_ctrl *ctrl)
{
	u64 doorbell_bytes = pci_resource_len(ctrl->function->pdev, 0) - NVME_REG_DBS;
	u64 pairs;

	ctrl->cap = lo_hi_readq(ctrl->bar + NVME_REG_CAP);
	pairs = doorbell_bytes >> (3 + NVME_CAP_STRIDE(ctrl->cap));
	if (ctrl->cap == U64_MAX || !(ctrl->cap & CAP_NVM_COMMAND_SET) ||
	    NVME_CAP_MPSMIN(ctrl->cap) || !NVME_CAP_MQES(ctrl->cap) || pairs < 2) {
		dev_err(&ctrl->dev, "unsupported or absent controller (CAP %#llx)\n", ctrl->cap);
		return -EOPNOTSUPP;
	}
	ctrl->depth = min_t(u32, NVME_CAP_MQES(ctrl->cap) + 1, READ_ONCE(snvme_io_queue_depth));
	ctrl->budget.wanted = min_t(u64, snvme_queues_wanted(), pairs - 1);
	return 0;
}

static int pci_acquire(struct snvme_ctrl *ctrl, u32 kernel_cap)
{
	struct pci_dev *pdev = ctrl->function->pdev;
	int error;

	if (pci_resource_len(pdev, 0) <= NVME_REG_DBS)
		return -EOPNOTSUPP;
	error = dma_set_mask_and_coherent(&pdev->dev, DMA_BIT_MASK(64)) ?:
		pci_enable_device_mem(pdev);
	if (error)
		return error;
	dma_set_max_seg_size(&pdev->dev, UINT_MAX);
#ifdef HAVE_DMA_MIN_ALIGN_MASK
	dma_set_min_align_mask(&pdev->dev, SNVME_PAGE_SIZE - 1); /* PRPs survive bouncing */
#endif
	error = pci_request_region(pdev, 0, "snvme");
	if (error)
		goto disable;
	ctrl->bar = pci_iomap(pdev, 0, 0);
	error = ctrl->bar ? read_capabilities(ctrl) : -ENOMEM;
	if (error)
		goto release;
	error = pci_alloc_irq_vectors(pdev, 1, 1 + min(ctrl->budget.wanted, kernel_cap ?: U32_MAX),
				      PCI_IRQ_ALL_TYPES);
	if (error > 0) {
		ctrl->vectors = error;
		return 0;
	}

release:
	if (ctrl->bar)
		pci_iounmap(pdev, ctrl->bar);
	pci_release_region(pdev, 0);
disable:
	pci_disable_device(pdev);
	return error;
}

/* Undoes pci_acquire() and whatever bring_up() got done. */
static void release_resources(struct snvme_ctrl *ctrl)
{
	struct pci_dev *pdev = ctrl->function->pdev;

	cancel_work_sync(&ctrl->reset_work);
	pci_clear_master(pdev);
	for (unsigned int i = 0; i < ctrl->nr_queues; i++)
		snvme_queue_free(ctrl->queues[i]);
	if (ctrl->admin)
		snvme_queue_free(ctrl->admin);
	snvme_io_exit(ctrl);
	pci_free_irq_vectors(pdev);
	pci_iounmap(pdev, ctrl->bar);
	pci_release_region(pdev, 0);
	pci_disable_device(pdev);
}

static int identify(struct snvme_ctrl *ctrl)
{
	struct nvme_id_ctrl *id = snvme_identify(ctrl, NVME_ID_CNS_CTRL, 0);

	if (IS_ERR(id))
		return PTR_ERR(id);
	ctrl->id = id;
	ctrl->max_transfer = min_t(size_t, SNVME_MAX_TRANSFER, dma_max_mapping_size(ctrl->dma_dev));
	if (id->mdts && id->mdts < 20)
		ctrl->max_transfer = min_t(u32, ctrl->max_transfer, SNVME_PAGE_SIZE << id->mdts);
	return 0;
}

static int alloc_io_queues(struct snvme_ctrl *ctrl)
{
	u16 depth = min_t(u32, ctrl->depth, SNVME_KERNEL_DEPTH);

	ctrl->queues = kcalloc(ctrl->budget.kernel, sizeof(*ctrl->queues), GFP_KERNEL);
	if (!ctrl->queues)
		return -ENOMEM;
	for (unsigned int i = 0; i < ctrl->budget.kernel; i++) {
		ctrl->queues[i] = snvme_queue_alloc(ctrl, i + 1, depth, snvme_io_interrupt);
		if (!ctrl->queues[i])
			return -ENOMEM;
		ctrl->nr_queues++;
	}
	return 0;
}

static int bring_up(struct snvme_ctrl *ctrl, u32 kernel_cap)
{
	int error;

	ctrl->admin = snvme_queue_alloc(ctrl, 0, SNVME_ADMIN_DEPTH, snvme_admin_interrupt);
	if (!ctrl->admin)
		return -ENOMEM;
	mutex_lock(&ctrl->function->lock);
	error = enable(ctrl) ?: identify(ctrl) ?: snvme_budget_negotiate(ctrl, kernel_cap) ?:
		alloc_io_queues(ctrl) ?: snvme_io_init(ctrl) ?: go_live(ctrl) ?:
		device_add(&ctrl->dev);
	if (error)
		stop(ctrl);
	else
		ctrl->function->ctrl = ctrl;
	mutex_unlock(&ctrl->function->lock);
	return error;
}

int snvme_ctrl_create(struct snvme_function *function, u32 kernel_cap)
{
	struct snvme_ctrl *ctrl = snvme_ctrl_alloc(function);
	int error;

	if (IS_ERR(ctrl))
		return PTR_ERR(ctrl);
	INIT_WORK(&ctrl->reset_work, reset_work);
	error = pci_acquire(ctrl, kernel_cap);
	if (error)
		goto put;
	error = bring_up(ctrl, kernel_cap);
	if (error)
		goto release;
	dev_info(&ctrl->dev, "%s: %u kernel queues, %u for users at depth %u\n",
		 pci_name(function->pdev), ctrl->budget.kernel,
		 ctrl->budget.ceiling - ctrl->budget.kernel, ctrl->depth);
	error = snvme_disks_add(ctrl);
	if (error)
		snvme_ctrl_destroy(function);
	return error;

release:
	release_resources(ctrl);
put:
	put_device(&ctrl->dev);
	return error;
}

/* Deletes every queue and lets the drive flush its cache. The controller never restarts. */
void snvme_ctrl_power_down(struct snvme_function *function)
{
	struct snvme_ctrl *ctrl = function->ctrl;
	struct snvme_file *file;
	int error = 0;

	mutex_lock(&function->lock);
	snvme_ctrl_live(function);
	WRITE_ONCE(ctrl->state, SNVME_DEAD);
	list_for_each_entry(file, &function->files, link) {
		if (file->nr_queues)
			dev_notice(&ctrl->dev, "unbinding under %u user queues\n", file->nr_queues);
		snvme_userq_drop(file, 0);
	}
	for (unsigned int i = 0; i < ctrl->nr_queues && !error; i++) {
		snvme_queue_stop(ctrl->queues[i]);
		error = snvme_delete_pair(ctrl, ctrl->queues[i]->qid);
	}
	/* With no queue left there is nothing to disable, and CSTS goes on showing the shutdown. */
	if (ctrl->enabled && !snvme_regs_shutdown(ctrl) && !error)
		ctrl->enabled = false;
	stop(ctrl);
	mutex_unlock(&function->lock);
}

void snvme_ctrl_destroy(struct snvme_function *function)
{
	struct snvme_ctrl *ctrl = function->ctrl;

	/* Deleting a disk flushes it, which on an unplugged drive would wait for timeouts. */
	if (!pci_device_is_present(function->pdev))
		snvme_ctrl_power_down(function);
	snvme_disks_remove(ctrl);
	snvme_ctrl_power_down(function);

	mutex_lock(&function->lock);
	function->ctrl = NULL;
	mutex_unlock(&function->lock);
	device_del(&ctrl->dev);
	release_resources(ctrl);
	put_device(&ctrl->dev);
}
