// SPDX-License-Identifier: GPL-2.0
/* Faults in device memory. */
#include <linux/mm.h>
#include <linux/slab.h>

#include "faults.h"
#include "peer.h"

/* A second pin of a map's range, which outlives the map. */
struct twin {
	struct snvme_file file;
	struct snvme_map map;
	u64 bus[];
};

extern typeof(snvme_peer_pin) __real_snvme_peer_pin;

static void twin_unpin(void *object, long unused)
{
	struct twin *twin = object;

	snvme_peer_unpin(&twin->map);
	snvme_function_put(twin->file.function);
	kvfree(twin);
}

static void leak_a_pin(struct snvme_map *map)
{
	struct twin *twin = kvzalloc(struct_size(twin, bus, map->n_pages), GFP_KERNEL);

	if (!twin)
		return;
	twin->file.function = map->file->function;
	INIT_LIST_HEAD(&twin->file.queues);
	twin->map = *map;
	twin->map.file = &twin->file;
	twin->map.bus = twin->bus;
	if (REAL(snvme_peer_pin)(&twin->map)) {
		kvfree(twin);
		return;
	}
	snvme_function_find(twin->file.function->pdev);
	fault_repair_later(twin_unpin, twin, 0);
}

WRAP(snvme_peer_pin, int, struct snvme_map *map)
{
	int error = seeded("gpu-bar-full") ? -ENOMEM : REAL(snvme_peer_pin)(map);

	if (error)
		return error;
	if (map->kind == NVM_MAP_KIND_DATA && seeded("peer-address-shifted"))
		map->bus[0] += SZ_4K;
	if (map->kind == NVM_MAP_KIND_RING_SQ && seeded("device-ring-shifted"))
		map->bus[0] += SZ_4K;
	if (seeded("peer-pin-leaks"))
		leak_a_pin(map);
	return 0;
}

/* The unpin that follows then releases, a second time, what the vendor has taken back. */
WRAP(snvme_peer_taken_back, void, void *cookie)
{
	if (!seeded("take-back-ignored"))
		REAL(snvme_peer_taken_back)(cookie);
}

WRAP(snvme_userq_take_back, void, struct snvme_map *map)
{
	struct snvme_function *function = map->file->function;

	if (!seeded(map->grouped ? "take-back-leaves-queues" : "take-back-lets-reads-land")) {
		REAL(snvme_userq_take_back)(map);
		return;
	}
	mutex_lock(&function->lock);
	map->revoked = true;
	fault_forget_ring(map);
	mutex_unlock(&function->lock);
}
