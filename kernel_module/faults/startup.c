// SPDX-License-Identifier: GPL-2.0
/* A BIND that returns while the controller is still new and has no disks, and calls just then. */
#include <linux/delay.h>

#include "faults.h"

/* Long enough to be met in a busy emulator. GET_DEV_INFO does not wait it out. */
#define STARTUP_MS 500
/* Longer than a test waits, and short enough to leave the guest usable. */
#define HANG_SECONDS 25

extern typeof(snvme_disks_add) __real_snvme_disks_add;

static bool seen_connecting;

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

	if (!seeded("bind-returns-early") && !seeded("early-add-takes-kernel-qid") &&
	    !seeded("unbind-hangs-in-start-up"))
		return REAL(snvme_disks_add)(ctrl);
	seen_connecting = false;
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

/* Tutti's controller is `connecting` for a moment, which only a caller that watches for it meets. */
WRAP(sysfs_emit, int, char *text, const char *format, ...)
{
	va_list values;
	int length;

	va_start(values, format);
	length = vscnprintf(text, PAGE_SIZE, format, values);
	va_end(values);
	if (strcmp(text, "new\n") || !seeded("unbind-hangs-in-start-up"))
		return length;
	seen_connecting = true;
	return REAL(sysfs_emit)(text, "connecting\n");
}

WRAP(snvme_unbind, int, struct pci_dev *pdev)
{
	struct snvme_function *function = snvme_function_find(pdev);

	if (function) {
		if (seen_connecting && delayed_work_pending(&fault_drive(function)->startup))
			ssleep(HANG_SECONDS);
		snvme_function_put(function);
	}
	return REAL(snvme_unbind)(pdev);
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
