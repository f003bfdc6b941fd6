// SPDX-License-Identifier: GPL-2.0
/* Faults in importing a dma-buf. */
#include <linux/dma-buf.h>

#include "faults.h"
#include "probed.h"

static void ignore(struct dma_buf_attachment *attachment)
{
}

WRAP(dma_buf_dynamic_attach, struct dma_buf_attachment *, struct dma_buf *buffer,
     struct device *dev, const struct dma_buf_attach_ops *ops, void *importer)
{
	static struct dma_buf_attach_ops for_host_memory;
	static const struct dma_buf_attach_ops deaf = {
		.allow_peer2peer = true,
#ifdef HAVE_INVALIDATE_MAPPINGS
		.invalidate_mappings = ignore,
#else
		.move_notify = ignore,
#endif
	};

	if (seeded("dmabuf-take-back-ignored"))
		ops = &deaf;
	if (seeded("dmabuf-not-peer-to-peer")) {
		for_host_memory = *ops;
		for_host_memory.allow_peer2peer = false;
		ops = &for_host_memory;
	}
	return REAL(dma_buf_dynamic_attach)(buffer, dev, ops, importer);
}

WRAP(dma_buf_unpin, void, struct dma_buf_attachment *attachment)
{
	if (!seeded("dmabuf-pin-leaks"))
		REAL(dma_buf_unpin)(attachment);
}

WRAP(snvme_dmabuf_pin, int, struct snvme_map *map, struct nvm_ioctl_map_dmabuf *request)
{
	int error;

	if (seeded("dmabuf-offset-ignored"))
		request->offset = 0;
	error = REAL(snvme_dmabuf_pin)(map, request);
	if (seeded("dmabuf-host-pages-hidden"))
		request->n_host_pages = 0;
	return error;
}
