/* SPDX-License-Identifier: GPL-2.0 */
/*
 * NVIDIA's peer-memory interface, as our backend and the stand-in both use it.
 *
 * With SNVME_NV_P2P, they are compiled against NVIDIA's own nv-p2p.h instead, and a layout,
 * a constant or a prototype here that differs from it fails the build.
 */
#ifndef SNVME_NVIDIA_P2P_H
#define SNVME_NVIDIA_P2P_H

#include <linux/build_bug.h>
#include <linux/pci.h>
#include <linux/types.h>

#ifdef SNVME_NV_P2P
#include <nv-p2p.h>
#define LAYOUT(name) our_##name
#else
#define LAYOUT(name) name
#endif

#define NV_PAGE_SIZE_64K 1
#define NV_TABLE_VERSION_1 0x00010002
#define NV_TABLE_VERSION_2 0x00020000 /* from driver 580; it appends @flags */
#define NV_MAPPING_VERSION 0x00020003
#define NV_FORCE_BAR1 1

struct LAYOUT(nvidia_p2p_page) {
	u64 physical_address;
	u32 registers[6];
};

struct LAYOUT(nvidia_p2p_page_table) {
	u32 version, page_size;
	struct nvidia_p2p_page **pages;
	u32 entries;
	u8 *gpu_uuid;
	u32 flags;
};

struct LAYOUT(nvidia_p2p_dma_mapping) {
	u32 version, page_size_type, entries;
	u64 *dma_addresses;
	void *private;
	struct pci_dev *pci_dev;
};

int nvidia_p2p_get_pages(u64 token, u32 va_space, u64 vaddr, u64 length,
			 struct nvidia_p2p_page_table **out, void (*callback)(void *),
			 void *cookie);
int nvidia_p2p_put_pages(u64 token, u32 va_space, u64 vaddr, struct nvidia_p2p_page_table *table);
int nvidia_p2p_get_pages_persistent(u64 vaddr, u64 length, struct nvidia_p2p_page_table **out,
				    u32 flags);
int nvidia_p2p_put_pages_persistent(u64 vaddr, struct nvidia_p2p_page_table *table, u32 flags);
int nvidia_p2p_dma_map_pages(struct pci_dev *pdev, struct nvidia_p2p_page_table *table,
			     struct nvidia_p2p_dma_mapping **out);
int nvidia_p2p_dma_unmap_pages(struct pci_dev *pdev, struct nvidia_p2p_page_table *table,
			       struct nvidia_p2p_dma_mapping *mapping);
int nvidia_p2p_free_page_table(struct nvidia_p2p_page_table *table);
int nvidia_p2p_free_dma_mapping(struct nvidia_p2p_dma_mapping *mapping);

#ifdef SNVME_NV_P2P
#define SAME_FIELD(type, field)                                                                   \
	static_assert(offsetof(struct type, field) == offsetof(struct our_##type, field) &&       \
			      sizeof_field(struct type, field) ==                                 \
				      sizeof_field(struct our_##type, field),                     \
		      #type "." #field " differs from nv-p2p.h")

SAME_FIELD(nvidia_p2p_page, physical_address);
SAME_FIELD(nvidia_p2p_page, registers);
SAME_FIELD(nvidia_p2p_page_table, version);
SAME_FIELD(nvidia_p2p_page_table, page_size);
SAME_FIELD(nvidia_p2p_page_table, pages);
SAME_FIELD(nvidia_p2p_page_table, entries);
SAME_FIELD(nvidia_p2p_page_table, gpu_uuid);
SAME_FIELD(nvidia_p2p_dma_mapping, version);
SAME_FIELD(nvidia_p2p_dma_mapping, page_size_type);
SAME_FIELD(nvidia_p2p_dma_mapping, entries);
SAME_FIELD(nvidia_p2p_dma_mapping, dma_addresses);
SAME_FIELD(nvidia_p2p_dma_mapping, private);
SAME_FIELD(nvidia_p2p_dma_mapping, pci_dev);
static_assert(NVIDIA_P2P_PAGE_SIZE_64KB == NV_PAGE_SIZE_64K);
static_assert(NVIDIA_P2P_DMA_MAPPING_VERSION == NV_MAPPING_VERSION);
#if NVIDIA_P2P_PAGE_TABLE_VERSION != NV_TABLE_VERSION_1
static_assert(NVIDIA_P2P_PAGE_TABLE_VERSION == NV_TABLE_VERSION_2);
SAME_FIELD(nvidia_p2p_page_table, flags);
#endif
#ifdef NVIDIA_P2P_FLAGS_FORCE_BAR1_MAPPING
static_assert(NVIDIA_P2P_FLAGS_FORCE_BAR1_MAPPING == NV_FORCE_BAR1);
#endif
#endif

#endif
