/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Functions, nodes, open files and what they own.
 *
 * Lock order: function->present, file->serial, function->bind_lock, the PCI device lock,
 * function->lock, snvme_queue->lock. The registry's own lock is a leaf.
 *
 * A GPU driver takes memory back while holding its own locks, and that needs function->lock.
 * So nobody who holds function->lock calls a peer backend or touches user memory.
 */
#ifndef SNVME_H
#define SNVME_H

#include <linux/list.h>
#include <linux/mutex.h>
#include <linux/rwsem.h>
#include <linux/types.h>

#include "snvme_dmabuf.h"

struct address_space;
struct device;
struct file_operations;
struct pci_dev;
struct snvme_ctrl;

#define SNVME_SQE_SIZE 64
#define SNVME_CQE_SIZE 16

/* A PCI function, for as long as it has a node, an open file or a controller. */
struct snvme_function {
	struct pci_dev *pdev;

	/* Under the registry's lock. */
	struct list_head link;
	unsigned int users;
	struct snvme_node *node;

	/* Read-held around anything that maps or unmaps DMA; hot removal takes it to set @gone. */
	struct rw_semaphore present;
	bool gone;

	/* Serialises BIND and UNBIND. A probe is refused unless BIND has set @binding. */
	struct mutex bind_lock;
	bool binding;
	u32 binding_cap;
	int probe_error;

	/* Guards the controller's state and admin queue, and every file's maps and queues. */
	struct mutex lock;
	struct snvme_ctrl *ctrl;
	struct list_head files;
};

/* /dev/ssnvme<minor>. Open files keep it alive after REMOVE. */
struct snvme_node {
	struct snvme_function *function;
	unsigned int users;
	int minor;
	u32 cap;
	bool removed;
};

/* An open file of a node. It has at most one group, so the group lives in it. */
struct snvme_file {
	struct snvme_node *node;
	struct snvme_function *function;
	struct address_space *mapping;
	struct list_head link;
	struct mutex serial; /* one ioctl at a time, so that one can be undone after a bad copy */
	struct list_head maps; /* oldest first */
	u32 group_id; /* 0: no group */
	struct list_head queues; /* newest first */
	unsigned int nr_queues;
};

/* Pinned host or device memory. */
struct snvme_map {
	struct list_head link;
	struct snvme_file *file;
	pid_t tgid; /* a forked child shares the file, but its addresses are other pages */
	bool device;
	bool imported; /* device memory from a dma-buf */
	bool grouped;
	bool revoked; /* taken back by the GPU driver: only waiting to be freed */
	u8 kind;
	u64 vaddr;
	u64 n_pages;
	u64 *bus;
	union {
		struct snvme_host_pin *host;
		struct snvme_peer_pin *peer;
		struct snvme_dmabuf_pin *dmabuf;
	};
};

/*
 * A queue pair. One that a reset or a take-back has stopped has no rings, but keeps its qid:
 * its owner may still be ringing that doorbell.
 */
struct snvme_userq {
	struct list_head link;
	u16 qid;
	struct snvme_map *sq, *cq;
};

static inline u64 snvme_page_size(bool device)
{
	return device ? NVM_DEVICE_PAGE_SIZE : NVM_HOST_PAGE_SIZE;
}

/* main.c */
extern unsigned int snvme_io_queue_depth, snvme_write_queues, snvme_poll_queues;
extern unsigned int snvme_max_ctrls, snvme_io_timeout, snvme_admin_timeout;

/* registry.c */
int snvme_registry_init(void);
void snvme_registry_exit(void);
struct snvme_function *snvme_function_find(struct pci_dev *pdev);
void snvme_function_put(struct snvme_function *function);
int snvme_node_create(struct pci_dev *pdev, bool *made);
void snvme_node_remove(struct pci_dev *pdev);
struct snvme_node *snvme_node_find(struct pci_dev *pdev);
struct snvme_node *snvme_node_by_minor(unsigned int minor);
void snvme_node_put(struct snvme_node *node);

/* control.c */
extern const struct file_operations snvme_control_fops;

/* bind.c */
int snvme_driver_init(void);
void snvme_driver_exit(void);
int snvme_bind(struct pci_dev *pdev);
int snvme_unbind(struct pci_dev *pdev);

/* claim.c */
int snvme_claim_stock(struct pci_dev *pdev, struct list_head *claims);
int snvme_claim_own(struct pci_dev *pdev, struct list_head *claims);
void snvme_claims_release(struct list_head *claims);

/* file.c */
extern const struct file_operations snvme_file_fops;
void snvme_files_revoke(struct snvme_function *function);

/* map.c */
int snvme_map_ioctl(struct snvme_file *file, void __user *arg, bool device);
int snvme_map_dmabuf_ioctl(struct snvme_file *file, void __user *arg);
int snvme_unmap_ioctl(struct snvme_file *file, u64 vaddr, bool device);
void snvme_maps_detach(struct snvme_file *file, bool grouped_only, struct list_head *dead);
void snvme_maps_free(struct list_head *dead);

/* host.c */
int snvme_host_pin(struct snvme_map *map);
void snvme_host_unpin(struct snvme_map *map);
u64 snvme_host_physical(const struct snvme_map *map, u64 page);

/* group.c */
int snvme_group_create(struct snvme_file *file, void __user *arg);
int snvme_group_destroy(struct snvme_file *file, u32 id);
int snvme_group_add_queues(struct snvme_file *file, void __user *arg);

/* ring.c */
struct snvme_map *snvme_map_find(struct snvme_file *file, u64 vaddr, bool device);
struct snvme_map *snvme_ring_find(struct snvme_file *file, u64 vaddr, u8 kind);
bool snvme_ring_is_live(const struct snvme_map *map);
bool snvme_ring_fits(const struct snvme_map *map, size_t bytes);
bool snvme_ring_is_contiguous(const struct snvme_map *map, size_t bytes);
bool snvme_rings_overlap(const struct snvme_map *a, size_t a_bytes,
			 const struct snvme_map *b, size_t b_bytes);

/* userq.c: callers hold function->lock, except of the take-back */
int snvme_userq_add(struct snvme_file *file, struct snvme_map *sq, struct snvme_map *cq);
void snvme_userq_drop(struct snvme_file *file, unsigned int keep);
void snvme_userq_all_stopped(struct snvme_function *function);
void snvme_userq_closing(struct snvme_file *file);
void snvme_userq_take_back(struct snvme_map *map);

/* passthru.c */
int snvme_raw_admin(struct snvme_file *file, void __user *arg);
int snvme_file_admin(struct snvme_file *file, unsigned int cmd, void __user *arg);
long snvme_nvme_ioctl(struct snvme_ctrl *ctrl, unsigned int cmd, void __user *arg);

/* disk.c */
int snvme_describe(struct snvme_function *function, struct nvm_ioctl_dev *info);

/* dmabuf.c, which a kernel without dma-bufs leaves out */
#define SNVME_HAS_DMABUF IS_ENABLED(CONFIG_DMA_SHARED_BUFFER)
int snvme_dmabuf_pin(struct snvme_map *map, struct nvm_ioctl_map_dmabuf *request);
bool snvme_dmabuf_pages_overlap(const struct snvme_map *a, u64 i, const struct snvme_map *b, u64 j);
void snvme_dmabuf_unpin(struct snvme_map *map);

/* peer.c */
int snvme_peer_init(void);
void snvme_peer_exit(void);
int snvme_peer_pin(struct snvme_map *map);
void snvme_peer_unpin(struct snvme_map *map);

#endif
