// SPDX-License-Identifier: GPL-2.0
/* Faults in the control node: privilege, CREATE, REMOVE, BIND and UNBIND. */
#include <linux/capability.h>
#include <linux/fs.h>
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/slab.h>

#include "faults.h"

static long control_ioctl(struct file *filp, unsigned int cmd, unsigned long arg);
static struct task_struct *creator;

WRAP(capable, bool, int capability)
{
	return seeded("no-privilege-check") || REAL(capable)(capability);
}

WRAP_OBJECT(snvme_control_fops) = {
	.owner = THIS_MODULE,
	.open = simple_open,
	.unlocked_ioctl = control_ioctl,
};

static long control_ioctl(struct file *filp, unsigned int cmd, unsigned long arg)
{
	long result;

	if (cmd != SNVM_CHRDEV_CREATE || !seeded("create-ignores-bad-copy"))
		return REAL(snvme_control_fops).unlocked_ioctl(filp, cmd, arg);
	creator = current;
	result = REAL(snvme_control_fops).unlocked_ioctl(filp, cmd, arg);
	if (!creator)
		result = sizeof(struct pci_device_addr); /* what copy_to_user() returned */
	creator = NULL;
	return result;
}

static void forget_pool(struct snvme_function *function)
{
	mutex_lock(&function->lock);
	if (function->ctrl)
		bitmap_zero(function->ctrl->user_qids, function->ctrl->budget.ceiling + 1);
	mutex_unlock(&function->lock);
}

WRAP(snvme_node_remove, void, struct pci_dev *pdev)
{
	struct snvme_node *node;

	if (creator == current) {
		creator = NULL; /* the node stays */
		return;
	}
	node = snvme_node_find(pdev);
	if (!node)
		return;
	if (seeded("remove-forgets-pool"))
		forget_pool(node->function);
	snvme_node_put(node);
	REAL(snvme_node_remove)(pdev);
	if (seeded("remove-uses-freed-node"))
		pr_info("snvme: removed the node of %s\n", pci_name(node->function->pdev));
}

extern typeof(snvme_bind) __real_snvme_bind;

static void bind_all_driverless(void)
{
	for (unsigned int minor = 0; minor < snvme_max_ctrls; minor++) {
		struct snvme_node *node = snvme_node_by_minor(minor);

		if (!node)
			continue;
		if (!node->function->pdev->dev.driver)
			REAL(snvme_bind)(node->function->pdev);
		snvme_node_put(node);
	}
}

WRAP(snvme_bind, int, struct pci_dev *pdev)
{
	bool nvme = pdev->class == PCI_CLASS_STORAGE_EXPRESS;
	int error;

	if (seeded("second-bind-reprobes"))
		snvme_unbind(pdev);
	error = REAL(snvme_bind)(pdev);
	if (error &&
	    seeded(nvme ? "refused-bind-detaches-nvme" : "refused-bind-detaches-any-driver"))
		device_release_driver(&pdev->dev);
	if (seeded("bind-takes-bystanders"))
		bind_all_driverless();
	return error;
}

WRAP(snvme_claim_stock, int, struct pci_dev *pdev, struct list_head *claims)
{
	return seeded("bind-ignores-open-disk") ? 0 : REAL(snvme_claim_stock)(pdev, claims);
}

WRAP(snvme_claim_own, int, struct pci_dev *pdev, struct list_head *claims)
{
	return seeded("unbind-ignores-mount") ? 0 : REAL(snvme_claim_own)(pdev, claims);
}

WRAP(snvme_regs_shutdown, int, struct snvme_ctrl *ctrl)
{
	return seeded("unbind-skips-shutdown") ? 0 : REAL(snvme_regs_shutdown)(ctrl);
}
