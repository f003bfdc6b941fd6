/* The calls in which the VM's stand-in runtime differs from HOST: its memory is a PCI BAR's. */
#include "host/internal.h"

#include <fcntl.h>
#include <glob.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "standin_uapi.h"

#define NODE "/dev/tutti_standin_gpu"
#define MOST_GPUS 2

const int tutti_standin = 1;

struct allocation {
	struct allocation *next;
	void *start;
	size_t size;
};

static struct allocation *allocations;
static pthread_mutex_t allocations_lock = PTHREAD_MUTEX_INITIALIZER;

static char addresses[MOST_GPUS][16];
static int gpu_count;
static __thread int current_gpu;

/* In address order. */
static void find_gpus(void)
{
	glob_t found;

	if (glob("/sys/bus/pci/drivers/tutti_standin_gpu/*:*", 0, NULL, &found))
		return;
	for (; gpu_count < MOST_GPUS && found.gl_pathv[gpu_count]; gpu_count++)
		snprintf(addresses[gpu_count], sizeof(*addresses), "%s",
			 strrchr(found.gl_pathv[gpu_count], '/') + 1);
	globfree(&found);
}

static bool exists(int device)
{
	pthread_mutex_lock(&allocations_lock);
	if (!gpu_count)
		find_gpus();
	pthread_mutex_unlock(&allocations_lock);
	return device >= 0 && device < gpu_count;
}

static unsigned current_id(void)
{
	unsigned bus = 0, slot = 0, function = 0;

	sscanf(addresses[current_gpu], "%*x:%x:%x.%x", &bus, &slot, &function);
	return bus << 8 | slot << 3 | function;
}

/* Each has a file of its own, which only its mapping holds. So an idle runtime holds nothing. */
static void *map_block(size_t size)
{
	struct standin_alloc block = { .size = size, .offset = current_id() };
	void *start = MAP_FAILED;
	int node = open(NODE, O_RDWR | O_CLOEXEC);

	if (node < 0)
		return start;
	if (!ioctl(node, STANDIN_ALLOC, &block))
		start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, node, block.offset);
	close(node);
	return start;
}

hostError_t standinMalloc(void **pointer, size_t size)
{
	size += -size % STANDIN_PAGE_SIZE;
	if (!pointer || !size)
		return hostErrorInvalidValue;
	struct allocation *made = malloc(sizeof(*made));
	if (!made || (made->start = map_block(size)) == MAP_FAILED) {
		free(made);
		return hostErrorMemoryAllocation;
	}
	made->size = size;
	*pointer = memset(made->start, 0xa5, STANDIN_PAGE_SIZE); /* fresh memory is not zero */
	pthread_mutex_lock(&allocations_lock);
	made->next = allocations;
	allocations = made;
	pthread_mutex_unlock(&allocations_lock);
	return hostSuccess;
}

/* As on a GPU, it waits for running kernels, and takes the memory back from whoever pins it. */
hostError_t standinFree(void *pointer)
{
	struct allocation **link = &allocations, *found;

	if (hostDeviceSynchronize() == hostErrorTimeout)
		return hostErrorTimeout;
	pthread_mutex_lock(&allocations_lock);
	while (*link && (*link)->start != pointer)
		link = &(*link)->next;
	if ((found = *link))
		*link = found->next;
	pthread_mutex_unlock(&allocations_lock);
	if (!found)
		return hostErrorInvalidValue;
	munmap(found->start, found->size);
	free(found);
	return hostSuccess;
}

hostError_t standinExportDmaBuf(void *pointer, size_t size, int *fd, uint64_t *offset)
{
	struct standin_export request = { .address = (uintptr_t)pointer };
	int node = open(NODE, O_RDWR | O_CLOEXEC);

	*fd = size ? ioctl(node, STANDIN_EXPORT, &request) : -1;
	*offset = request.offset;
	close(node);
	return *fd < 0 ? hostErrorInvalidValue : hostSuccess;
}

hostError_t standinGetDeviceCount(int *count)
{
	*count = exists(0) ? gpu_count : 0;
	return hostSuccess;
}

hostError_t standinSetDevice(int device)
{
	if (!exists(device))
		return hostErrorInvalidValue;
	current_gpu = device;
	return hostSuccess;
}

hostError_t standinGetDevice(int *device)
{
	*device = current_gpu;
	return hostSuccess;
}

hostError_t standinDeviceGetAttribute(int *value, int attribute, int device)
{
	return hostDeviceGetAttribute(value, attribute, !exists(device));
}

hostError_t standinGetDeviceProperties(hostDeviceProp *properties, int device)
{
	hostError_t error = hostGetDeviceProperties(properties, !exists(device));

	if (!error)
		strcpy(properties->name, "Stand-in GPU");
	return error;
}

hostError_t standinDeviceGetPCIBusId(char *text, int length, int device)
{
	if (!exists(device))
		return hostErrorInvalidValue;
	snprintf(text, length, "%s", addresses[device]);
	return hostSuccess;
}
