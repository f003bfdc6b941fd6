// SPDX-License-Identifier: GPL-2.0
/* Metax's peer-memory interface. */
#include <linux/dma-mapping.h>
#include <linux/pci.h>
#include <linux/slab.h>

#include "peer.h"

static struct {
	int (*acquire_mem)(u64 vaddr, size_t length, void **handle, int (*callback)(void *),
			   void *cookie);
	int (*get_mem)(void *handle, struct sg_table **table);
	int (*put_mem)(void *handle, struct sg_table *table);
	void (*release_mem)(void *handle);
	u32 (*get_page_size)(void *handle);
} metax;

static const struct snvme_peer_symbol metax_symbols[] = {
	{ "metax_p2p_acquire_mem", &metax.acquire_mem },
	{ "metax_p2p_get_mem", &metax.get_mem },
	{ "metax_p2p_put_mem", &metax.put_mem },
	{ "metax_p2p_release_mem", &metax.release_mem },
	{ "metax_p2p_get_page_size", &metax.get_page_size },
	{}
};

struct metax_pin {
	struct device *dev;
	void *handle;
	struct sg_table *table;
	unsigned int nr_windows;
	struct metax_window {
		dma_addr_t bus;
		size_t size;
	} *windows;
};

static int metax_taken_back(void *cookie)
{
	snvme_peer_taken_back(cookie);
	return 0;
}

static void metax_unmap(void *handle)
{
	struct metax_pin *pin = handle;

	for (unsigned int i = 0; i < pin->nr_windows; i++)
		dma_unmap_resource(pin->dev, pin->windows[i].bus, pin->windows[i].size,
				   DMA_BIDIRECTIONAL, 0);
	pin->nr_windows = 0;
}

/* After a take-back the vendor frees its handle and table itself. */
static void metax_abandon(void *handle)
{
	struct metax_pin *pin = handle;

	metax_unmap(pin);
	kvfree(pin->windows);
	kfree(pin);
}

static void metax_unpin(void *handle)
{
	struct metax_pin pin = *(struct metax_pin *)handle;

	metax_abandon(handle);
	if (pin.table)
		metax.put_mem(pin.handle, pin.table);
	metax.release_mem(pin.handle);
}

/*
 * The vendor is not told which device will do the DMA, so its addresses are taken as physical
 * and mapped for the controller. Without an IOMMU that changes nothing.
 */
static int metax_map(struct metax_pin *pin, const struct snvme_peer_request *request)
{
	struct scatterlist *sg;
	u64 done = 0;
	int i;

	pin->windows = kvcalloc(pin->table->nents, sizeof(*pin->windows), GFP_KERNEL);
	if (!pin->windows)
		return -ENOMEM;
	for_each_sgtable_dma_sg(pin->table, sg, i) {
		u64 pages =
			min_t(u64, sg_dma_len(sg) / NVM_DEVICE_PAGE_SIZE, request->n_pages - done);
		struct metax_window *window = &pin->windows[i];

		/* Dropping part of a page would shift every address after it. */
		if (done + pages < request->n_pages && sg_dma_len(sg) % NVM_DEVICE_PAGE_SIZE)
			return -EOPNOTSUPP;
		window->size = pages * NVM_DEVICE_PAGE_SIZE;
		window->bus = dma_map_resource(pin->dev, sg_dma_address(sg), window->size,
					       DMA_BIDIRECTIONAL, 0);
		if (dma_mapping_error(pin->dev, window->bus))
			return -ENOMEM;
		pin->nr_windows++;
		for (u64 page = 0; page < pages; page++)
			request->bus[done++] = window->bus + page * NVM_DEVICE_PAGE_SIZE;
		if (done == request->n_pages)
			return 0;
	}
	return -EFAULT;
}

static void *metax_pin(const struct snvme_peer_request *request)
{
	struct metax_pin *pin = kzalloc(sizeof(*pin), GFP_KERNEL);
	struct sg_table *table;
	int error;

	if (!pin)
		return ERR_PTR(-ENOMEM);
	pin->dev = &request->pdev->dev;
	error = metax.acquire_mem(request->vaddr, request->n_pages * NVM_DEVICE_PAGE_SIZE,
				  &pin->handle, metax_taken_back, request->cookie);
	if (error) {
		kfree(pin);
		return snvme_peer_error(error);
	}
	error = metax.get_mem(pin->handle, &table);
	if (!error) {
		pin->table = table;
		error = metax_map(pin, request);
	}
	if (!error)
		return pin;
	metax_unpin(pin);
	return snvme_peer_error(error);
}

const struct snvme_peer_ops snvme_peer_metax = {
	.name = "metax",
	.symbols = metax_symbols,
	.pin = metax_pin,
	.unmap = metax_unmap,
	.unpin = metax_unpin,
	.abandon = metax_abandon,
};
