// SPDX-License-Identifier: GPL-2.0
/* Parameters, load and unload. */
#include <linux/module.h>

#include "ctrl.h"

/* The ABI counts host memory in 4 KiB pages, and pins are made in the kernel's. */
static_assert(PAGE_SIZE == NVM_HOST_PAGE_SIZE);
static_assert(sizeof(struct nvme_command) == SNVME_SQE_SIZE);
static_assert(sizeof(struct nvme_completion) == SNVME_CQE_SIZE);

struct bounded {
	unsigned int *value, min, max;
};

static int bounded_set(const char *text, const struct kernel_param *param)
{
	const struct bounded *bounds = param->arg;
	unsigned int value;

	if (kstrtouint(text, 0, &value) || value < bounds->min || value > bounds->max) {
		pr_notice("snvme: %s must be from %u to %u\n", param->name, bounds->min,
			  bounds->max);
		return -EINVAL;
	}
	WRITE_ONCE(*bounds->value, value);
	return 0;
}

static int bounded_get(char *text, const struct kernel_param *param)
{
	const struct bounded *bounds = param->arg;

	return sprintf(text, "%u\n", *bounds->value);
}

static const struct kernel_param_ops bounded_ops = { .set = bounded_set, .get = bounded_get };

#define SNVME_PARAM(name, variable, initial, min, max, mode, text)        \
	unsigned int variable = initial;                                  \
	static struct bounded name##_bounds = { &variable, min, max };    \
	module_param_cb(name, &bounded_ops, &name##_bounds, mode);        \
	MODULE_PARM_DESC(name, text)

SNVME_PARAM(io_queue_depth, snvme_io_queue_depth, 1024, 2, 32768, 0644,
	    "entries in each user queue, if the controller allows; read at bind");
SNVME_PARAM(write_queues, snvme_write_queues, 0, 0, 65535, 0644,
	    "queues to request beyond one per possible CPU; read at bind");
SNVME_PARAM(poll_queues, snvme_poll_queues, 0, 0, 65535, 0644, "the same as write_queues");
SNVME_PARAM(max_num_ctrls, snvme_max_ctrls, 64, 1, 4096, 0, "the most /dev/ssnvme nodes");
SNVME_PARAM(io_timeout, snvme_io_timeout, 30, 1, 3600, 0644,
	    "seconds before a disk command resets the controller; read at bind");
SNVME_PARAM(admin_timeout, snvme_admin_timeout, 60, 1, 3600, 0644,
	    "seconds before an admin command resets the controller");

static int __init snvme_init(void)
{
	int error = snvme_peer_init();

	if (error)
		return error;
	error = snvme_ctrl_class_init();
	if (error)
		goto exit_peer;
	error = snvme_driver_init();
	if (error)
		goto exit_class;
	error = snvme_registry_init();
	if (error)
		goto exit_driver;
	return 0;

exit_driver:
	snvme_driver_exit();
exit_class:
	snvme_ctrl_class_exit();
exit_peer:
	snvme_peer_exit();
	return error;
}

static void __exit snvme_exit(void)
{
	snvme_driver_exit();
	snvme_registry_exit();
	snvme_ctrl_class_exit();
	snvme_peer_exit();
}

module_init(snvme_init);
module_exit(snvme_exit);

#ifndef SNVME_VARIANT
#define SNVME_VARIANT ""
#endif
MODULE_VERSION("tutti-qual-1.0" SNVME_VARIANT);
MODULE_DESCRIPTION("NVMe driver that hands I/O queues to user space and GPUs");
MODULE_LICENSE("GPL");
