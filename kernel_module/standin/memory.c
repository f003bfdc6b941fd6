// SPDX-License-Identifier: GPL-2.0
/* /dev/tutti_standin_gpu: allocating from the BAR. */
#include <linux/bitmap.h>
#include <linux/miscdevice.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "standin.h"

#define IVSHMEM_VENDOR 0x1af4
#define IVSHMEM_DEVICE 0x1110
#define IVSHMEM_BAR 2
/* Lent from the middle of the BAR, so that an address cut to 32 bits hits no RAM or device. */
#define LENT_SIZE SZ_128M

/* The first GPU owns the node. A second shares its offsets, and so its count of pages. */
static struct pci_dev *gpu, *second_gpu;
static DEFINE_SPINLOCK(blocks_lock); /* for the bitmap and each file's list */
static unsigned long *used_pages;
static unsigned long nr_pages;
static u64 nr_blocks;

static void block_release(struct kref *ref)
{
	struct standin_block *block = container_of(ref, struct standin_block, ref);

	spin_lock(&blocks_lock);
	bitmap_clear(used_pages, block->offset / STANDIN_PAGE_SIZE,
		     block->size / STANDIN_PAGE_SIZE);
	spin_unlock(&blocks_lock);
	kfree(block);
}

void standin_block_put(struct standin_block *block)
{
	kref_put(&block->ref, block_release);
}

/*
 * The physical address of a block's page. They lie in reverse order, but for the last two of each
 * four, so that a client meets runs of one page and of two.
 */
u64 standin_block_page(const struct standin_block *block, u64 page)
{
	u64 last = block->size / STANDIN_PAGE_SIZE - 1;

	if ((page & 2) && (page | 1) <= last)
		page ^= 1;
	return block->lent_start + block->offset + (last - page) * STANDIN_PAGE_SIZE;
}

/* 0 if there is no such GPU. */
static u64 lent_start_of(u64 id)
{
	struct pci_dev *pdev = id && id != pci_dev_id(gpu) ? second_gpu : gpu;

	if (!pdev || (id && id != pci_dev_id(pdev)))
		return 0;
	return pci_resource_start(pdev, IVSHMEM_BAR) + pci_resource_len(pdev, IVSHMEM_BAR) / 2;
}

/* Returns a reference to the file's block at @offset; with @unlink, the handle's own. */
struct standin_block *standin_block_find(struct file *filp, u64 offset, bool unlink)
{
	struct list_head *blocks = filp->private_data;
	struct standin_block *block, *found = NULL;

	spin_lock(&blocks_lock);
	list_for_each_entry(block, blocks, link)
		if (block->offset == offset)
			found = block;
	if (found && unlink) {
		list_del(&found->link);
		nr_blocks--;
	} else if (found) {
		kref_get(&found->ref);
	}
	spin_unlock(&blocks_lock);
	return found;
}

static int block_revoke(struct file *filp, u64 offset, bool free)
{
	struct standin_block *block = standin_block_find(filp, offset, free);

	if (!block)
		return -EINVAL;
	standin_revoke(block);
	standin_block_put(block);
	return 0;
}

static int block_alloc(struct file *filp, struct standin_alloc __user *arg)
{
	struct standin_alloc request;
	struct standin_block *block;
	unsigned long first, count;
	u64 lent_start;

	if (copy_from_user(&request, arg, sizeof(request)))
		return -EFAULT;
	lent_start = gpu ? lent_start_of(request.offset) : 0;
	if (!lent_start || !request.size || request.size % STANDIN_PAGE_SIZE)
		return -EINVAL;
	count = request.size / STANDIN_PAGE_SIZE;
	block = count <= nr_pages ? kzalloc(sizeof(*block), GFP_KERNEL) : NULL;
	if (!block)
		return -ENOMEM;
	kref_init(&block->ref);
	block->size = request.size;
	block->lent_start = lent_start;

	spin_lock(&blocks_lock);
	first = bitmap_find_next_zero_area(used_pages, nr_pages, 0, count, 0);
	if (first + count > nr_pages) {
		spin_unlock(&blocks_lock);
		kfree(block);
		return -ENOMEM;
	}
	bitmap_set(used_pages, first, count);
	request.offset = block->offset = first * STANDIN_PAGE_SIZE;
	request.physical = standin_block_page(block, 0);
	list_add(&block->link, filp->private_data);
	nr_blocks++;
	spin_unlock(&blocks_lock);

	if (!copy_to_user(arg, &request, sizeof(request)))
		return 0;
	block_revoke(filp, request.offset, true);
	return -EFAULT;
}

static long standin_ioctl(struct file *filp, unsigned int cmd, unsigned long address)
{
	void __user *arg = (void __user *)address;
	struct standin_counters counters;
	u64 offset;

	switch (cmd) {
	case STANDIN_ALLOC:
		return block_alloc(filp, arg);
	case STANDIN_REVOKE:
	case STANDIN_FREE:
		if (get_user(offset, (u64 __user *)arg))
			return -EFAULT;
		return block_revoke(filp, offset, cmd == STANDIN_FREE);
	case STANDIN_COUNTERS:
		mutex_lock(&standin_lock);
		counters = standin_counters;
		mutex_unlock(&standin_lock);
		counters.allocations = READ_ONCE(nr_blocks);
		counters.bar_size = nr_pages * STANDIN_PAGE_SIZE;
		return copy_to_user(arg, &counters, sizeof(counters)) ? -EFAULT : 0;
	case STANDIN_EXPORT:
		return standin_dmabuf_export(arg);
	case STANDIN_LEFT_MAPPED:
		return put_user(READ_ONCE(standin_left_mapped), (u64 __user *)arg);
	default:
		return -ENOTTY;
	}
}

static int standin_open(struct inode *inode, struct file *filp)
{
	struct list_head *blocks = kmalloc(sizeof(*blocks), GFP_KERNEL);

	if (!blocks)
		return -ENOMEM;
	INIT_LIST_HEAD(blocks);
	filp->private_data = blocks;
	return 0;
}

static int standin_release(struct inode *inode, struct file *filp)
{
	struct list_head *blocks = filp->private_data;

	while (!list_empty(blocks))
		block_revoke(filp, list_first_entry(blocks, struct standin_block, link)->offset,
			     true);
	kfree(blocks);
	return 0;
}

static const struct file_operations standin_fops = {
	.owner = THIS_MODULE,
	.open = standin_open,
	.release = standin_release,
	.unlocked_ioctl = standin_ioctl,
	.mmap = standin_mmap,
	.get_unmapped_area = standin_place,
};

static struct miscdevice standin_node = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "tutti_standin_gpu",
	.fops = &standin_fops,
};

static int standin_probe(struct pci_dev *pdev, const struct pci_device_id *id)
{
	u64 half;
	int error;

	if (gpu && second_gpu)
		return -ENODEV;
	error = pcim_enable_device(pdev);
	if (error)
		return error;
	if (gpu) {
		second_gpu = pdev;
		return 0;
	}
	half = pci_resource_len(pdev, IVSHMEM_BAR) / 2;
	nr_pages = min_t(u64, half, LENT_SIZE) / STANDIN_PAGE_SIZE;
	used_pages = devm_kcalloc(&pdev->dev, BITS_TO_LONGS(nr_pages), sizeof(long), GFP_KERNEL);
	if (!used_pages)
		return -ENOMEM;
	gpu = pdev;
	error = misc_register(&standin_node);
	if (error)
		gpu = NULL;
	return error;
}

static void standin_remove(struct pci_dev *pdev)
{
	if (pdev == second_gpu) {
		second_gpu = NULL;
		return;
	}
	misc_deregister(&standin_node);
	standin_metax_exit();
	gpu = NULL;
}

static const struct pci_device_id standin_ids[] = {
	{ PCI_DEVICE(IVSHMEM_VENDOR, IVSHMEM_DEVICE) },
	{}
};

static struct pci_driver standin_driver = {
	.name = "tutti_standin_gpu",
	.id_table = standin_ids,
	.probe = standin_probe,
	.remove = standin_remove,
};
module_pci_driver(standin_driver);

MODULE_DESCRIPTION("Stand-in GPU peer memory over an ivshmem BAR, for virtual machines only");
MODULE_LICENSE("GPL");
