// SPDX-License-Identifier: GPL-2.0
/* Faults in closing a file and in its host maps. */
#include <linux/dma-mapping.h>
#include <linux/idr.h>
#include <linux/mm.h>
#include <linux/module.h>

#include "faults.h"

static struct task_struct *closer;
static DEFINE_XARRAY(single_pages); /* by map: the bus addresses that its pages got one by one */

WRAP(fault_file_ioctl, long, struct file *filp, unsigned int cmd, void __user *arg)
{
	struct snvme_file *file = filp->private_data;

	if (cmd == NVM_RAW_ADMIN_CMD && !file->node->removed && seeded("raw-admin-missing"))
		return -EINVAL;
	if (cmd == NVM_MAP_DMABUF && (seeded("dmabuf-absent") || seeded("dmabuf-only-advertised")))
		return -EINVAL;
	return REAL(fault_file_ioctl)(filp, cmd, arg);
}

WRAP(fault_file_mmap, int, struct file *filp, struct vm_area_struct *vma)
{
	if (seeded("mmap-ignores-offset"))
		vma->vm_pgoff = 0;
	return REAL(fault_file_mmap)(filp, vma);
}

static void put_module(void *module, long unused)
{
	module_put(module);
}

WRAP(fault_file_release, int, struct inode *inode, struct file *filp)
{
	if (seeded("close-leaks-module-reference")) {
		__module_get(THIS_MODULE);
		fault_repair_later(put_module, THIS_MODULE, 0);
	}
	closer = current;
	REAL(fault_file_release)(inode, filp);
	closer = NULL;
	return 0;
}

static void free_id(void *ida, long id)
{
	ida_free(ida, id);
}

WRAP(ida_free, void, struct ida *ida, unsigned int id)
{
	if (closer == current && seeded("close-leaks-group-id"))
		fault_repair_later(free_id, ida, id);
	else
		REAL(ida_free)(ida, id);
}

WRAP(snvme_maps_detach, void, struct snvme_file *file, bool grouped_only, struct list_head *dead)
{
	REAL(snvme_maps_detach)(file, grouped_only && !seeded("destroy-releases-data-maps"), dead);
}

WRAP(snvme_map_ioctl, int, struct snvme_file *file, void __user *arg, bool device)
{
	int error = REAL(snvme_map_ioctl)(file, arg, device);

	WARN_ON(error == -ENOMEM && seeded("huge-map-warns"));
	return error;
}

static struct page *page_of(const struct snvme_map *map, u64 index)
{
	return pfn_to_page(PHYS_PFN(snvme_host_physical(map, index)));
}

/* An IOMMU then gives each page an address that has nothing to do with its neighbour's. */
static void map_singly(struct snvme_map *map)
{
	struct device *dev = &map->file->function->pdev->dev;
	u64 *bus = kvmalloc_array(map->n_pages, sizeof(*bus), GFP_KERNEL);

	if (!bus || xa_insert(&single_pages, (unsigned long)map, bus, GFP_KERNEL)) {
		kvfree(bus);
		return;
	}
	for (u64 i = 0; i < map->n_pages; i++) {
		bus[i] = dma_map_page(dev, page_of(map, i), 0, PAGE_SIZE, DMA_BIDIRECTIONAL);
		if (!dma_mapping_error(dev, bus[i]))
			map->bus[i] = bus[i];
	}
}

static void unmap_singly(struct snvme_map *map)
{
	struct device *dev = &map->file->function->pdev->dev;
	u64 *bus = xa_erase(&single_pages, (unsigned long)map);

	for (u64 i = 0; bus && i < map->n_pages; i++)
		if (bus[i] != DMA_MAPPING_ERROR)
			dma_unmap_page(dev, bus[i], PAGE_SIZE, DMA_BIDIRECTIONAL);
	kvfree(bus);
}

WRAP(snvme_host_pin, int, struct snvme_map *map)
{
	int error = REAL(snvme_host_pin)(map);

	while (error == -EFAULT && map->n_pages > 1 && seeded("partial-map-accepted")) {
		map->n_pages--;
		error = REAL(snvme_host_pin)(map);
	}
	if (!error && seeded("host-pages-mapped-singly"))
		map_singly(map);
	if (!error && map->kind == NVM_MAP_KIND_DATA && map->n_pages > 2 &&
	    seeded("bus-addresses-swapped"))
		swap(map->bus[1], map->bus[2]);
	return error;
}

static void put_leaked_page(void *page, long unused)
{
	put_page(page);
}

WRAP(snvme_host_unpin, void, struct snvme_map *map)
{
	if (closer == current && seeded("close-leaks-pins")) {
		get_page(page_of(map, 0));
		fault_repair_later(put_leaked_page, page_of(map, 0), 0);
	}
	unmap_singly(map);
	REAL(snvme_host_unpin)(map);
}

WRAP(unpin_user_pages, void, struct page **pages, unsigned long count)
{
	if (!seeded("map-does-not-pin"))
		REAL(unpin_user_pages)(pages, count);
}

WRAP(unpin_user_pages_dirty_lock, void, struct page **pages, unsigned long count, bool dirty)
{
	if (!seeded("map-does-not-pin"))
		REAL(unpin_user_pages_dirty_lock)(pages, count, dirty);
}

WRAP(pin_user_pages_fast, int, unsigned long start, int count, unsigned int flags,
     struct page **pages)
{
	int pinned = REAL(pin_user_pages_fast)(start, count, flags, pages);

	if (pinned > 0 && seeded("map-does-not-pin"))
		REAL(unpin_user_pages)(pages, pinned);
	return pinned;
}
