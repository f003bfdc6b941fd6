/* SPDX-License-Identifier: GPL-2.0 */
/* Seeded faults: defects that the `fault` parameter switches on, one at a time. */
#ifndef SNVME_FAULTS_H
#define SNVME_FAULTS_H

#include "ctrl.h"

/* Begins a replacement for @name, which may call REAL(name). */
#define WRAP(name, result, ...)                        \
	typeof(name) __real_##name, __wrap_##name;     \
	result __wrap_##name(__VA_ARGS__)
#define WRAP_OBJECT(name)                  \
	extern typeof(name) __real_##name; \
	typeof(name) __wrap_##name
#define REAL(name) __real_##name

/* switch.c */
bool seeded(const char *fault);
void fault_repair_later(void (*repair)(void *, long), void *object, long number);

/* queues.c */
void fault_forget_ring(const struct snvme_map *map);

#endif
