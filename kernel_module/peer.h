/* SPDX-License-Identifier: GPL-2.0 */
/* What a GPU vendor's backend provides. No vendor type appears outside its own file. */
#ifndef SNVME_PEER_H
#define SNVME_PEER_H

#include <linux/module.h>

#include "snvme.h"

struct snvme_peer_request {
	struct pci_dev *pdev; /* the controller that the bus addresses are for */
	u64 vaddr, n_pages; /* in device pages */
	u64 *bus; /* out */
	void *cookie; /* for snvme_peer_taken_back() */
};

struct snvme_peer_symbol {
	const char *name;
	void *slot; /* the function pointer to fill */
};

struct snvme_peer_ops {
	const char *name;
	const struct snvme_peer_symbol *symbols; /* all mandatory; ends with a null name */
	/* The vendor ignores an unpin by any other process, and calls back when the memory goes. */
	bool unpins_in_owner_only;
	/* Returns a handle or an ERR_PTR. Exactly one of unpin and abandon ends a handle. */
	void *(*pin)(const struct snvme_peer_request *request);
	/* Precedes unpin unless the memory has gone. It holds up take-backs, so must not await one. */
	void (*unmap)(void *handle);
	void (*unpin)(void *handle); /* may race with a take-back, or follow one */
	void (*abandon)(void *handle); /* the vendor ends the pin, in a take-back */
};

extern const struct snvme_peer_ops snvme_peer_nvidia, snvme_peer_metax;

/* A vendor failure that is no errno must not pass for a handle. */
static inline void *snvme_peer_error(long error)
{
	return ERR_PTR(IS_ERR_VALUE(error) ? error : -EIO);
}

/* Inside pin: take-backs wait until the release. False if this pin's has already come. */
bool snvme_peer_hold(void *cookie);
void snvme_peer_release(void);

/* For the vendor's callback. On return the controller has stopped using the memory. */
void snvme_peer_taken_back(void *cookie);

#endif
