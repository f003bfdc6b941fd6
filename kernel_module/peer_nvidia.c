// SPDX-License-Identifier: GPL-2.0
/* NVIDIA's GPUDirect RDMA interface. The layouts are those of its public nv-p2p.h. */
#include <linux/slab.h>

#include "peer.h"

#define PAGE_SIZE_64K 1
#define MAX_TABLE_MAJOR 2 /* 2 is reported to only append a field */
#define MAPPING_MAJOR 2

/* Only the leading fields, since the driver allocates both. */
struct nvidia_page_table {
	u32 version, page_size;
	void *pages;
	u32 entries;
};

struct nvidia_dma_mapping {
	u32 version, page_size, entries;
	u64 *dma_addresses;
};

static_assert(offsetof(struct nvidia_page_table, entries) == 16);
static_assert(offsetof(struct nvidia_dma_mapping, dma_addresses) == 16);

static struct {
	int (*get_pages)(u64 token, u32 va_space, u64 vaddr, u64 length,
			 struct nvidia_page_table **table, void (*callback)(void *), void *cookie);
	int (*put_pages)(u64 token, u32 va_space, u64 vaddr, struct nvidia_page_table *table);
	int (*dma_map_pages)(struct pci_dev *pdev, struct nvidia_page_table *table,
			     struct nvidia_dma_mapping **mapping);
	int (*dma_unmap_pages)(struct pci_dev *pdev, struct nvidia_page_table *table,
			       struct nvidia_dma_mapping *mapping);
	int (*free_dma_mapping)(struct nvidia_dma_mapping *mapping);
	int (*free_page_table)(struct nvidia_page_table *table);
} nvidia;

static const struct snvme_peer_symbol nvidia_symbols[] = {
	{ "nvidia_p2p_get_pages", &nvidia.get_pages },
	{ "nvidia_p2p_put_pages", &nvidia.put_pages },
	{ "nvidia_p2p_dma_map_pages", &nvidia.dma_map_pages },
	{ "nvidia_p2p_dma_unmap_pages", &nvidia.dma_unmap_pages },
	{ "nvidia_p2p_free_dma_mapping", &nvidia.free_dma_mapping },
	{ "nvidia_p2p_free_page_table", &nvidia.free_page_table },
	{}
};

struct nvidia_pin {
	struct pci_dev *pdev;
	u64 vaddr;
	struct nvidia_page_table *table;
	struct nvidia_dma_mapping *mapping;
};

static void nvidia_unmap(void *handle)
{
	struct nvidia_pin *pin = handle;

	if (pin->mapping)
		nvidia.dma_unmap_pages(pin->pdev, pin->table, pin->mapping);
}

/* The table is only a key here, so it may already have been freed. */
static void nvidia_unpin(void *handle)
{
	struct nvidia_pin *pin = handle;

	nvidia.put_pages(0, 0, pin->vaddr, pin->table);
	kfree(pin);
}

static void nvidia_abandon(void *handle)
{
	struct nvidia_pin *pin = handle;

	nvidia.free_dma_mapping(pin->mapping);
	nvidia.free_page_table(pin->table);
	kfree(pin);
}

static int unsupported(const char *what, u32 version, u32 entries)
{
	pr_notice_ratelimited("snvme: cannot use NVIDIA's %s (version %#x, %u entries)\n", what,
			      version, entries);
	return -EOPNOTSUPP;
}

static int nvidia_map(struct nvidia_pin *pin, const struct snvme_peer_request *request)
{
	struct nvidia_dma_mapping *mapping;
	int error;

	if (pin->table->version >> 16 > MAX_TABLE_MAJOR || pin->table->page_size != PAGE_SIZE_64K ||
	    pin->table->entries != request->n_pages)
		return unsupported("page table", pin->table->version, pin->table->entries);
	error = nvidia.dma_map_pages(pin->pdev, pin->table, &mapping);
	if (error)
		return error;
	pin->mapping = mapping;
	if (mapping->version >> 16 != MAPPING_MAJOR || mapping->entries != request->n_pages)
		return unsupported("DMA mapping", mapping->version, mapping->entries);
	memcpy(request->bus, mapping->dma_addresses, request->n_pages * sizeof(u64));
	return 0;
}

static void *nvidia_pin(const struct snvme_peer_request *request)
{
	struct nvidia_pin *pin = kzalloc(sizeof(*pin), GFP_KERNEL);
	int error;

	if (!pin)
		return ERR_PTR(-ENOMEM);
	pin->pdev = request->pdev;
	pin->vaddr = request->vaddr;
	error = nvidia.get_pages(0, 0, pin->vaddr, request->n_pages * NVM_DEVICE_PAGE_SIZE,
				 &pin->table, snvme_peer_taken_back, request->cookie);
	if (error) {
		kfree(pin);
		return snvme_peer_error(error);
	}
	error = nvidia_map(pin, request);
	if (!error)
		return pin;
	nvidia_unmap(pin);
	nvidia_unpin(pin);
	return snvme_peer_error(error);
}

const struct snvme_peer_ops snvme_peer_nvidia = {
	.name = "nvidia",
	.symbols = nvidia_symbols,
	.pin = nvidia_pin,
	.unmap = nvidia_unmap,
	.unpin = nvidia_unpin,
	.abandon = nvidia_abandon,
};
