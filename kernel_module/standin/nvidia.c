// SPDX-License-Identifier: GPL-2.0
/*
 * The stand-in's memory through NVIDIA's nvidia_p2p_* calls, by the rules of its open driver.
 * Misuse is only what makes that driver warn, hang or touch freed memory.
 */
#include <linux/dma-mapping.h>
#include <linux/module.h>
#include <linux/sched.h>
#include <linux/slab.h>

#include "nvidia_p2p.h"
#include "standin.h"

static unsigned int table_version = NV_TABLE_VERSION_2;
module_param(table_version, uint, 0644);
MODULE_PARM_DESC(table_version, "of new page tables: 0x20000, or 0x10002 as before driver 580");

struct pin {
	struct standin_pin base;
	struct nvidia_p2p_page_table table;
	struct nvidia_p2p_page *pages;
	struct list_head mappings;
	void (*callback)(void *cookie); /* null for a persistent pin */
	void *cookie;
	pid_t process;
	bool cpu_only;
};

struct mapping {
	struct list_head link;
	struct nvidia_p2p_dma_mapping public;
	u64 addresses[];
};

static struct task_struct *calling_back;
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

/* Takes both locks, unless a callback is calling, which the real driver would leave hanging. */
static int lock(const char *call)
{
	int error = 0;

	if (READ_ONCE(calling_back) != current)
		mutex_lock(&standin_driver_lock);
	else
		error = -EINVAL;
	mutex_lock(&standin_lock);
	if (error) {
		standin_misuse(call, "called from a take-back callback");
		mutex_unlock(&standin_lock);
	}
	return error;
}

static int unlock(int result)
{
	mutex_unlock(&standin_lock);
	mutex_unlock(&standin_driver_lock);
	return result;
}

static void mapping_free(struct mapping *mapping)
{
	for (u32 i = 0; i < mapping->public.entries; i++)
		dma_unmap_resource(&mapping->public.pci_dev->dev, mapping->addresses[i],
				   STANDIN_PAGE_SIZE, DMA_BIDIRECTIONAL, 0);
	pci_dev_put(mapping->public.pci_dev);
	list_del(&mapping->link);
	standin_counters.dma_mappings--;
	kvfree(mapping);
}

static void pin_free(struct pin *pin)
{
	struct mapping *mapping, *next;

	list_for_each_entry_safe(mapping, next, &pin->mappings, link) {
		standin_left_mapped += !pin->base.taken_back;
		mapping_free(mapping);
	}
	standin_pin_retire(&pin->base);
	kvfree(pin->pages);
	kfree(pin);
}

/* The table and its mappings go when the callback returns, whatever the client did. */
static void take_back(struct standin_pin *base)
{
	struct pin *pin = container_of(base, struct pin, base);

	WRITE_ONCE(calling_back, current);
	pin->callback(pin->cookie);
	WRITE_ONCE(calling_back, NULL);
	mutex_lock(&standin_lock);
	pin_free(pin);
	mutex_unlock(&standin_lock);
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
		pin->pages[i].physical_address = standin_pin_page(&pin->base, i);
		pointers[i] = &pin->pages[i];
	}
	pin->table = (struct nvidia_p2p_page_table){ .version = READ_ONCE(table_version),
						     .page_size = NV_PAGE_SIZE_64K,
						     .pages = pointers,
						     .entries = count,
						     .gpu_uuid = uuid };
	return 0;
}

static int get_pages(u64 vaddr, u64 length, struct nvidia_p2p_page_table **out,
		     void (*callback)(void *), void *cookie, u32 flags)
{
	struct pin *pin = kzalloc(sizeof(*pin), GFP_KERNEL);
	int error = pin ? lock("nvidia_p2p_get_pages") : -ENOMEM;

	if (error) {
		kfree(pin);
		return error;
	}
	pin->base.take_back = take_back;
	pin->base.persistent = !callback;
	INIT_LIST_HEAD(&pin->mappings);
	pin->callback = callback;
	pin->cookie = cookie;
	pin->process = current->tgid;
	pin->cpu_only = flags & NV_FORCE_BAR1;
	error = standin_pin_add(&pin->base, vaddr, length);
	if (error)
		kfree(pin);
	else if ((error = fill_table(pin)))
		pin_free(pin);
	else
		*out = &pin->table;
	return unlock(error);
}

int nvidia_p2p_get_pages(u64 token, u32 va_space, u64 vaddr, u64 length,
			 struct nvidia_p2p_page_table **out, void (*callback)(void *), void *cookie)
{
	if (token || va_space || !callback)
		return -EINVAL;
	return get_pages(vaddr, length, out, callback, cookie, 0);
}
EXPORT_SYMBOL_GPL(nvidia_p2p_get_pages);

int nvidia_p2p_get_pages_persistent(u64 vaddr, u64 length, struct nvidia_p2p_page_table **out,
				    u32 flags)
{
	return get_pages(vaddr, length, out, NULL, NULL, flags);
}
EXPORT_SYMBOL_GPL(nvidia_p2p_get_pages_persistent);

/* The table is a key among the calling process's pins. Finding none is no error. */
int nvidia_p2p_put_pages(u64 token, u32 va_space, u64 vaddr, struct nvidia_p2p_page_table *table)
{
	struct pin *pin;

	if (!table)
		return 0;
	if (lock(__func__))
		return -EINVAL;
	pin = find_pin(table);
	if (pin && !pin->base.persistent && pin->process == current->tgid)
		pin_free(pin);
	return unlock(0);
}
EXPORT_SYMBOL_GPL(nvidia_p2p_put_pages);

int nvidia_p2p_put_pages_persistent(u64 vaddr, struct nvidia_p2p_page_table *table, u32 flags)
{
	struct pin *pin;

	if (flags || !table)
		return flags ? -EINVAL : 0;
	if (lock(__func__))
		return -EINVAL;
	pin = find_pin(table);
	if (!pin || !pin->base.persistent)
		return unlock(standin_misuse(__func__, "the table is freed, or not persistent"));
	pin_free(pin);
	return unlock(0);
}
EXPORT_SYMBOL_GPL(nvidia_p2p_put_pages_persistent);

static int mapping_add(struct pin *pin, struct pci_dev *pdev, struct nvidia_p2p_dma_mapping **out)
{
	u32 count = pin->table.entries;
	struct mapping *mapping = kvzalloc(struct_size(mapping, addresses, count), GFP_KERNEL);

	if (!mapping)
		return -ENOMEM;
	mapping->public = (struct nvidia_p2p_dma_mapping){ .version = NV_MAPPING_VERSION,
							   .page_size_type = NV_PAGE_SIZE_64K,
							   .dma_addresses = mapping->addresses,
							   .pci_dev = pci_dev_get(pdev) };
	list_add(&mapping->link, &pin->mappings);
	standin_counters.dma_mappings++;
	for (u32 i = 0; i < count; i++) {
		dma_addr_t bus = dma_map_resource(&pdev->dev, pin->pages[i].physical_address,
						  STANDIN_PAGE_SIZE, DMA_BIDIRECTIONAL, 0);

		if (dma_mapping_error(&pdev->dev, bus)) {
			mapping_free(mapping);
			return -ENOMEM;
		}
		mapping->addresses[mapping->public.entries++] = bus;
	}
	*out = &mapping->public;
	return 0;
}

int nvidia_p2p_dma_map_pages(struct pci_dev *pdev, struct nvidia_p2p_page_table *table,
			     struct nvidia_p2p_dma_mapping **out)
{
	struct pin *pin;

	if (!pdev || !table || !out || lock(__func__))
		return -EINVAL;
	pin = find_pin(table);
	if (!pin)
		return unlock(standin_misuse(__func__, "the table is already freed"));
	return unlock(pin->cpu_only ? -ENOTSUPP : mapping_add(pin, pdev, out));
}
EXPORT_SYMBOL_GPL(nvidia_p2p_dma_map_pages);

/* A callback may call it. The table must be alive; the mapping need not be. */
int nvidia_p2p_dma_unmap_pages(struct pci_dev *pdev, struct nvidia_p2p_page_table *table,
			       struct nvidia_p2p_dma_mapping *public)
{
	struct mapping *mapping, *next;
	struct pin *pin;
	int error = 0;

	if (!pdev || !table || !public)
		return -EINVAL;
	mutex_lock(&standin_lock);
	pin = find_pin(table);
	if (!pin) {
		error = standin_misuse(__func__, "the table is already freed");
	} else {
		list_for_each_entry_safe(mapping, next, &pin->mappings, link) {
			if (&mapping->public != public)
				continue;
			if (public->pci_dev != pdev)
				standin_misuse(__func__, "the mapping is another device's");
			mapping_free(mapping);
		}
	}
	mutex_unlock(&standin_lock);
	return error;
}
EXPORT_SYMBOL_GPL(nvidia_p2p_dma_unmap_pages);

int nvidia_p2p_free_page_table(struct nvidia_p2p_page_table *table)
{
	return 0;
}
EXPORT_SYMBOL_GPL(nvidia_p2p_free_page_table);

int nvidia_p2p_free_dma_mapping(struct nvidia_p2p_dma_mapping *public)
{
	return 0;
}
EXPORT_SYMBOL_GPL(nvidia_p2p_free_dma_mapping);
