// SPDX-License-Identifier: GPL-2.0
/* The `fault` parameter. Changing it also gives back what the last faults leaked. */
#include <linux/bsearch.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "faults.h"

struct repair {
	struct list_head link;
	void (*run)(void *object, long number);
	void *object;
	long number;
};

static const char *const names[] = { FAULT_NAMES }; /* sorted */
static DECLARE_BITMAP(active, ARRAY_SIZE(names));
static char setting[1024];
static LIST_HEAD(repairs);
static DEFINE_SPINLOCK(repairs_lock);

static int compare(const void *name, const void *entry)
{
	return strcmp(name, *(const char *const *)entry);
}

static int number_of(const char *name)
{
	const char *const *entry = bsearch(name, names, ARRAY_SIZE(names), sizeof(*names), compare);

	return entry ? entry - names : -1;
}

bool seeded(const char *fault)
{
	int number = number_of(fault);

	return !WARN_ON_ONCE(number < 0) && test_bit(number, active);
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

	bitmap_zero(active, ARRAY_SIZE(names));
	spin_lock(&repairs_lock);
	list_splice_init(&repairs, &due);
	spin_unlock(&repairs_lock);
	list_for_each_entry_safe(repair, next, &due, link) {
		repair->run(repair->object, repair->number);
		kfree(repair);
	}
}

static int choose(unsigned long *chosen, const char *name, bool on)
{
	const char *const *member = fault_profile(name);
	int number = number_of(name), error = 0;

	if (member) {
		while (*member && !error)
			error = choose(chosen, *member++, on);
	} else if (number >= 0) {
		__assign_bit(number, chosen, on);
	} else if (*name && strcmp(name, "none")) {
		pr_notice("snvme: there is no fault or profile %s\n", name);
		error = -EINVAL;
	}
	return error;
}

/* A misspelt name changes nothing: the run would otherwise qualify a sound module. */
static int fault_set(const char *text, const struct kernel_param *param)
{
	DECLARE_BITMAP(chosen, ARRAY_SIZE(names)) = {};
	char *copy = kstrdup(text, GFP_KERNEL), *rest = copy, *word;
	int error = copy ? 0 : -ENOMEM;

	while (!error && (word = strsep(&rest, ", \n")))
		error = choose(chosen, word + (*word == '-'), *word != '-');
	kfree(copy);
	if (error)
		return error;
	switch_off();
	bitmap_copy(active, chosen, ARRAY_SIZE(names));
	snprintf(setting, sizeof(setting), "%.*s", (int)strcspn(text, "\n"), text);
	return 0;
}

static int fault_get(char *text, const struct kernel_param *param)
{
	return sprintf(text, "%s\n", setting);
}

static const struct kernel_param_ops fault_ops = { .set = fault_set, .get = fault_get };
module_param_cb(fault, &fault_ops, NULL, 0644);
MODULE_PARM_DESC(fault, "faults and profiles, with commas between; -NAME takes one out; or none");

WRAP(snvme_driver_exit, void, void)
{
	switch_off();
	REAL(snvme_driver_exit)();
}
