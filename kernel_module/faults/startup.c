// SPDX-License-Identifier: GPL-2.0
/* A BIND that returns while the controller is still new and has no disks, and an ADD just then. */
#include "faults.h"

/* Long enough to be met in a busy emulator. GET_DEV_INFO does not wait it out. */
#define STARTUP_MS 500

extern typeof(snvme_disks_add) __real_snvme_disks_add;

static void go_live(struct snvme_ctrl *ctrl)
{
	mutex_lock(&ctrl->function->lock);
	if (ctrl->state == SNVME_NEW)
		WRITE_ONCE(ctrl->state, ctrl->enabled ? SNVME_LIVE : SNVME_DEAD);
	mutex_unlock(&ctrl->function->lock);
}

void fault_finish_startup(struct work_struct *work)
{
	struct fault_drive *drive = container_of(work, struct fault_drive, startup.work);

	go_live(drive->starting);
	if (!drive->lost_a_queue)
		REAL(snvme_disks_add)(drive->starting);
}

WRAP(snvme_disks_add, int, struct snvme_ctrl *ctrl)
{
	struct fault_drive *drive = fault_drive(ctrl->function);

	if (!seeded("bind-returns-early") && !seeded("early-add-takes-kernel-qid"))
		return REAL(snvme_disks_add)(ctrl);
	drive->starting = ctrl;
	drive->lost_a_queue = false;
	WRITE_ONCE(ctrl->state, SNVME_NEW);
	queue_delayed_work(snvme_reset_queue, &drive->startup, msecs_to_jiffies(STARTUP_MS));
	return 0;
}

WRAP(snvme_disks_remove, void, struct snvme_ctrl *ctrl)
{
	cancel_delayed_work_sync(&fault_drive(ctrl->function)->startup);
	go_live(ctrl);
	REAL(snvme_disks_remove)(ctrl);
}

WRAP(snvme_describe, int, struct snvme_function *function, struct nvm_ioctl_dev *info)
{
	int error = mutex_lock_killable(&function->bind_lock);

	if (error)
		return error;
	flush_delayed_work(&fault_drive(function)->startup);
	mutex_unlock(&function->bind_lock);
	return REAL(snvme_describe)(function, info);
}

/* A pool that an earlier bind has fixed cannot be misled. */
WRAP(snvme_ctrl_live, struct snvme_ctrl *, struct snvme_function *function)
{
	if (function->ctrl && function->ctrl->state == SNVME_NEW &&
	    !fault_drive(function)->pool_fixed && seeded("early-add-takes-kernel-qid"))
		return function->ctrl;
	return REAL(snvme_ctrl_live)(function);
}

/* The user's queue wins the qid, so the kernel has no queue to serve a disk with. */
WRAP(snvme_create_pair, int, struct snvme_ctrl *ctrl, u16 qid, u16 depth, u64 sq, u64 cq,
     int vector)
{
	if (vector < 0 && ctrl->state == SNVME_NEW && qid <= ctrl->budget.kernel) {
		fault_drive(ctrl->function)->lost_a_queue = true;
		snvme_delete_pair(ctrl, qid);
	}
	return REAL(snvme_create_pair)(ctrl, qid, depth, sq, cq, vector);
}
