/* Runs sanitized.cu's `sum` on two streams at once: PROGRAM IMAGE WITH_BARRIER. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime.h"

int main(int count, char **words)
{
	assert(count == 3);
	unsigned total = 0, copy, *place = &total, with_barrier = atoi(words[2]);
	void *arguments[] = { &place, &with_barrier };
	hostModule_t module;
	hostFunction_t sum;
	hostStream_t streams[2];
	hostEvent_t event;

	assert(!hostModuleLoad(&module, words[1]) && !hostModuleGetFunction(&sum, module, "sum"));
	for (int index = 0; index < 2; index++) {
		assert(!hostStreamCreate(&streams[index]));
		assert(!hostModuleLaunchKernel(sum, 10, 1, 1, 16, 1, 1, 0, streams[index], arguments,
					       NULL));
	}
	assert(!hostEventCreate(&event) && !hostEventRecord(event, streams[0]));
	assert(!hostStreamWaitEvent(streams[1], event, 0) && !hostEventDestroy(event));
	assert(!hostMemcpyAsync(&copy, &total, sizeof(copy), hostMemcpyDefault, streams[1]));
	assert(!hostStreamDestroy(streams[0]) && !hostStreamDestroy(streams[1]));
	assert(!hostModuleUnload(module));
	printf("%u\n", copy);
	return 0;
}
