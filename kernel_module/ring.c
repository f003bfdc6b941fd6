// SPDX-License-Identifier: GPL-2.0
/* Which map an address means, and whether it can carry a ring. Callers hold function->lock. */
#include <linux/kernel.h>
#include <linux/sched.h>

#include "snvme.h"

static bool starts_at(const struct snvme_map *map, u64 vaddr)
{
	return !map->revoked && map->vaddr == round_down(vaddr, snvme_page_size(map->device));
}

/* The oldest match wins, but the caller's own process comes before others that share the file. */
static struct snvme_map *better(struct snvme_map *best, struct snvme_map *newer)
{
	if (!best || (best->tgid != current->tgid && newer->tgid == current->tgid))
		return newer;
	return best;
}

struct snvme_map *snvme_map_find(struct snvme_file *file, u64 vaddr, bool device)
{
	struct snvme_map *map, *best = NULL;

	list_for_each_entry(map, &file->maps, link)
		if (map->device == device && starts_at(map, vaddr))
			best = better(best, map);
	return best;
}

struct snvme_map *snvme_ring_find(struct snvme_file *file, u64 vaddr, u8 kind)
{
	struct snvme_map *map, *best = NULL;

	list_for_each_entry(map, &file->maps, link)
		if (map->grouped && starts_at(map, vaddr) &&
		    (map->kind == kind || map->kind == NVM_MAP_KIND_UNSPECIFIED))
			best = better(best, map);
	return best;
}

bool snvme_ring_is_live(const struct snvme_map *map)
{
	struct snvme_userq *queue;

	list_for_each_entry(queue, &map->file->queues, link)
		if (queue->sq == map || queue->cq == map)
			return true;
	return false;
}

static u64 ring_pages(const struct snvme_map *map, size_t bytes)
{
	return min_t(u64, map->n_pages, DIV_ROUND_UP(bytes, snvme_page_size(map->device)));
}

bool snvme_ring_fits(const struct snvme_map *map, size_t bytes)
{
	return map->n_pages * snvme_page_size(map->device) >= bytes;
}

bool snvme_ring_is_contiguous(const struct snvme_map *map, size_t bytes)
{
	for (u64 page = 1; page < ring_pages(map, bytes); page++)
		if (map->bus[page] != map->bus[0] + page * snvme_page_size(map->device))
			return false;
	return true;
}

/* Behind an IOMMU two maps of one page get different bus addresses, so those are not enough. */
static bool same_page(const struct snvme_map *a, u64 i, const struct snvme_map *b, u64 j)
{
	if (!a->device)
		return snvme_host_physical(a, i) == snvme_host_physical(b, j);
	/* The address of an imported map is only a name. */
	if (SNVME_HAS_DMABUF && a->imported && b->imported && snvme_dmabuf_pages_overlap(a, i, b, j))
		return true;
	return a->bus[i] == b->bus[j] ||
	       (a->tgid == b->tgid &&
		a->vaddr + i * NVM_DEVICE_PAGE_SIZE == b->vaddr + j * NVM_DEVICE_PAGE_SIZE);
}

bool snvme_rings_overlap(const struct snvme_map *a, size_t a_bytes,
			 const struct snvme_map *b, size_t b_bytes)
{
	u64 a_pages = ring_pages(a, a_bytes), b_pages = ring_pages(b, b_bytes);

	if (a->device != b->device)
		return false;
	for (u64 i = 0; i < a_pages; i++)
		for (u64 j = 0; j < b_pages; j++)
			if (same_page(a, i, b, j))
				return true;
	return false;
}
