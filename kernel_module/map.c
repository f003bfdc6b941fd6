// SPDX-License-Identifier: GPL-2.0
/* MAP and UNMAP, for host and device memory alike. Every map belongs to an open file. */
#include <linux/mm.h>
#include <linux/sched.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "snvme.h"

/* Keeps the largest per-page array within what kvmalloc() serves without a warning. */
#define MAX_PAGES (INT_MAX / sizeof(u64))

static int check_request(const struct nvm_ioctl_map *request, bool device)
{
	bool ring = request->map_kind == NVM_MAP_KIND_RING_SQ ||
		    request->map_kind == NVM_MAP_KIND_RING_CQ;

	if (memchr_inv(request->reserved0, 0, sizeof(request->reserved0)) ||
	    request->map_kind > NVM_MAP_KIND_DATA || (ring && !request->group_id) ||
	    !request->n_pages)
		return -EINVAL;
	if (request->n_pages > MAX_PAGES || (!device && request->n_pages > totalram_pages()))
		return -ENOMEM;
	if (request->vaddr_start > U64_MAX - request->n_pages * snvme_page_size(device))
		return -EFAULT;
	return 0;
}

static struct snvme_map *map_pin(struct snvme_file *file, const struct nvm_ioctl_map *request,
				 bool device, struct nvm_ioctl_map_dmabuf *import)
{
	struct snvme_map *map = kzalloc(sizeof(*map), GFP_KERNEL);
	int error = -ENOMEM;

	if (!map)
		return ERR_PTR(error);
	map->file = file;
	map->tgid = current->tgid;
	map->device = device;
	map->imported = import;
	map->kind = request->map_kind;
	map->grouped = request->group_id && map->kind != NVM_MAP_KIND_DATA;
	map->vaddr = round_down(request->vaddr_start, snvme_page_size(device));
	map->n_pages = request->n_pages;
	map->bus = kvmalloc_array(map->n_pages, sizeof(*map->bus), GFP_KERNEL | __GFP_NOWARN);
	if (map->bus && SNVME_HAS_DMABUF && import)
		error = snvme_dmabuf_pin(map, import);
	else if (map->bus)
		error = device ? snvme_peer_pin(map) : snvme_host_pin(map);
	if (!error)
		return map;
	kvfree(map->bus);
	kfree(map);
	return ERR_PTR(error);
}

static void map_free(struct snvme_map *map)
{
	if (SNVME_HAS_DMABUF && map->imported)
		snvme_dmabuf_unpin(map);
	else if (map->device)
		snvme_peer_unpin(map);
	else
		snvme_host_unpin(map);
	kvfree(map->bus);
	kfree(map);
}

/* Frees detached maps. No queue may use them, and function->lock must not be held. */
void snvme_maps_free(struct list_head *dead)
{
	struct snvme_map *map, *next;

	list_for_each_entry_safe(map, next, dead, link)
		map_free(map);
}

void snvme_maps_detach(struct snvme_file *file, bool grouped_only, struct list_head *dead)
{
	struct snvme_map *map, *next;

	list_for_each_entry_safe(map, next, &file->maps, link)
		if (map->grouped || !grouped_only)
			list_move_tail(&map->link, dead);
}

static void map_publish(struct snvme_map *new)
{
	struct snvme_file *file = new->file;
	struct snvme_map *map, *next;
	LIST_HEAD(dead);

	mutex_lock(&file->function->lock);
	/* A program that frees and never unmaps would otherwise collect these. */
	if (new->device)
		list_for_each_entry_safe(map, next, &file->maps, link)
			if (map->revoked)
				list_move(&map->link, &dead);
	list_add_tail(&new->link, &file->maps);
	mutex_unlock(&file->function->lock);
	snvme_maps_free(&dead);
}

/* With @import, which holds @request, the memory is a dma-buf's and the answer goes to @arg. */
static int map_add(struct snvme_file *file, const struct nvm_ioctl_map *request, bool device,
		   struct nvm_ioctl_map_dmabuf *import, void __user *arg)
{
	struct snvme_map *map;
	int error = check_request(request, device);

	if (error)
		return error;
	map = map_pin(file, request, device, import);
	if (IS_ERR(map))
		return PTR_ERR(map);

	if (map->grouped && request->group_id != file->group_id)
		error = -ENOENT;
	else if (copy_to_user(u64_to_user_ptr(request->ioaddrs), map->bus,
			      map->n_pages * sizeof(u64)) ||
		 (import && copy_to_user(arg, import, sizeof(*import))))
		error = -EFAULT;
	if (error)
		map_free(map);
	else
		map_publish(map);
	return error;
}

int snvme_map_ioctl(struct snvme_file *file, void __user *arg, bool device)
{
	struct nvm_ioctl_map request;

	if (copy_from_user(&request, arg, sizeof(request)))
		return -EFAULT;
	return map_add(file, &request, device, NULL, arg);
}

int snvme_map_dmabuf_ioctl(struct snvme_file *file, void __user *arg)
{
	struct nvm_ioctl_map_dmabuf request;

	if (copy_from_user(&request, arg, sizeof(request)))
		return -EFAULT;
	return map_add(file, &request.map, true, &request, arg);
}

int snvme_unmap_ioctl(struct snvme_file *file, u64 vaddr, bool device)
{
	struct snvme_map *map;
	int error = 0;

	mutex_lock(&file->function->lock);
	map = snvme_map_find(file, vaddr, device);
	if (!map)
		error = -EINVAL;
	else if (snvme_ring_is_live(map))
		error = -EBUSY;
	else
		list_del(&map->link);
	mutex_unlock(&file->function->lock);
	if (!error)
		map_free(map);
	return error;
}
