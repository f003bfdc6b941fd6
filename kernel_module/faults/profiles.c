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
	"unbind-hangs-in-start-up",
	"racing-unbinds-both-win",
	"huge-map-warns",
	"partial-map-accepted",
	"host-pages-mapped-singly",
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
	"info-names-hidden-disk",
	"info-under-stock-driver",
	"raw-admin-missing",
	"peer-maps-for-every-node",
	"peer-addresses-of-oldest-node",
	"peer-mapping-leaks-on-remove",
	"take-back-leaves-queues",
	"take-back-lets-reads-land",
	NULL
};

/* What Tutti's module does and ours does not, and no test may fail. */
static const char *const tutti_accidents[] = {
	"multipath-names",
	"bind-returns-early",
	"qids-outlive-unbind",
	"unmap-through-any-file",
	"slot-wraps",
	"admin-ioctls-absent",
	"any-format-gets-a-disk",
	"dmabuf-absent",
	NULL
};

static const char *const tutti[] = { "tutti-defects", "tutti-accidents", NULL };

/* What a mended module might do and Tutti's does not, and no test may fail either. */
static const char *const cured[] = {
	"plain-control-errnos",
	"plain-file-errnos",
	"unknown-numbers-swap-errnos",
	"bad-slot-refused",
	"second-bind-refused",
	"remove-needs-a-node",
	"remove-refused-while-open",
	"unbind-refused-under-queues",
	"unaligned-map-refused",
	"data-map-checks-group",
	"ring-offset-refused",
	"private-mmap-refused",
	"raw-admin-withdrawn",
	"nodes-for-root-only",
	"dmabuf-absent",
	NULL
};

static const struct {
	const char *name;
	const char *const *members;
} profiles[] = {
	{ "tutti", tutti },
	{ "tutti-defects", tutti_defects },
	{ "tutti-accidents", tutti_accidents },
	{ "cured", cured },
};

/* Returns the members, which end with a null and may be profiles too; or null. */
const char *const *fault_profile(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(profiles); i++)
		if (!strcmp(name, profiles[i].name))
			return profiles[i].members;
	return NULL;
}
