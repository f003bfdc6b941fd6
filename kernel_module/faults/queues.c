// SPDX-License-Identifier: GPL-2.0
/* Faults in rings, user queues, the queue budget and GET_DEV_INFO. */
#include "faults.h"

#define INVALID_QID_STATUS 0x4101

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
	return REAL(snvme_ctrl_create)(function, seeded("cap-ignored") ? 0 : kernel_cap);
}

static int copy_disk_name(struct device *dev, void *name)
{
	if (!dev->class || strcmp(dev->class->name, "block"))
		return device_for_each_child(dev, name, copy_disk_name);
	return strscpy(name, dev_name(dev), sizeof_field(struct nvm_ioctl_dev, disk_name)) > 0;
}

/* The fields that come from the other driver's own structure stay zero. */
static int describe_stock(struct pci_dev *pdev, struct nvm_ioctl_dev *info)
{
	device_for_each_child(&pdev->dev, info->disk_name, copy_disk_name);
	info->bar0_size = pci_resource_len(pdev, 0);
	info->max_queues_per_group = NVM_MAX_QUEUES_PER_GROUP;
	info->abi_version = SNVME_ABI_VERSION;
	return 0;
}

WRAP(snvme_describe, int, struct snvme_function *function, struct nvm_ioctl_dev *info)
{
	int error = REAL(snvme_describe)(function, info);

	if (error && fault_driven_by(function->pdev, "nvme") && seeded("info-under-stock-driver"))
		return describe_stock(function->pdev, info);
	if (error)
		return error;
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
