/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/* The snvme user-space interface, ABI version 2. docs/abi.md gives the behaviour. */
#ifndef SNVME_UAPI_H
#define SNVME_UAPI_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define SNVME_ABI_VERSION 2
#define NVM_MAX_GROUPS_PER_FD 1
#define NVM_MAX_QUEUES_PER_GROUP 32
#define NVM_HOST_PAGE_SIZE 4096
#define NVM_DEVICE_PAGE_SIZE 65536

#define NVM_CAP_QUEUE_GROUPS (1u << 0)
#define NVM_CAP_USER_QUEUES (1u << 1)
#define NVM_CAP_RAW_ADMIN (1u << 2)
#define NVM_CAP_KERNEL_IOQ_CAP (1u << 3)
#define NVM_CAP_MAP_KINDS (1u << 4)

enum nvm_map_kind {
	NVM_MAP_KIND_UNSPECIFIED = 0,
	NVM_MAP_KIND_RING_SQ = 1,
	NVM_MAP_KIND_RING_CQ = 2,
	NVM_MAP_KIND_DATA = 3,
};

/* A PCI function. CHRDEV_CREATE overwrites it: domain = node number, the rest 0. */
struct pci_device_addr {
	__s32 domain;
	__s32 bus;
	__s32 slot;
	__s32 func;
};

struct nvm_ioctl_map {
	__u64 vaddr_start; /* rounded down to a page */
	__u64 n_pages; /* host or device pages, by ioctl */
	__u64 ioaddrs; /* points to __u64[n_pages], filled with bus addresses */
	__s32 ioq_idx; /* ignored */
	__s32 is_cq; /* ignored */
	__u32 group_id; /* 0: none */
	__u8 map_kind; /* enum nvm_map_kind */
	__u8 reserved0[3]; /* must be zero */
};

struct nvm_ioctl_dev {
	__u32 nr_user_q; /* obsolete, 0 */
	__u32 start_cq_idx; /* first user qid */
	__u8 dstrd; /* CAP.DSTRD */
	__u64 max_data_size; /* bytes in the largest transfer */
	__u64 block_size; /* of namespace 1 */
	char disk_name[32]; /* of namespace 1, without /dev/ */
	__u16 q_depth; /* entries in every user SQ and CQ */
	__u16 reserved0;
	__u32 bar0_size;
	__u32 max_user_qid; /* last user qid, inclusive */
	__u32 max_queues_per_group;
	__u32 sgl_supported; /* SGLS of Identify Controller */
	__u32 abi_version;
	__u32 capabilities; /* NVM_CAP_* */
	__u32 reserved1[3];
};

struct nvm_ioctl_queue_group {
	__u32 group_id; /* out */
	__u32 flags; /* must be zero */
	__u32 max_queues; /* out */
	__u32 reserved[5]; /* must be zero */
};

struct nvm_user_queue_pair_in {
	__u64 sq_vaddr;
	__u64 cq_vaddr;
};

struct nvm_user_queue_pair_out {
	__u32 sq_doorbell_offset; /* bytes into BAR0 */
	__u32 cq_doorbell_offset;
	__u32 qid;
	__u32 reserved;
};

struct nvm_ioctl_add_user_queue {
	__u32 group_id;
	__u32 nr_pairs;
	__u32 flags; /* must be zero */
	__u32 reserved[5]; /* must be zero */
	struct nvm_user_queue_pair_in pairs[NVM_MAX_QUEUES_PER_GROUP];
	struct nvm_user_queue_pair_out out_pairs[NVM_MAX_QUEUES_PER_GROUP];
};

struct nvm_ioctl_raw_admin {
	__u8 sqe[64]; /* the module picks the command id */
	__u32 result_dw0;
	__u32 result_dw1;
	__u16 nvme_status; /* without the phase bit */
	__u16 reserved0; /* must be zero */
	__u32 reserved1[4]; /* must be zero */
};

/* Obsolete, like nvm_ioctl_setup: kept because an ioctl number encodes the size. */
struct nvm_queue_group {
	__u32 owner_id;
	__u32 count;
	__s32 numa_node;
	__u32 reserved;
};

struct nvm_ioctl_setup {
	__u32 ioq_num;
	__u32 flags;
	__u32 cap_kernel_ioq;
	__u32 nr_write;
	__u32 nr_poll;
	__u32 nr_groups;
	__u32 reserved[2];
	struct nvm_queue_group groups[8];
};

/* On /dev/snvm_control. */
#define SNVM_DEVICE_BIND _IOW(0x90, 1, struct pci_device_addr)
#define SNVM_DEVICE_UNBIND _IOW(0x90, 2, struct pci_device_addr)
#define SNVM_CHRDEV_CREATE _IOWR(0x90, 3, struct pci_device_addr)
#define SNVM_CHRDEV_REMOVE _IOW(0x90, 4, struct pci_device_addr)

/* On /dev/ssnvme<N>. */
#define NVM_MAP_HOST_MEMORY _IOW(0x80, 1, struct nvm_ioctl_map)
#define NVM_MAP_DEVICE_MEMORY _IOW(0x80, 2, struct nvm_ioctl_map)
#define NVM_MAP_DEVICE_QUEUE_MEMORY _IOW(0x80, 3, struct nvm_ioctl_map) /* retired */
#define NVM_UNMAP_HOST_MEMORY _IOW(0x80, 4, __u64)
#define NVM_UNMAP_DEVICE_MEMORY _IOW(0x80, 5, __u64)
#define NVM_UNMAP_DEVICE_QUEUE_MEMORY _IOW(0x80, 6, __u64) /* retired */
#define NVM_SET_IOQ_NUM _IOW(0x80, 7, struct nvm_ioctl_setup) /* retired */
#define NVM_SET_SHARE_REG _IOW(0x80, 8, struct nvm_ioctl_dev) /* retired */
#define NVM_GET_DEV_INFO _IOR(0x80, 9, struct nvm_ioctl_dev)
#define NVM_CLEAR_IOQ_NUM _IOW(0x80, 10, struct nvm_ioctl_dev) /* retired */
#define NVM_RAW_ADMIN_CMD _IOWR(0x80, 11, struct nvm_ioctl_raw_admin)
#define NVM_CREATE_QUEUE_GROUP _IOWR(0x80, 12, struct nvm_ioctl_queue_group)
#define NVM_DESTROY_QUEUE_GROUP _IOW(0x80, 13, __u32)
#define NVM_ADD_USER_QUEUE _IOWR(0x80, 14, struct nvm_ioctl_add_user_queue)
#define NVM_SET_KERNEL_IOQ_CAP _IOW(0x80, 15, __u32)

#ifdef __cplusplus
#define SNVME_ASSERT(condition) static_assert(condition, #condition)
#else
#define SNVME_ASSERT(condition) _Static_assert(condition, #condition)
#endif
#define SNVME_SIZE(type, size) SNVME_ASSERT(sizeof(struct type) == (size))
#define SNVME_AT(type, field, at) SNVME_ASSERT(__builtin_offsetof(struct type, field) == (at))

SNVME_SIZE(pci_device_addr, 16);
SNVME_AT(pci_device_addr, domain, 0);
SNVME_AT(pci_device_addr, bus, 4);
SNVME_AT(pci_device_addr, slot, 8);
SNVME_AT(pci_device_addr, func, 12);

SNVME_SIZE(nvm_ioctl_map, 40);
SNVME_AT(nvm_ioctl_map, vaddr_start, 0);
SNVME_AT(nvm_ioctl_map, n_pages, 8);
SNVME_AT(nvm_ioctl_map, ioaddrs, 16);
SNVME_AT(nvm_ioctl_map, ioq_idx, 24);
SNVME_AT(nvm_ioctl_map, is_cq, 28);
SNVME_AT(nvm_ioctl_map, group_id, 32);
SNVME_AT(nvm_ioctl_map, map_kind, 36);
SNVME_AT(nvm_ioctl_map, reserved0, 37);

SNVME_SIZE(nvm_ioctl_dev, 104);
SNVME_AT(nvm_ioctl_dev, nr_user_q, 0);
SNVME_AT(nvm_ioctl_dev, start_cq_idx, 4);
SNVME_AT(nvm_ioctl_dev, dstrd, 8);
SNVME_AT(nvm_ioctl_dev, max_data_size, 16);
SNVME_AT(nvm_ioctl_dev, block_size, 24);
SNVME_AT(nvm_ioctl_dev, disk_name, 32);
SNVME_AT(nvm_ioctl_dev, q_depth, 64);
SNVME_AT(nvm_ioctl_dev, reserved0, 66);
SNVME_AT(nvm_ioctl_dev, bar0_size, 68);
SNVME_AT(nvm_ioctl_dev, max_user_qid, 72);
SNVME_AT(nvm_ioctl_dev, max_queues_per_group, 76);
SNVME_AT(nvm_ioctl_dev, sgl_supported, 80);
SNVME_AT(nvm_ioctl_dev, abi_version, 84);
SNVME_AT(nvm_ioctl_dev, capabilities, 88);
SNVME_AT(nvm_ioctl_dev, reserved1, 92);

SNVME_SIZE(nvm_ioctl_queue_group, 32);
SNVME_AT(nvm_ioctl_queue_group, group_id, 0);
SNVME_AT(nvm_ioctl_queue_group, flags, 4);
SNVME_AT(nvm_ioctl_queue_group, max_queues, 8);
SNVME_AT(nvm_ioctl_queue_group, reserved, 12);

SNVME_SIZE(nvm_user_queue_pair_in, 16);
SNVME_AT(nvm_user_queue_pair_in, sq_vaddr, 0);
SNVME_AT(nvm_user_queue_pair_in, cq_vaddr, 8);

SNVME_SIZE(nvm_user_queue_pair_out, 16);
SNVME_AT(nvm_user_queue_pair_out, sq_doorbell_offset, 0);
SNVME_AT(nvm_user_queue_pair_out, cq_doorbell_offset, 4);
SNVME_AT(nvm_user_queue_pair_out, qid, 8);
SNVME_AT(nvm_user_queue_pair_out, reserved, 12);

SNVME_SIZE(nvm_ioctl_add_user_queue, 1056);
SNVME_AT(nvm_ioctl_add_user_queue, group_id, 0);
SNVME_AT(nvm_ioctl_add_user_queue, nr_pairs, 4);
SNVME_AT(nvm_ioctl_add_user_queue, flags, 8);
SNVME_AT(nvm_ioctl_add_user_queue, reserved, 12);
SNVME_AT(nvm_ioctl_add_user_queue, pairs, 32);
SNVME_AT(nvm_ioctl_add_user_queue, out_pairs, 544);

SNVME_SIZE(nvm_ioctl_raw_admin, 92);
SNVME_AT(nvm_ioctl_raw_admin, sqe, 0);
SNVME_AT(nvm_ioctl_raw_admin, result_dw0, 64);
SNVME_AT(nvm_ioctl_raw_admin, result_dw1, 68);
SNVME_AT(nvm_ioctl_raw_admin, nvme_status, 72);
SNVME_AT(nvm_ioctl_raw_admin, reserved0, 74);
SNVME_AT(nvm_ioctl_raw_admin, reserved1, 76);

SNVME_SIZE(nvm_queue_group, 16);
SNVME_AT(nvm_queue_group, owner_id, 0);
SNVME_AT(nvm_queue_group, count, 4);
SNVME_AT(nvm_queue_group, numa_node, 8);
SNVME_AT(nvm_queue_group, reserved, 12);

SNVME_SIZE(nvm_ioctl_setup, 160);
SNVME_AT(nvm_ioctl_setup, ioq_num, 0);
SNVME_AT(nvm_ioctl_setup, flags, 4);
SNVME_AT(nvm_ioctl_setup, cap_kernel_ioq, 8);
SNVME_AT(nvm_ioctl_setup, nr_write, 12);
SNVME_AT(nvm_ioctl_setup, nr_poll, 16);
SNVME_AT(nvm_ioctl_setup, nr_groups, 20);
SNVME_AT(nvm_ioctl_setup, reserved, 24);
SNVME_AT(nvm_ioctl_setup, groups, 32);

#undef SNVME_AT
#undef SNVME_SIZE
#undef SNVME_ASSERT

#endif
