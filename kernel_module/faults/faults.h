/* SPDX-License-Identifier: GPL-2.0 */
/* Seeded faults: behaviour that the `fault` parameter switches on, in any combination. */
#ifndef SNVME_FAULTS_H
#define SNVME_FAULTS_H

#include "ctrl.h"

/*
 * Begins a replacement for @name, which may call REAL(name). Each file may wrap a name once. The
 * wrappers run in the order of their files' names, and the last one's REAL() is the original.
 */
#define WRAP(name, result, ...)                        \
	typeof(name) __real_##name, __wrap_##name;     \
	result __wrap_##name(__VA_ARGS__)
#define WRAP_OBJECT(name)                  \
	extern typeof(name) __real_##name; \
	typeof(name) __wrap_##name
#define REAL(name) __real_##name

/* switch.c. The build finds the faults by their quoted names in calls of seeded. */
bool seeded(const char *fault);
void fault_repair_later(void (*repair)(void *, long), void *object, long number);

/* profiles.c */
const char *const *fault_profile(const char *name);

/* queues.c */
void fault_forget_ring(const struct snvme_map *map);

#endif
