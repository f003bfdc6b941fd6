// SPDX-License-Identifier: GPL-2.0
/* Faults in rings, user queues, the queue budget and GET_DEV_INFO. */
#include <linux/pci.h>

#include "faults.h"

#define INVALID_QID_STATUS 0x4101

static unsigned int first_kernel_share;
static bool described;

/* Lets go of a ring without stopping its queue, and without a dangling pointer to crash on. */
void fault_forget_ring(const struct snvme_map *map)
{
	static struct snvme_map nothing;
	struct snvme_userq *queue;

	list_for_each_entry(queue, &map->file->queues, link) {
		if (queue->sq == map)
			queue->sq = &nothing;
		if (queue->cq == map)
			queue->cq = &nothing;
	}
}

WRAP(snvme_ring_is_live, bool, const struct snvme_map *map)
{
	if (seeded("unmap-frees-live-ring"))
		fault_forget_ring(map);
	return REAL(snvme_ring_is_live)(map);
}

WRAP(snvme_ring_fits, bool, const struct snvme_map *map, size_t bytes)
{
	return seeded("ring-size-unchecked") || REAL(snvme_ring_fits)(map, bytes);
}

WRAP(snvme_ring_is_contiguous, bool, const struct snvme_map *map, size_t bytes)
{
	return seeded("ring-contiguity-unchecked") || REAL(snvme_ring_is_contiguous)(map, bytes);
}

WRAP(snvme_rings_overlap, bool, const struct snvme_map *a, size_t a_bytes,
     const struct snvme_map *b, size_t b_bytes)
{
	return !seeded("ring-shared") && REAL(snvme_rings_overlap)(a, a_bytes, b, b_bytes);
}

WRAP(snvme_ring_find, struct snvme_map *, struct snvme_file *file, u64 vaddr, u8 kind)
{
	struct snvme_map *map = REAL(snvme_ring_find)(file, vaddr, kind);

	if (map && map->vaddr != round_down(vaddr, SZ_4K) && seeded("vaddr-mask"))
		return NULL;
	return map;
}

WRAP(snvme_group_add_queues, int, struct snvme_file *file, void __user *arg)
{
	struct nvm_ioctl_add_user_queue __user *reply = arg;
	int error = REAL(snvme_group_add_queues)(file, arg);
	u32 offset;

	if (error == -EIO && seeded("create-status-as-success"))
		return INVALID_QID_STATUS;
	if (error || !seeded("wrong-cq-doorbell"))
		return error;
	return get_user(offset, &reply->out_pairs[0].cq_doorbell_offset) ?:
	       put_user(offset + 8, &reply->out_pairs[0].cq_doorbell_offset);
}

WRAP(snvme_create_pair, int, struct snvme_ctrl *ctrl, u16 qid, u16 depth, u64 sq, u64 cq,
     int vector)
{
	if (vector < 0 && seeded("queue-one-entry-short"))
		depth--;
	return REAL(snvme_create_pair)(ctrl, qid, depth, sq, cq, vector);
}

WRAP(snvme_delete_pair, int, struct snvme_ctrl *ctrl, u16 qid)
{
	bool user = qid > ctrl->budget.kernel;
	int error = user && seeded("queue-never-deleted") ? 0 : REAL(snvme_delete_pair)(ctrl, qid);

	return user && seeded("failed-delete-ignored") ? 0 : error;
}

WRAP(snvme_budget_negotiate, int, struct snvme_ctrl *ctrl, u32 kernel_cap)
{
	if (kernel_cap && seeded("cap-after-msix"))
		ctrl->budget.wanted = min(ctrl->budget.wanted, kernel_cap);
	return REAL(snvme_budget_negotiate)(ctrl, kernel_cap);
}

WRAP(snvme_ctrl_create, int, struct snvme_function *function, u32 kernel_cap)
{
	described = false;
	return REAL(snvme_ctrl_create)(function, seeded("cap-ignored") ? 0 : kernel_cap);
}

/* Swaps in the pool's bounds from the first ADD; returns what to swap back. */
static unsigned int use_first_pool(struct snvme_ctrl *ctrl)
{
	unsigned int share = ctrl->budget.kernel;

	first_kernel_share = seeded("pool-survives-rebind") ? first_kernel_share ?: share : 0;
	ctrl->budget.kernel = first_kernel_share ?: share;
	return share;
}

WRAP(snvme_qids_available, int, struct snvme_ctrl *ctrl, unsigned int count)
{
	unsigned int share = use_first_pool(ctrl);
	int error = REAL(snvme_qids_available)(ctrl, count);

	ctrl->budget.kernel = share;
	return error;
}

WRAP(snvme_qid_take, u16, struct snvme_ctrl *ctrl)
{
	unsigned int share = use_first_pool(ctrl);
	u16 qid =
		!described && seeded("early-add-takes-kernel-qid") ? 1 : REAL(snvme_qid_take)(ctrl);

	ctrl->budget.kernel = share;
	return qid;
}

WRAP(snvme_qid_return, void, struct snvme_ctrl *ctrl, u16 qid)
{
	if (!seeded("qids-leak"))
		REAL(snvme_qid_return)(ctrl, qid);
}

WRAP(snvme_describe, int, struct snvme_function *function, struct nvm_ioctl_dev *info)
{
	int error = REAL(snvme_describe)(function, info);

	if (error && function->pdev->dev.driver && seeded("info-under-stock-driver"))
		return 0;
	if (error)
		return error;
	described = true;
	if (seeded("dstrd-as-stride"))
		info->dstrd = 1 << info->dstrd;
	if (seeded("wrong-block-size"))
		info->block_size = info->block_size == 512 ? 4096 : 512;
	if (seeded("max-transfer-overstated"))
		info->max_data_size *= 2;
	if (seeded("info-leaks-padding"))
		(&info->dstrd)[1] = 0x6b;
	return 0;
}
