// SPDX-License-Identifier: GPL-2.0
/* The stand-in's memory through NVIDIA's nvidia_p2p_* calls. */
#include <linux/dma-mapping.h>
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/slab.h>

#include "standin.h"

#define PAGE_SIZE_64K 1

struct nvidia_p2p_page {
	u64 physical_address;
	u32 registers[6];
};

struct nvidia_p2p_page_table {
	u32 version, page_size;
	struct nvidia_p2p_page **pages;
	u32 entries;
	u8 *gpu_uuid;
};

struct nvidia_p2p_dma_mapping {
	u32 version, page_size_type, entries;
	u64 *dma_addresses;
	void *private;
	struct pci_dev *pci_dev;
};

static_assert(sizeof(struct nvidia_p2p_page) == 32);
static_assert(sizeof(struct nvidia_p2p_page_table) == 32);
static_assert(sizeof(struct nvidia_p2p_dma_mapping) == 40);

int nvidia_p2p_get_pages(u64 token, u32 va_space, u64 vaddr, u64 length,
			 struct nvidia_p2p_page_table **out, void (*callback)(void *),
			 void *cookie);
int nvidia_p2p_put_pages(u64 token, u32 va_space, u64 vaddr, struct nvidia_p2p_page_table *table);
int nvidia_p2p_free_page_table(struct nvidia_p2p_page_table *table);
int nvidia_p2p_dma_map_pages(struct pci_dev *pdev, struct nvidia_p2p_page_table *table,
			     struct nvidia_p2p_dma_mapping **out);
int nvidia_p2p_dma_unmap_pages(struct pci_dev *pdev, struct nvidia_p2p_page_table *table,
			       struct nvidia_p2p_dma_mapping *mapping);
int nvidia_p2p_free_dma_mapping(struct nvidia_p2p_dma_mapping *mapping);

struct pin {
	struct standin_pin base;
	struct nvidia_p2p_page_table table;
	struct nvidia_p2p_page *pages;
	void (*callback)(void *cookie);
	void *cookie;
};

struct mapping {
	struct list_head link;
	struct pin *pin;
	struct nvidia_p2p_dma_mapping public;
	u64 addresses[];
};

static LIST_HEAD(mappings);
static u8 uuid[16] = "tutti-standin";

static void take_back(struct standin_pin *base);

/* A client's pointers are looked up and never followed, so a stale one is counted, not fatal. */
static struct pin *find_pin(struct nvidia_p2p_page_table *table)
{
	struct standin_pin *base;

	list_for_each_entry(base, &standin_pins, link)
		if (base->take_back == take_back &&
		    &container_of(base, struct pin, base)->table == table)
			return container_of(base, struct pin, base);
	return NULL;
}

static struct mapping *find_mapping(struct nvidia_p2p_dma_mapping *public)
{
	struct mapping *mapping;

	list_for_each_entry(mapping, &mappings, link)
		if (&mapping->public == public)
			return mapping;
	return NULL;
}

static void mapping_free(struct mapping *mapping)
{
	dma_unmap_resource(&mapping->public.pci_dev->dev, mapping->addresses[0],
			   mapping->pin->base.size, DMA_BIDIRECTIONAL, 0);
	pci_dev_put(mapping->public.pci_dev);
	list_del(&mapping->link);
	standin_counters.dma_mappings--;
	kvfree(mapping);
}

/* As with the real driver, no DMA mapping outlives the callback: a later unmap is misuse. */
static void take_back(struct standin_pin *base)
{
	struct pin *pin = container_of(base, struct pin, base);
	struct mapping *mapping, *next;

	pin->callback(pin->cookie); /* may free the pin */
	mutex_lock(&standin_lock);
	list_for_each_entry_safe(mapping, next, &mappings, link)
		if (mapping->pin == pin)
			mapping_free(mapping);
	mutex_unlock(&standin_lock);
}

static void pin_free(struct pin *pin, const char *call)
{
	struct mapping *mapping, *next;

	list_for_each_entry_safe(mapping, next, &mappings, link) {
		if (mapping->pin == pin) {
			standin_misuse(call, "the pages are still DMA-mapped");
			mapping_free(mapping);
		}
	}
	standin_pin_retire(&pin->base);
	kvfree(pin->pages);
	kfree(pin);
}

static int fill_table(struct pin *pin)
{
	u32 count = pin->base.size / STANDIN_PAGE_SIZE;
	struct nvidia_p2p_page **pointers;

	pin->pages = kvcalloc(count, sizeof(*pin->pages) + sizeof(*pointers), GFP_KERNEL);
	if (!pin->pages)
		return -ENOMEM;
	pointers = (void *)(pin->pages + count);
	for (u32 i = 0; i < count; i++) {
		pin->pages[i].physical_address = pin->base.physical + (u64)i * STANDIN_PAGE_SIZE;
		pointers[i] = &pin->pages[i];
	}
	pin->table =
		(struct nvidia_p2p_page_table){ 0x00010002, PAGE_SIZE_64K, pointers, count, uuid };
	return 0;
}

int nvidia_p2p_get_pages(u64 token, u32 va_space, u64 vaddr, u64 length,
			 struct nvidia_p2p_page_table **out, void (*callback)(void *), void *cookie)
{
	struct pin *pin;
	int error;

	if (token || va_space || !callback)
		return -EINVAL;
	pin = kzalloc(sizeof(*pin), GFP_KERNEL);
	if (!pin)
		return -ENOMEM;
	pin->base.take_back = take_back;
	pin->callback = callback;
	pin->cookie = cookie;

	mutex_lock(&standin_driver_lock);
	error = standin_pin_add(&pin->base, vaddr, length);
	if (error) {
		kfree(pin);
	} else if ((error = fill_table(pin))) {
		mutex_lock(&standin_lock);
		pin_free(pin, __func__);
		mutex_unlock(&standin_lock);
	} else {
		*out = &pin->table;
	}
	mutex_unlock(&standin_driver_lock);
	return error;
}
EXPORT_SYMBOL_GPL(nvidia_p2p_get_pages);

/* Also ends a pin whose callback left the table alone because this call was already under way. */
int nvidia_p2p_put_pages(u64 token, u32 va_space, u64 vaddr, struct nvidia_p2p_page_table *table)
{
	struct pin *pin;
	int error = 0;

	mutex_lock(&standin_driver_lock);
	mutex_lock(&standin_lock);
	pin = find_pin(table);
	if (!pin || pin->base.vaddr != vaddr)
		error = standin_misuse(__func__, "no such pin");
	else
		pin_free(pin, __func__);
	mutex_unlock(&standin_lock);
	mutex_unlock(&standin_driver_lock);
	return error;
}
EXPORT_SYMBOL_GPL(nvidia_p2p_put_pages);

int nvidia_p2p_free_page_table(struct nvidia_p2p_page_table *table)
{
	struct pin *pin;
	int error = 0;

	mutex_lock(&standin_lock);
	pin = find_pin(table);
	if (!pin || !pin->base.taken_back)
		error = standin_misuse(__func__, "no such pin was taken back");
	else
		pin_free(pin, __func__);
	mutex_unlock(&standin_lock);
	return error;
}
EXPORT_SYMBOL_GPL(nvidia_p2p_free_page_table);

static int mapping_add(struct pin *pin, struct pci_dev *pdev, struct nvidia_p2p_dma_mapping **out)
{
	u32 count = pin->table.entries;
	struct mapping *mapping = kvzalloc(struct_size(mapping, addresses, count), GFP_KERNEL);
	dma_addr_t bus;

	if (!mapping)
		return -ENOMEM;
	bus = dma_map_resource(&pdev->dev, pin->base.physical, pin->base.size, DMA_BIDIRECTIONAL,
			       0);
	if (dma_mapping_error(&pdev->dev, bus)) {
		kvfree(mapping);
		return -ENOMEM;
	}
	for (u32 i = 0; i < count; i++)
		mapping->addresses[i] = bus + (u64)i * STANDIN_PAGE_SIZE;
	mapping->pin = pin;
	mapping->public = (struct nvidia_p2p_dma_mapping){
		0x00020003, PAGE_SIZE_64K, count, mapping->addresses, NULL, pci_dev_get(pdev)
	};
	list_add(&mapping->link, &mappings);
	standin_counters.dma_mappings++;
	*out = &mapping->public;
	return 0;
}

int nvidia_p2p_dma_map_pages(struct pci_dev *pdev, struct nvidia_p2p_page_table *table,
			     struct nvidia_p2p_dma_mapping **out)
{
	struct pin *pin;
	int error;

	mutex_lock(&standin_lock);
	pin = find_pin(table);
	if (!pin)
		error = standin_misuse(__func__, "no such pin");
	else
		error = pin->base.taken_back ? -EINVAL : mapping_add(pin, pdev, out);
	mutex_unlock(&standin_lock);
	return error;
}
EXPORT_SYMBOL_GPL(nvidia_p2p_dma_map_pages);

/* Accepted inside a callback too, where Tutti's module calls it. */
int nvidia_p2p_dma_unmap_pages(struct pci_dev *pdev, struct nvidia_p2p_page_table *table,
			       struct nvidia_p2p_dma_mapping *public)
{
	struct mapping *mapping;
	int error = 0;

	mutex_lock(&standin_lock);
	mapping = find_mapping(public);
	if (!mapping || &mapping->pin->table != table || public->pci_dev != pdev)
		error = standin_misuse(__func__, "no such mapping for this device and table");
	else
		mapping_free(mapping);
	mutex_unlock(&standin_lock);
	return error;
}
EXPORT_SYMBOL_GPL(nvidia_p2p_dma_unmap_pages);

int nvidia_p2p_free_dma_mapping(struct nvidia_p2p_dma_mapping *public)
{
	struct mapping *mapping;
	int error = 0;

	mutex_lock(&standin_lock);
	mapping = find_mapping(public);
	if (!mapping || !mapping->pin->base.taken_back)
		error = standin_misuse(__func__, "no such mapping was taken back");
	else
		mapping_free(mapping);
	mutex_unlock(&standin_lock);
	return error;
}
EXPORT_SYMBOL_GPL(nvidia_p2p_free_dma_mapping);
