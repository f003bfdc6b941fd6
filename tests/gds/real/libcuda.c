/*
 * As much of NVIDIA's driver library as cuFile uses, over the stand-in runtime and HOST. With it
 * the real cuFile runs on a machine with no GPU.
 */
#include "internal.h"

#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

#define INVALID 1
#define UNSUPPORTED 801
#define MAX_BLOCKS 4096

int cudaSetDevice(int), cudaGetDevice(int *), cudaGetDeviceCount(int *);

/* Device memory, by owner. HOST knows only what kind an address is. */
static struct block {
	char *start;
	size_t size;
	int device;
} blocks[MAX_BLOCKS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread int pushed[16], depth;

static struct block block_at(const char *address)
{
	struct block found = { 0 };

	pthread_mutex_lock(&lock);
	for (struct block *each = blocks; each < blocks + MAX_BLOCKS && !found.size; each++)
		if (address >= each->start && address < each->start + each->size)
			found = *each;
	pthread_mutex_unlock(&lock);
	return found;
}

static void replace_block(const char *start, struct block new)
{
	struct block *each = blocks;

	pthread_mutex_lock(&lock);
	while (each < blocks + MAX_BLOCKS - 1 && each->start != start)
		each++;
	*each = new;
	pthread_mutex_unlock(&lock);
}

int cuMemAlloc_v2(void **pointer, size_t size)
{
	int device, error = hostMalloc(pointer, size);

	cudaGetDevice(&device);
	if (!error)
		replace_block(NULL, (struct block){ *pointer, size, device });
	return error;
}

int cuMemFree_v2(void *pointer)
{
	replace_block(pointer, (struct block){ 0 });
	return hostFree(pointer);
}

int cuMemGetAddressRange_v2(char **base, size_t *size, char *address)
{
	struct block block = block_at(address);

	if (base)
		*base = block.start;
	if (size)
		*size = block.size;
	return block.size ? 0 : 500;
}

/* A context is its device's number plus one. */
#define CONTEXT(device) ((void *)(intptr_t)((device) + 1))

int cuPointerGetAttribute(void *value, int attribute, char *address)
{
	struct block block = block_at(address);
	hostPointerAttributes kind;

	if (hostPointerGetAttributes(&kind, address) || !kind.type)
		return INVALID;
	switch (attribute) {
	case 1: *(void **)value = CONTEXT(block.device); return 0;
	case 2: *(int *)value = kind.type; return 0;
	case 3: case 4: *(void **)value = address; return 0;
	case 6: case 8: *(int *)value = 0; return 0;
	case 7: *(uint64_t *)value = (uint32_t)((uintptr_t)block.start >> 8); return 0;
	case 11: *(void **)value = block.start; return 0;
	case 9: *(int *)value = block.device; return 0;
	case 12: *(size_t *)value = block.size; return 0;
	case 10: case 13: case 15: *(int *)value = 1; return 0;
	}
	return INVALID;
}

int cuPointerGetAttributes(unsigned count, int *attributes, void **values, char *address)
{
	for (unsigned i = 0; i < count; i++)
		if (cuPointerGetAttribute(values[i], attributes[i], address))
			*(int *)values[i] = 0;
	return 0;
}

int cuCtxGetCurrent(void **context)
{
	int device;

	cudaGetDevice(&device);
	*context = CONTEXT(device);
	return 0;
}

int cuCtxSetCurrent(void *context)
{
	return context ? cudaSetDevice((intptr_t)context - 1) : 0;
}

int cuCtxPushCurrent_v2(void *context)
{
	cudaGetDevice(&pushed[depth++ % 16]);
	return cuCtxSetCurrent(context);
}

int cuCtxPopCurrent_v2(void **context)
{
	if (context)
		cuCtxGetCurrent(context);
	return cudaSetDevice(pushed[--depth % 16]);
}

/* Work for a stream: call a function, store a word, or wait for one. */
struct step {
	struct host_work work;
	void (*function)(void *);
	void *argument;
	uint32_t value;
	int waits;
};

static hostError_t run_step(struct host_work *work)
{
	struct step *step = (struct step *)work;
	uint32_t *word = step->argument;

	if (step->function)
		step->function(step->argument);
	else if (!step->waits)
		__atomic_store_n(word, step->value, __ATOMIC_RELEASE);
	for (long left = HOST_WAIT_SECONDS * 10000L; step->waits; usleep(100)) {
		int32_t ahead = __atomic_load_n(word, __ATOMIC_ACQUIRE) - step->value;

		if (step->waits == 1 ? ahead >= 0 : !ahead)
			break;
		if (!left--)
			return hostErrorTimeout;
	}
	return hostSuccess;
}

/* The default streams, 0 to 2, run their work at once. */
#define IS_DEFAULT(stream) ((uintptr_t)(stream) < 3)

static int queue_step(hostStream_t stream, struct step wanted)
{
	struct step *step;

	if (IS_DEFAULT(stream))
		return run_step(&wanted.work);
	step = malloc(sizeof(*step));
	*step = wanted;
	step->work.run = run_step;
	host_enqueue(stream, &step->work);
	return 0;
}

#define CALL(name, parameters, ...) int name parameters { return __VA_ARGS__; }
#define STEP(...) queue_step(stream, (struct step){ __VA_ARGS__ })
#define COPY(name) \
	CALL(name, (void *to, void *from, size_t size), hostMemcpy(to, from, size, 4))
#define COPY_ON_STREAM(name) \
	CALL(name, (void *to, void *from, size_t size, hostStream_t stream), \
	     IS_DEFAULT(stream) ? cuMemcpy(to, from, size) : \
				  (int)hostMemcpyAsync(to, from, size, 4, stream))
#define ALWAYS(name, result) CALL(name, (void), result)

COPY(cuMemcpy) COPY(cuMemcpyHtoD_v2) COPY(cuMemcpyDtoH_v2)
COPY_ON_STREAM(cuMemcpyAsync) COPY_ON_STREAM(cuMemcpyHtoDAsync_v2)
COPY_ON_STREAM(cuMemcpyDtoHAsync_v2)
CALL(cuMemcpyPeer, (void *to, void *its, void *from, void *own, size_t size),
     its && own ? cuMemcpy(to, from, size) : INVALID)
CALL(cuMemcpyPeerAsync, (void *to, void *its, void *from, void *own, size_t size, void *stream),
     its && own ? cuMemcpyAsync(to, from, size, stream) : INVALID)
CALL(cuMemsetD8_v2, (void *to, int byte, size_t size), hostMemset(to, byte, size))
CALL(cuMemsetD8Async, (void *to, int byte, size_t size, hostStream_t stream),
     IS_DEFAULT(stream) ? hostMemset(to, byte, size) : hostMemsetAsync(to, byte, size, stream))
CALL(cuMemHostAlloc, (void **pointer, size_t size), hostMallocHost(pointer, size))
CALL(cuMemAllocHost_v2, (void **pointer, size_t size), hostMallocHost(pointer, size))
CALL(cuMemFreeHost, (void *pointer), hostFreeHost(pointer))
CALL(cuMemHostRegister_v2, (void *pointer, size_t size), hostHostRegister(pointer, size, 0))
CALL(cuMemHostUnregister, (void *pointer), hostHostUnregister(pointer))
CALL(cuMemHostGetDevicePointer_v2, (void **device, void *host), *device = host, 0)

CALL(cuStreamCreate, (hostStream_t *stream), hostStreamCreate(stream))
CALL(cuStreamCreateWithPriority, (hostStream_t *stream), hostStreamCreate(stream))
CALL(cuStreamDestroy_v2, (hostStream_t stream), hostStreamDestroy(stream))
CALL(cuStreamSynchronize, (hostStream_t stream),
     IS_DEFAULT(stream) ? 0 : hostStreamSynchronize(stream))
CALL(cuStreamWaitEvent, (hostStream_t stream, hostEvent_t event),
     hostStreamWaitEvent(stream, event, 0))
CALL(cuLaunchHostFunc, (hostStream_t stream, void (*function)(void *), void *argument),
     STEP(.function = function, .argument = argument))
CALL(cuStreamWriteValue32_v2, (hostStream_t stream, void *word, uint32_t value),
     STEP(.argument = word, .value = value))
CALL(cuStreamWaitValue32_v2, (hostStream_t stream, void *word, uint32_t value, unsigned equal),
     STEP(.argument = word, .value = value, .waits = 1 + (equal & 1)))
CALL(cuEventCreate, (hostEvent_t *event), hostEventCreate(event))
CALL(cuEventRecord, (hostEvent_t event, hostStream_t stream), hostEventRecord(event, stream))
CALL(cuEventQuery, (hostEvent_t event), hostEventQuery(event) ? 600 : 0)
CALL(cuEventSynchronize, (hostEvent_t event), hostEventSynchronize(event))
CALL(cuEventDestroy_v2, (hostEvent_t event), hostEventDestroy(event))

CALL(cuDriverGetVersion, (int *version), *version = 13000, 0)
CALL(cuDeviceGetCount, (int *count), cudaGetDeviceCount(count))
CALL(cuDeviceGet, (int *device, int ordinal), *device = ordinal, 0)
CALL(cuCtxGetDevice, (int *device), cudaGetDevice(device))
CALL(cuDevicePrimaryCtxRetain, (void **context, int device), *context = CONTEXT(device), 0)
CALL(cuCtxGetStreamPriorityRange, (int *least, int *most), *least = 0, *most = -1, 0)
CALL(cuDeviceGetName, (char *name, int room), snprintf(name, room, "Tesla stand-in"), 0)
CALL(cuDeviceGetUuid_v2, (char *uuid, int device), memset(uuid, 'a' + device, 16), 0)
CALL(cuDeviceGetPCIBusId, (char *text, int room, int device),
     snprintf(text, room, "FFFE:%02X:00.0", device), 0)
CALL(cuGetErrorName, (int error, const char **name), *name = error ? "error" : "success", 0)
/* 33, 34 and 50 are the PCI bus, device and domain. 116 is RDMA. To all else, say 9. */
CALL(cuDeviceGetAttribute, (int *value, int which, int device),
     *value = which == 33 ? device : which == 34 ? 0 : which == 50 ? 0xfffe :
	      which == 116 ? 1 : 9, 0)
CALL(cuDeviceCanAccessPeer, (int *can), *can = 0)

ALWAYS(cuInit, 0) ALWAYS(cuPointerSetAttribute, 0) ALWAYS(cuDevicePrimaryCtxRelease_v2, 0)
ALWAYS(cuCtxCreate_v2, UNSUPPORTED) ALWAYS(cuCtxDestroy_v2, UNSUPPORTED)
ALWAYS(cuCtxEnablePeerAccess, UNSUPPORTED) ALWAYS(cuEventElapsedTime, UNSUPPORTED)
ALWAYS(cuIpcGetEventHandle, UNSUPPORTED) ALWAYS(cuIpcOpenEventHandle, UNSUPPORTED)
ALWAYS(cuIpcOpenMemHandle_v2, UNSUPPORTED) ALWAYS(cuIpcCloseMemHandle, UNSUPPORTED)
ALWAYS(cuIpcGetMemHandle, UNSUPPORTED) ALWAYS(cuMemGetHandleForAddressRange, UNSUPPORTED)
ALWAYS(cuMemAllocManaged, UNSUPPORTED) ALWAYS(cuGetExportTable, UNSUPPORTED)
ALWAYS(cuStreamWaitValue32, UNSUPPORTED) ALWAYS(cuStreamWriteValue32, UNSUPPORTED)
