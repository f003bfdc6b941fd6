// SPDX-License-Identifier: GPL-2.0
/* Faults in handling NVIDIA's page tables, made by standing between the backend and the driver. */
#include <linux/module.h>

#include "faults.h"
#include "nvidia_p2p.h"

static typeof(nvidia_p2p_put_pages) *put_pages;
static typeof(nvidia_p2p_dma_map_pages) *map_pages;
static typeof(nvidia_p2p_dma_unmap_pages) *unmap_pages;
static typeof(nvidia_p2p_free_page_table) *free_table;

static struct nvidia_p2p_page_table *last_taken_back;

static int map_known_version(struct pci_dev *pdev, struct nvidia_p2p_page_table *table,
			     struct nvidia_p2p_dma_mapping **out)
{
	if ((seeded("newer-table-refused") && table->version == NV_TABLE_VERSION_2) ||
	    (seeded("older-table-refused") && table->version == NV_TABLE_VERSION_1))
		return -EOPNOTSUPP;
	return map_pages(pdev, table, out);
}

static int free_in_callback(struct nvidia_p2p_page_table *table)
{
	last_taken_back = table;
	return seeded("table-put-in-callback") ? put_pages(0, 0, 0, table) : free_table(table);
}

WRAP(snvme_peer_unpin, void, struct snvme_map *map)
{
	struct nvidia_p2p_dma_mapping stale;

	if (map->revoked && unmap_pages && seeded("table-used-after-callback"))
		unmap_pages(map->file->function->pdev, last_taken_back, &stale);
	REAL(snvme_peer_unpin)(map);
}

WRAP(__symbol_get, void *, const char *name)
{
	void *real = REAL(__symbol_get)(name);

	if (real && !strcmp(name, "nvidia_p2p_dma_map_pages")) {
		map_pages = real;
		return map_known_version;
	}
	if (real && !strcmp(name, "nvidia_p2p_free_page_table")) {
		free_table = real;
		return free_in_callback;
	}
	if (!strcmp(name, "nvidia_p2p_put_pages"))
		put_pages = real;
	if (!strcmp(name, "nvidia_p2p_dma_unmap_pages"))
		unmap_pages = real;
	return real;
}
