// SPDX-License-Identifier: GPL-2.0
/* No defects: other answers, as good as Tutti's or better, that a mended module might give. */
#include <linux/capability.h>
#include <linux/mm.h>
#include <linux/nvme_ioctl.h>
#include <linux/uaccess.h>

#include "faults.h"

static bool has_file(struct pci_dev *pdev, unsigned int least_queues)
{
	struct snvme_function *function = snvme_function_find(pdev);
	struct snvme_file *file;
	bool found = false;

	if (!function)
		return false;
	mutex_lock(&function->lock);
	list_for_each_entry(file, &function->files, link)
		found |= file->nr_queues >= least_queues;
	mutex_unlock(&function->lock);
	snvme_function_put(function);
	return found;
}

static int plain_control_errno(unsigned int cmd, struct pci_dev *pdev)
{
	if (!pdev)
		return -ENODEV;
	if (pdev->class != PCI_CLASS_STORAGE_EXPRESS)
		return -EOPNOTSUPP;
	return cmd == SNVM_DEVICE_BIND && !fault_has_node(pdev) ? -ENOENT : 0;
}

static int control_refusal(unsigned int cmd, struct pci_dev *pdev)
{
	int error = seeded("plain-control-errnos") ? plain_control_errno(cmd, pdev) : 0;

	if (error || !pdev)
		return error;
	if (cmd == SNVM_DEVICE_BIND && fault_driven_by(pdev, "snvme") &&
	    seeded("second-bind-refused"))
		return -EBUSY;
	if (cmd == SNVM_DEVICE_UNBIND && has_file(pdev, 1) && seeded("unbind-refused-under-queues"))
		return -EBUSY;
	if (cmd != SNVM_CHRDEV_REMOVE)
		return 0;
	if (!fault_has_node(pdev))
		return seeded("remove-needs-a-node") ? -ENOENT : 0;
	return has_file(pdev, 0) && seeded("remove-refused-while-open") ? -EBUSY : 0;
}

WRAP(fault_control_ioctl, long, struct file *filp, unsigned int cmd, void __user *arg)
{
	bool known = cmd == SNVM_DEVICE_BIND || cmd == SNVM_DEVICE_UNBIND ||
		     cmd == SNVM_CHRDEV_CREATE || cmd == SNVM_CHRDEV_REMOVE;
	struct pci_device_addr addr;
	struct pci_dev *pdev;
	long result;

	if (!known && seeded("unknown-numbers-swap-errnos"))
		return -EINVAL;
	if (!known || !capable(CAP_SYS_ADMIN) || copy_from_user(&addr, arg, sizeof(addr)))
		return REAL(fault_control_ioctl)(filp, cmd, arg);
	if (!fault_address_in_range(&addr) && seeded("bad-slot-refused"))
		return -EINVAL;
	pdev = fault_device_at(&addr);
	result = control_refusal(cmd, pdev) ?: REAL(fault_control_ioctl)(filp, cmd, arg);
	pci_dev_put(pdev);
	if (cmd == SNVM_DEVICE_UNBIND && result == -EFAULT && seeded("plain-control-errnos"))
		return -EINVAL;
	return result;
}

static bool is_served(unsigned int cmd)
{
	switch (cmd) {
	case NVM_RAW_ADMIN_CMD:
		return !seeded("raw-admin-withdrawn");
	case NVME_IOCTL_ADMIN_CMD:
	case NVME_IOCTL_ADMIN64_CMD:
	case NVM_MAP_HOST_MEMORY:
	case NVM_MAP_DEVICE_MEMORY:
	case NVM_UNMAP_HOST_MEMORY:
	case NVM_UNMAP_DEVICE_MEMORY:
	case NVM_GET_DEV_INFO:
	case NVM_CREATE_QUEUE_GROUP:
	case NVM_DESTROY_QUEUE_GROUP:
	case NVM_ADD_USER_QUEUE:
	case NVM_SET_KERNEL_IOQ_CAP:
		return true;
	default:
		return false;
	}
}

WRAP(fault_file_ioctl, long, struct file *filp, unsigned int cmd, void __user *arg)
{
	long result;

	if (!is_served(cmd) && (cmd == NVM_RAW_ADMIN_CMD || seeded("unknown-numbers-swap-errnos")))
		return -ENOTTY;
	result = REAL(fault_file_ioctl)(filp, cmd, arg);
	return result == -EBADF && seeded("plain-file-errnos") ? -ENODEV : result;
}

WRAP(fault_file_mmap, int, struct file *filp, struct vm_area_struct *vma)
{
	int error;

	if (!(vma->vm_flags & VM_MAYSHARE) && seeded("private-mmap-refused"))
		return -EINVAL;
	error = REAL(fault_file_mmap)(filp, vma);
	return error == -EBADF && seeded("plain-file-errnos") ? -ENODEV : error;
}

WRAP(snvme_describe, int, struct snvme_function *function, struct nvm_ioctl_dev *info)
{
	int error = REAL(snvme_describe)(function, info);

	if (seeded("raw-admin-withdrawn"))
		info->capabilities &= ~NVM_CAP_RAW_ADMIN;
	if (seeded("dmabuf-absent"))
		info->capabilities &= ~NVM_CAP_DMABUF;
	return error == -EFAULT && seeded("plain-file-errnos") ? -ENODEV : error;
}

WRAP(snvme_map_ioctl, int, struct snvme_file *file, void __user *arg, bool device)
{
	struct nvm_ioctl_map request;
	int error;

	if (copy_from_user(&request, arg, sizeof(request)))
		return -EFAULT;
	if (request.vaddr_start % snvme_page_size(device) && seeded("unaligned-map-refused"))
		return -EINVAL;
	if (request.map_kind == NVM_MAP_KIND_DATA && request.group_id &&
	    request.group_id != file->group_id && seeded("data-map-checks-group"))
		return -ENOENT;
	error = REAL(snvme_map_ioctl)(file, arg, device);
	return error == -ENOMEM && seeded("plain-file-errnos") ? -EINVAL : error;
}

static bool is_inside_its_map(struct snvme_file *file, u64 vaddr, u8 kind)
{
	struct snvme_map *map;
	bool inside;

	mutex_lock(&file->function->lock);
	map = snvme_ring_find(file, vaddr, kind);
	inside = map && map->vaddr != vaddr;
	mutex_unlock(&file->function->lock);
	return inside;
}

WRAP(snvme_group_add_queues, int, struct snvme_file *file, void __user *arg)
{
	struct nvm_ioctl_add_user_queue __user *request = arg;
	struct nvm_user_queue_pair_in pair;
	u32 count;

	if (!seeded("ring-offset-refused") || get_user(count, &request->nr_pairs))
		count = 0;
	for (u32 i = 0; i < min_t(u32, count, NVM_MAX_QUEUES_PER_GROUP); i++)
		if (!copy_from_user(&pair, &request->pairs[i], sizeof(pair)) &&
		    (is_inside_its_map(file, pair.sq_vaddr, NVM_MAP_KIND_RING_SQ) ||
		     is_inside_its_map(file, pair.cq_vaddr, NVM_MAP_KIND_RING_CQ)))
			return -EINVAL;
	return REAL(snvme_group_add_queues)(file, arg);
}

typedef typeof_member(struct device, class) class_pointer; /* const since 6.4 */

/* A class's devnode() is what opens its nodes to everyone. Once dropped, it stays so. */
WRAP(device_create, struct device *, class_pointer class, struct device *parent, dev_t devt,
     void *data, const char *format, ...)
{
	char name[32];
	va_list words;

	va_start(words, format);
	vsnprintf(name, sizeof(name), format, words);
	va_end(words);
	if (seeded("nodes-for-root-only"))
		((struct class *)class)->devnode = NULL;
	return REAL(device_create)(class, parent, devt, data, "%s", name);
}
