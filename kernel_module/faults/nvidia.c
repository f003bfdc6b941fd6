// SPDX-License-Identifier: GPL-2.0
/*
 * Faults of a module that keeps, for one pin of device memory, a DMA mapping for each node.
 * They stand between the backend and NVIDIA's calls, whose structures they never look into.
 */
#include <linux/module.h>
#include <linux/slab.h>

#include "faults.h"

/* One pin's mappings. A node for whose controller nothing is mapped has a null one. */
struct spread {
	unsigned int nodes;
	struct slot {
		struct pci_dev *pdev;
		void *mapping;
	} slots[];
};

static int (*map_pages)(struct pci_dev *pdev, void *table, void **mapping);
static int (*unmap_pages)(struct pci_dev *pdev, void *table, void *mapping);
static int (*free_mapping)(void *mapping);

static DEFINE_XARRAY(spreads); /* by the mapping that the backend was given */
static DEFINE_XARRAY(nodes); /* each node's pci_dev, oldest first */
static DEFINE_MUTEX(nodes_lock);
static unsigned long nodes_made;

WRAP(snvme_node_create, int, struct pci_dev *pdev, bool *made)
{
	int minor;

	mutex_lock(&nodes_lock);
	minor = REAL(snvme_node_create)(pdev, made);
	if (*made)
		xa_store(&nodes, nodes_made++, pci_dev_get(pdev), GFP_KERNEL | __GFP_NOFAIL);
	mutex_unlock(&nodes_lock);
	return minor;
}

/* Drops the entries of the nodes that have gone, and returns how many are left. */
static unsigned int count_nodes(void)
{
	unsigned int count = 0;
	struct pci_dev *pdev;
	unsigned long index;

	xa_for_each(&nodes, index, pdev) {
		if (fault_has_node(pdev))
			count++;
		else
			pci_dev_put(xa_erase(&nodes, index));
	}
	return count;
}

WRAP(snvme_node_remove, void, struct pci_dev *pdev)
{
	REAL(snvme_node_remove)(pdev);
	mutex_lock(&nodes_lock);
	count_nodes();
	mutex_unlock(&nodes_lock);
}

WRAP(snvme_peer_exit, void, void)
{
	count_nodes();
	REAL(snvme_peer_exit)();
}

/* Sets @given to the mapping whose addresses the caller is to get, if there is one. */
static struct spread *new_spread(struct pci_dev *asker, void *table, void **given)
{
	unsigned int count = count_nodes();
	struct spread *spread = kzalloc(struct_size(spread, slots, count), GFP_KERNEL | __GFP_NOFAIL);
	bool oldest = seeded("peer-addresses-of-oldest-node");
	struct pci_dev *pdev;
	unsigned long index;

	*given = NULL;
	xa_for_each(&nodes, index, pdev) {
		bool gives = oldest ? !spread->nodes : pdev == asker;
		struct slot *slot = &spread->slots[spread->nodes++];

		slot->pdev = pdev;
		if ((gives || seeded("peer-maps-for-every-node")) &&
		    !map_pages(pdev, table, &slot->mapping) && gives)
			*given = slot->mapping;
	}
	return spread;
}

/* With a @table, as for an unmap; without, as inside the vendor's callback. */
static void release(struct spread *spread, void *table, unsigned int leaks)
{
	while (spread->nodes--) {
		struct slot *slot = &spread->slots[spread->nodes];

		if (!slot->mapping)
			continue;
		if (leaks)
			leaks--;
		else if (table)
			unmap_pages(slot->pdev, table, slot->mapping);
		else
			free_mapping(slot->mapping);
	}
	kfree(spread);
}

static int map_for_nodes(struct pci_dev *pdev, void *table, void **mapping)
{
	struct spread *spread;

	if (!seeded("peer-maps-for-every-node") && !seeded("peer-addresses-of-oldest-node") &&
	    !seeded("peer-mapping-leaks-on-remove"))
		return map_pages(pdev, table, mapping);
	mutex_lock(&nodes_lock);
	spread = new_spread(pdev, table, mapping);
	mutex_unlock(&nodes_lock);
	if (!*mapping) {
		release(spread, table, 0);
		return -EINVAL;
	}
	xa_store(&spreads, (unsigned long)*mapping, spread, GFP_KERNEL | __GFP_NOFAIL);
	return 0;
}

/* The leak is that of a loop over the nodes that there are now, and not those that there were. */
static int unmap_for_nodes(struct pci_dev *pdev, void *table, void *mapping)
{
	struct spread *spread = xa_erase(&spreads, (unsigned long)mapping);
	unsigned int gone;

	if (!spread)
		return unmap_pages(pdev, table, mapping);
	mutex_lock(&nodes_lock);
	gone = spread->nodes - min(spread->nodes, count_nodes());
	mutex_unlock(&nodes_lock);
	release(spread, table, seeded("peer-mapping-leaks-on-remove") ? gone : 0);
	return 0;
}

static int free_for_nodes(void *mapping)
{
	struct spread *spread = xa_erase(&spreads, (unsigned long)mapping);

	if (!spread)
		return free_mapping(mapping);
	release(spread, NULL, 0);
	return 0;
}

WRAP(__symbol_get, void *, const char *name)
{
	void *real = REAL(__symbol_get)(name);

	if (real && !strcmp(name, "nvidia_p2p_dma_map_pages")) {
		map_pages = real;
		return map_for_nodes;
	}
	if (real && !strcmp(name, "nvidia_p2p_dma_unmap_pages")) {
		unmap_pages = real;
		return unmap_for_nodes;
	}
	if (real && !strcmp(name, "nvidia_p2p_free_dma_mapping")) {
		free_mapping = real;
		return free_for_nodes;
	}
	return real;
}
