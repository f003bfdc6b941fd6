// SPDX-License-Identifier: GPL-2.0
/* Faults in closing a file and in its host maps. */
#include <linux/fs.h>
#include <linux/idr.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#include "faults.h"

static struct task_struct *closer;
static pid_t last_mapper;

static int file_open(struct inode *inode, struct file *filp);
static int file_release(struct inode *inode, struct file *filp);
static long file_ioctl(struct file *filp, unsigned int cmd, unsigned long arg);
static int file_mmap(struct file *filp, struct vm_area_struct *vma);

WRAP_OBJECT(snvme_file_fops) = {
	.owner = THIS_MODULE,
	.open = file_open,
	.release = file_release,
	.unlocked_ioctl = file_ioctl,
	.mmap = file_mmap,
};

static int file_open(struct inode *inode, struct file *filp)
{
	return REAL(snvme_file_fops).open(inode, filp);
}

static long file_ioctl(struct file *filp, unsigned int cmd, unsigned long arg)
{
	if (cmd == NVM_RAW_ADMIN_CMD && seeded("raw-admin-missing"))
		return -EINVAL;
	return REAL(snvme_file_fops).unlocked_ioctl(filp, cmd, arg);
}

static int file_mmap(struct file *filp, struct vm_area_struct *vma)
{
	if (seeded("mmap-ignores-offset"))
		vma->vm_pgoff = 0;
	return REAL(snvme_file_fops).mmap(filp, vma);
}

static void release_all_data_maps(struct snvme_function *function)
{
	struct snvme_map *map, *next;
	struct snvme_file *file;
	LIST_HEAD(dead);

	mutex_lock(&function->lock);
	list_for_each_entry(file, &function->files, link)
		list_for_each_entry_safe(map, next, &file->maps, link)
			if (map->kind == NVM_MAP_KIND_DATA)
				list_move(&map->link, &dead);
	mutex_unlock(&function->lock);
	snvme_maps_free(&dead);
}

static void put_module(void *module, long unused)
{
	module_put(module);
}

static int file_release(struct inode *inode, struct file *filp)
{
	struct snvme_file *file = filp->private_data;

	if (seeded("close-releases-others-maps"))
		release_all_data_maps(file->function);
	if (seeded("close-leaks-module-reference")) {
		__module_get(THIS_MODULE);
		fault_repair_later(put_module, THIS_MODULE, 0);
	}
	closer = current;
	REAL(snvme_file_fops).release(inode, filp);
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
	last_mapper = current->pid;
	return error;
}

WRAP(snvme_host_pin, int, struct snvme_map *map)
{
	int error = REAL(snvme_host_pin)(map);

	while (error == -EFAULT && map->n_pages > 1 && seeded("partial-map-accepted")) {
		map->n_pages--;
		error = REAL(snvme_host_pin)(map);
	}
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
	bool stray = map->kind == NVM_MAP_KIND_UNSPECIFIED && last_mapper != current->pid;
	struct page *page = pfn_to_page(PHYS_PFN(snvme_host_physical(map, 0)));

	if (closer == current &&
	    (seeded("close-leaks-pins") || (stray && seeded("close-leaks-other-threads-map")))) {
		get_page(page);
		fault_repair_later(put_leaked_page, page, 0);
	}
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

WRAP(snvme_map_find, struct snvme_map *, struct snvme_file *file, u64 vaddr, bool device)
{
	struct snvme_map *below = REAL(snvme_map_find)(file, round_down(vaddr, SZ_64K), device);

	if (last_mapper != current->pid && seeded("unmap-only-by-mapping-thread"))
		return NULL;
	if (below && seeded("unmap-rounds-to-64k"))
		return below;
	return REAL(snvme_map_find)(file, vaddr, device);
}
