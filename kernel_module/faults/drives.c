// SPDX-License-Identifier: GPL-2.0
/* The faults' record of each PCI function, and questions about one that several of them ask. */
#include <linux/slab.h>

#include "faults.h"

DEFINE_XARRAY(fault_drives);

static unsigned long index_of(struct pci_dev *pdev)
{
	return (unsigned long)pci_domain_nr(pdev->bus) << 16 | pci_dev_id(pdev);
}

/* Never fails, since a function begins with a node; and never sleeps. */
struct fault_drive *fault_drive(const struct snvme_function *function)
{
	return xa_load(&fault_drives, index_of(function->pdev));
}

WRAP(snvme_node_create, int, struct pci_dev *pdev, bool *made)
{
	struct fault_drive *drive = kzalloc(sizeof(*drive), GFP_KERNEL | __GFP_NOFAIL);

	INIT_LIST_HEAD(&drive->paths);
	INIT_LIST_HEAD(&drive->kept_qids);
	INIT_DELAYED_WORK(&drive->startup, fault_finish_startup);
	if (xa_insert(&fault_drives, index_of(pdev), drive, GFP_KERNEL | __GFP_NOFAIL))
		kfree(drive);
	drive = xa_load(&fault_drives, index_of(pdev));
	drive->pdev = pdev;
	return REAL(snvme_node_create)(pdev, made);
}

WRAP(snvme_registry_exit, void, void)
{
	struct fault_drive *drive;
	unsigned long index;

	REAL(snvme_registry_exit)();
	xa_for_each(&fault_drives, index, drive)
		kfree(drive);
	xa_destroy(&fault_drives);
}

bool fault_address_in_range(const struct pci_device_addr *addr)
{
	return addr->domain >= 0 && (u32)addr->bus < 256 && (u32)addr->slot < 32 &&
	       (u32)addr->func < 8;
}

/* The caller puts the result. */
struct pci_dev *fault_device_at(const struct pci_device_addr *addr)
{
	unsigned int devfn = PCI_DEVFN(addr->slot, addr->func);

	return fault_address_in_range(addr) ?
		       pci_get_domain_bus_and_slot(addr->domain, addr->bus, devfn) : NULL;
}

bool fault_has_node(struct pci_dev *pdev)
{
	struct snvme_node *node = snvme_node_find(pdev);

	if (node)
		snvme_node_put(node);
	return node;
}

bool fault_driven_by(struct pci_dev *pdev, const char *driver)
{
	return !strcmp(dev_driver_string(&pdev->dev), driver);
}
