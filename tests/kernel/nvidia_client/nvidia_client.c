// SPDX-License-Identifier: GPL-2.0
/* Makes each peer-memory call that is written to the parameter `call`, and returns its result. */
#include <linux/module.h>
#include <linux/pci.h>

#include "nv-p2p.h"

static unsigned long address;
module_param(address, ulong, 0600);
static char in_callback[32];
module_param_string(in_callback, in_callback, sizeof(in_callback), 0600);

static struct pci_dev *drive, *other;
static struct nvidia_p2p_page_table *table;
static struct nvidia_p2p_dma_mapping *mapping;

static void taken_back(void *unused);

#define CALL(name, function, ...)                                          \
	if (sysfs_streq(text, name)) {                                     \
		typeof(function) *found = __symbol_get(#function);         \
		int result = found(__VA_ARGS__);                           \
		__symbol_put(#function);                                   \
		return result;                                             \
	}

static int call(const char *text, const struct kernel_param *param)
{
	CALL("get", nvidia_p2p_get_pages, 0, 0, address, SZ_64K, &table, taken_back, NULL)
	CALL("put", nvidia_p2p_put_pages, 0, 0, address, table)
	CALL("get-persistent", nvidia_p2p_get_pages_persistent, address, SZ_64K, &table, 0)
	CALL("put-persistent", nvidia_p2p_put_pages_persistent, address, table, 0)
	CALL("map", nvidia_p2p_dma_map_pages, drive, table, &mapping)
	CALL("unmap", nvidia_p2p_dma_unmap_pages, drive, table, mapping)
	CALL("unmap-other", nvidia_p2p_dma_unmap_pages, other, table, mapping)
	CALL("free-table", nvidia_p2p_free_page_table, table)
	CALL("free-mapping", nvidia_p2p_free_dma_mapping, mapping)
	return -ENOENT;
}

static const struct kernel_param_ops call_ops = { .set = call };
module_param_cb(call, &call_ops, NULL, 0200);

static void taken_back(void *unused)
{
	call(in_callback, NULL);
}

static int __init client_init(void)
{
	drive = pci_get_class(PCI_CLASS_STORAGE_EXPRESS, NULL);
	other = pci_get_class(PCI_CLASS_STORAGE_EXPRESS, pci_dev_get(drive));
	return other ? 0 : -ENODEV;
}
module_init(client_init);

MODULE_DESCRIPTION("A scripted client of the stand-in GPU driver, for its tests");
MODULE_LICENSE("GPL");
