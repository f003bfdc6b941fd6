/* SPDX-License-Identifier: GPL-2.0 */
/* A stand-in for a GPU driver: memory from an ivshmem BAR, lent out as two vendors would. */
#ifndef STANDIN_H
#define STANDIN_H

#include <linux/fs.h>
#include <linux/kref.h>
#include <linux/list.h>
#include <linux/mutex.h>

#include "standin_uapi.h"

struct standin_block {
	struct kref ref; /* the handle, each mapping and each pin */
	struct list_head link; /* in its file, until FREE */
	u64 offset, size;
	u64 lent_start; /* of its GPU */
	bool revoked;
};

/* The common head of each vendor's pin. */
struct standin_pin {
	struct list_head link;
	struct standin_block *block; /* null once the pin no longer counts */
	u64 first, size; /* its first page in the block, and its bytes */
	bool taken_back;
	bool persistent; /* never taken back: it keeps the block until the client ends it */
	void (*take_back)(struct standin_pin *pin); /* also tells the vendors apart */
};

/*
 * standin_driver_lock is held across take-back callbacks and taken by every call that a callback
 * may not make, as a real driver's is. A client that gets its own locking wrong deadlocks here.
 * standin_lock, inside it, guards the pins and the counters.
 */
extern struct mutex standin_driver_lock, standin_lock;
extern struct list_head standin_pins;
extern struct standin_counters standin_counters;
extern u64 standin_left_mapped;

/* mapping.c */
struct standin_block *standin_block_at(u64 vaddr, u64 size, u64 *first);
int standin_mmap(struct file *filp, struct vm_area_struct *vma);
unsigned long standin_place(struct file *filp, unsigned long hint, unsigned long length,
			    unsigned long pgoff, unsigned long flags);

/* memory.c */
struct standin_block *standin_block_find(struct file *filp, u64 offset, bool unlink);
u64 standin_block_page(const struct standin_block *block, u64 page);
void standin_block_put(struct standin_block *block);

/* pins.c */
int standin_pin_add(struct standin_pin *pin, u64 vaddr, u64 size);
u64 standin_pin_page(const struct standin_pin *pin, u64 page);
void standin_pin_retire(struct standin_pin *pin);
void standin_revoke(struct standin_block *block);
int standin_misuse(const char *call, const char *what);

/* dmabuf.c */
int standin_dmabuf_export(struct standin_export __user *arg);
void standin_dmabuf_revoke(struct standin_block *block);

/* metax.c */
void standin_metax_exit(void);

#endif
