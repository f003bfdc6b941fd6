// SPDX-License-Identifier: GPL-2.0
/* Which PCI functions snvme knows, and their /dev/ssnvme nodes. */
#include <linux/dma-mapping.h>
#include <linux/fs.h>
#include <linux/idr.h>
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/slab.h>

#include "probed.h"
#include "snvme.h"

#define HELPER_NAME "libsnvm helper"

static DEFINE_MUTEX(registry_lock);
static LIST_HEAD(functions);
static DEFINE_IDR(nodes);
static int major;

#ifdef HAVE_CONST_DEVNODE
static char *helper_devnode(const struct device *dev, umode_t *mode)
#else
static char *helper_devnode(struct device *dev, umode_t *mode)
#endif
{
	/* Privilege is checked on each call, which also covers an fd that changes hands. */
	if (mode)
		*mode = 0666;
	return NULL;
}

static struct class helper_class = { .name = HELPER_NAME, .devnode = helper_devnode };

static struct snvme_function *function_lookup(struct pci_dev *pdev)
{
	struct snvme_function *function;

	list_for_each_entry(function, &functions, link)
		if (function->pdev == pdev)
			return function;
	return NULL;
}

static struct snvme_function *function_get(struct pci_dev *pdev)
{
	struct snvme_function *function = function_lookup(pdev);

	if (!function) {
		function = kzalloc(sizeof(*function), GFP_KERNEL);
		if (!function)
			return NULL;
		function->pdev = pci_dev_get(pdev);
		init_rwsem(&function->present);
		mutex_init(&function->bind_lock);
		mutex_init(&function->lock);
		INIT_LIST_HEAD(&function->files);
		list_add_tail(&function->link, &functions);
	}
	function->users++;
	return function;
}

static void function_put(struct snvme_function *function)
{
	if (--function->users)
		return;
	list_del(&function->link);
	pci_dev_put(function->pdev);
	kfree(function);
}

struct snvme_function *snvme_function_find(struct pci_dev *pdev)
{
	struct snvme_function *function;

	mutex_lock(&registry_lock);
	function = function_lookup(pdev);
	if (function)
		function->users++;
	mutex_unlock(&registry_lock);
	return function;
}

void snvme_function_put(struct snvme_function *function)
{
	mutex_lock(&registry_lock);
	function_put(function);
	mutex_unlock(&registry_lock);
}

static struct snvme_node *node_lookup(struct pci_dev *pdev)
{
	struct snvme_function *function = function_lookup(pdev);

	return function ? function->node : NULL;
}

static void node_put(struct snvme_node *node)
{
	if (--node->users)
		return;
	function_put(node->function);
	kfree(node);
}

static int node_add(struct pci_dev *pdev)
{
	struct snvme_node *node = kzalloc(sizeof(*node), GFP_KERNEL);
	int error;

	if (node)
		node->function = function_get(pdev);
	if (!node || !node->function) {
		kfree(node);
		return -ENOMEM;
	}
	node->users = 1;
	error = node->minor = idr_alloc(&nodes, node, 0, snvme_max_ctrls, GFP_KERNEL);
	if (error < 0)
		goto put;
	error = PTR_ERR_OR_ZERO(device_create(&helper_class, NULL, MKDEV(major, node->minor), NULL,
					      "ssnvme%d", node->minor));
	if (error)
		goto free_minor;
	node->function->node = node;
	return node->minor;

free_minor:
	idr_remove(&nodes, node->minor);
put:
	node_put(node);
	return error;
}

static void node_delete(struct snvme_node *node)
{
	WRITE_ONCE(node->removed, true);
	device_destroy(&helper_class, MKDEV(major, node->minor));
	idr_remove(&nodes, node->minor);
	node->function->node = NULL;
	node_put(node);
}

/* Returns the node's minor. */
int snvme_node_create(struct pci_dev *pdev, bool *made)
{
	struct snvme_node *node;
	int minor;

	/* Maps may come before any driver has widened the default 32-bit mask. */
	if (device_trylock(&pdev->dev)) {
		if (!pdev->dev.driver)
			dma_set_mask_and_coherent(&pdev->dev, DMA_BIT_MASK(64));
		device_unlock(&pdev->dev);
	}

	mutex_lock(&registry_lock);
	node = node_lookup(pdev);
	minor = node ? node->minor : node_add(pdev);
	*made = !node && minor >= 0;
	mutex_unlock(&registry_lock);
	return minor;
}

void snvme_node_remove(struct pci_dev *pdev)
{
	struct snvme_node *node;

	mutex_lock(&registry_lock);
	node = node_lookup(pdev);
	if (node)
		node_delete(node);
	mutex_unlock(&registry_lock);
}

struct snvme_node *snvme_node_find(struct pci_dev *pdev)
{
	struct snvme_node *node;

	mutex_lock(&registry_lock);
	node = node_lookup(pdev);
	if (node)
		node->users++;
	mutex_unlock(&registry_lock);
	return node;
}

struct snvme_node *snvme_node_by_minor(unsigned int minor)
{
	struct snvme_node *node;

	mutex_lock(&registry_lock);
	node = idr_find(&nodes, minor);
	if (node)
		node->users++;
	mutex_unlock(&registry_lock);
	return node;
}

void snvme_node_put(struct snvme_node *node)
{
	mutex_lock(&registry_lock);
	node_put(node);
	mutex_unlock(&registry_lock);
}

/* A function that is being removed has lost its driver, and is about to lose its IOMMU domain. */
static int pci_event(struct notifier_block *block, unsigned long event, void *dev)
{
	struct snvme_function *function;

	if (event != BUS_NOTIFY_DEL_DEVICE)
		return NOTIFY_DONE;
	function = snvme_function_find(to_pci_dev(dev));
	if (!function)
		return NOTIFY_DONE;
	snvme_node_remove(function->pdev);
	snvme_files_revoke(function);
	snvme_function_put(function);
	return NOTIFY_OK;
}

static struct notifier_block pci_notifier = { .notifier_call = pci_event };

static int helper_open(struct inode *inode, struct file *filp)
{
	const struct file_operations *fops =
		iminor(inode) == snvme_max_ctrls ? &snvme_control_fops : &snvme_file_fops;

	replace_fops(filp, fops_get(fops));
	return filp->f_op->open(inode, filp);
}

static const struct file_operations helper_fops = { .owner = THIS_MODULE, .open = helper_open };

int snvme_registry_init(void)
{
	int error = class_register(&helper_class);

	if (error)
		return error;
	error = bus_register_notifier(&pci_bus_type, &pci_notifier);
	if (error)
		goto unregister_class;
	error = major = __register_chrdev(0, 0, snvme_max_ctrls + 1, HELPER_NAME, &helper_fops);
	if (error < 0)
		goto unregister_notifier;
	error = PTR_ERR_OR_ZERO(device_create(&helper_class, NULL, MKDEV(major, snvme_max_ctrls),
					      NULL, "snvm_control"));
	if (!error)
		return 0;

	__unregister_chrdev(major, 0, snvme_max_ctrls + 1, HELPER_NAME);
unregister_notifier:
	bus_unregister_notifier(&pci_bus_type, &pci_notifier);
unregister_class:
	class_unregister(&helper_class);
	return error;
}

void snvme_registry_exit(void)
{
	struct snvme_node *node;
	int minor;

	bus_unregister_notifier(&pci_bus_type, &pci_notifier);
	idr_for_each_entry(&nodes, node, minor)
		node_delete(node);
	idr_destroy(&nodes);
	WARN_ON(!list_empty(&functions));
	device_destroy(&helper_class, MKDEV(major, snvme_max_ctrls));
	__unregister_chrdev(major, 0, snvme_max_ctrls + 1, HELPER_NAME);
	class_unregister(&helper_class);
}
