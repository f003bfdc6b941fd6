// SPDX-License-Identifier: GPL-2.0
/* The PCI driver, and moving one function to it and away from it. */
#include <linux/module.h>
#include <linux/pci.h>

#include "ctrl.h"
#include "probed.h"

struct workqueue_struct *snvme_reset_queue;

static int snvme_probe(struct pci_dev *pdev, const struct pci_device_id *id)
{
	struct snvme_function *function = snvme_function_find(pdev);
	int error = -ENODEV;

	if (!function)
		return error;
	if (READ_ONCE(function->binding)) {
		error = snvme_ctrl_create(function, function->binding_cap);
		function->probe_error = error;
	}
	if (error)
		snvme_function_put(function);
	else
		pci_set_drvdata(pdev, function);
	return error;
}

static void snvme_remove(struct pci_dev *pdev)
{
	struct snvme_function *function = pci_get_drvdata(pdev);

	snvme_ctrl_destroy(function);
	snvme_function_put(function);
}

static void snvme_shutdown(struct pci_dev *pdev)
{
	snvme_ctrl_power_down(pci_get_drvdata(pdev));
}

/* Not exported as a device table: nothing should load snvme just because a drive appeared. */
static const struct pci_device_id snvme_ids[] = {
	{ PCI_DEVICE_CLASS(PCI_CLASS_STORAGE_EXPRESS, 0xffffff) },
	{}
};

static struct pci_driver snvme_driver = {
	.name = "snvme",
	.id_table = snvme_ids,
	.probe = snvme_probe,
	.remove = snvme_remove,
	.shutdown = snvme_shutdown,
	.driver.probe_type = PROBE_FORCE_SYNCHRONOUS,
};

enum owner { NOBODY, STOCK, SNVME, OTHER };

static enum owner owner_of(struct pci_dev *pdev)
{
	struct device_driver *driver;
	enum owner owner;

	device_lock(&pdev->dev);
	driver = pdev->dev.driver;
	if (driver == &snvme_driver.driver)
		owner = SNVME;
	else if (pci_bus_type.match(&pdev->dev, &snvme_driver.driver) <= 0)
		owner = OTHER; /* a driver_override: we could detach it, but never attach */
	else if (!driver)
		owner = NOBODY;
	else
		owner = strcmp(driver->name, "nvme") ? OTHER : STOCK;
	device_unlock(&pdev->dev);
	return owner;
}

/* Nothing can mount a disk between @claim finding it idle and the driver deleting it. */
static int detach(struct pci_dev *pdev, int (*claim)(struct pci_dev *, struct list_head *))
{
	LIST_HEAD(claims);
	int error = claim(pdev, &claims);

	if (!error)
		device_release_driver(&pdev->dev);
	snvme_claims_release(&claims);
	return error;
}

static int attach(struct snvme_node *node)
{
	struct snvme_function *function = node->function;
	int error;

	function->binding_cap = READ_ONCE(node->cap);
	function->probe_error = -EBUSY; /* stands if another driver gets there first */
	WRITE_ONCE(function->binding, true);
#ifdef HAVE_DEVICE_DRIVER_ATTACH
	error = device_driver_attach(&snvme_driver.driver, &function->pdev->dev);
#else
	/* This offers us every driverless drive, and the probe declines the others. */
	error = driver_attach(&snvme_driver.driver);
#endif
	WRITE_ONCE(function->binding, false);
	return function->probe_error ?: error;
}

static int bind_node(struct snvme_node *node)
{
	struct pci_dev *pdev = node->function->pdev;
	int error;

	if (pci_num_vf(pdev)) {
		pci_info(pdev, "snvme: not binding: its virtual functions would go offline\n");
		return -EBUSY;
	}
	switch (owner_of(pdev)) {
	case SNVME:
		return 0;
	case NOBODY:
		return attach(node);
	case STOCK:
		error = detach(pdev, snvme_claim_stock);
		if (error)
			return error;
		error = attach(node);
		if (error && device_attach(&pdev->dev) < 0)
			pci_warn(pdev, "snvme: could not give the drive back to nvme\n");
		return error;
	default:
		pci_info(pdev, "snvme: not binding: another driver or a driver_override has it\n");
		return -EBUSY;
	}
}

int snvme_bind(struct pci_dev *pdev)
{
	struct snvme_node *node = snvme_node_find(pdev);
	int error;

	if (!node)
		return -EBUSY;
	error = mutex_lock_killable(&node->function->bind_lock);
	if (!error) {
		error = bind_node(node);
		mutex_unlock(&node->function->bind_lock);
	}
	snvme_node_put(node);
	return error;
}

int snvme_unbind(struct pci_dev *pdev)
{
	struct snvme_function *function = snvme_function_find(pdev);
	int error;

	if (!function)
		return -EFAULT;
	error = mutex_lock_killable(&function->bind_lock);
	if (!error) {
		error = owner_of(pdev) == SNVME ? detach(pdev, snvme_claim_own) : -EFAULT;
		mutex_unlock(&function->bind_lock);
	}
	snvme_function_put(function);
	return error;
}

int snvme_driver_init(void)
{
	int error;

	/* Writeback may be waiting on a reset. */
	snvme_reset_queue = alloc_workqueue("snvme-reset", WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	if (!snvme_reset_queue)
		return -ENOMEM;
	error = pci_register_driver(&snvme_driver);
	if (error)
		destroy_workqueue(snvme_reset_queue);
	return error;
}

void snvme_driver_exit(void)
{
	pci_unregister_driver(&snvme_driver);
	destroy_workqueue(snvme_reset_queue);
}
