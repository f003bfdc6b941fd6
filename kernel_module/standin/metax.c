// SPDX-License-Identifier: GPL-2.0
/* The stand-in's memory through Metax's metax_p2p_* calls. */
#include <linux/module.h>
#include <linux/scatterlist.h>
#include <linux/slab.h>

#include "standin.h"

#define MAX_ENDED 256

int metax_p2p_acquire_mem(u64 vaddr, size_t length, void **handle, int (*callback)(void *),
			  void *cookie);
int metax_p2p_get_mem(void *handle, struct sg_table **out);
int metax_p2p_put_mem(void *handle, struct sg_table *table);
void metax_p2p_release_mem(void *handle);
u32 metax_p2p_get_page_size(void *handle);

struct pin {
	struct standin_pin base;
	struct sg_table table;
	bool table_lent;
	int (*callback)(void *cookie);
	void *cookie;
};

/*
 * A take-back ends a pin with no call from the client, yet the client's own release may already
 * be under way. So the latest such pins are kept, uncounted, to accept that release.
 */
static LIST_HEAD(ended);
static unsigned int nr_ended;

static void pin_free(struct pin *pin)
{
	if (pin->base.block) {
		standin_pin_retire(&pin->base);
	} else {
		list_del(&pin->base.link);
		nr_ended--;
	}
	sg_free_table(&pin->table);
	kfree(pin);
}

static void keep_ended(unsigned int count)
{
	while (nr_ended > count)
		pin_free(list_first_entry(&ended, struct pin, base.link));
}

static void take_back(struct standin_pin *base)
{
	struct pin *pin = container_of(base, struct pin, base);

	pin->callback(pin->cookie);
	mutex_lock(&standin_lock);
	standin_pin_retire(base);
	list_add_tail(&base->link, &ended);
	nr_ended++;
	keep_ended(MAX_ENDED);
	mutex_unlock(&standin_lock);
}

void standin_metax_exit(void)
{
	mutex_lock(&standin_lock);
	keep_ended(0);
	mutex_unlock(&standin_lock);
}

/* Takes both locks, whether or not @handle is known. */
static struct pin *lock_pin(void *handle, const char *call)
{
	struct list_head *lists[] = { &standin_pins, &ended };
	struct standin_pin *base;

	mutex_lock(&standin_driver_lock);
	mutex_lock(&standin_lock);
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		list_for_each_entry(base, lists[i], link)
			if (base == handle && base->take_back == take_back)
				return container_of(base, struct pin, base);
	standin_misuse(call, "no such handle");
	return NULL;
}

static void unlock(void)
{
	mutex_unlock(&standin_lock);
	mutex_unlock(&standin_driver_lock);
}

int metax_p2p_acquire_mem(u64 vaddr, size_t length, void **handle, int (*callback)(void *),
			  void *cookie)
{
	struct pin *pin;
	int error;

	if (!callback)
		return -EINVAL;
	pin = kzalloc(sizeof(*pin), GFP_KERNEL);
	if (!pin)
		return -ENOMEM;
	pin->base.take_back = take_back;
	pin->callback = callback;
	pin->cookie = cookie;
	mutex_lock(&standin_driver_lock);
	mutex_lock(&standin_lock);
	error = standin_pin_add(&pin->base, vaddr, length);
	if (error)
		kfree(pin);
	else
		*handle = &pin->base;
	unlock();
	return error;
}
EXPORT_SYMBOL_GPL(metax_p2p_acquire_mem);

static bool starts_segment(struct pin *pin, u64 page)
{
	return !page || standin_pin_page(&pin->base, page) !=
				standin_pin_page(&pin->base, page - 1) + STANDIN_PAGE_SIZE;
}

/* A segment for each run of pages. */
static int lend_table(struct pin *pin)
{
	u64 count = pin->base.size / STANDIN_PAGE_SIZE;
	struct scatterlist *sg = NULL;
	unsigned int segments = 0;

	for (u64 page = 0; page < count; page++)
		segments += starts_segment(pin, page);
	sg_free_table(&pin->table);
	if (sg_alloc_table(&pin->table, segments, GFP_KERNEL))
		return -ENOMEM;
	for (u64 page = 0; page < count; page++) {
		if (starts_segment(pin, page)) {
			sg = sg ? sg_next(sg) : pin->table.sgl;
			sg_dma_address(sg) = standin_pin_page(&pin->base, page);
		}
		sg->length += STANDIN_PAGE_SIZE;
		sg_dma_len(sg) = sg->length;
	}
	pin->table_lent = true;
	return 0;
}

int metax_p2p_get_mem(void *handle, struct sg_table **out)
{
	struct pin *pin = lock_pin(handle, __func__);
	int error = -EINVAL;

	if (pin && pin->table_lent)
		standin_misuse(__func__, "the table is already lent");
	else if (pin && !pin->base.taken_back)
		error = lend_table(pin);
	if (!error)
		*out = &pin->table;
	unlock();
	return error;
}
EXPORT_SYMBOL_GPL(metax_p2p_get_mem);

int metax_p2p_put_mem(void *handle, struct sg_table *table)
{
	struct pin *pin = lock_pin(handle, __func__);
	int error = pin ? 0 : -EINVAL;

	if (pin && (!pin->table_lent || table != &pin->table))
		error = standin_misuse(__func__, "no such table");
	else if (pin)
		pin->table_lent = false;
	unlock();
	return error;
}
EXPORT_SYMBOL_GPL(metax_p2p_put_mem);

void metax_p2p_release_mem(void *handle)
{
	struct pin *pin = lock_pin(handle, __func__);

	if (pin && pin->table_lent)
		standin_misuse(__func__, "the table is still lent");
	if (pin)
		pin_free(pin);
	unlock();
}
EXPORT_SYMBOL_GPL(metax_p2p_release_mem);

u32 metax_p2p_get_page_size(void *handle)
{
	return STANDIN_PAGE_SIZE;
}
EXPORT_SYMBOL_GPL(metax_p2p_get_page_size);
