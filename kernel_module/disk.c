// SPDX-License-Identifier: GPL-2.0
/* A disk for each namespace, and the description that GET_DEV_INFO returns. */
#include <linux/module.h>
#include <linux/nvme_ioctl.h>
#include <linux/pci.h>
#include <linux/slab.h>

#include "compat/block.h"
#include "ctrl.h"

#define IDS_PER_LIST (NVME_IDENTIFY_DATA_SIZE / sizeof(__le32))

/* Guards gendisk->private_data: a disk may stay open after its namespace is freed. */
static DEFINE_SPINLOCK(namespace_lock);

static int disk_ioctl(struct block_device *bdev, blk_mode_t mode, unsigned int cmd,
		      unsigned long arg)
{
	struct snvme_ctrl *ctrl = NULL;
	struct snvme_namespace *ns;
	int result = -ENODEV;

	spin_lock(&namespace_lock);
	ns = bdev->bd_disk->private_data;
	if (ns && cmd == NVME_IOCTL_ID) {
		result = ns->nsid;
	} else if (ns) {
		ctrl = ns->ctrl;
		get_device(&ctrl->dev);
	}
	spin_unlock(&namespace_lock);
	if (ctrl) {
		result = snvme_nvme_ioctl(ctrl, cmd, (void __user *)arg);
		put_device(&ctrl->dev);
	}
	return result;
}

static const struct block_device_operations disk_ops = {
	.owner = THIS_MODULE,
	.ioctl = disk_ioctl,
};

static ssize_t nsid_show(struct device *dev, struct device_attribute *attr, char *text)
{
	struct snvme_namespace *ns = dev_to_disk(dev)->private_data;

	return sysfs_emit(text, "%u\n", ns->nsid);
}
static DEVICE_ATTR_RO(nsid);

static struct attribute *disk_attrs[] = { &dev_attr_nsid.attr, NULL };
ATTRIBUTE_GROUPS(disk);

static void *identify(struct snvme_ctrl *ctrl, u8 cns, u32 nsid)
{
	void *data = ERR_PTR(-EIO);

	mutex_lock(&ctrl->function->lock);
	if (snvme_ctrl_live(ctrl->function))
		data = snvme_identify(ctrl, cns, nsid);
	mutex_unlock(&ctrl->function->lock);
	return data;
}

static void namespace_free(struct snvme_namespace *ns)
{
	spin_lock(&namespace_lock);
	ns->disk->private_data = NULL;
	spin_unlock(&namespace_lock);
	compat_put_disk(ns->disk);
	kfree(ns);
}

static int namespace_add(struct snvme_ctrl *ctrl, u32 nsid, const struct nvme_id_ns *id,
			 unsigned int block_shift)
{
	struct snvme_namespace *ns = kzalloc(sizeof(*ns), GFP_KERNEL);
	struct queue_limits limits = {
		.logical_block_size = 1 << block_shift,
		.max_hw_sectors = ctrl->max_transfer >> SECTOR_SHIFT,
		.max_segments = SNVME_MAX_SEGMENTS,
		.virt_boundary_mask = SNVME_PAGE_SIZE - 1,
	};
	struct gendisk *disk;
	int error;

	if (!ns)
		return -ENOMEM;
	disk = compat_alloc_disk(ctrl->tags, &limits, ctrl->id->vwc & NVME_CTRL_VWC_PRESENT);
	if (IS_ERR(disk)) {
		kfree(ns);
		return PTR_ERR(disk);
	}
	*ns = (struct snvme_namespace){
		.ctrl = ctrl, .disk = disk, .nsid = nsid, .block_shift = block_shift
	};
	disk->fops = &disk_ops;
	disk->private_data = disk->queue->queuedata = ns;
	snprintf(disk->disk_name, sizeof(disk->disk_name), "snvme%dn%u", ctrl->instance, nsid);
	set_capacity(disk, le64_to_cpu(id->nsze) << (block_shift - SECTOR_SHIFT));
	set_disk_ro(disk, id->nsattr & 1);
	error = compat_add_disk(&ctrl->dev, disk, disk_groups);
	if (error)
		namespace_free(ns);
	else
		list_add_tail(&ns->link, &ctrl->namespaces);
	return error;
}

/* Returns the namespace's I/O command set, or a negative errno. */
static int command_set(struct snvme_ctrl *ctrl, u32 nsid)
{
	struct nvme_ns_id_desc *desc;
	int set = NVME_CSI_NVM;
	u8 *list;

	if (!(NVME_CAP_CSS(ctrl->cap) & NVME_CAP_CSS_CSI))
		return set;
	list = identify(ctrl, NVME_ID_CNS_NS_DESC_LIST, nsid);
	if (IS_ERR(list))
		return PTR_ERR(list);
	for (size_t at = 0; at + sizeof(*desc) < NVME_IDENTIFY_DATA_SIZE;
	     at += sizeof(*desc) + desc->nidl) {
		desc = (void *)(list + at);
		if (!desc->nidl)
			break;
		if (desc->nidt == NVME_NIDT_CSI)
			set = list[at + sizeof(*desc)];
	}
	kfree(list);
	return set;
}

/* The ABI cannot describe zones or metadata, which the controller would move to address 0. */
static bool is_plain(struct snvme_ctrl *ctrl, u32 nsid, const struct nvme_lbaf *format)
{
	int set = command_set(ctrl, nsid);

	if (set < 0)
		dev_notice(&ctrl->dev, "namespace %u gets no disk: its command set is unknown\n",
			   nsid);
	else if (set != NVME_CSI_NVM)
		dev_notice(&ctrl->dev, "namespace %u gets no disk: it is %s\n", nsid,
			   set == NVME_CSI_ZNS ? "zoned" : "not a block namespace");
	else if (format->ms || format->ds < SECTOR_SHIFT || format->ds > PAGE_SHIFT)
		dev_notice(
			&ctrl->dev,
			"namespace %u gets no disk: 2^%u-byte blocks with %u bytes of metadata\n",
			nsid, format->ds, le16_to_cpu(format->ms));
	else
		return true;
	return false;
}

static int namespace_scan(struct snvme_ctrl *ctrl, u32 nsid)
{
	struct nvme_id_ns *id = identify(ctrl, NVME_ID_CNS_NS, nsid);
	const struct nvme_lbaf *format;
	unsigned int index;
	int error = 0;

	if (IS_ERR(id))
		return PTR_ERR(id) == -EINVAL ? 0 : PTR_ERR(id);
	/* FLBAS bits 6:5 extend the index, to more formats than older kernels declare. */
	index = (id->flbas & 0xf) | (id->nlbaf >= 16 ? (id->flbas & 0x60) >> 1 : 0);
	format = (void *)id + offsetof(struct nvme_id_ns, lbaf) + index * sizeof(*format);

	if (id->nsze && is_plain(ctrl, nsid, format))
		error = namespace_add(ctrl, nsid, id, format->ds);
	kfree(id);
	return error;
}

int snvme_disks_add(struct snvme_ctrl *ctrl)
{
	u32 count = min_t(u32, le32_to_cpu(ctrl->id->nn), IDS_PER_LIST);
	__le32 *active = NULL;
	int error = 0;

	/* NVMe 1.0 has no list of active namespaces; there, and if it is declined, try each id. */
	if (le32_to_cpu(ctrl->id->ver) >= NVME_VS(1, 1, 0))
		active = identify(ctrl, NVME_ID_CNS_NS_ACTIVE_LIST, 0);
	if (IS_ERR(active)) {
		if (PTR_ERR(active) != -EINVAL)
			return PTR_ERR(active);
		active = NULL;
	}
	for (u32 i = 0; i < count && !error && (!active || active[i]); i++)
		error = namespace_scan(ctrl, active ? le32_to_cpu(active[i]) : i + 1);
	kfree(active);
	return error;
}

void snvme_disks_remove(struct snvme_ctrl *ctrl)
{
	struct snvme_namespace *ns, *next;
	LIST_HEAD(dead);

	mutex_lock(&ctrl->function->lock);
	list_splice_init(&ctrl->namespaces, &dead);
	mutex_unlock(&ctrl->function->lock);
	list_for_each_entry_safe(ns, next, &dead, link) {
		del_gendisk(ns->disk);
		namespace_free(ns);
	}
}

static int describe(struct snvme_ctrl *ctrl, struct nvm_ioctl_dev *info)
{
	struct snvme_namespace *ns = list_first_entry_or_null(&ctrl->namespaces, typeof(*ns), link);

	if (!ns || ns->nsid != 1)
		return -EFAULT;
	info->start_cq_idx = ctrl->budget.kernel + 1;
	info->max_user_qid = ctrl->budget.ceiling;
	info->dstrd = NVME_CAP_STRIDE(ctrl->cap);
	info->max_data_size = ctrl->max_transfer;
	info->block_size = 1 << ns->block_shift;
	strscpy(info->disk_name, ns->disk->disk_name, sizeof(info->disk_name));
	info->q_depth = ctrl->depth;
	info->bar0_size = min_t(u64, pci_resource_len(ctrl->function->pdev, 0), SZ_2G);
	info->max_queues_per_group = NVM_MAX_QUEUES_PER_GROUP;
	info->sgl_supported = le32_to_cpu(ctrl->id->sgls);
	info->abi_version = SNVME_ABI_VERSION;
	info->capabilities = NVM_CAP_QUEUE_GROUPS | NVM_CAP_USER_QUEUES | NVM_CAP_RAW_ADMIN |
			     NVM_CAP_KERNEL_IOQ_CAP | NVM_CAP_MAP_KINDS |
			     (SNVME_HAS_DMABUF ? NVM_CAP_DMABUF : 0);
	return 0;
}

/* Waits out a BIND in progress. EFAULT is the ABI's word for "not bound, or no namespace 1". */
int snvme_describe(struct snvme_function *function, struct nvm_ioctl_dev *info)
{
	int error = mutex_lock_killable(&function->bind_lock);

	if (error)
		return error;
	mutex_lock(&function->lock);
	error = snvme_ctrl_live(function) ? describe(function->ctrl, info) : -EFAULT;
	mutex_unlock(&function->lock);
	mutex_unlock(&function->bind_lock);
	return error;
}
