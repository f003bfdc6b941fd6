/* A stand-in vendor runtime over HOST. $STANDIN_FAULT makes it misbehave. */
#include <stdio.h>
#include <unistd.h>

#include "forward.h"

#define BAD NAME(ErrorInvalidValue)

const int tutti_standin = 1;
static __thread int current;

static int fault(const char *name)
{
	return !strcmp(getenv("STANDIN_FAULT") ?: "", name);
}

static int devices(void)
{
	return atoi(getenv("STANDIN_DEVICES") ?: "1");
}

int NAME(GetDeviceCount)(int *count)
{
	if (fault("abort"))
		abort();
	if (fault("hang"))
		sleep(60);
	if (fault("driver-mismatch"))
		return 803;
	if (fault("old-driver"))
		return 35;
	if (fault("chatter"))
		puts("a banner on standard output");
	*count = devices();
	return 0;
}

int NAME(SetDevice)(int device)
{
	if (device < 0 || device >= devices())
		return BAD;
	current = device;
	return 0;
}

int NAME(GetDevice)(int *device)
{
	*device = current;
	return 0;
}

int GET_PROPERTIES(PROPERTIES *properties, int device)
{
	if (!properties || device < 0 || device >= devices())
		return BAD;
	*properties = (PROPERTIES){ .gcnArchName = "gfx90a:xnack-" };
	if (!fault("nameless"))
		sprintf(properties->name, "Stand-in %d", device);
	return 0;
}

int NAME(DeviceGetPCIBusId)(char *text, int length, int device)
{
	snprintf(text, length, "0000FFFE:%02X:00.0", device);
	return 0;
}

int NAME(DeviceGetAttribute)(int *value, int attribute, int device)
{
	(void)device;
	switch (attribute) {
	case ATTRIBUTE(MaxThreadsPerBlock):
		return translated(hostDeviceGetAttribute(value, hostDevAttrMaxThreadsPerBlock, 0));
	case ATTRIBUTE(WarpSize):
		return translated(hostDeviceGetAttribute(value, hostDevAttrWarpSize, 0));
	case MULTIPROCESSORS:
		return translated(hostDeviceGetAttribute(value, hostDevAttrMultiProcessorCount, 0));
	case ATTRIBUTE(ComputeCapabilityMajor):
	case ATTRIBUTE(ComputeCapabilityMinor):
		*value = attribute == ATTRIBUTE(ComputeCapabilityMajor) ? 3 : 1;
		return 0;
	}
	return BAD;
}

int NAME(PointerGetAttributes)(POINTER_ATTRIBUTES *attributes, const void *pointer)
{
	hostPointerAttributes found;

	if (!attributes || hostPointerGetAttributes(&found, pointer))
		return BAD;
	attributes->type =
		found.type == hostMemoryTypeDevice ? NAME(MemoryTypeDevice) : NAME(MemoryTypeHost);
	attributes->device = current;
	return 0;
}

#ifdef PINNED_TAKES_FLAGS
int MALLOC_HOST(void **pointer, size_t size, unsigned flags)
{
	return flags ? BAD : translated(hostMallocHost(pointer, size));
}
#else
FORWARD(MallocHost)
#endif

int NAME(HostRegister)(void *pointer, size_t size, unsigned flags)
{
	if (flags & ~(NAME(HostRegisterMapped) | NAME(HostRegisterIoMemory)))
		return BAD;
	if (flags & NAME(HostRegisterIoMemory) && fault("no-io-memory"))
		return NAME(ErrorNotSupported);
	return translated(hostHostRegister(pointer, size, 0));
}

static int known_kind(int kind)
{
	return kind >= NAME(MemcpyHostToDevice) && kind <= NAME(MemcpyDefault);
}

int NAME(Memcpy)(void *to, const void *from, size_t size, int kind)
{
	if (!to && fault("accepts-null"))
		return 0;
	size -= fault("short-copy") && kind == NAME(MemcpyDeviceToDevice);
	return known_kind(kind) ? translated(hostMemcpy(to, from, size, hostMemcpyDefault)) : BAD;
}

int NAME(MemcpyAsync)(void *to, const void *from, size_t size, int kind, hostStream_t stream)
{
	if (!known_kind(kind))
		return BAD;
	return translated(hostMemcpyAsync(to, from, size, hostMemcpyDefault, stream));
}

int NAME(StreamCreateWithPriority)(hostStream_t *stream, unsigned flags, int priority)
{
	(void)priority;
	return flags & ~NAME(StreamNonBlocking) ? BAD : translated(hostStreamCreate(stream));
}

int NAME(StreamCreateWithFlags)(hostStream_t *stream, unsigned flags)
{
	return NAME(StreamCreateWithPriority)(stream, flags, 0);
}

int NAME(StreamWaitEvent)(hostStream_t stream, hostEvent_t event, unsigned flags)
{
	return fault("never-waits") ? 0 : translated(hostStreamWaitEvent(stream, event, flags));
}

int NAME(EventCreateWithFlags)(hostEvent_t *event, unsigned flags)
{
	if (flags & ~NAME(EventDisableTiming))
		return BAD;
	return translated(hostEventCreateWithFlags(event, flags ? hostEventDisableTiming : 0));
}

const char *NAME(GetErrorName)(int error)
{
	return error ? "standinError" : "standinSuccess";
}

const char *NAME(GetErrorString)(int error)
{
	return error == NAME(ErrorNotSupported) ? "not supported" : NAME(GetErrorName)(error);
}

FORWARD_AS(FREE_HOST, FreeHost)
FORWARD(DeviceGetStreamPriorityRange)
FORWARD(DeviceSynchronize)
FORWARD(EventCreate)
FORWARD(EventDestroy)
FORWARD(EventElapsedTime)
FORWARD(EventQuery)
FORWARD(EventRecord)
FORWARD(EventSynchronize)
FORWARD(Free)
FORWARD(GetLastError)
FORWARD(HostGetDevicePointer)
FORWARD(HostUnregister)
FORWARD(Malloc)
FORWARD(MemGetInfo)
FORWARD(Memset)
FORWARD(MemsetAsync)
FORWARD(PeekAtLastError)
FORWARD(StreamCreate)
FORWARD(StreamDestroy)
FORWARD(StreamQuery)
FORWARD(StreamSynchronize)
