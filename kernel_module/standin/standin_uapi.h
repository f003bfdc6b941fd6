/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * /dev/tutti_standin_gpu: "GPU memory" carved out of a QEMU ivshmem BAR.
 *
 * ALLOC, then mmap(MAP_SHARED) the same fd at the returned offset. The mapping is 64 KiB-aligned
 * and its address is the device pointer that both vendors' peer-memory calls accept. They refuse
 * any other range, and one that has been revoked, with EINVAL.
 */
#ifndef STANDIN_UAPI_H
#define STANDIN_UAPI_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define STANDIN_PAGE_SIZE 65536

struct standin_alloc {
	__u64 size; /* in: bytes, a multiple of STANDIN_PAGE_SIZE */
	/*
	 * in: which GPU, as bus << 8 | devfn, or 0 for the first
	 * out: the mmap offset, and the handle for REVOKE and FREE
	 */
	__u64 offset;
	__u64 physical; /* out: of the first page, which the second never follows */
};

/* What an exported dma-buf does wrong. */
enum standin_fault {
	STANDIN_SOUND,
	STANDIN_IN_HOST_MEMORY, /* every command still completes */
	STANDIN_LAST_IN_HOST_MEMORY,
	STANDIN_IN_PIECES, /* no page is one run on the bus */
	STANDIN_PIN_FAILS,
	STANDIN_MAP_FAILS,
};

struct standin_export {
	__u64 address; /* in: a device pointer, at the start of a page */
	__u64 fault; /* in: enum standin_fault */
	__u64 offset; /* out: of that page in the dma-buf */
};

/* For the whole driver, not one fd. */
struct standin_counters {
	__u64 allocations; /* live */
	__u64 pins; /* live */
	__u64 dma_mappings; /* live; the MetaX interface makes none */
	__u64 take_backs; /* callbacks fired since load */
	__u64 misuse; /* since load: calls that the vendor's driver would not survive unharmed */
	__u64 bar_size;
};

/* The memory's contents are undefined. ENOMEM when the BAR is full. */
#define STANDIN_ALLOC _IOWR('G', 1, struct standin_alloc)
/*
 * Fires every take-back callback and returns after them. The CPU can still read the memory.
 * A persistent pin has no callback, and keeps the memory.
 */
#define STANDIN_REVOKE _IOW('G', 2, __u64)
/* REVOKE, and the space is reused once it is unmapped too. The last close frees the rest. */
#define STANDIN_FREE _IOW('G', 3, __u64)
#define STANDIN_COUNTERS _IOR('G', 4, struct standin_counters)
/* Since load: DMA mappings that were still live when their pages were put. That is no misuse. */
#define STANDIN_LEFT_MAPPED _IOR('G', 5, __u64)
/* Returns a dma-buf of the whole allocation, which may be another open file's. */
#define STANDIN_EXPORT _IOWR('G', 6, struct standin_export)

_Static_assert(sizeof(struct standin_alloc) == 24, "standin_alloc");
_Static_assert(sizeof(struct standin_counters) == 48, "standin_counters");

#endif
