// SPDX-License-Identifier: GPL-2.0
/* An open /dev/ssnvme<N>: ioctl dispatch, the BAR0 mapping, and clean-up on close. */
#include <linux/capability.h>
#include <linux/fs.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/nvme_ioctl.h>
#include <linux/pci.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "snvme.h"

static int file_open(struct inode *inode, struct file *filp)
{
	struct snvme_file *file = kzalloc(sizeof(*file), GFP_KERNEL);

	if (!file)
		return -ENOMEM;
	file->node = snvme_node_by_minor(iminor(inode));
	if (!file->node) {
		kfree(file);
		return -ENODEV;
	}
	file->function = file->node->function;
	file->mapping = filp->f_mapping;
	mutex_init(&file->serial);
	INIT_LIST_HEAD(&file->maps);
	INIT_LIST_HEAD(&file->queues);
	filp->private_data = file;

	mutex_lock(&file->function->lock);
	list_add_tail(&file->link, &file->function->files);
	mutex_unlock(&file->function->lock);
	return 0;
}

static int file_release(struct inode *inode, struct file *filp)
{
	struct snvme_file *file = filp->private_data;
	struct snvme_function *function = file->function;
	LIST_HEAD(dead);

	down_read(&function->present);
	if (file->group_id)
		snvme_group_destroy(file, file->group_id);
	mutex_lock(&function->lock);
	snvme_userq_closing(file);
	snvme_maps_detach(file, false, &dead);
	list_del(&file->link);
	mutex_unlock(&function->lock);
	snvme_maps_free(&dead);
	up_read(&function->present);

	snvme_node_put(file->node);
	kfree(file);
	return 0;
}

/* The function is being hot-removed: its bus addresses and its BAR are about to mean nothing. */
void snvme_files_revoke(struct snvme_function *function)
{
	struct snvme_file *file;
	LIST_HEAD(dead);

	down_write(&function->present);
	WRITE_ONCE(function->gone, true);
	mutex_lock(&function->lock);
	list_for_each_entry(file, &function->files, link) {
		snvme_maps_detach(file, false, &dead);
		unmap_mapping_range(file->mapping, 0, 0, true);
	}
	mutex_unlock(&function->lock);
	snvme_maps_free(&dead);
	up_write(&function->present);
}

static bool is_stale(struct snvme_file *file)
{
	return READ_ONCE(file->node->removed) || READ_ONCE(file->function->gone);
}

static int get_info(struct snvme_file *file, void __user *arg)
{
	struct nvm_ioctl_dev info;
	int error;

	memset(&info, 0, sizeof(info));
	error = snvme_describe(file->function, &info);
	if (!error && copy_to_user(arg, &info, sizeof(info)))
		error = -EFAULT;
	return error;
}

static int privileged_ioctl(struct snvme_file *file, unsigned int cmd, void __user *arg)
{
	u32 cap;

	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;

	switch (cmd) {
	case NVM_MAP_HOST_MEMORY:
	case NVM_MAP_DEVICE_MEMORY:
		return snvme_map_ioctl(file, arg, cmd == NVM_MAP_DEVICE_MEMORY);
	case NVM_MAP_DMABUF:
		return SNVME_HAS_DMABUF ? snvme_map_dmabuf_ioctl(file, arg) : -EINVAL;
	case NVM_RAW_ADMIN_CMD:
		return snvme_raw_admin(file, arg);
	case NVME_IOCTL_ADMIN_CMD:
	case NVME_IOCTL_ADMIN64_CMD:
		return snvme_file_admin(file, cmd, arg);
	case NVM_CREATE_QUEUE_GROUP:
		return snvme_group_create(file, arg);
	case NVM_ADD_USER_QUEUE:
		return snvme_group_add_queues(file, arg);
	case NVM_SET_KERNEL_IOQ_CAP:
		if (get_user(cap, (u32 __user *)arg))
			return -EFAULT;
		WRITE_ONCE(file->node->cap, cap);
		return 0;
	default:
		return -EINVAL;
	}
}

/* A process that has dropped its privileges may still look, and give back what its fd holds. */
static int dispatch(struct snvme_file *file, unsigned int cmd, void __user *arg)
{
	u64 vaddr;
	u32 id;

	switch (cmd) {
	case NVM_GET_DEV_INFO:
		return get_info(file, arg);
	case NVM_UNMAP_HOST_MEMORY:
	case NVM_UNMAP_DEVICE_MEMORY:
		if (get_user(vaddr, (u64 __user *)arg))
			return -EFAULT;
		return snvme_unmap_ioctl(file, vaddr, cmd == NVM_UNMAP_DEVICE_MEMORY);
	case NVM_UNMAP_DEVICE_QUEUE_MEMORY:
		return get_user(vaddr, (u64 __user *)arg) ? -EFAULT : -EINVAL;
	case NVM_DESTROY_QUEUE_GROUP:
		return get_user(id, (u32 __user *)arg) ? -EFAULT : snvme_group_destroy(file, id);
	default:
		return privileged_ioctl(file, cmd, arg);
	}
}

static long file_ioctl(struct file *filp, unsigned int cmd, unsigned long arg)
{
	struct snvme_file *file = filp->private_data;
	int error;

	down_read(&file->function->present);
	error = mutex_lock_killable(&file->serial);
	if (!error) {
		error = is_stale(file) ? -EBADF : dispatch(file, cmd, (void __user *)arg);
		mutex_unlock(&file->serial);
	}
	up_read(&file->function->present);
	return error;
}

static int file_mmap(struct file *filp, struct vm_area_struct *vma)
{
	struct snvme_file *file = filp->private_data;
	struct pci_dev *pdev = file->function->pdev;
	unsigned long length = vma->vm_end - vma->vm_start;

	if (is_stale(file))
		return -EBADF;
	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	if (vma->vm_pgoff || length > pci_resource_len(pdev, 0))
		return -EINVAL;
	if (!pdev->resource[0].parent)
		return -ENODEV; /* the BAR has no address */
	vma->vm_page_prot = pgprot_noncached(vma->vm_page_prot);
	return io_remap_pfn_range(vma, vma->vm_start, PHYS_PFN(pci_resource_start(pdev, 0)), length,
				  vma->vm_page_prot);
}

const struct file_operations snvme_file_fops = {
	.owner = THIS_MODULE,
	.open = file_open,
	.release = file_release,
	.unlocked_ioctl = file_ioctl,
	.mmap = file_mmap,
};
