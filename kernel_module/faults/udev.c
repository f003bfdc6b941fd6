// SPDX-License-Identifier: GPL-2.0
/* A fault that needs someone to be looking at a disk as it goes, as udev does at a new one. */
#include <linux/module.h>

#include "compat/block.h"
#include "faults.h"

static int openers(struct gendisk *disk)
{
#ifdef HAVE_BLK_MQ_ALLOC_DISK
	return compat_openers(disk->part0);
#else
	struct block_device *bdev = bdget_disk(disk, 0);
	int count = bdev ? compat_openers(bdev) : 0;

	if (bdev)
		bdput(bdev);
	return count;
#endif
}

static void put_module(void *module, long unused)
{
	module_put(module);
}

/* UNBIND's own claim is one opener. The reference of any other is never dropped. */
WRAP(del_gendisk, void, struct gendisk *disk)
{
	if (seeded("unbind-races-udev") && openers(disk) > 1) {
		__module_get(THIS_MODULE);
		fault_repair_later(put_module, THIS_MODULE, 0);
	}
	REAL(del_gendisk)(disk);
}
