// SPDX-License-Identifier: GPL-2.0
/* Pins on the stand-in's memory, and taking them back. */
#include <linux/errno.h>
#include <linux/printk.h>

#include "standin.h"

DEFINE_MUTEX(standin_driver_lock);
DEFINE_MUTEX(standin_lock);
LIST_HEAD(standin_pins);
struct standin_counters standin_counters;
u64 standin_left_mapped;

/* The caller holds standin_lock. */
int standin_misuse(const char *call, const char *what)
{
	standin_counters.misuse++;
	pr_err("tutti_standin_gpu: misuse: %s: %s\n", call, what);
	return -EINVAL;
}

/* The caller holds both locks, so it can finish the pin before any callback. */
int standin_pin_add(struct standin_pin *pin, u64 vaddr, u64 size)
{
	if (!size || (vaddr | size) % STANDIN_PAGE_SIZE)
		return -EINVAL;
	pin->block = standin_block_at(vaddr, size, &pin->first);
	if (!pin->block)
		return -EINVAL;
	pin->size = size;
	list_add_tail(&pin->link, &standin_pins);
	standin_counters.pins++;
	return 0;
}

u64 standin_pin_page(const struct standin_pin *pin, u64 page)
{
	return standin_block_page(pin->block, pin->first + page);
}

/* The caller holds standin_lock. */
void standin_pin_retire(struct standin_pin *pin)
{
	list_del(&pin->link);
	standin_counters.pins--;
	standin_block_put(pin->block);
	pin->block = NULL;
}

static struct standin_pin *next_to_take_back(struct standin_block *block)
{
	struct standin_pin *pin, *found = NULL;

	mutex_lock(&standin_lock);
	list_for_each_entry(pin, &standin_pins, link) {
		if (pin->block == block && !pin->taken_back && !pin->persistent) {
			pin->taken_back = true;
			standin_counters.take_backs++;
			found = pin;
			break;
		}
	}
	mutex_unlock(&standin_lock);
	return found;
}

void standin_revoke(struct standin_block *block)
{
	struct standin_pin *pin;

	mutex_lock(&standin_driver_lock);
	block->revoked = true;
	while ((pin = next_to_take_back(block)))
		pin->take_back(pin);
	standin_dmabuf_revoke(block);
	mutex_unlock(&standin_driver_lock);
}
