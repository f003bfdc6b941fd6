// SPDX-License-Identifier: GPL-2.0
/* Sharing the controller's queue ids between the kernel and users. */
#include <linux/bitmap.h>
#include <linux/cpumask.h>

#include "ctrl.h"

unsigned int snvme_queues_wanted(void)
{
	return min_t(unsigned int, U16_MAX, num_possible_cpus() + READ_ONCE(snvme_write_queues) +
					    READ_ONCE(snvme_poll_queues));
}

/* The cap limits the kernel's share only: asking for fewer queues would empty the users' pool. */
int snvme_budget_negotiate(struct snvme_ctrl *ctrl, u32 kernel_cap)
{
	struct snvme_budget *budget = &ctrl->budget;
	int granted = snvme_request_queues(ctrl, budget->wanted);

	if (granted < 0)
		return granted;
	budget->ceiling = min_t(unsigned int, budget->wanted, granted);
	/* With a single vector, one I/O queue shares it with the admin queue. */
	budget->kernel = min3(budget->ceiling, kernel_cap ?: U32_MAX, max(ctrl->vectors - 1, 1U));
	ctrl->user_qids = bitmap_zalloc(budget->ceiling + 1, GFP_KERNEL);
	return ctrl->user_qids ? 0 : -ENOMEM;
}

int snvme_qids_available(struct snvme_ctrl *ctrl, unsigned int count)
{
	unsigned int pool = ctrl->budget.ceiling - ctrl->budget.kernel;
	unsigned int taken = bitmap_weight(ctrl->user_qids, ctrl->budget.ceiling + 1);

	if (!pool)
		return -EBUSY;
	return taken + count > pool ? -EAGAIN : 0;
}

u16 snvme_qid_take(struct snvme_ctrl *ctrl)
{
	u16 qid = find_next_zero_bit(ctrl->user_qids, ctrl->budget.ceiling + 1,
				     ctrl->budget.kernel + 1);

	__set_bit(qid, ctrl->user_qids);
	return qid;
}

void snvme_qid_return(struct snvme_ctrl *ctrl, u16 qid)
{
	__clear_bit(qid, ctrl->user_qids);
}
