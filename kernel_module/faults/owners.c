// SPDX-License-Identifier: GPL-2.0
/* Faults of a module in which a map belongs to the thread that made it, and not to a file. */
#include <linux/slab.h>

#include "faults.h"

/* Who made a map or opened a file, and when. */
struct origin {
	pid_t thread;
	u64 order;
};

/* Holds the maps that a closed file has left behind. */
struct leftovers {
	struct snvme_file file;
	struct address_space mapping;
};

static DEFINE_XARRAY(origins); /* by the address of the map or the file */
static atomic64_t clock;

static int note_origin(const void *object, int error)
{
	struct origin *origin;

	if (error)
		return error;
	origin = kmalloc(sizeof(*origin), GFP_KERNEL | __GFP_NOFAIL);
	*origin = (struct origin){ current->pid, atomic64_inc_return(&clock) };
	xa_store(&origins, (unsigned long)object, origin, GFP_KERNEL | __GFP_NOFAIL);
	return 0;
}

static struct origin *origin_of(const void *object)
{
	return xa_load(&origins, (unsigned long)object);
}

static void forget_origin(const void *object)
{
	kfree(xa_erase(&origins, (unsigned long)object));
}

WRAP(snvme_host_pin, int, struct snvme_map *map)
{
	return note_origin(map, REAL(snvme_host_pin)(map));
}

WRAP(snvme_peer_pin, int, struct snvme_map *map)
{
	return note_origin(map, REAL(snvme_peer_pin)(map));
}

WRAP(snvme_host_unpin, void, struct snvme_map *map)
{
	forget_origin(map);
	REAL(snvme_host_unpin)(map);
}

WRAP(snvme_peer_unpin, void, struct snvme_map *map)
{
	forget_origin(map);
	REAL(snvme_peer_unpin)(map);
}

WRAP(fault_file_open, int, struct inode *inode, struct file *filp)
{
	int error = REAL(fault_file_open)(inode, filp);

	return note_origin(filp->private_data, error);
}

static bool may_unmap(const struct snvme_file *file, const struct snvme_map *map, u64 vaddr)
{
	bool mine = origin_of(map)->thread == current->pid;

	if (map->file == file ? !mine && seeded("unmap-only-by-mapping-thread") :
				!mine || !seeded("unmap-through-any-file"))
		return false;
	return map->vaddr == round_down(vaddr, snvme_page_size(map->device)) ||
	       (map->vaddr == round_down(vaddr, SZ_64K) && seeded("unmap-rounds-to-64k"));
}

WRAP(snvme_map_find, struct snvme_map *, struct snvme_file *file, u64 vaddr, bool device)
{
	struct snvme_map *map, *oldest = NULL;
	struct snvme_file *holder;

	if (!seeded("unmap-only-by-mapping-thread") && !seeded("unmap-through-any-file") &&
	    !seeded("unmap-rounds-to-64k"))
		return REAL(snvme_map_find)(file, vaddr, device);
	list_for_each_entry(holder, &file->function->files, link)
		list_for_each_entry(map, &holder->maps, link)
			if (map->device == device && !map->revoked && may_unmap(file, map, vaddr) &&
			    (!oldest || origin_of(map)->order < origin_of(oldest)->order))
				oldest = map;
	return oldest;
}

static void release_maps_of_thread(struct snvme_function *function, struct snvme_file *closing)
{
	pid_t thread = origin_of(closing)->thread;
	struct snvme_map *map, *next;
	struct snvme_file *file;
	LIST_HEAD(dead);

	mutex_lock(&function->lock);
	list_for_each_entry(file, &function->files, link)
		list_for_each_entry_safe(map, next, &file->maps, link)
			if (file != closing && !map->grouped && origin_of(map)->thread == thread)
				list_move(&map->link, &dead);
	mutex_unlock(&function->lock);
	snvme_maps_free(&dead);
}

static void release_on_every_drive(struct snvme_file *closing)
{
	struct snvme_function *function;
	struct fault_drive *drive;
	unsigned long index;

	xa_for_each(&fault_drives, index, drive) {
		function = snvme_function_find(drive->pdev);
		if (function) {
			release_maps_of_thread(function, closing);
			snvme_function_put(function);
		}
	}
}

static void free_leftovers(void *object, long unused)
{
	struct leftovers *left = object;
	LIST_HEAD(dead);

	mutex_lock(&left->file.function->lock);
	list_splice(&left->file.maps, &dead);
	list_del(&left->file.link);
	mutex_unlock(&left->file.function->lock);
	snvme_maps_free(&dead);
	snvme_function_put(left->file.function);
	kfree(left);
}

static struct snvme_file *new_leftovers(struct snvme_function *function)
{
	struct leftovers *left = kzalloc(sizeof(*left), GFP_NOIO | __GFP_NOFAIL);

	address_space_init_once(&left->mapping);
	left->file.function = snvme_function_find(function->pdev);
	left->file.mapping = &left->mapping;
	INIT_LIST_HEAD(&left->file.maps);
	INIT_LIST_HEAD(&left->file.queues);
	list_add_tail(&left->file.link, &function->files);
	fault_repair_later(free_leftovers, left, 0);
	return &left->file;
}

static void leave_maps_of_other_threads(struct snvme_file *file)
{
	struct snvme_file *left = NULL;
	struct snvme_map *map, *next;

	mutex_lock(&file->function->lock);
	list_for_each_entry_safe(map, next, &file->maps, link) {
		if (map->grouped || map->kind != NVM_MAP_KIND_UNSPECIFIED ||
		    origin_of(map)->thread == origin_of(file)->thread)
			continue;
		map->file = left = left ?: new_leftovers(file->function);
		list_move_tail(&map->link, &left->maps);
	}
	mutex_unlock(&file->function->lock);
}

WRAP(fault_file_release, int, struct inode *inode, struct file *filp)
{
	struct snvme_file *file = filp->private_data;

	if (seeded("close-releases-others-maps"))
		release_on_every_drive(file);
	if (seeded("close-leaks-other-threads-map"))
		leave_maps_of_other_threads(file);
	forget_origin(file);
	return REAL(fault_file_release)(inode, filp);
}
