// SPDX-License-Identifier: GPL-2.0
/* The `fault` parameter. Changing it also gives back what the last fault leaked. */
#include <linux/module.h>
#include <linux/slab.h>

#include "faults.h"

struct repair {
	struct list_head link;
	void (*run)(void *object, long number);
	void *object;
	long number;
};

static char active[64];
static LIST_HEAD(repairs);
static DEFINE_SPINLOCK(repairs_lock);

bool seeded(const char *fault)
{
	return !strcmp(active, fault);
}

void fault_repair_later(void (*run)(void *, long), void *object, long number)
{
	struct repair *repair = kmalloc(sizeof(*repair), GFP_NOIO | __GFP_NOFAIL);

	*repair = (struct repair){ .run = run, .object = object, .number = number };
	spin_lock(&repairs_lock);
	list_add(&repair->link, &repairs);
	spin_unlock(&repairs_lock);
}

static void switch_off(void)
{
	struct repair *repair, *next;
	LIST_HEAD(due);

	active[0] = '\0';
	spin_lock(&repairs_lock);
	list_splice_init(&repairs, &due);
	spin_unlock(&repairs_lock);
	list_for_each_entry_safe(repair, next, &due, link) {
		repair->run(repair->object, repair->number);
		kfree(repair);
	}
}

static int fault_set(const char *text, const struct kernel_param *param)
{
	switch_off();
	snprintf(active, sizeof(active), "%.*s", (int)strcspn(text, "\n"), text);
	return 0;
}

static int fault_get(char *text, const struct kernel_param *param)
{
	return sprintf(text, "%s\n", active);
}

static const struct kernel_param_ops fault_ops = { .set = fault_set, .get = fault_get };
module_param_cb(fault, &fault_ops, NULL, 0644);
MODULE_PARM_DESC(fault, "the seeded fault to switch on; any other word switches all off");

WRAP(snvme_driver_exit, void, void)
{
	switch_off();
	REAL(snvme_driver_exit)();
}
