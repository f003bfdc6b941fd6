/* What the HOST runtime and a device source compiled for HOST know of each other. */
#ifndef TUTTI_HOST_ABI_H
#define TUTTI_HOST_ABI_H

#include <stddef.h>
#include <stdint.h>

/* Not 32, so that a source which assumes NVIDIA's width fails without a GPU. */
#define TUTTI_HOST_WARP_WIDTH 8

struct tutti_host_thread {
	unsigned thread_index, block_index, block_size;
	void (*sync_block)(struct tutti_host_thread *self);
	/* Offers a value to the warp and collects every lane's. Lanes that have exited give 0. */
	void (*exchange)(struct tutti_host_thread *self, uint64_t value, uint64_t *lanes);
};

/* Each kernel NAME is exported as one of these, called tutti_kernel_NAME. */
struct tutti_host_kernel {
	void (*run)(struct tutti_host_thread *self, void **arguments);
	unsigned parameter_count;
	const size_t *parameter_sizes;
};

#endif
