// SPDX-License-Identifier: GPL-2.0
/* Turns the nodes' file operations into functions, so that any file here can wrap one of them. */
#include <linux/module.h>

#include "faults.h"

/* The linker does not divert a call to a function of the same file. */
extern typeof(fault_control_ioctl) __wrap_fault_control_ioctl;
extern typeof(fault_file_open) __wrap_fault_file_open;
extern typeof(fault_file_release) __wrap_fault_file_release;
extern typeof(fault_file_ioctl) __wrap_fault_file_ioctl;
extern typeof(fault_file_mmap) __wrap_fault_file_mmap;

static long control_ioctl(struct file *filp, unsigned int cmd, unsigned long arg)
{
	return __wrap_fault_control_ioctl(filp, cmd, (void __user *)arg);
}

static long file_ioctl(struct file *filp, unsigned int cmd, unsigned long arg)
{
	return __wrap_fault_file_ioctl(filp, cmd, (void __user *)arg);
}

WRAP_OBJECT(snvme_control_fops) = {
	.owner = THIS_MODULE,
	.open = simple_open,
	.unlocked_ioctl = control_ioctl,
};

WRAP_OBJECT(snvme_file_fops) = {
	.owner = THIS_MODULE,
	.open = __wrap_fault_file_open,
	.release = __wrap_fault_file_release,
	.unlocked_ioctl = file_ioctl,
	.mmap = __wrap_fault_file_mmap,
};

long fault_control_ioctl(struct file *filp, unsigned int cmd, void __user *arg)
{
	return REAL(snvme_control_fops).unlocked_ioctl(filp, cmd, (unsigned long)arg);
}

int fault_file_open(struct inode *inode, struct file *filp)
{
	return REAL(snvme_file_fops).open(inode, filp);
}

int fault_file_release(struct inode *inode, struct file *filp)
{
	return REAL(snvme_file_fops).release(inode, filp);
}

long fault_file_ioctl(struct file *filp, unsigned int cmd, void __user *arg)
{
	return REAL(snvme_file_fops).unlocked_ioctl(filp, cmd, (unsigned long)arg);
}

int fault_file_mmap(struct file *filp, struct vm_area_struct *vma)
{
	return REAL(snvme_file_fops).mmap(filp, vma);
}
