// SPDX-License-Identifier: GPL-2.0
/*
 * The stand-in's memory as a dma-buf. As with amdgpu, an importer that cannot do peer-to-peer DMA
 * gets host memory. As with vfio-pci, a revoke takes even pinned memory back.
 */
#include <linux/dma-buf.h>
#include <linux/dma-mapping.h>
#include <linux/dma-resv.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "probed.h"
#include "standin.h"

MODULE_INFO(import_ns, "DMA_BUF");

struct export {
	struct list_head link; /* under standin_driver_lock */
	struct standin_block *block;
	struct dma_buf *buffer;
	u64 fault;
	unsigned int pins, mappings; /* under the reservation lock */
};

static LIST_HEAD(exports);

static void count(u64 *counter, int change)
{
	mutex_lock(&standin_lock);
	*counter += change;
	mutex_unlock(&standin_lock);
}

static int misuse(const char *call, const char *what)
{
	mutex_lock(&standin_lock);
	standin_misuse(call, what);
	mutex_unlock(&standin_lock);
	return -EINVAL;
}

/* Some kernels pin once more around each mapping, so only the first pin counts. */
static int export_pin(struct dma_buf_attachment *attachment)
{
	struct export *export = attachment->dmabuf->priv;

	if (export->block->revoked)
		return -ENODEV;
	if (export->fault == STANDIN_PIN_FAILS)
		return -ENOMEM;
	if (!export->pins++)
		count(&standin_counters.pins, 1);
	return 0;
}

static void export_unpin(struct dma_buf_attachment *attachment)
{
	struct export *export = attachment->dmabuf->priv;

	if (!export->pins)
		misuse("dma_buf_unpin", "the buffer is not pinned");
	else if (!--export->pins)
		count(&standin_counters.pins, -1);
}

static void free_table(struct device *dev, struct sg_table *table, unsigned int mapped)
{
	struct scatterlist *segment;
	int i;

	for_each_sg(table->sgl, segment, mapped, i) {
		if (sg_page(segment)) {
			dma_unmap_page(dev, sg_dma_address(segment), segment->length,
				       DMA_BIDIRECTIONAL);
			__free_pages(sg_page(segment), get_order(segment->length));
		} else {
			dma_unmap_resource(dev, sg_dma_address(segment) - segment->offset,
					   STANDIN_PAGE_SIZE, DMA_BIDIRECTIONAL, 0);
		}
	}
	sg_free_table(table);
	kfree(table);
}

static int map_host_page(struct device *dev, struct scatterlist *segment)
{
	struct page *page = alloc_pages(GFP_KERNEL | __GFP_ZERO, get_order(STANDIN_PAGE_SIZE));

	if (!page)
		return -ENOMEM;
	sg_set_page(segment, page, STANDIN_PAGE_SIZE, 0);
	sg_dma_len(segment) = STANDIN_PAGE_SIZE;
	sg_dma_address(segment) = dma_map_page(dev, page, 0, STANDIN_PAGE_SIZE, DMA_BIDIRECTIONAL);
	if (!dma_mapping_error(dev, sg_dma_address(segment)))
		return 0;
	__free_pages(page, get_order(STANDIN_PAGE_SIZE));
	return -ENOMEM;
}

static int map_bar_page(struct device *dev, struct scatterlist *segment, u64 page, bool in_pieces)
{
	dma_addr_t bus = dma_map_resource(dev, page, STANDIN_PAGE_SIZE, DMA_BIDIRECTIONAL, 0);

	segment->offset = in_pieces ? STANDIN_PAGE_SIZE / 2 : 0;
	sg_dma_address(segment) = bus + segment->offset;
	sg_dma_len(segment) = STANDIN_PAGE_SIZE - segment->offset;
	return dma_mapping_error(dev, bus);
}

static struct sg_table *export_map(struct dma_buf_attachment *attachment,
				   enum dma_data_direction direction)
{
	struct export *export = attachment->dmabuf->priv;
	unsigned int pages = export->block->size / STANDIN_PAGE_SIZE;
	struct scatterlist *segment;
	struct sg_table *table;
	int i, error;

	if (!export->pins)
		return ERR_PTR(misuse("dma_buf_map_attachment", "the buffer may still move"));
	if (export->fault == STANDIN_MAP_FAILS)
		return ERR_PTR(-ENOMEM);
	table = kzalloc(sizeof(*table), GFP_KERNEL);
	if (!table || sg_alloc_table(table, pages, GFP_KERNEL)) {
		kfree(table);
		return ERR_PTR(-ENOMEM);
	}
	for_each_sgtable_sg(table, segment, i) {
		if (!attachment->peer2peer || export->fault == STANDIN_IN_HOST_MEMORY ||
		    (export->fault == STANDIN_LAST_IN_HOST_MEMORY && i == pages - 1))
			error = map_host_page(attachment->dev, segment);
		else
			error = map_bar_page(attachment->dev, segment,
					     standin_block_page(export->block, i),
					     export->fault == STANDIN_IN_PIECES);
		if (error) {
			free_table(attachment->dev, table, i);
			return ERR_PTR(error);
		}
	}
	export->mappings++;
	count(&standin_counters.dma_mappings, 1);
	return table;
}

static void export_unmap(struct dma_buf_attachment *attachment, struct sg_table *table,
			 enum dma_data_direction direction)
{
	struct export *export = attachment->dmabuf->priv;

	free_table(attachment->dev, table, table->orig_nents);
	export->mappings--;
	count(&standin_counters.dma_mappings, -1);
}

static void export_release(struct dma_buf *buffer)
{
	struct export *export = buffer->priv;

	mutex_lock(&standin_driver_lock);
	list_del(&export->link);
	mutex_unlock(&standin_driver_lock);
	standin_block_put(export->block);
	kfree(export);
}

static const struct dma_buf_ops export_ops = {
	.pin = export_pin,
	.unpin = export_unpin,
	.map_dma_buf = export_map,
	.unmap_dma_buf = export_unmap,
	.release = export_release,
};

/* The caller holds standin_driver_lock. */
void standin_dmabuf_revoke(struct standin_block *block)
{
	struct export *export;

	list_for_each_entry(export, &exports, link) {
		if (export->block != block)
			continue;
		dma_resv_lock(export->buffer->resv, NULL);
		count(&standin_counters.take_backs, export->mappings);
#ifdef HAVE_DMA_BUF_INVALIDATE
		dma_buf_invalidate_mappings(export->buffer);
#else
		dma_buf_move_notify(export->buffer);
#endif
		if (export->mappings)
			misuse("a take-back", "the importer kept its mapping");
		dma_resv_unlock(export->buffer->resv);
	}
}

/* On success the buffer owns the reference to @block. */
static struct dma_buf *export_block(struct standin_block *block, u64 fault)
{
	DEFINE_DMA_BUF_EXPORT_INFO(info);
	struct export *export = kzalloc(sizeof(*export), GFP_KERNEL);
	struct dma_buf *buffer;

	if (!export)
		return ERR_PTR(-ENOMEM);
	info.ops = &export_ops;
	info.size = block->size;
	info.flags = O_RDWR;
	info.priv = export;
	buffer = dma_buf_export(&info);
	if (IS_ERR(buffer)) {
		kfree(export);
		return buffer;
	}
	*export = (struct export){ .block = block, .buffer = buffer, .fault = fault };
	mutex_lock(&standin_driver_lock);
	list_add(&export->link, &exports);
	mutex_unlock(&standin_driver_lock);
	return buffer;
}

int standin_dmabuf_export(struct standin_export __user *arg)
{
	struct standin_export request;
	struct standin_block *block;
	struct dma_buf *buffer;
	u64 first;
	int fd;

	if (copy_from_user(&request, arg, sizeof(request)))
		return -EFAULT;
	block = standin_block_at(request.address, 1, &first);
	if (!block)
		return -EINVAL;
	buffer = export_block(block, request.fault);
	if (IS_ERR(buffer)) {
		standin_block_put(block);
		return PTR_ERR(buffer);
	}
	fd = put_user(first * STANDIN_PAGE_SIZE, &arg->offset) ?: dma_buf_fd(buffer, O_CLOEXEC);
	if (fd < 0)
		dma_buf_put(buffer);
	return fd;
}
