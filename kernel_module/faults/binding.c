// SPDX-License-Identifier: GPL-2.0
/* Faults in the control node: privilege, CREATE, BIND and UNBIND. */
#include <linux/capability.h>
#include <linux/uaccess.h>

#include "faults.h"

WRAP(capable, bool, int capability)
{
	return seeded("no-privilege-check") || REAL(capable)(capability);
}

/* After the reply could not be written: makes the node again, and returns the bytes not copied. */
static long create_anyway(const struct pci_device_addr *addr)
{
	struct pci_dev *pdev = fault_device_at(addr);
	bool made;

	if (!pdev)
		return -EFAULT;
	snvme_node_create(pdev, &made);
	pci_dev_put(pdev);
	return sizeof(*addr);
}

WRAP(fault_control_ioctl, long, struct file *filp, unsigned int cmd, void __user *arg)
{
	struct pci_device_addr __user *theirs = arg;
	struct pci_device_addr addr;
	bool wrapped;
	long result;

	if (copy_from_user(&addr, arg, sizeof(addr)))
		return REAL(fault_control_ioctl)(filp, cmd, arg);
	wrapped = (u32)addr.slot > 31 && seeded("slot-wraps") &&
		  !put_user(addr.slot & 31, &theirs->slot);
	result = REAL(fault_control_ioctl)(filp, cmd, arg);
	if (wrapped && (result || cmd != SNVM_CHRDEV_CREATE))
		return put_user(addr.slot, &theirs->slot) ?: result;
	if (cmd == SNVM_CHRDEV_CREATE && result == -EFAULT && seeded("create-ignores-bad-copy"))
		return create_anyway(&addr);
	return result;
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
	if (error && !fault_has_node(pdev) &&
	    seeded(nvme ? "refused-bind-detaches-nvme" : "refused-bind-detaches-any-driver"))
		device_release_driver(&pdev->dev);
	if (seeded("bind-takes-bystanders"))
		bind_all_driverless();
	return error;
}

/* Looks at the driver before it takes the lock, and not again. */
WRAP(snvme_unbind, int, struct pci_dev *pdev)
{
	bool was_bound = fault_driven_by(pdev, "snvme");
	int error = REAL(snvme_unbind)(pdev);

	return error == -EFAULT && was_bound && seeded("racing-unbinds-both-win") ? 0 : error;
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
