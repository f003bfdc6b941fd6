/*
 * The header of a stand-in SDK. The SDK's own header defines the spellings, then includes this.
 * Unless REAL_NUMBERS is set, no number is CUDA's, so that a guess cannot work.
 */
#include <stddef.h>

#ifdef REAL_NUMBERS
#define NUMBER(real, odd) real
#else
#define NUMBER(real, odd) odd
#endif

/* Where HIP's real numbers are not CUDA's. */
#ifdef CUDA_NUMBERS
#define EITHER(cuda, other) cuda
#else
#define EITHER(cuda, other) other
#endif

enum {
	NAME(ErrorInvalidValue) = NUMBER(1, 11),
	NAME(ErrorNotSupported) = NUMBER(801, 71),
	NAME(ErrorNotReady) = NUMBER(600, 34),
	NAME(MemcpyHostToDevice) = NUMBER(1, 21),
	NAME(MemcpyDeviceToHost),
	NAME(MemcpyDeviceToDevice),
	NAME(MemcpyDefault),
	NAME(MemoryTypeHost) = NUMBER(1, 41),
	NAME(MemoryTypeDevice),
	NAME(StreamNonBlocking) = NUMBER(1, 16),
	NAME(EventDisableTiming) = NUMBER(2, 32),
	NAME(HostRegisterMapped) = NUMBER(2, 64),
	NAME(HostRegisterIoMemory) = NUMBER(4, 128),
	ATTRIBUTE(MaxThreadsPerBlock) = EITHER(1, NUMBER(56, 201)),
	ATTRIBUTE(WarpSize) = EITHER(10, NUMBER(87, 202)),
	MULTIPROCESSORS = EITHER(16, NUMBER(63, 203)),
	ATTRIBUTE(ComputeCapabilityMajor) = EITHER(75, NUMBER(23, 204)),
	ATTRIBUTE(ComputeCapabilityMinor) = EITHER(76, NUMBER(61, 205)),
};

typedef struct {
#ifndef REAL_NUMBERS
	char first[24];
#endif
	char name[NUMBER(1160, 256)];
	char gcnArchName[256];
} PROPERTIES;

typedef struct {
#ifndef REAL_NUMBERS
	void *first;
#endif
	int type, device;
} POINTER_ATTRIBUTES;
