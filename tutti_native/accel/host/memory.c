/* Allocation, registration and copies. Any address of the process is usable by a kernel. */
#include "internal.h"

#include <unistd.h>

/* Fresh GPU memory is not zero. Spoiling the start exposes code that assumes it is. */
#define SPOILED_BYTES (1 << 20)

enum region_kind { REGION_DEVICE, REGION_PINNED, REGION_REGISTERED, REGION_NONE };

struct region {
	struct region *next;
	uintptr_t start;
	size_t size;
	enum region_kind kind;
};

static struct region *regions;
static pthread_mutex_t regions_lock = PTHREAD_MUTEX_INITIALIZER;

static struct region **find_overlap(const void *pointer, size_t size)
{
	uintptr_t start = (uintptr_t)pointer;
	struct region **link = &regions;

	while (*link && (start >= (*link)->start + (*link)->size || (*link)->start >= start + size))
		link = &(*link)->next;
	return link;
}

static enum region_kind kind_at(const void *pointer)
{
	pthread_mutex_lock(&regions_lock);
	struct region *region = *find_overlap(pointer, 1);
	enum region_kind kind = region ? region->kind : REGION_NONE;
	pthread_mutex_unlock(&regions_lock);
	return kind;
}

static hostError_t remember(void *pointer, size_t size, enum region_kind kind)
{
	struct region *region = malloc(sizeof(*region));

	if (!region)
		return hostErrorMemoryAllocation;
	pthread_mutex_lock(&regions_lock);
	bool taken = *find_overlap(pointer, size);
	if (!taken) {
		*region = (struct region){ regions, (uintptr_t)pointer, size, kind };
		regions = region;
	}
	pthread_mutex_unlock(&regions_lock);
	if (taken)
		free(region);
	return taken ? hostErrorInvalidValue : hostSuccess;
}

static hostError_t forget(void *pointer, enum region_kind kind)
{
	/* As on a GPU, memory is not taken from under a running kernel. */
	if (hostDeviceSynchronize() == hostErrorTimeout)
		return hostErrorTimeout;
	pthread_mutex_lock(&regions_lock);
	struct region **link = find_overlap(pointer, 1), *region = *link;
	bool found = region && region->start == (uintptr_t)pointer && region->kind == kind;
	if (found)
		*link = region->next;
	pthread_mutex_unlock(&regions_lock);
	if (!found)
		return hostErrorInvalidValue;
	free(region);
	if (kind != REGION_REGISTERED)
		free(pointer);
	return hostSuccess;
}

static hostError_t allocate(void **pointer, size_t size, enum region_kind kind)
{
	if (!pointer || !size)
		return hostErrorInvalidValue;
	if (posix_memalign(pointer, 4096, size))
		return hostErrorMemoryAllocation;
	memset(*pointer, 0xa5, size < SPOILED_BYTES ? size : SPOILED_BYTES);
	hostError_t error = remember(*pointer, size, kind);
	if (error)
		free(*pointer);
	return error;
}

hostError_t hostMalloc(void **pointer, size_t size)
{
	return allocate(pointer, size, REGION_DEVICE);
}

hostError_t hostFree(void *pointer)
{
	return forget(pointer, REGION_DEVICE);
}

hostError_t hostMallocHost(void **pointer, size_t size)
{
	return allocate(pointer, size, REGION_PINNED);
}

hostError_t hostFreeHost(void *pointer)
{
	return forget(pointer, REGION_PINNED);
}

hostError_t hostHostRegister(void *pointer, size_t size, unsigned flags)
{
	(void)flags;
	return pointer && size ? remember(pointer, size, REGION_REGISTERED) : hostErrorInvalidValue;
}

hostError_t hostHostUnregister(void *pointer)
{
	return forget(pointer, REGION_REGISTERED);
}

hostError_t hostHostGetDevicePointer(void **device, void *host, unsigned flags)
{
	enum region_kind kind = kind_at(host);

	if (!device || flags || (kind != REGION_PINNED && kind != REGION_REGISTERED))
		return hostErrorInvalidValue;
	*device = host;
	return hostSuccess;
}

hostError_t hostPointerGetAttributes(hostPointerAttributes *attributes, const void *pointer)
{
	if (!attributes || !pointer)
		return hostErrorInvalidValue;
	enum region_kind kind = kind_at(pointer);
	*attributes = (hostPointerAttributes){
		.type = kind == REGION_NONE   ? hostMemoryTypeUnregistered :
			kind == REGION_DEVICE ? hostMemoryTypeDevice :
						hostMemoryTypeHost,
		.devicePointer = kind == REGION_NONE ? NULL : (void *)pointer,
		.hostPointer = kind == REGION_DEVICE ? NULL : (void *)pointer,
	};
	return hostSuccess;
}

hostError_t hostMemGetInfo(size_t *available, size_t *total)
{
	if (!available || !total)
		return hostErrorInvalidValue;
	*available = (size_t)sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
	*total = (size_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
	return hostSuccess;
}

hostError_t hostMemcpy(void *to, const void *from, size_t size, int kind)
{
	if ((size && (!to || !from)) || kind < 0 || kind > hostMemcpyDefault)
		return hostErrorInvalidValue;
	if (size)
		memmove(to, from, size);
	return hostSuccess;
}

hostError_t hostMemset(void *to, int value, size_t size)
{
	if (size && !to)
		return hostErrorInvalidValue;
	if (size)
		memset(to, value, size);
	return hostSuccess;
}

/* A copy, or a fill when `from` is null. */
struct transfer {
	struct host_work work;
	void *to;
	const void *from;
	size_t size;
	int value;
};

static hostError_t run_transfer(struct host_work *work)
{
	struct transfer *transfer = (struct transfer *)work;

	if (transfer->from)
		return hostMemcpy(transfer->to, transfer->from, transfer->size, hostMemcpyDefault);
	return hostMemset(transfer->to, transfer->value, transfer->size);
}

static hostError_t queue_transfer(hostStream_t stream, struct transfer wanted)
{
	if (!stream || (wanted.size && !wanted.to))
		return hostErrorInvalidValue;
	struct transfer *transfer = malloc(sizeof(*transfer));
	if (!transfer)
		return hostErrorMemoryAllocation;
	*transfer = wanted;
	transfer->work.run = run_transfer;
	host_enqueue(stream, &transfer->work);
	return hostSuccess;
}

hostError_t hostMemcpyAsync(void *to, const void *from, size_t size, int kind, hostStream_t stream)
{
	if ((size && !from) || kind < 0 || kind > hostMemcpyDefault)
		return hostErrorInvalidValue;
	return queue_transfer(stream, (struct transfer){ .to = to, .from = from, .size = size });
}

hostError_t hostMemsetAsync(void *to, int value, size_t size, hostStream_t stream)
{
	return queue_transfer(stream, (struct transfer){ .to = to, .size = size, .value = value });
}
