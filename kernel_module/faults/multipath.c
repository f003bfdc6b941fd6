// SPDX-License-Identifier: GPL-2.0
/*
 * Disks as an NVMe core with multipath shows them. The disk that can be opened, snvme<S>n<Y>, is a
 * subsystem's. The controller has only a hidden path, snvme<S>c<X>n<Y>.
 */
#include <linux/slab.h>

#include "compat/block.h"
#include "faults.h"

/* A subsystem often has its controller's number, but nothing may count on that. */
#define FIRST_SUBSYSTEM 100

struct hidden_path {
	struct list_head link;
	struct snvme_namespace ns;
};

static struct class subsystem_class = { .name = "snvme-subsystem" };

WRAP(snvme_ctrl_class_init, int, void)
{
	int error = class_register(&subsystem_class);

	if (!error && (error = REAL(snvme_ctrl_class_init)()))
		class_unregister(&subsystem_class);
	return error;
}

WRAP(snvme_ctrl_class_exit, void, void)
{
	REAL(snvme_ctrl_class_exit)();
	class_unregister(&subsystem_class);
}

static struct device *add_subsystem(struct snvme_ctrl *ctrl)
{
	struct device *dev = device_create(&subsystem_class, NULL, 0, NULL, "nvme-subsys%d",
					   FIRST_SUBSYSTEM + ctrl->instance);

	if (WARN_ON(IS_ERR(dev)))
		return NULL;
	WARN_ON(sysfs_create_link(&dev->kobj, &ctrl->dev.kobj, dev_name(&ctrl->dev)));
	return dev;
}

static void add_path(const struct snvme_namespace *ns, const struct attribute_group **groups)
{
	struct hidden_path *path = kzalloc(sizeof(*path), GFP_KERNEL | __GFP_NOFAIL);
	struct snvme_ctrl *ctrl = ns->ctrl;
	struct queue_limits limits = {
		.logical_block_size = 1 << ns->block_shift,
		.max_hw_sectors = ctrl->max_transfer >> SECTOR_SHIFT,
		.max_segments = SNVME_MAX_SEGMENTS,
	};
	struct gendisk *disk = compat_alloc_disk(ctrl->tags, &limits, false);

	if (WARN_ON(IS_ERR(disk)))
		goto free;
	path->ns = *ns;
	path->ns.disk = disk;
	disk->fops = ns->disk->fops;
	disk->flags |= GENHD_FL_HIDDEN;
	disk->private_data = disk->queue->queuedata = &path->ns;
	snprintf(disk->disk_name, sizeof(disk->disk_name), "snvme%uc%un%u",
		 (u16)(FIRST_SUBSYSTEM + ctrl->instance), (u16)ctrl->instance, ns->nsid);
	set_capacity(disk, get_capacity(ns->disk));
	if (!WARN_ON(compat_add_disk(&ctrl->dev, disk, groups))) {
		list_add_tail(&path->link, &fault_drive(ctrl->function)->paths);
		return;
	}
	compat_put_disk(disk);
free:
	kfree(path);
}

/* Returns the parent that @disk is to have. */
static struct device *place(struct gendisk *disk, const struct attribute_group **groups)
{
	struct snvme_namespace *ns = disk->private_data;
	struct snvme_ctrl *ctrl = ns->ctrl;
	struct fault_drive *drive = fault_drive(ctrl->function);

	if (disk->flags & GENHD_FL_HIDDEN ||
	    !(seeded("multipath-names") || seeded("info-names-hidden-disk")))
		return &ctrl->dev;
	drive->subsystem = drive->subsystem ?: add_subsystem(ctrl);
	add_path(ns, groups);
	snprintf(disk->disk_name, sizeof(disk->disk_name), "snvme%dn%u",
		 FIRST_SUBSYSTEM + ctrl->instance, ns->nsid);
	return drive->subsystem;
}

#ifdef HAVE_ADD_DISK_RESULT
typedef int add_disk_result;
#else
typedef void add_disk_result;
#endif

WRAP(device_add_disk, add_disk_result, struct device *parent, struct gendisk *disk,
     const struct attribute_group **groups)
{
	return REAL(device_add_disk)(place(disk, groups), disk, groups);
}

WRAP(snvme_disks_remove, void, struct snvme_ctrl *ctrl)
{
	struct fault_drive *drive = fault_drive(ctrl->function);
	struct hidden_path *path, *next;
	LIST_HEAD(dead);

	REAL(snvme_disks_remove)(ctrl);
	mutex_lock(&ctrl->function->lock);
	list_splice_init(&drive->paths, &dead);
	mutex_unlock(&ctrl->function->lock);
	list_for_each_entry_safe(path, next, &dead, link) {
		del_gendisk(path->ns.disk);
		compat_put_disk(path->ns.disk);
		kfree(path);
	}
	if (drive->subsystem)
		device_unregister(drive->subsystem);
	drive->subsystem = NULL;
}

/* UNBIND looks among the controller's children for a disk that is mounted. */
WRAP(device_for_each_child, int, struct device *parent, void *data,
     int (*visit)(struct device *, void *))
{
	if (parent->class && !strcmp(parent->class->name, "snvme")) {
		struct snvme_ctrl *ctrl = container_of(parent, struct snvme_ctrl, dev);

		parent = fault_drive(ctrl->function)->subsystem ?: parent;
	}
	return REAL(device_for_each_child)(parent, data, visit);
}

WRAP(snvme_describe, int, struct snvme_function *function, struct nvm_ioctl_dev *info)
{
	int error = REAL(snvme_describe)(function, info);
	struct hidden_path *path;

	mutex_lock(&function->lock);
	path = list_first_entry_or_null(&fault_drive(function)->paths, struct hidden_path, link);
	if (!error && path && seeded("info-names-hidden-disk"))
		strscpy_pad(info->disk_name, path->ns.disk->disk_name, sizeof(info->disk_name));
	mutex_unlock(&function->lock);
	return error;
}
