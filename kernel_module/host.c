// SPDX-License-Identifier: GPL-2.0
/* Pinning host memory and giving it bus addresses. */
#include <linux/dma-mapping.h>
#include <linux/iommu.h>
#include <linux/mm.h>
#include <linux/pci.h>
#include <linux/slab.h>

#include "snvme.h"

struct snvme_host_pin {
	struct page **pages;
	struct sg_table table;
};

static struct device *dma_dev(const struct snvme_map *map)
{
	return &map->file->function->pdev->dev;
}

/* All of the range or none of it. */
static int pin_pages(const struct snvme_map *map, struct page **pages)
{
	u64 pinned = 0;
	int count;

	while (pinned < map->n_pages) {
		count = pin_user_pages_fast(map->vaddr + pinned * PAGE_SIZE, map->n_pages - pinned,
					    FOLL_WRITE | FOLL_LONGTERM, pages + pinned);
		if (count <= 0) {
			unpin_user_pages(pages, pinned);
			return count ?: -EFAULT;
		}
		pinned += count;
	}
	return 0;
}

/* An IOMMU never bounces whole pages, yet many kernels say that all its addresses need a sync. */
static bool is_bounced(struct device *dev, dma_addr_t bus)
{
	struct iommu_domain *domain = iommu_get_domain_for_dev(dev);

	return (!domain || domain->type == IOMMU_DOMAIN_IDENTITY) && dma_need_sync(dev, bus);
}

/*
 * The mapping belongs to the PCI function's IOMMU domain and not to its driver, so it holds
 * across bind and unbind. One table for the range makes it consecutive behind an IOMMU.
 */
static int map_pages(struct snvme_map *map, struct sg_table *table)
{
	struct sg_dma_page_iter iter;
	bool coherent = true;
	u64 count = 0;
	int error = dma_map_sgtable(dma_dev(map), table, DMA_BIDIRECTIONAL, DMA_ATTR_NO_WARN);

	if (error)
		return -ENOMEM;
	for_each_sgtable_dma_page(table, &iter, 0) {
		if (count == map->n_pages)
			break;
		map->bus[count] = sg_page_iter_dma_address(&iter);
		coherent &= !is_bounced(dma_dev(map), map->bus[count++]);
	}
	if (coherent && count == map->n_pages)
		return 0;

	/* User space never syncs, so a bounce buffer would silently take all of its I/O. */
	dev_notice_ratelimited(dma_dev(map), "snvme: not mapping memory that needs bouncing\n");
	dma_unmap_sgtable(dma_dev(map), table, DMA_BIDIRECTIONAL, DMA_ATTR_SKIP_CPU_SYNC);
	return -EOPNOTSUPP;
}

int snvme_host_pin(struct snvme_map *map)
{
	struct snvme_host_pin *pin = kzalloc(sizeof(*pin), GFP_KERNEL);
	int error = -ENOMEM;

	if (!pin)
		return error;
	pin->pages = kvmalloc_array(map->n_pages, sizeof(*pin->pages), GFP_KERNEL | __GFP_NOWARN);
	if (pin->pages)
		error = pin_pages(map, pin->pages);
	if (error)
		goto free;
	error = sg_alloc_table_from_pages(&pin->table, pin->pages, map->n_pages, 0,
					  map->n_pages * PAGE_SIZE, GFP_KERNEL);
	if (error)
		goto unpin;
	error = map_pages(map, &pin->table);
	if (!error) {
		map->host = pin;
		return 0;
	}

	sg_free_table(&pin->table);
unpin:
	unpin_user_pages(pin->pages, map->n_pages);
free:
	kvfree(pin->pages);
	kfree(pin);
	return error;
}

void snvme_host_unpin(struct snvme_map *map)
{
	struct snvme_host_pin *pin = map->host;

	dma_unmap_sgtable(dma_dev(map), &pin->table, DMA_BIDIRECTIONAL, 0);
	sg_free_table(&pin->table);
	unpin_user_pages_dirty_lock(pin->pages, map->n_pages, true);
	kvfree(pin->pages);
	kfree(pin);
}

u64 snvme_host_physical(const struct snvme_map *map, u64 page)
{
	return PFN_PHYS(page_to_pfn(map->host->pages[page]));
}
