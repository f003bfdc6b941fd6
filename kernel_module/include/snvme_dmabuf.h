/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * Our module's addition to ABI 2: device memory from a dma-buf. docs/kernel-module.md has the rules.
 * The numbers lie far from Tutti's, which may grow.
 */
#ifndef SNVME_DMABUF_H
#define SNVME_DMABUF_H

#include "snvme_uapi.h"

#define NVM_CAP_DMABUF (1u << 16)

struct nvm_ioctl_map_dmabuf {
	struct nvm_ioctl_map map; /* in device pages. vaddr_start only names it, for ADD and UNMAP */
	__s32 fd;
	__u32 flags; /* must be zero */
	__u64 offset; /* bytes into the dma-buf, a multiple of NVM_HOST_PAGE_SIZE */
	__u64 n_host_pages; /* out: the pages that lie in no PCI function's BAR */
	struct pci_device_addr provider; /* out: the function with the last of the others, or zeros */
};

#define NVM_MAP_DMABUF _IOWR(0x80, 0x40, struct nvm_ioctl_map_dmabuf)

_Static_assert(sizeof(struct nvm_ioctl_map_dmabuf) == 80, "nvm_ioctl_map_dmabuf");

#endif
