// SPDX-License-Identifier: GPL-2.0
/* NVIDIA's GPUDirect RDMA interface. */
#include <linux/slab.h>

#include "nvidia_p2p.h"
#include "peer.h"

#define MAX_TABLE_MAJOR 2 /* 2 only appends a field */
#define MAPPING_MAJOR 2

static struct {
	typeof(nvidia_p2p_get_pages) *get_pages;
	typeof(nvidia_p2p_put_pages) *put_pages;
	typeof(nvidia_p2p_dma_map_pages) *dma_map_pages;
	typeof(nvidia_p2p_dma_unmap_pages) *dma_unmap_pages;
	typeof(nvidia_p2p_free_dma_mapping) *free_dma_mapping;
	typeof(nvidia_p2p_free_page_table) *free_page_table;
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
	struct nvidia_p2p_page_table *table;
	struct nvidia_p2p_dma_mapping *mapping;
};

static void nvidia_unmap(void *handle)
{
	struct nvidia_pin *pin = handle;

	nvidia.dma_unmap_pages(pin->pdev, pin->table, pin->mapping);
}

/* The table is only a key here, so it may already have been freed. */
static void nvidia_unpin(void *handle)
{
	struct nvidia_pin *pin = handle;

	nvidia.put_pages(0, 0, pin->vaddr, pin->table);
	kfree(pin);
}

/* The two calls do nothing in current drivers, which free both when the callback returns. */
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

static int check_table(struct nvidia_pin *pin, const struct snvme_peer_request *request)
{
	struct nvidia_p2p_page_table *table = pin->table;

	if (table->version >> 16 > MAX_TABLE_MAJOR || table->page_size != NV_PAGE_SIZE_64K ||
	    table->entries != request->n_pages)
		return unsupported("page table", table->version, table->entries);
	return 0;
}

static int copy_addresses(struct nvidia_pin *pin, const struct snvme_peer_request *request)
{
	struct nvidia_p2p_dma_mapping *mapping = pin->mapping;

	if (mapping->version >> 16 != MAPPING_MAJOR || mapping->entries != request->n_pages)
		return unsupported("DMA mapping", mapping->version, mapping->entries);
	memcpy(request->bus, mapping->dma_addresses, request->n_pages * sizeof(u64));
	return 0;
}

/* A take-back frees what @step reads, so it is held up meanwhile. */
static int held(typeof(check_table) *step, struct nvidia_pin *pin,
		const struct snvme_peer_request *request)
{
	int error = snvme_peer_hold(request->cookie) ? step(pin, request) : -EFAULT;

	snvme_peer_release();
	return error;
}

static int nvidia_map(struct nvidia_pin *pin, const struct snvme_peer_request *request)
{
	int error = held(check_table, pin, request);

	if (!error)
		error = nvidia.dma_map_pages(pin->pdev, pin->table, &pin->mapping);
	return error ?: held(copy_addresses, pin, request);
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
	nvidia_unpin(pin); /* which also ends the mapping */
	return snvme_peer_error(error);
}

const struct snvme_peer_ops snvme_peer_nvidia = {
	.name = "nvidia",
	.symbols = nvidia_symbols,
	.unpins_in_owner_only = true,
	.pin = nvidia_pin,
	.unmap = nvidia_unmap,
	.unpin = nvidia_unpin,
	.abandon = nvidia_abandon,
};
