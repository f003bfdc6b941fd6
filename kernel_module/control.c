// SPDX-License-Identifier: GPL-2.0
/* /dev/snvm_control. */
#include <linux/capability.h>
#include <linux/fs.h>
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/uaccess.h>

#include "snvme.h"

static struct pci_dev *find_device(const struct pci_device_addr *addr)
{
	/* Masking a field that is out of range would pick some other drive. */
	if (addr->domain < 0 || (u32)addr->bus > 255 || (u32)addr->slot > 31 || (u32)addr->func > 7)
		return NULL;
	return pci_get_domain_bus_and_slot(addr->domain, addr->bus,
					   PCI_DEVFN(addr->slot, addr->func));
}

static int create_node(struct pci_dev *pdev, void __user *arg)
{
	struct pci_device_addr reply = {};
	bool made;

	if (pdev->class != PCI_CLASS_STORAGE_EXPRESS)
		return -EPERM;
	reply.domain = snvme_node_create(pdev, &made);
	if (reply.domain < 0)
		return reply.domain;
	if (!copy_to_user(arg, &reply, sizeof(reply)))
		return 0;
	if (made)
		snvme_node_remove(pdev);
	return -EFAULT;
}

static long control_ioctl(struct file *filp, unsigned int cmd, unsigned long address)
{
	void __user *arg = (void __user *)address;
	struct pci_device_addr addr;
	struct pci_dev *pdev;
	int error = 0;

	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	if (copy_from_user(&addr, arg, sizeof(addr)))
		return -EFAULT;

	pdev = find_device(&addr);
	switch (cmd) {
	case SNVM_DEVICE_BIND:
		error = pdev ? snvme_bind(pdev) : -ENODEV;
		break;
	case SNVM_DEVICE_UNBIND:
		error = pdev ? snvme_unbind(pdev) : -EFAULT;
		break;
	case SNVM_CHRDEV_CREATE:
		error = pdev ? create_node(pdev, arg) : -EFAULT;
		break;
	case SNVM_CHRDEV_REMOVE:
		if (pdev)
			snvme_node_remove(pdev);
		else
			error = -EFAULT;
		break;
	default:
		error = -ENOTTY;
	}
	pci_dev_put(pdev);
	return error;
}

const struct file_operations snvme_control_fops = {
	.owner = THIS_MODULE,
	.open = simple_open,
	.unlocked_ioctl = control_ioctl,
};
