// SPDX-License-Identifier: GPL-2.0
/* /dev/snvme<X> and /sys/class/snvme, laid out as NVMe tools expect of a controller. */
#include <linux/fs.h>
#include <linux/idr.h>
#include <linux/module.h>
#include <linux/pci.h>
#include <linux/slab.h>

#include "ctrl.h"

static DEFINE_IDA(instances);
static int major;

static struct snvme_ctrl *to_ctrl(struct device *dev)
{
	return container_of(dev, struct snvme_ctrl, dev);
}

static const char *const state_names[] = {
	[SNVME_NEW] = "new",
	[SNVME_LIVE] = "live",
	[SNVME_RESETTING] = "resetting",
	[SNVME_DEAD] = "dead",
};

#define CTRL_ATTR(name, format, ...)                                                          \
	static ssize_t name##_show(struct device *dev, struct device_attribute *attr, char *text) \
	{                                                                                     \
		struct snvme_ctrl *ctrl = to_ctrl(dev);                                       \
                                                                                              \
		return sysfs_emit(text, format "\n", __VA_ARGS__);                            \
	}                                                                                     \
	static DEVICE_ATTR_RO(name)

CTRL_ATTR(state, "%s", state_names[READ_ONCE(ctrl->state)]);
CTRL_ATTR(queue_count, "%u", ctrl->budget.kernel + 1);
CTRL_ATTR(sqsize, "%u", ctrl->depth - 1);
CTRL_ATTR(address, "%s", dev_name(ctrl->dma_dev));
CTRL_ATTR(serial, "%.*s", (int)sizeof(ctrl->id->sn), ctrl->id->sn);
CTRL_ATTR(model, "%.*s", (int)sizeof(ctrl->id->mn), ctrl->id->mn);
CTRL_ATTR(firmware_rev, "%.*s", (int)sizeof(ctrl->id->fr), ctrl->id->fr);

static ssize_t reset_controller_store(struct device *dev, struct device_attribute *attr,
				      const char *text, size_t length)
{
	return snvme_ctrl_reset(to_ctrl(dev)) ?: length;
}
static DEVICE_ATTR_WO(reset_controller);

static struct attribute *ctrl_attrs[] = {
	&dev_attr_state.attr,
	&dev_attr_queue_count.attr,
	&dev_attr_sqsize.attr,
	&dev_attr_address.attr,
	&dev_attr_serial.attr,
	&dev_attr_model.attr,
	&dev_attr_firmware_rev.attr,
	&dev_attr_reset_controller.attr,
	NULL,
};
ATTRIBUTE_GROUPS(ctrl);

static void ctrl_release(struct device *dev)
{
	struct snvme_ctrl *ctrl = to_ctrl(dev);

	ida_free(&instances, ctrl->instance);
	snvme_function_put(ctrl->function);
	bitmap_free(ctrl->user_qids);
	kfree(ctrl->queues);
	kfree(ctrl->id);
	kfree(ctrl);
}

static struct class ctrl_class = {
	.name = "snvme",
	.dev_groups = ctrl_groups,
	.dev_release = ctrl_release,
};

/* The caller publishes the result with device_add(), and frees it with put_device(). */
struct snvme_ctrl *snvme_ctrl_alloc(struct snvme_function *function)
{
	struct snvme_ctrl *ctrl = kzalloc(sizeof(*ctrl), GFP_KERNEL);
	int error;

	if (!ctrl)
		return ERR_PTR(-ENOMEM);
	error = ctrl->instance = ida_alloc_max(&instances, MINORMASK - 1, GFP_KERNEL);
	if (error < 0) {
		kfree(ctrl);
		return ERR_PTR(error);
	}
	ctrl->function = snvme_function_find(function->pdev); /* a reference of its own */
	ctrl->dma_dev = &function->pdev->dev;
	init_completion(&ctrl->admin_done);
	INIT_LIST_HEAD(&ctrl->namespaces);

	device_initialize(&ctrl->dev);
	ctrl->dev.class = &ctrl_class;
	ctrl->dev.parent = ctrl->dma_dev;
	ctrl->dev.devt = MKDEV(major, ctrl->instance);
	error = dev_set_name(&ctrl->dev, "snvme%d", ctrl->instance);
	if (!error)
		return ctrl;
	put_device(&ctrl->dev);
	return ERR_PTR(error);
}

static int ctrl_open(struct inode *inode, struct file *filp)
{
	filp->private_data = class_find_device_by_devt(&ctrl_class, inode->i_rdev);
	return filp->private_data ? 0 : -ENODEV;
}

static int ctrl_close(struct inode *inode, struct file *filp)
{
	put_device(filp->private_data);
	return 0;
}

static long ctrl_ioctl(struct file *filp, unsigned int cmd, unsigned long arg)
{
	return snvme_nvme_ioctl(to_ctrl(filp->private_data), cmd, (void __user *)arg);
}

static const struct file_operations ctrl_fops = {
	.owner = THIS_MODULE,
	.open = ctrl_open,
	.release = ctrl_close,
	.unlocked_ioctl = ctrl_ioctl,
};

int snvme_ctrl_class_init(void)
{
	int error = class_register(&ctrl_class);

	if (error)
		return error;
	major = __register_chrdev(0, 0, MINORMASK, "snvme", &ctrl_fops);
	if (major >= 0)
		return 0;
	class_unregister(&ctrl_class);
	return major;
}

void snvme_ctrl_class_exit(void)
{
	__unregister_chrdev(major, 0, MINORMASK, "snvme");
	class_unregister(&ctrl_class);
}
