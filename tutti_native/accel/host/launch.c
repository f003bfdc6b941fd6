/* Running a grid. A crew of threads, one per thread of a block, runs block after block. */
#include "internal.h"

#include <dlfcn.h>

#define WARP TUTTI_HOST_WARP_WIDTH
#define THREAD_STACK_BYTES (256 << 10)

/* As on a GPU, a thread that has left the kernel no longer counts toward a barrier. */
struct barrier {
	pthread_mutex_t lock;
	pthread_cond_t opened;
	unsigned size, members, waiting, round;
	bool timed_out;
};

struct warp {
	struct barrier barrier;
	uint64_t offered[WARP];
};

struct launch {
	struct host_work work;
	hostFunction_t function;
	unsigned blocks, block_size, crew_count;
	pthread_mutex_t start; /* held until every thread exists, or one could not be made */
	bool abandoned;
	void *arguments[]; /* followed by the values they point to */
};

struct member {
	struct tutti_host_thread thread;
	struct crew *crew;
	pthread_t id;
};

struct crew {
	struct launch *launch;
	struct host_copy *copy;
	const struct tutti_host_kernel *kernel;
	unsigned started;
	pthread_barrier_t between_blocks;
	struct barrier block;
	struct warp warps[HOST_MAX_BLOCK / WARP];
	struct member members[HOST_MAX_BLOCK];
};

static void init_barrier(struct barrier *barrier, unsigned size)
{
	*barrier = (struct barrier){ PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
				     .size = size, .members = size };
}

static void open_if_full(struct barrier *barrier)
{
	if (barrier->waiting < barrier->members)
		return;
	barrier->waiting = 0;
	barrier->round++;
	pthread_cond_broadcast(&barrier->opened);
}

static void meet(struct barrier *barrier)
{
	struct timespec deadline = host_deadline();

	pthread_mutex_lock(&barrier->lock);
	unsigned round = barrier->round;
	barrier->waiting++;
	open_if_full(barrier);
	while (barrier->round == round && !barrier->timed_out)
		if (pthread_cond_timedwait(&barrier->opened, &barrier->lock, &deadline))
			barrier->timed_out = true;
	pthread_mutex_unlock(&barrier->lock);
}

/* The last thread to leave readies the barrier for the next block. */
static void leave(struct barrier *barrier)
{
	pthread_mutex_lock(&barrier->lock);
	if (--barrier->members)
		open_if_full(barrier);
	else
		barrier->members = barrier->size;
	pthread_mutex_unlock(&barrier->lock);
}

static struct warp *warp_of(struct tutti_host_thread *thread)
{
	return &((struct member *)thread)->crew->warps[thread->thread_index / WARP];
}

static void sync_block(struct tutti_host_thread *thread)
{
	meet(&((struct member *)thread)->crew->block);
}

static void exchange(struct tutti_host_thread *thread, uint64_t value, uint64_t *lanes)
{
	struct warp *warp = warp_of(thread);

	warp->offered[thread->thread_index % WARP] = value;
	meet(&warp->barrier);
	memcpy(lanes, warp->offered, sizeof(warp->offered));
	meet(&warp->barrier);
	warp->offered[thread->thread_index % WARP] = 0;
}

static void *run_member(void *argument)
{
	struct member *member = argument;
	struct crew *crew = member->crew;
	struct launch *launch = crew->launch;
	unsigned *block = &member->thread.block_index;

	pthread_mutex_lock(&launch->start);
	pthread_mutex_unlock(&launch->start);
	while (!launch->abandoned) {
		crew->kernel->run(&member->thread, launch->arguments);
		leave(&warp_of(&member->thread)->barrier);
		leave(&crew->block);
		if (launch->blocks - *block <= launch->crew_count)
			break;
		*block += launch->crew_count;
		pthread_barrier_wait(&crew->between_blocks);
	}
	return NULL;
}

static bool start_crew(struct crew *crew, struct launch *launch, unsigned first_block)
{
	unsigned size = launch->block_size;
	pthread_attr_t attributes;

	crew->launch = launch;
	crew->copy = host_borrow_copy(launch->function->module);
	if (!crew->copy)
		return false;
	crew->kernel = dlsym(crew->copy->library, launch->function->symbol);
	pthread_barrier_init(&crew->between_blocks, NULL, size);
	init_barrier(&crew->block, size);
	for (unsigned lane = 0; lane < size; lane += WARP)
		init_barrier(&crew->warps[lane / WARP].barrier,
			     size - lane < WARP ? size - lane : WARP);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
	for (; crew->started < size; crew->started++) {
		struct member *member = &crew->members[crew->started];

		member->thread = (struct tutti_host_thread){ crew->started, first_block, size,
							     sync_block, exchange };
		member->crew = crew;
		if (pthread_create(&member->id, &attributes, run_member, member))
			break;
	}
	pthread_attr_destroy(&attributes);
	return crew->started == size;
}

/* Returns whether any of the crew's barriers timed out. */
static bool finish_crew(struct crew *crew)
{
	if (!crew->copy)
		return false;
	for (unsigned index = 0; index < crew->started; index++)
		pthread_join(crew->members[index].id, NULL);
	pthread_barrier_destroy(&crew->between_blocks);
	host_return_copy(crew->launch->function->module, crew->copy);
	bool timed_out = crew->block.timed_out;
	for (unsigned lane = 0; lane < crew->started; lane += WARP)
		timed_out |= crew->warps[lane / WARP].barrier.timed_out;
	return timed_out;
}

static hostError_t run_launch(struct host_work *work)
{
	struct launch *launch = (struct launch *)work;
	struct crew *crews = calloc(launch->crew_count, sizeof(*crews));
	bool timed_out = false;

	if (!crews)
		return hostErrorMemoryAllocation;
	pthread_mutex_lock(&launch->start);
	for (unsigned index = 0; index < launch->crew_count && !launch->abandoned; index++)
		launch->abandoned = !start_crew(&crews[index], launch, index);
	pthread_mutex_unlock(&launch->start);
	for (unsigned index = 0; index < launch->crew_count; index++)
		timed_out |= finish_crew(&crews[index]);
	free(crews);
	return launch->abandoned ? hostErrorMemoryAllocation :
	       timed_out	 ? hostErrorTimeout :
				   hostSuccess;
}

/* The caller's arguments may be gone before the stream reaches the launch. */
static struct launch *copy_arguments(const struct tutti_host_kernel *kernel, void **arguments)
{
	size_t size = sizeof(struct launch);

	for (unsigned index = 0; index < kernel->parameter_count; index++)
		size += sizeof(void *) + kernel->parameter_sizes[index];
	struct launch *launch = calloc(1, size);
	if (!launch)
		return NULL;
	char *value = (char *)&launch->arguments[kernel->parameter_count];
	for (unsigned index = 0; index < kernel->parameter_count; index++) {
		launch->arguments[index] =
			memcpy(value, arguments[index], kernel->parameter_sizes[index]);
		value += kernel->parameter_sizes[index];
	}
	return launch;
}

hostError_t hostModuleLaunchKernel(hostFunction_t function, unsigned grid_x, unsigned grid_y,
				   unsigned grid_z, unsigned block_x, unsigned block_y,
				   unsigned block_z, unsigned shared_bytes, hostStream_t stream,
				   void **arguments, void **extra)
{
	if (!function || !stream || !grid_x || !block_x || block_x > HOST_MAX_BLOCK ||
	    (function->kernel->parameter_count && !arguments))
		return hostErrorInvalidValue;
	if (grid_y != 1 || grid_z != 1 || block_y != 1 || block_z != 1 || shared_bytes || extra)
		return hostErrorNotSupported;
	struct launch *launch = copy_arguments(function->kernel, arguments);
	if (!launch)
		return hostErrorMemoryAllocation;
	launch->work.run = run_launch;
	launch->function = function;
	launch->blocks = grid_x;
	launch->block_size = block_x;
	launch->crew_count = grid_x < HOST_MULTIPROCESSORS ? grid_x : HOST_MULTIPROCESSORS;
	pthread_mutex_init(&launch->start, NULL);
	host_enqueue(stream, &launch->work);
	return hostSuccess;
}
