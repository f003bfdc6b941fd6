/* SPDX-License-Identifier: GPL-2.0 */
/* Seeded faults: behaviour that the `fault` parameter switches on, in any combination. */
#ifndef SNVME_FAULTS_H
#define SNVME_FAULTS_H

#include <linux/fs.h>
#include <linux/pci.h>
#include <linux/xarray.h>

#include "ctrl.h"

/*
 * Begins a replacement for @name, which may call REAL(name). Each file may wrap a name once. The
 * wrappers run in the order of their files' names, and the last one's REAL() is the original.
 */
#define WRAP(name, result, ...)                        \
	typeof(name) __real_##name, __wrap_##name;     \
	result __wrap_##name(__VA_ARGS__)
#define WRAP_OBJECT(name)                  \
	extern typeof(name) __real_##name; \
	typeof(name) __wrap_##name
#define REAL(name) __real_##name

/* What the faults remember of a PCI function, from its first node until the unload. */
struct fault_drive {
	struct pci_dev *pdev; /* only to look its function up */

	/* io.c */
	u8 *shadow_doorbells;

	/* multipath.c */
	struct device *subsystem;
	struct list_head paths;

	/* pool.c, under function->lock */
	bool pool_fixed;
	unsigned int pool_share;
	struct list_head kept_qids;

	/* startup.c */
	struct delayed_work startup;
	struct snvme_ctrl *starting;
	bool lost_a_queue;
};

/* drives.c */
extern struct xarray fault_drives;
struct fault_drive *fault_drive(const struct snvme_function *function);
bool fault_address_in_range(const struct pci_device_addr *addr);
struct pci_dev *fault_device_at(const struct pci_device_addr *addr);
bool fault_has_node(struct pci_dev *pdev);
bool fault_driven_by(struct pci_dev *pdev, const char *driver);

/* calls.c: the nodes' file operations, as functions that can be wrapped */
long fault_control_ioctl(struct file *filp, unsigned int cmd, void __user *arg);
int fault_file_open(struct inode *inode, struct file *filp);
int fault_file_release(struct inode *inode, struct file *filp);
long fault_file_ioctl(struct file *filp, unsigned int cmd, void __user *arg);
int fault_file_mmap(struct file *filp, struct vm_area_struct *vma);

/* startup.c */
void fault_finish_startup(struct work_struct *work);

/* switch.c. The build finds the faults by their quoted names in calls of seeded. */
bool seeded(const char *fault);
void fault_repair_later(void (*repair)(void *, long), void *object, long number);

/* profiles.c */
const char *const *fault_profile(const char *name);

/* queues.c */
void fault_forget_ring(const struct snvme_map *map);

#endif
