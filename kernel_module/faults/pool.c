// SPDX-License-Identifier: GPL-2.0
/* Faults in the pool of user qids, most of them of a module that keeps it with the node. */
#include <linux/slab.h>

#include "faults.h"

/* The qid of a queue that an unbind has ended, which its group still counts as its own. */
struct kept_qid {
	struct list_head link;
	struct snvme_file *file;
	u16 qid;
};

static void forget_bounds(void *drive, long unused)
{
	((struct fault_drive *)drive)->pool_fixed = false;
}

/* Swaps in the kernel's share as the pool sees it; returns what to swap back. */
static unsigned int use_pool_share(struct snvme_ctrl *ctrl)
{
	struct fault_drive *drive = fault_drive(ctrl->function);
	unsigned int share = ctrl->budget.kernel;

	if (!drive->pool_fixed) {
		/* During start-up the kernel seems to have no queue. */
		drive->pool_share = ctrl->state == SNVME_NEW ? 0 : share;
		drive->pool_fixed =
			drive->pool_share < ctrl->budget.ceiling && seeded("pool-survives-rebind");
		if (drive->pool_fixed)
			fault_repair_later(forget_bounds, drive, 0);
	}
	ctrl->budget.kernel = min(drive->pool_share, ctrl->budget.ceiling);
	return share;
}

WRAP(snvme_qids_available, int, struct snvme_ctrl *ctrl, unsigned int count)
{
	unsigned int share = use_pool_share(ctrl);
	int error = REAL(snvme_qids_available)(ctrl, count);

	ctrl->budget.kernel = share;
	return error;
}

WRAP(snvme_qid_take, u16, struct snvme_ctrl *ctrl)
{
	unsigned int share = use_pool_share(ctrl);
	u16 qid = REAL(snvme_qid_take)(ctrl);

	ctrl->budget.kernel = share;
	return qid;
}

WRAP(snvme_qid_return, void, struct snvme_ctrl *ctrl, u16 qid)
{
	if (!seeded("qids-leak"))
		REAL(snvme_qid_return)(ctrl, qid);
}

WRAP(snvme_node_remove, void, struct pci_dev *pdev)
{
	struct snvme_node *node = snvme_node_find(pdev);

	if (node) {
		struct snvme_function *function = node->function;

		mutex_lock(&function->lock);
		forget_bounds(fault_drive(function), 0);
		if (function->ctrl && seeded("remove-forgets-pool"))
			bitmap_zero(function->ctrl->user_qids, function->ctrl->budget.ceiling + 1);
		mutex_unlock(&function->lock);
		snvme_node_put(node);
	}
	REAL(snvme_node_remove)(pdev);
}

WRAP(snvme_userq_drop, void, struct snvme_file *file, unsigned int keep)
{
	struct snvme_ctrl *ctrl = file->function->ctrl;
	struct snvme_userq *queue;
	struct kept_qid *kept;

	if (ctrl && ctrl->state == SNVME_DEAD && seeded("qids-outlive-unbind")) {
		list_for_each_entry(queue, &file->queues, link) {
			kept = kmalloc(sizeof(*kept), GFP_NOIO | __GFP_NOFAIL);
			*kept = (struct kept_qid){ .file = file, .qid = queue->qid };
			list_add(&kept->link, &fault_drive(file->function)->kept_qids);
		}
	}
	REAL(snvme_userq_drop)(file, keep);
}

static void mark(struct snvme_ctrl *ctrl, const struct kept_qid *kept, bool taken)
{
	if (ctrl && !kept->file->node->removed && kept->qid <= ctrl->budget.ceiling)
		__assign_bit(kept->qid, ctrl->user_qids, taken);
}

WRAP(snvme_budget_negotiate, int, struct snvme_ctrl *ctrl, u32 kernel_cap)
{
	int error = REAL(snvme_budget_negotiate)(ctrl, kernel_cap);
	struct kept_qid *kept;

	if (!error)
		list_for_each_entry(kept, &fault_drive(ctrl->function)->kept_qids, link)
			mark(ctrl, kept, true);
	return error;
}

WRAP(snvme_group_destroy, int, struct snvme_file *file, u32 id)
{
	int error = REAL(snvme_group_destroy)(file, id);
	struct kept_qid *kept, *next;

	if (error)
		return error;
	mutex_lock(&file->function->lock);
	list_for_each_entry_safe(kept, next, &fault_drive(file->function)->kept_qids, link) {
		if (kept->file == file) {
			mark(file->function->ctrl, kept, false);
			list_del(&kept->link);
			kfree(kept);
		}
	}
	mutex_unlock(&file->function->lock);
	return 0;
}
