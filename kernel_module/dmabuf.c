// SPDX-License-Identifier: GPL-2.0
/*
 * Device memory from a dma-buf, of any vendor.
 *
 * The buffer's reservation lock settles the race between an unpin and a take-back. An exporter
 * holds it while it takes memory back, so it comes before function->lock.
 */
#include <linux/dma-buf.h>
#include <linux/dma-resv.h>
#include <linux/iommu.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/slab.h>

#include "probed.h"
#include "snvme.h"

/* MODULE_IMPORT_NS() takes a bare name on some kernels and a string on others. */
MODULE_INFO(import_ns, "DMA_BUF");

struct snvme_dmabuf_pin {
	struct snvme_map *map;
	struct dma_buf_attachment *attachment;
	struct sg_table *table; /* null unless pinned and mapped */
	u64 offset;
};

static void let_go(struct snvme_dmabuf_pin *pin)
{
	if (!pin->table)
		return;
	dma_buf_unmap_attachment(pin->attachment, pin->table, DMA_BIDIRECTIONAL);
	dma_buf_unpin(pin->attachment);
	pin->table = NULL;
}

/* Pinned memory does not move, so this is a take-back, unless our own pin is still placing it. */
static void invalidated(struct dma_buf_attachment *attachment)
{
	struct snvme_dmabuf_pin *pin = attachment->importer_priv;

	if (pin->table)
		snvme_userq_take_back(pin->map);
	let_go(pin);
}

/* For any other kind of importer, amdgpu moves the buffer to host memory. */
static const struct dma_buf_attach_ops importer_ops = {
	.allow_peer2peer = true,
#ifdef HAVE_INVALIDATE_MAPPINGS
	.invalidate_mappings = invalidated,
#else
	.move_notify = invalidated,
#endif
};

/* The ABI has one bus address for each device page, so no page may be in pieces. */
static int copy_addresses(struct snvme_map *map, struct sg_table *table, u64 offset)
{
	struct scatterlist *segment;
	u64 done = 0, size = map->n_pages * NVM_DEVICE_PAGE_SIZE;
	int i;

	for_each_sgtable_dma_sg(table, segment, i) {
		u64 skipped = min_t(u64, offset, sg_dma_len(segment));
		u64 bus = sg_dma_address(segment) + skipped, left = sg_dma_len(segment) - skipped;

		offset -= skipped;
		while (left && done < size) {
			u64 *page = &map->bus[done / NVM_DEVICE_PAGE_SIZE];
			u64 within = done % NVM_DEVICE_PAGE_SIZE;
			u64 step = min_t(u64, left, NVM_DEVICE_PAGE_SIZE - within);

			if (!within)
				*page = bus;
			if (bus != *page + within || *page % NVM_HOST_PAGE_SIZE)
				return -ERANGE;
			bus += step;
			done += step;
			left -= step;
		}
	}
	return done == size ? 0 : -EIO;
}

/* An address that stays inside a PCIe switch has no entry in the IOMMU. */
static phys_addr_t physical(struct device *dev, u64 bus)
{
#ifdef CONFIG_IOMMU_API
	struct iommu_domain *domain = iommu_get_domain_for_dev(dev);

	if (domain && (domain->type & __IOMMU_DOMAIN_PAGING))
		return iommu_iova_to_phys(domain, bus) ?: bus;
#endif
	return bus;
}

static bool find_bar(phys_addr_t address, struct resource *bar, struct pci_device_addr *owner)
{
	struct pci_dev *pdev = NULL;

	for_each_pci_dev(pdev) {
		for (int i = 0; i < PCI_STD_NUM_BARS; i++) {
			const struct resource *each = &pdev->resource[i];

			if (resource_type(each) != IORESOURCE_MEM || !each->parent ||
			    address < each->start || address > each->end)
				continue;
			*bar = *each;
			*owner = (struct pci_device_addr){ pci_domain_nr(pdev->bus), pdev->bus->number,
							   PCI_SLOT(pdev->devfn), PCI_FUNC(pdev->devfn) };
			pci_dev_put(pdev);
			return true;
		}
	}
	return false;
}

/* Commands complete wherever the pages are, so only their addresses can tell. */
static void locate(const struct snvme_map *map, struct nvm_ioctl_map_dmabuf *request)
{
	struct resource bar = { .start = 1, .end = 0 };

	request->n_host_pages = 0;
	request->provider = (struct pci_device_addr){};
	for (u64 i = 0; i < map->n_pages; i++) {
		phys_addr_t address = physical(&map->file->function->pdev->dev, map->bus[i]);

		if (address < bar.start || address > bar.end)
			request->n_host_pages += page_is_ram(PHYS_PFN(address)) ||
						 !find_bar(address, &bar, &request->provider);
		cond_resched();
	}
}

static int pin_and_map(struct snvme_dmabuf_pin *pin, struct nvm_ioctl_map_dmabuf *request)
{
	struct sg_table *table;
	long left;
	int error = dma_buf_pin(pin->attachment);

	if (error)
		return error;
	table = dma_buf_map_attachment(pin->attachment, DMA_BIDIRECTIONAL);
	if (IS_ERR(table)) {
		dma_buf_unpin(pin->attachment);
		return PTR_ERR(table);
	}
	pin->table = table;
	/* The exporter may still be clearing or moving the memory. */
#ifdef HAVE_RESV_USAGE
	left = dma_resv_wait_timeout(pin->attachment->dmabuf->resv, DMA_RESV_USAGE_KERNEL, true,
				     snvme_admin_timeout * HZ);
#elif defined(HAVE_RESV_WAIT_RCU)
	left = dma_resv_wait_timeout_rcu(pin->attachment->dmabuf->resv, false, true,
					 snvme_admin_timeout * HZ);
#else
	left = dma_resv_wait_timeout(pin->attachment->dmabuf->resv, false, true,
				     snvme_admin_timeout * HZ);
#endif
	if (left <= 0)
		return left ?: -ETIMEDOUT;
	error = copy_addresses(pin->map, table, request->offset);
	if (!error)
		locate(pin->map, request);
	return error;
}

static struct dma_buf_attachment *attach(struct snvme_dmabuf_pin *pin,
					 const struct nvm_ioctl_map_dmabuf *request)
{
	struct dma_buf_attachment *attachment = ERR_PTR(-EINVAL);
	struct dma_buf *buffer = dma_buf_get(request->fd);

	if (IS_ERR(buffer))
		return ERR_CAST(buffer);
	if (request->offset <= buffer->size &&
	    pin->map->n_pages <= (buffer->size - request->offset) / NVM_DEVICE_PAGE_SIZE)
		attachment = dma_buf_dynamic_attach(buffer, &pin->map->file->function->pdev->dev,
						    &importer_ops, pin);
	if (IS_ERR(attachment))
		dma_buf_put(buffer);
	return attachment;
}

int snvme_dmabuf_pin(struct snvme_map *map, struct nvm_ioctl_map_dmabuf *request)
{
	struct snvme_dmabuf_pin *pin;
	int error;

	if (request->flags || request->offset % NVM_HOST_PAGE_SIZE)
		return -EINVAL;
	pin = kzalloc(sizeof(*pin), GFP_KERNEL);
	if (!pin)
		return -ENOMEM;
	pin->map = map;
	pin->offset = request->offset;
	pin->attachment = attach(pin, request);
	error = PTR_ERR_OR_ZERO(pin->attachment);
	if (error) {
		kfree(pin);
		return error;
	}
	map->dmabuf = pin;
	dma_resv_lock(pin->attachment->dmabuf->resv, NULL);
	error = pin_and_map(pin, request);
	dma_resv_unlock(pin->attachment->dmabuf->resv);
	if (error)
		snvme_dmabuf_unpin(map);
	return error;
}

bool snvme_dmabuf_pages_overlap(const struct snvme_map *a, u64 i, const struct snvme_map *b, u64 j)
{
	u64 x = a->dmabuf->offset + i * NVM_DEVICE_PAGE_SIZE;
	u64 y = b->dmabuf->offset + j * NVM_DEVICE_PAGE_SIZE;

	return a->dmabuf->attachment->dmabuf == b->dmabuf->attachment->dmabuf &&
	       max(x, y) - min(x, y) < NVM_DEVICE_PAGE_SIZE;
}

void snvme_dmabuf_unpin(struct snvme_map *map)
{
	struct snvme_dmabuf_pin *pin = map->dmabuf;
	struct dma_buf *buffer = pin->attachment->dmabuf;

	dma_resv_lock(buffer->resv, NULL);
	let_go(pin);
	dma_resv_unlock(buffer->resv);
	dma_buf_detach(buffer, pin->attachment);
	dma_buf_put(buffer);
	kfree(pin);
}
