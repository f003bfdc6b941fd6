// SPDX-License-Identifier: GPL-2.0
/* Device memory: choosing a backend, and the race between an unpin and a take-back. */
#include <linux/completion.h>
#include <linux/sched.h>
#include <linux/slab.h>
#include <linux/xarray.h>

#include "peer.h"

static char *peer_memory = "auto";
module_param(peer_memory, charp, 0444);
MODULE_PARM_DESC(peer_memory, "auto (the first GPU driver found), none, nvidia or metax");

static char *peer_backend = "none";
module_param(peer_backend, charp, 0444);
MODULE_PARM_DESC(peer_backend, "output: the backend in use");

static const struct snvme_peer_ops *const backends[] = { &snvme_peer_nvidia, &snvme_peer_metax };
static const struct snvme_peer_ops *backend;

/*
 * The vendor's cookie is an index into @pins and not a pointer, so a callback that loses the
 * race with an unpin finds nothing. Whoever erases the entry releases the handle.
 *
 * NVIDIA frees its tables as soon as a callback returns, so @pins_lock is held across an unmap.
 *
 * A pin that only the vendor can end stays as AWAITED, and keeps this module loaded for its
 * callback.
 */
#define AWAITED xa_mk_value(0)

static DEFINE_MUTEX(pins_lock);
static DEFINE_XARRAY_ALLOC1(pins);
static u32 next_cookie;

struct snvme_peer_pin {
	struct snvme_map *map;
	u32 cookie;
	pid_t owner;
	void *handle; /* null while the backend is still pinning */
	bool taken_early;
	struct completion abandoned;
};

void snvme_peer_taken_back(void *cookie)
{
	struct snvme_peer_pin *pin;

	mutex_lock(&pins_lock);
	pin = xa_load(&pins, (unsigned long)cookie);
	if (pin == AWAITED) {
		xa_erase(&pins, (unsigned long)cookie);
		module_put(THIS_MODULE);
		pin = NULL;
	} else if (pin && pin->handle) {
		xa_erase(&pins, pin->cookie);
	} else if (pin) {
		pin->taken_early = true;
		pin = NULL;
	}
	mutex_unlock(&pins_lock);
	if (!pin)
		return;
	snvme_userq_take_back(pin->map);
	backend->abandon(pin->handle);
	complete(&pin->abandoned);
}

bool snvme_peer_hold(void *cookie)
{
	struct snvme_peer_pin *pin;

	mutex_lock(&pins_lock);
	pin = xa_load(&pins, (unsigned long)cookie);
	return !pin->taken_early;
}

void snvme_peer_release(void)
{
	mutex_unlock(&pins_lock);
}

static int pin_range(struct snvme_peer_pin *pin)
{
	struct snvme_peer_request request = {
		.pdev = pin->map->file->function->pdev,
		.vaddr = pin->map->vaddr,
		.n_pages = pin->map->n_pages,
		.bus = pin->map->bus,
		.cookie = (void *)(unsigned long)pin->cookie,
	};
	void *handle = backend->pin(&request);
	bool taken;

	if (IS_ERR(handle))
		return PTR_ERR(handle);
	mutex_lock(&pins_lock);
	taken = pin->taken_early;
	if (!taken)
		pin->handle = handle;
	mutex_unlock(&pins_lock);
	if (taken)
		backend->unpin(handle);
	return taken ? -EFAULT : 0;
}

int snvme_peer_pin(struct snvme_map *map)
{
	struct snvme_peer_pin *pin;
	int error;

	if (!backend)
		return -EOPNOTSUPP;
	pin = kzalloc(sizeof(*pin), GFP_KERNEL);
	if (!pin)
		return -ENOMEM;
	pin->map = map;
	pin->owner = current->tgid;
	map->peer = pin;
	init_completion(&pin->abandoned);
	error = xa_alloc_cyclic(&pins, &pin->cookie, pin, xa_limit_32b, &next_cookie, GFP_KERNEL);
	if (error >= 0) {
		error = pin_range(pin);
		if (!error)
			return 0;
		mutex_lock(&pins_lock);
		xa_erase(&pins, pin->cookie);
		mutex_unlock(&pins_lock);
	}
	kfree(pin);
	return error;
}

void snvme_peer_unpin(struct snvme_map *map)
{
	struct snvme_peer_pin *pin = map->peer;
	bool awaited = backend->unpins_in_owner_only && pin->owner != current->tgid;
	bool ours;

	mutex_lock(&pins_lock);
	ours = xa_cmpxchg(&pins, pin->cookie, pin, awaited ? AWAITED : NULL, GFP_KERNEL) == pin;
	if (ours)
		backend->unmap(pin->handle);
	if (ours && awaited)
		__module_get(THIS_MODULE);
	mutex_unlock(&pins_lock);
	if (!ours)
		wait_for_completion(&pin->abandoned);
	else if (awaited)
		backend->abandon(pin->handle);
	else
		backend->unpin(pin->handle);
	kfree(pin);
}

static void put_symbols(const struct snvme_peer_ops *ops)
{
	for (const struct snvme_peer_symbol *symbol = ops->symbols; symbol->name; symbol++) {
		if (*(void **)symbol->slot)
			__symbol_put(symbol->name);
		*(void **)symbol->slot = NULL;
	}
}

/* Holding the symbols keeps the vendor's module loaded. Returns the name of one that is missing. */
static const char *get_symbols(const struct snvme_peer_ops *ops)
{
	for (const struct snvme_peer_symbol *symbol = ops->symbols; symbol->name; symbol++) {
		*(void **)symbol->slot = __symbol_get(symbol->name);
		if (!*(void **)symbol->slot) {
			put_symbols(ops);
			return symbol->name;
		}
	}
	return NULL;
}

int snvme_peer_init(void)
{
	bool any = !strcmp(peer_memory, "auto");

	peer_backend = "none";
	for (size_t i = 0; i < ARRAY_SIZE(backends); i++) {
		const char *missing;

		if (!any && strcmp(peer_memory, backends[i]->name))
			continue;
		missing = get_symbols(backends[i]);
		if (!missing) {
			backend = backends[i];
			peer_backend = (char *)backend->name;
			return 0;
		}
		if (!any) {
			pr_err("snvme: peer_memory=%s, but no loaded driver exports %s as a GPL symbol. Load the GPU driver first, or use peer_memory=none\n",
			       peer_memory, missing);
			return -EOPNOTSUPP;
		}
	}
	if (any || !strcmp(peer_memory, "none"))
		return 0;
	pr_err("snvme: peer_memory must be auto, none, nvidia or metax\n");
	return -EINVAL;
}

void snvme_peer_exit(void)
{
	if (backend)
		put_symbols(backend);
	xa_destroy(&pins);
}
