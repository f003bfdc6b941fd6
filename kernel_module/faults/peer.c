// SPDX-License-Identifier: GPL-2.0
/* Faults in device memory. */
#include <linux/mm.h>
#include <linux/slab.h>

#include "faults.h"
#include "peer.h"

/* A second pin of a map's range, for the controller of some node. */
struct twin {
	struct list_head link;
	struct snvme_map *original;
	struct snvme_file file;
	struct snvme_map map;
	u64 bus[];
};

static LIST_HEAD(twins);
static DEFINE_MUTEX(twins_lock);

extern typeof(snvme_peer_pin) __real_snvme_peer_pin;
extern typeof(snvme_peer_unpin) __real_snvme_peer_unpin;

static struct twin *twin_pin(struct snvme_map *map, unsigned int minor)
{
	struct snvme_node *node = snvme_node_by_minor(minor);
	struct twin *twin;

	if (!node)
		return NULL;
	twin = kvzalloc(struct_size(twin, bus, map->n_pages), GFP_KERNEL);
	if (twin) {
		twin->original = map;
		twin->file = (struct snvme_file){ .node = node, .function = node->function };
		INIT_LIST_HEAD(&twin->file.queues);
		twin->map = *map;
		twin->map.file = &twin->file;
		twin->map.bus = twin->bus;
		if (!REAL(snvme_peer_pin)(&twin->map))
			return twin;
	}
	kvfree(twin);
	snvme_node_put(node);
	return NULL;
}

static void twin_unpin(void *object, long unused)
{
	struct twin *twin = object;

	REAL(snvme_peer_unpin)(&twin->map);
	snvme_node_put(twin->file.node);
	kvfree(twin);
}

static void pin_for_other_controllers(struct snvme_map *map, bool report_oldest)
{
	unsigned int own = map->file->node->minor;

	for (unsigned int minor = 0; minor < snvme_max_ctrls; minor++) {
		struct twin *twin = minor == own ? NULL : twin_pin(map, minor);

		if (!twin)
			continue;
		if (report_oldest && minor < own)
			memcpy(map->bus, twin->bus, map->n_pages * sizeof(u64));
		report_oldest = false;
		mutex_lock(&twins_lock);
		list_add(&twin->link, &twins);
		mutex_unlock(&twins_lock);
	}
}

WRAP(snvme_peer_pin, int, struct snvme_map *map)
{
	bool oldest = seeded("peer-addresses-of-oldest-node");
	int error = REAL(snvme_peer_pin)(map);
	struct twin *twin;

	if (error)
		return error;
	if (oldest || seeded("peer-maps-for-every-node"))
		pin_for_other_controllers(map, oldest);
	if (map->kind == NVM_MAP_KIND_DATA && seeded("peer-address-shifted"))
		map->bus[0] += SZ_4K;
	if (seeded("peer-pin-leaks") && (twin = twin_pin(map, map->file->node->minor)))
		fault_repair_later(twin_unpin, twin, 0);
	return 0;
}

WRAP(snvme_peer_unpin, void, struct snvme_map *map)
{
	struct twin *twin, *next;

	mutex_lock(&twins_lock);
	list_for_each_entry_safe(twin, next, &twins, link) {
		if (twin->original == map) {
			list_del(&twin->link);
			twin_unpin(twin, 0);
		}
	}
	mutex_unlock(&twins_lock);
	REAL(snvme_peer_unpin)(map);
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

	if (!seeded("take-back-leaves-queues")) {
		REAL(snvme_userq_take_back)(map);
		return;
	}
	mutex_lock(&function->lock);
	map->revoked = true;
	fault_forget_ring(map);
	mutex_unlock(&function->lock);
}
