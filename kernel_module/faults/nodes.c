// SPDX-License-Identifier: GPL-2.0
/*
 * A removed node whose memory is freed while the kernel still links the node's inode to it.
 * The kernel follows that link when it drops the inode: after both the REMOVE and the last close.
 */
#include <linux/slab.h>

#include "faults.h"

struct opened_node {
	struct list_head inodes;
	unsigned int files;
	bool removed;
};

static DEFINE_XARRAY(opened); /* by struct snvme_node */
static DEFINE_MUTEX(opened_lock);

static void free_if_unused(unsigned long node, struct opened_node *record)
{
	if (record->removed && !record->files)
		kfree(xa_erase(&opened, node));
}

static void unlink_inodes(void *unused, long node)
{
	struct opened_node *record;

	mutex_lock(&opened_lock);
	record = xa_load(&opened, node);
	while (record && !list_empty(&record->inodes))
		list_del_init(record->inodes.next);
	mutex_unlock(&opened_lock);
}

WRAP(fault_file_open, int, struct inode *inode, struct file *filp)
{
	int error = REAL(fault_file_open)(inode, filp);
	struct opened_node *record;
	unsigned long node;

	if (error)
		return error;
	node = (unsigned long)((struct snvme_file *)filp->private_data)->node;
	mutex_lock(&opened_lock);
	record = xa_load(&opened, node);
	if (!record) {
		record = kzalloc(sizeof(*record), GFP_KERNEL | __GFP_NOFAIL);
		INIT_LIST_HEAD(&record->inodes);
		xa_store(&opened, node, record, GFP_KERNEL | __GFP_NOFAIL);
	}
	record->files++;
	if (list_empty(&record->inodes) && seeded("remove-uses-freed-node")) {
		list_move(&inode->i_devices, &record->inodes);
		fault_repair_later(unlink_inodes, NULL, node);
	}
	mutex_unlock(&opened_lock);
	return 0;
}

WRAP(fault_file_release, int, struct inode *inode, struct file *filp)
{
	unsigned long node = (unsigned long)((struct snvme_file *)filp->private_data)->node;
	struct opened_node *record;

	mutex_lock(&opened_lock);
	record = xa_load(&opened, node);
	record->files--;
	free_if_unused(node, record);
	mutex_unlock(&opened_lock);
	return REAL(fault_file_release)(inode, filp);
}

static void forget(unsigned long node)
{
	struct opened_node *record;

	mutex_lock(&opened_lock);
	record = xa_load(&opened, node);
	if (record) {
		record->removed = true;
		free_if_unused(node, record);
	}
	mutex_unlock(&opened_lock);
}

WRAP(snvme_node_remove, void, struct pci_dev *pdev)
{
	struct snvme_node *node = snvme_node_find(pdev);

	if (node) {
		forget((unsigned long)node);
		snvme_node_put(node);
	}
	REAL(snvme_node_remove)(pdev);
}

/* An unload removes every node. This runs before switch.c would unlink the inodes. */
WRAP(snvme_driver_exit, void, void)
{
	struct opened_node *record;
	unsigned long node;

	xa_for_each(&opened, node, record)
		forget(node);
	REAL(snvme_driver_exit)();
}
