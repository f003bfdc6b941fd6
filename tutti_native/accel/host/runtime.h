/*
 * The HOST profile: a GPU runtime on CPU threads, with the calls of a vendor's runtime.
 * A C program can link the .c files beside this header, for instance under ThreadSanitizer.
 */
#ifndef TUTTI_HOST_RUNTIME_H
#define TUTTI_HOST_RUNTIME_H

#include <stddef.h>

typedef enum {
	hostSuccess = 0,
	hostErrorInvalidValue = 1,
	hostErrorNotSupported = 2,
	hostErrorNotReady = 3,
	hostErrorMemoryAllocation = 4,
	hostErrorInvalidImage = 5,
	hostErrorTimeout = 6,
} hostError_t;

enum { hostMemcpyDefault = 4 };
enum { hostMemcpyHostToDevice = 1, hostMemcpyDeviceToHost, hostMemcpyDeviceToDevice };
enum { hostMemoryTypeUnregistered, hostMemoryTypeHost, hostMemoryTypeDevice };
enum { hostStreamNonBlocking = 1, hostEventDisableTiming = 2 };
enum { hostHostRegisterMapped = 2, hostHostRegisterIoMemory = 4 };
enum { hostDevAttrMaxThreadsPerBlock, hostDevAttrWarpSize, hostDevAttrMultiProcessorCount };

/* A launch runs this many blocks at once, each thread of each on a CPU thread. */
#define HOST_MULTIPROCESSORS 4
#define HOST_MAX_BLOCK 1024
/* No wait inside the runtime lasts longer. */
#define HOST_WAIT_SECONDS 240

typedef struct host_stream *hostStream_t;
typedef struct host_event *hostEvent_t;
typedef struct host_module *hostModule_t;
typedef struct host_function *hostFunction_t;

typedef struct {
	char name[256];
} hostDeviceProp;

typedef struct {
	int type, device;
	void *devicePointer, *hostPointer;
} hostPointerAttributes;

hostError_t hostGetDeviceCount(int *count);
hostError_t hostSetDevice(int device);
hostError_t hostGetDevice(int *device);
hostError_t hostDeviceSynchronize(void);
hostError_t hostGetDeviceProperties(hostDeviceProp *properties, int device);
hostError_t hostDeviceGetAttribute(int *value, int attribute, int device);
hostError_t hostDeviceGetPCIBusId(char *text, int length, int device);
hostError_t hostDeviceGetStreamPriorityRange(int *least, int *greatest);
const char *hostGetErrorString(hostError_t error);
const char *hostGetErrorName(hostError_t error);
hostError_t hostGetLastError(void);
hostError_t hostPeekAtLastError(void);

hostError_t hostMalloc(void **pointer, size_t size);
hostError_t hostFree(void *pointer);
hostError_t hostMallocHost(void **pointer, size_t size);
hostError_t hostFreeHost(void *pointer);
hostError_t hostHostRegister(void *pointer, size_t size, unsigned flags);
hostError_t hostHostUnregister(void *pointer);
hostError_t hostHostGetDevicePointer(void **device, void *host, unsigned flags);
hostError_t hostPointerGetAttributes(hostPointerAttributes *attributes, const void *pointer);
hostError_t hostMemGetInfo(size_t *available, size_t *total);
hostError_t hostMemcpy(void *to, const void *from, size_t size, int kind);
hostError_t hostMemcpyAsync(void *to, const void *from, size_t size, int kind, hostStream_t stream);
hostError_t hostMemset(void *to, int value, size_t size);
hostError_t hostMemsetAsync(void *to, int value, size_t size, hostStream_t stream);

/* There is no default stream. Every stream is non-blocking, and priorities change nothing. */
hostError_t hostStreamCreate(hostStream_t *stream);
hostError_t hostStreamCreateWithFlags(hostStream_t *stream, unsigned flags);
hostError_t hostStreamCreateWithPriority(hostStream_t *stream, unsigned flags, int priority);
hostError_t hostStreamSynchronize(hostStream_t stream);
hostError_t hostStreamQuery(hostStream_t stream);
hostError_t hostStreamDestroy(hostStream_t stream);
hostError_t hostStreamWaitEvent(hostStream_t stream, hostEvent_t event, unsigned flags);

hostError_t hostEventCreate(hostEvent_t *event);
hostError_t hostEventCreateWithFlags(hostEvent_t *event, unsigned flags);
hostError_t hostEventRecord(hostEvent_t event, hostStream_t stream);
hostError_t hostEventSynchronize(hostEvent_t event);
hostError_t hostEventQuery(hostEvent_t event);
hostError_t hostEventElapsedTime(float *ms, hostEvent_t start, hostEvent_t end);
hostError_t hostEventDestroy(hostEvent_t event);

/* A module is the shared object that tutti_native.accel.Compiler makes of a device source. */
hostError_t hostModuleLoad(hostModule_t *module, const char *path);
hostError_t hostModuleLoadData(hostModule_t *module, const void *image);
hostError_t hostModuleUnload(hostModule_t module);
hostError_t hostModuleGetFunction(hostFunction_t *function, hostModule_t module, const char *name);
hostError_t hostFuncGetParamInfo(hostFunction_t function, size_t index, size_t *offset,
				 size_t *size);
/* One dimension only, and no dynamic shared memory: the primitives can express neither. */
hostError_t hostModuleLaunchKernel(hostFunction_t function, unsigned grid_x, unsigned grid_y,
				   unsigned grid_z, unsigned block_x, unsigned block_y,
				   unsigned block_z, unsigned shared_bytes, hostStream_t stream,
				   void **arguments, void **extra);

#endif
