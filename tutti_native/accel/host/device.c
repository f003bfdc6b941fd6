/* The one device, and error texts. */
#include "internal.h"

hostError_t hostGetDeviceCount(int *count)
{
	if (!count)
		return hostErrorInvalidValue;
	*count = 1;
	return hostSuccess;
}

hostError_t hostSetDevice(int device)
{
	return device ? hostErrorInvalidValue : hostSuccess;
}

hostError_t hostGetDevice(int *device)
{
	if (!device)
		return hostErrorInvalidValue;
	*device = 0;
	return hostSuccess;
}

hostError_t hostGetDeviceProperties(hostDeviceProp *properties, int device)
{
	if (!properties || device)
		return hostErrorInvalidValue;
	*properties = (hostDeviceProp){ .name = "CPU threads" };
	return hostSuccess;
}

hostError_t hostDeviceGetAttribute(int *value, int attribute, int device)
{
	static const int values[] = {
		[hostDevAttrMaxThreadsPerBlock] = HOST_MAX_BLOCK,
		[hostDevAttrWarpSize] = TUTTI_HOST_WARP_WIDTH,
		[hostDevAttrMultiProcessorCount] = HOST_MULTIPROCESSORS,
	};

	if (!value || device || (unsigned)attribute >= sizeof(values) / sizeof(*values))
		return hostErrorInvalidValue;
	*value = values[attribute];
	return hostSuccess;
}

hostError_t hostDeviceGetPCIBusId(char *text, int length, int device)
{
	return !text || length < 1 || device ? hostErrorInvalidValue : hostErrorNotSupported;
}

hostError_t hostDeviceGetStreamPriorityRange(int *least, int *greatest)
{
	if (least)
		*least = 0;
	if (greatest)
		*greatest = -1;
	return hostSuccess;
}

static const char *const *error_words(hostError_t error)
{
	static const char *const unknown[] = { "hostErrorUnknown", "unknown error" };
	static const char *const words[][2] = {
		{ "hostSuccess", "no error" },
		{ "hostErrorInvalidValue", "invalid argument" },
		{ "hostErrorNotSupported", "not supported on CPU threads" },
		{ "hostErrorNotReady", "still running" },
		{ "hostErrorMemoryAllocation", "out of memory or threads" },
		{ "hostErrorInvalidImage", "the module cannot be loaded" },
		{ "hostErrorTimeout", "a barrier, stream or event was awaited for too long" },
	};

	return (unsigned)error < sizeof(words) / sizeof(*words) ? words[error] : unknown;
}

const char *hostGetErrorName(hostError_t error)
{
	return error_words(error)[0];
}

const char *hostGetErrorString(hostError_t error)
{
	return error_words(error)[1];
}

/* Remembering an error is optional: each call returns its own. */
hostError_t hostGetLastError(void)
{
	return hostSuccess;
}

hostError_t hostPeekAtLastError(void)
{
	return hostSuccess;
}
