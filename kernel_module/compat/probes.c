// SPDX-License-Identifier: GPL-2.0
/*
 * Kernel APIs that come and go. Distributions backport, so versions are only a reader's guide.
 * No two probes may test for the same missing name: a compiler reports it once.
 */
#include <linux/blk-mq.h>
#include <linux/blkdev.h>
#include <linux/dma-buf.h>
#include <linux/dma-mapping.h>
#include <linux/dma-resv.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/sched/mm.h>

#line 1 "ALWAYS"
static void always(struct gendisk *disk) { del_gendisk(disk); }

#line 1 "HAVE_DMA_MIN_ALIGN_MASK"
static void min_align(void) { dma_set_min_align_mask(NULL, 0); } /* 5.12 */

#line 1 "HAVE_DEVICE_DRIVER_ATTACH"
static int attach(void) { return device_driver_attach(NULL, NULL); } /* 5.14 */

#line 1 "HAVE_BLK_MQ_ALLOC_DISK"
#ifndef blk_mq_alloc_disk /* 5.14 */
#error absent
#endif

#line 1 "HAVE_RESV_WAIT_RCU"
static void wait_rcu(void) { dma_resv_wait_timeout_rcu(NULL, false, false, 0); } /* until 5.13 */

#line 1 "HAVE_RESV_USAGE"
static int resv_usage(void) { return DMA_RESV_USAGE_KERNEL; } /* 5.19 */

#line 1 "HAVE_BLK_CLEANUP_DISK"
static void cleanup_disk(void) { blk_cleanup_disk(NULL); } /* 5.14 to 5.19 */

#line 1 "HAVE_ADD_DISK_RESULT"
static int add_result(void) { return !device_add_disk(NULL, NULL, NULL); } /* 5.15 */

#line 1 "HAVE_GENHD_FL_EXT_DEVT"
static int ext_devt(void) { return GENHD_FL_EXT_DEVT; } /* until 5.16 */

#line 1 "HAVE_ATOMIC_OPENERS"
static int openers(struct block_device *bdev) { return atomic_read(&bdev->bd_openers); } /* 5.19 */

#line 1 "HAVE_TIMEOUT_RESERVED"
static void timeout(struct blk_mq_ops *ops) { ops->timeout(NULL, false); } /* until 5.19 */

#line 1 "HAVE_CONST_DEVNODE"
static void devnode(struct class *class, char *(*name)(const struct device *, umode_t *)) /* 6.2 */
{
	class->devnode = name;
}

#line 1 "HAVE_BLK_MODE"
static int mode(void) { return sizeof(blk_mode_t); } /* 6.5 */

#line 1 "HAVE_BDEV_HANDLE"
static void handle(void) { bdev_open_by_dev(0, 0, NULL, NULL); } /* 6.7 and 6.8 */

#line 1 "HAVE_BDEV_FILE"
static void bdev_file(void) { bdev_file_open_by_dev(0, 0, NULL, NULL); } /* 6.9 */

#line 1 "HAVE_ALLOC_DISK_LIMITS"
static void limits(void) { __blk_mq_alloc_disk(NULL, NULL, NULL, NULL); } /* 6.9 */

#line 1 "HAVE_UNMAPPED_AREA_IN_MM"
static void area_in_mm(struct mm_struct *mm) { mm->get_unmapped_area = NULL; } /* until 6.9 */

#line 1 "HAVE_UNMAPPED_AREA_OF_MM"
static void area_of_mm(void) { mm_get_unmapped_area(NULL, NULL, 0, 0, 0, 0); } /* 6.10, not 7.2 */

#line 1 "HAVE_QUEUE_FEATURES"
static void features(struct queue_limits *lim) { lim->features = 0; } /* 6.11 */

#line 1 "HAVE_SHOULD_MERGE"
static int merge(void) { return BLK_MQ_F_SHOULD_MERGE; } /* until 6.13 */

#line 1 "HAVE_MAP_SG_WITH_QUEUE"
static void map_sg(void) { blk_rq_map_sg(NULL, NULL, NULL); } /* 6.12, not 7.2 */

#line 1 "HAVE_INVALIDATE_MAPPINGS"
static void importer(struct dma_buf_attach_ops *ops) { ops->invalidate_mappings = NULL; } /* 7.x */

#line 1 "HAVE_DMA_BUF_INVALIDATE"
static void invalidate(void) { dma_buf_invalidate_mappings(NULL); } /* 7.x */

#line 1 "NEVER"
static void never(void) { no_kernel_has_this(); }
