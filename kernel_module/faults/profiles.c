// SPDX-License-Identifier: GPL-2.0
/* Names that stand for several faults. */
#include "faults.h"

static const char *const tutti_defects[] = {
	"no-privilege-check",
	"create-ignores-bad-copy",
	"remove-forgets-pool",
	"remove-uses-freed-node",
	"refused-bind-detaches-nvme",
	"refused-bind-detaches-any-driver",
	"bind-ignores-open-disk",
	"second-bind-reprobes",
	"bind-takes-bystanders",
	"unbind-ignores-mount",
	"unbind-skips-shutdown",
	"huge-map-warns",
	"partial-map-accepted",
	"unmap-rounds-to-64k",
	"unmap-only-by-mapping-thread",
	"unmap-frees-live-ring",
	"close-releases-others-maps",
	"close-leaks-other-threads-map",
	"ring-size-unchecked",
	"ring-contiguity-unchecked",
	"ring-shared",
	"create-status-as-success",
	"failed-delete-ignored",
	"shadow-doorbells-on",
	"pool-survives-rebind",
	"early-add-takes-kernel-qid",
	"dstrd-as-stride",
	"info-under-stock-driver",
	"raw-admin-missing",
	"peer-maps-for-every-node",
	"peer-addresses-of-oldest-node",
	"take-back-leaves-queues",
	NULL
};

static const char *const tutti[] = { "tutti-defects", NULL };

static const struct {
	const char *name;
	const char *const *members;
} profiles[] = {
	{ "tutti", tutti },
	{ "tutti-defects", tutti_defects },
};

/* Returns the members, which end with a null and may be profiles too; or null. */
const char *const *fault_profile(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(profiles); i++)
		if (!strcmp(name, profiles[i].name))
			return profiles[i].members;
	return NULL;
}
