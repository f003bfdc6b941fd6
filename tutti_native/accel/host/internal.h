/* Shared among the HOST runtime's own files. */
#ifndef TUTTI_HOST_INTERNAL_H
#define TUTTI_HOST_INTERNAL_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "../../device/host_abi.h"
#include "runtime.h"

/* The head of a malloc'd piece of work. The stream frees it after `run`. */
struct host_work {
	struct host_work *next;
	hostError_t (*run)(struct host_work *work);
};

void host_enqueue(hostStream_t stream, struct host_work *work);

/* One loaded copy of a module, with its own TUTTI_SHARED variables. */
struct host_copy {
	struct host_copy *next;
	void *library;
	int file;
};

struct host_function {
	struct host_function *next;
	hostModule_t module;
	const struct tutti_host_kernel *kernel;
	char symbol[];
};

struct host_copy *host_borrow_copy(hostModule_t module);
void host_return_copy(hostModule_t module, struct host_copy *copy);

static inline struct timespec host_deadline(void)
{
	struct timespec time;

	clock_gettime(CLOCK_REALTIME, &time);
	time.tv_sec += HOST_WAIT_SECONDS;
	return time;
}

#endif
