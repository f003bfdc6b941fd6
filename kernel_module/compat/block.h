/* SPDX-License-Identifier: GPL-2.0 */
/* One spelling for the block-layer calls that differ between kernels. */
#ifndef SNVME_COMPAT_BLOCK_H
#define SNVME_COMPAT_BLOCK_H

#include <linux/blk-mq.h>
#include <linux/blkdev.h>
#include <linux/file.h>

#include "probed.h"

#ifndef HAVE_BLK_MODE
#define blk_mode_t fmode_t
#endif

#ifdef HAVE_SHOULD_MERGE
#define COMPAT_TAG_SET_FLAGS BLK_MQ_F_SHOULD_MERGE
#else
#define COMPAT_TAG_SET_FLAGS 0
#endif

#ifdef HAVE_MAP_SG_WITH_QUEUE
#define compat_rq_map_sg(rq, sg) blk_rq_map_sg((rq)->q, rq, sg)
#else
#define compat_rq_map_sg(rq, sg) blk_rq_map_sg(rq, sg)
#endif

struct compat_claim {
	struct block_device *bdev;
	void *handle;
};

/* Opens a disk read-only and exclusively, with @claim as the holder. */
static inline int compat_claim_disk(struct compat_claim *claim, dev_t devt)
{
#if defined(HAVE_BDEV_FILE)
	claim->handle = bdev_file_open_by_dev(devt, BLK_OPEN_READ, claim, NULL);
	if (!IS_ERR(claim->handle))
		claim->bdev = file_bdev(claim->handle);
#elif defined(HAVE_BDEV_HANDLE)
	claim->handle = bdev_open_by_dev(devt, BLK_OPEN_READ, claim, NULL);
	if (!IS_ERR(claim->handle))
		claim->bdev = ((struct bdev_handle *)claim->handle)->bdev;
#elif defined(HAVE_BLK_MODE)
	claim->handle = claim->bdev = blkdev_get_by_dev(devt, BLK_OPEN_READ, claim, NULL);
#else
	claim->handle = claim->bdev = blkdev_get_by_dev(devt, FMODE_READ | FMODE_EXCL, claim);
#endif
	return PTR_ERR_OR_ZERO(claim->handle);
}

static inline void compat_release_disk(struct compat_claim *claim)
{
#if defined(HAVE_BDEV_FILE)
	bdev_fput(claim->handle);
#elif defined(HAVE_BDEV_HANDLE)
	bdev_release(claim->handle);
#elif defined(HAVE_BLK_MODE)
	blkdev_put(claim->bdev, claim);
#else
	blkdev_put(claim->bdev, FMODE_READ | FMODE_EXCL);
#endif
}

/* An open partition counts as an opener of its disk. */
static inline int compat_openers(struct block_device *bdev)
{
#ifdef HAVE_ATOMIC_OPENERS
	return atomic_read(&bdev->bd_openers);
#else
	return READ_ONCE(bdev->bd_openers);
#endif
}

static inline struct gendisk *compat_new_disk(struct blk_mq_tag_set *set, struct queue_limits *lim)
{
#if defined(HAVE_ALLOC_DISK_LIMITS)
	return blk_mq_alloc_disk(set, lim, NULL);
#elif defined(HAVE_BLK_MQ_ALLOC_DISK)
	return blk_mq_alloc_disk(set, NULL);
#else
	struct request_queue *queue = blk_mq_init_queue(set);
	struct gendisk *disk;

	if (IS_ERR(queue))
		return ERR_CAST(queue);
	disk = alloc_disk(0);
	if (!disk) {
		blk_cleanup_queue(queue);
		return ERR_PTR(-ENOMEM);
	}
	disk->queue = queue;
	return disk;
#endif
}

static inline struct gendisk *compat_alloc_disk(struct blk_mq_tag_set *set,
						struct queue_limits *lim, bool write_cache)
{
	struct gendisk *disk;

#ifdef HAVE_QUEUE_FEATURES
	if (write_cache)
		lim->features |= BLK_FEAT_WRITE_CACHE | BLK_FEAT_FUA;
#endif
	disk = compat_new_disk(set, lim);
	if (IS_ERR(disk))
		return disk;
#ifndef HAVE_ALLOC_DISK_LIMITS
	blk_queue_logical_block_size(disk->queue, lim->logical_block_size);
	blk_queue_max_hw_sectors(disk->queue, lim->max_hw_sectors);
	blk_queue_max_segments(disk->queue, lim->max_segments);
	blk_queue_virt_boundary(disk->queue, lim->virt_boundary_mask);
#endif
#ifndef HAVE_QUEUE_FEATURES
	blk_queue_write_cache(disk->queue, write_cache, write_cache);
	blk_queue_flag_set(QUEUE_FLAG_NONROT, disk->queue);
#endif
#ifdef HAVE_GENHD_FL_EXT_DEVT
	disk->flags |= GENHD_FL_EXT_DEVT;
#endif
	return disk;
}

static inline int compat_add_disk(struct device *parent, struct gendisk *disk,
				  const struct attribute_group **groups)
{
#ifdef HAVE_ADD_DISK_RESULT
	return device_add_disk(parent, disk, groups);
#else
	device_add_disk(parent, disk, groups);
	return 0;
#endif
}

/* On return no request of this disk is in flight, though the disk may still be open. */
static inline void compat_put_disk(struct gendisk *disk)
{
#if defined(HAVE_BLK_CLEANUP_DISK)
	blk_cleanup_disk(disk);
#elif defined(HAVE_BLK_MQ_ALLOC_DISK)
	put_disk(disk);
#else
	blk_cleanup_queue(disk->queue);
	put_disk(disk);
#endif
}

#endif
