/* Exports a HOST call under a vendor's name. */
#include <stdlib.h>
#include <string.h>

#include "runtime.h"

static inline int translated(hostError_t error)
{
	switch (error) {
	case hostSuccess:
		return 0;
	case hostErrorInvalidValue:
		return NAME(ErrorInvalidValue);
	case hostErrorNotSupported:
		return NAME(ErrorNotSupported);
	case hostErrorNotReady:
		return NAME(ErrorNotReady);
	default:
		return 999;
	}
}

/* On x86-64 any list of integers and pointers can be passed on as eleven longs. */
#define ELEVEN long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k
#define FORWARD_AS(exported, call)                                                           \
	int exported(ELEVEN)                                                                 \
	{                                                                                    \
		void (*function)(void) = (void (*)(void))host##call;                         \
		return translated(((int (*)(ELEVEN))function)(a, b, c, d, e, f, g, h, i, j, k)); \
	}
#define FORWARD(call) FORWARD_AS(NAME(call), call)
