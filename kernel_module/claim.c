// SPDX-License-Identifier: GPL-2.0
/* Proving that nobody uses a drive, and keeping it so while its driver is detached. */
#include <linux/delay.h>
#include <linux/fdtable.h>
#include <linux/pci.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "compat/block.h"
#include "snvme.h"

/* Long enough for a partition scan or udev's probe to close a disk that has just appeared. */
#define SETTLE_MS 2000
#define STARTUP_MS 10000
/* udev rereads the partitions of a disk that was written, and that takes a brief claim. */
#define RESCAN_MS 500
#define RETRY_MS 20

struct claim {
	struct list_head link;
	struct compat_claim held;
};

/* One pass over a function's controller and disks. Claims last from one pass to the next. */
struct survey {
	struct list_head *claims;
	bool must_be_closed;
	bool live;
	char obstacle[80];
};

static int refuse(struct survey *survey, struct device *dev, const char *why)
{
	snprintf(survey->obstacle, sizeof(survey->obstacle), "%s %s", dev_name(dev), why);
	return -EBUSY;
}

static bool in_class(struct device *dev, const char *name)
{
	return dev->class && !strcmp(dev->class->name, name);
}

static int is_char_device(const void *devt, struct file *filp, unsigned int fd)
{
	struct inode *inode = file_inode(filp);

	return S_ISCHR(inode->i_mode) && inode->i_rdev == *(const dev_t *)devt;
}

/* The stock driver's character devices send I/O too, but count no openers and take no claims. */
static int check_char_closed(struct survey *survey, struct device *dev)
{
	struct task_struct *process, *thread;
	bool open = false;

	rcu_read_lock();
	for_each_process_thread(process, thread) {
		task_lock(thread);
		if (!open && (thread == process || thread->files != READ_ONCE(process->files)))
			open = iterate_fd(thread->files, 0, is_char_device, &dev->devt);
		task_unlock(thread);
	}
	rcu_read_unlock();
	return open ? refuse(survey, dev, "is open") : 0;
}

/* nvme0n1 has a sibling ng0n1, on kernels that have those. */
static int check_generic_closed(struct survey *survey, struct device *disk)
{
	char name[DISK_NAME_LEN];
	struct device *generic;
	int error;

	snprintf(name, sizeof(name), "ng%s", dev_name(disk) + strlen("nvme"));
	generic = device_find_child_by_name(disk->parent, name);
	if (!generic)
		return 0;
	error = check_char_closed(survey, generic);
	put_device(generic);
	return error;
}

static struct claim *take_claim(struct list_head *claims, struct device *disk)
{
	struct claim *claim;
	int error;

	list_for_each_entry(claim, claims, link)
		if (disk_to_dev(claim->held.bdev->bd_disk) == disk)
			return claim;
	claim = kzalloc(sizeof(*claim), GFP_KERNEL);
	if (!claim)
		return ERR_PTR(-ENOMEM);
	error = compat_claim_disk(&claim->held, disk->devt);
	if (!error && disk_to_dev(claim->held.bdev->bd_disk) != disk) {
		compat_release_disk(&claim->held); /* the number has passed to another disk */
		error = -ENXIO;
	}
	if (error) {
		kfree(claim);
		return ERR_PTR(error);
	}
	list_add(&claim->link, claims);
	return claim;
}

static int claim_disk(struct survey *survey, struct device *disk)
{
	struct claim *claim = take_claim(survey->claims, disk);

	if (IS_ERR(claim))
		return refuse(survey, disk, PTR_ERR(claim) == -EBUSY ? "is mounted or held" :
								       "cannot be opened");
	if (!survey->must_be_closed)
		return 0;
	if (compat_openers(claim->held.bdev) > 1)
		return refuse(survey, disk, "or one of its partitions is open");
	return check_generic_closed(survey, disk);
}

/* A multipath path, nvme<S>c<C>n<N>, is hidden and never open: its users are on nvme<S>n<N>. */
static int claim_head(struct survey *survey, struct device *path)
{
	unsigned int subsystem, controller, instance;
	struct device *head = NULL;
	char name[DISK_NAME_LEN];
	int error;

	if (sscanf(dev_name(path), "nvme%uc%un%u", &subsystem, &controller, &instance) == 3) {
		snprintf(name, sizeof(name), "nvme%un%u", subsystem, instance);
		head = class_find_device_by_name(path->class, name);
	}
	if (!head)
		return refuse(survey, path, "is hidden and has no multipath head");
	error = claim_disk(survey, head);
	put_device(head);
	return error;
}

static int claim_child(struct device *dev, void *survey)
{
	if (!in_class(dev, "block"))
		return 0;
	if (dev_to_disk(dev)->flags & GENHD_FL_HIDDEN)
		return claim_head(survey, dev);
	return claim_disk(survey, dev);
}

/* The stock driver's structures are private, so ask it as sysfs would. */
static bool stock_is_live(struct device *ctrl)
{
	char *text = (char *)get_zeroed_page(GFP_KERNEL);
	const struct attribute_group **group;
	struct device_attribute *state;
	struct attribute **attr;
	bool live = false;

	for (group = ctrl->groups; text && group && *group; group++) {
		for (attr = (*group)->attrs; attr && *attr; attr++) {
			if (strcmp((*attr)->name, "state"))
				continue;
			state = container_of(*attr, struct device_attribute, attr);
			live = state->show(ctrl, state, text) > 0 && sysfs_streq(text, "live");
		}
	}
	free_page((unsigned long)text);
	return live;
}

static int survey_stock(struct device *ctrl, void *data)
{
	struct survey *survey = data;

	if (!in_class(ctrl, "nvme"))
		return 0;
	survey->live = stock_is_live(ctrl);
	if (!survey->live)
		return 0;
	return check_char_closed(survey, ctrl) ?: device_for_each_child(ctrl, survey, claim_child);
}

int snvme_claim_stock(struct pci_dev *pdev, struct list_head *claims)
{
	unsigned long deadline = jiffies + msecs_to_jiffies(STARTUP_MS);
	struct survey survey = { .claims = claims, .must_be_closed = true };
	bool was_live = false;
	int error;

	do {
		survey.live = false;
		error = device_for_each_child(&pdev->dev, &survey, survey_stock);
		if (!survey.live)
			error = refuse(&survey, &pdev->dev,
				       "is not live, so its disks are unknown");
		else if (!was_live)
			deadline = jiffies + msecs_to_jiffies(SETTLE_MS);
		was_live |= survey.live;
		/* With no disk yet, the namespace scan may still be on its way. */
		if (!error && !list_empty(claims))
			return 0;
		if (fatal_signal_pending(current))
			return -EINTR;
		msleep(RETRY_MS);
	} while (time_before(jiffies, deadline));

	if (error)
		pci_info(pdev, "snvme: not binding: %s\n", survey.obstacle);
	return error;
}

static int survey_own(struct device *ctrl, void *survey)
{
	return in_class(ctrl, "snvme") ? device_for_each_child(ctrl, survey, claim_child) : 0;
}

/* A plain opener does not stop an unbind: its I/O fails afterwards, as after an unplug. */
int snvme_claim_own(struct pci_dev *pdev, struct list_head *claims)
{
	struct survey survey = { .claims = claims };
	unsigned long deadline = jiffies + msecs_to_jiffies(RESCAN_MS);
	int error;

	while ((error = device_for_each_child(&pdev->dev, &survey, survey_own)) &&
	       time_before(jiffies, deadline))
		msleep(RETRY_MS);
	if (error)
		pci_info(pdev, "snvme: not unbinding: %s\n", survey.obstacle);
	return error;
}

void snvme_claims_release(struct list_head *claims)
{
	struct claim *claim, *next;

	list_for_each_entry_safe(claim, next, claims, link) {
		compat_release_disk(&claim->held);
		kfree(claim);
	}
	INIT_LIST_HEAD(claims);
}
