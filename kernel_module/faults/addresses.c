// SPDX-License-Identifier: GPL-2.0
/* Faults that only a machine with large addresses and scattered device pages shows. */
#include <linux/iommu.h>

#include "faults.h"

static void cut_data_addresses(struct snvme_map *map)
{
	for (u64 page = 0; map->kind == NVM_MAP_KIND_DATA && page < map->n_pages; page++)
		map->bus[page] = lower_32_bits(map->bus[page]);
}

WRAP(snvme_host_pin, int, struct snvme_map *map)
{
	int error = REAL(snvme_host_pin)(map);

	if (!error && seeded("host-address-cut"))
		cut_data_addresses(map);
	return error;
}

static void use_physical_addresses(struct snvme_map *map)
{
	struct iommu_domain *domain = iommu_get_domain_for_dev(&map->file->function->pdev->dev);

	for (u64 page = 0; domain && page < map->n_pages; page++)
		map->bus[page] = iommu_iova_to_phys(domain, map->bus[page]);
}

WRAP(snvme_peer_pin, int, struct snvme_map *map)
{
	int error = REAL(snvme_peer_pin)(map);

	if (!error && seeded("device-address-untranslated"))
		use_physical_addresses(map);
	if (!error && seeded("device-address-cut"))
		cut_data_addresses(map);
	if (!error && seeded("device-pages-assumed-contiguous"))
		for (u64 page = 1; page < map->n_pages; page++)
			map->bus[page] = map->bus[0] + page * NVM_DEVICE_PAGE_SIZE;
	return error;
}

/* A user's queue is one with no interrupt vector. */
WRAP(snvme_create_pair, int, struct snvme_ctrl *ctrl, u16 qid, u16 depth, u64 sq, u64 cq,
     int vector)
{
	if (vector < 0 && seeded("ring-address-cut"))
		cq = lower_32_bits(cq);
	return REAL(snvme_create_pair)(ctrl, qid, depth, sq, cq, vector);
}

/* Reads and writes alike, so that the disk agrees with itself. */
WRAP(snvme_queue_push, void, struct snvme_queue *queue, const struct nvme_command *original)
{
	struct nvme_command cmd = *original;

	if (queue->qid && seeded("disk-lba-cut"))
		cmd.rw.slba &= cpu_to_le64(U32_MAX);
	REAL(snvme_queue_push)(queue, &cmd);
}
