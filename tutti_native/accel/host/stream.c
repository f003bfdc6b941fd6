/* Streams, each a thread working through a queue, and the events that order and time them. */
#include "internal.h"

struct host_stream {
	pthread_t thread;
	pthread_cond_t wanted;		/* its own, so that idle streams sleep on */
	struct host_work *first, *last; /* `first` stays queued while it runs */
	hostError_t error;		/* the first failure, reported from then on */
	bool closing;
};

/* One recording of an event. Waiters keep the one they saw, whatever is recorded later. */
struct moment {
	unsigned users;
	bool reached;
	struct timespec time;
};

struct host_event {
	struct moment *moment;
	bool timed;
};

struct moment_work {
	struct host_work work;
	struct moment *moment;
};

static pthread_mutex_t streams_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t streams_changed = PTHREAD_COND_INITIALIZER;
static size_t unfinished;

/* With the lock held. Evaluates to hostSuccess once the condition holds. */
#define AWAIT(condition)                                                                       \
	({                                                                                     \
		struct timespec deadline = host_deadline();                                    \
		while (!(condition) &&                                                         \
		       !pthread_cond_timedwait(&streams_changed, &streams_lock, &deadline))    \
			;                                                                      \
		(condition) ? hostSuccess : hostErrorTimeout;                                  \
	})

static hostError_t unlock_with(hostError_t result)
{
	pthread_mutex_unlock(&streams_lock);
	return result;
}

static void *serve_stream(void *argument)
{
	hostStream_t stream = argument;

	pthread_mutex_lock(&streams_lock);
	while (stream->first || !stream->closing) {
		struct host_work *work = stream->first;

		if (!work) {
			pthread_cond_wait(&stream->wanted, &streams_lock);
			continue;
		}
		pthread_mutex_unlock(&streams_lock);
		hostError_t error = work->run(work);
		pthread_mutex_lock(&streams_lock);
		if (!stream->error)
			stream->error = error;
		stream->first = work->next;
		free(work);
		unfinished--;
		pthread_cond_broadcast(&streams_changed);
	}
	pthread_mutex_unlock(&streams_lock);
	return NULL;
}

void host_enqueue(hostStream_t stream, struct host_work *work)
{
	work->next = NULL;
	pthread_mutex_lock(&streams_lock);
	*(stream->first ? &stream->last->next : &stream->first) = work;
	stream->last = work;
	unfinished++;
	pthread_cond_signal(&stream->wanted);
	pthread_mutex_unlock(&streams_lock);
}

hostError_t hostDeviceSynchronize(void)
{
	pthread_mutex_lock(&streams_lock);
	return unlock_with(AWAIT(!unfinished));
}

hostError_t hostStreamCreateWithPriority(hostStream_t *stream, unsigned flags, int priority)
{
	(void)priority;
	if (!stream || flags & ~hostStreamNonBlocking)
		return hostErrorInvalidValue;
	*stream = calloc(1, sizeof(**stream));
	if (*stream && !pthread_cond_init(&(*stream)->wanted, NULL) &&
	    !pthread_create(&(*stream)->thread, NULL, serve_stream, *stream))
		return hostSuccess;
	free(*stream);
	return hostErrorMemoryAllocation;
}

hostError_t hostStreamCreateWithFlags(hostStream_t *stream, unsigned flags)
{
	return hostStreamCreateWithPriority(stream, flags, 0);
}

hostError_t hostStreamCreate(hostStream_t *stream)
{
	return hostStreamCreateWithFlags(stream, 0);
}

hostError_t hostStreamQuery(hostStream_t stream)
{
	if (!stream)
		return hostErrorInvalidValue;
	pthread_mutex_lock(&streams_lock);
	return unlock_with(stream->first ? hostErrorNotReady : stream->error);
}

hostError_t hostStreamSynchronize(hostStream_t stream)
{
	if (!stream)
		return hostErrorInvalidValue;
	pthread_mutex_lock(&streams_lock);
	hostError_t error = AWAIT(!stream->first);
	return unlock_with(error ? error : stream->error);
}

hostError_t hostStreamDestroy(hostStream_t stream)
{
	if (!stream)
		return hostErrorInvalidValue;
	pthread_mutex_lock(&streams_lock);
	if (AWAIT(!stream->first))
		return unlock_with(hostErrorTimeout);
	stream->closing = true;
	pthread_cond_signal(&stream->wanted);
	pthread_mutex_unlock(&streams_lock);
	pthread_join(stream->thread, NULL);
	pthread_cond_destroy(&stream->wanted);
	free(stream);
	return hostSuccess;
}

static void drop_moment(struct moment *moment)
{
	if (moment && !--moment->users)
		free(moment);
}

static hostError_t reach_moment(struct host_work *work)
{
	struct moment *moment = ((struct moment_work *)work)->moment;

	pthread_mutex_lock(&streams_lock);
	clock_gettime(CLOCK_MONOTONIC, &moment->time);
	moment->reached = true;
	drop_moment(moment);
	return unlock_with(hostSuccess);
}

static hostError_t await_moment(struct host_work *work)
{
	struct moment *moment = ((struct moment_work *)work)->moment;

	pthread_mutex_lock(&streams_lock);
	hostError_t error = AWAIT(!moment || moment->reached);
	drop_moment(moment);
	return unlock_with(error);
}

static struct moment *hold_moment(hostEvent_t event)
{
	pthread_mutex_lock(&streams_lock);
	struct moment *moment = event->moment;
	if (moment)
		moment->users++;
	pthread_mutex_unlock(&streams_lock);
	return moment;
}

hostError_t hostEventCreateWithFlags(hostEvent_t *event, unsigned flags)
{
	if (!event || flags & ~hostEventDisableTiming)
		return hostErrorInvalidValue;
	*event = calloc(1, sizeof(**event));
	if (!*event)
		return hostErrorMemoryAllocation;
	(*event)->timed = !flags;
	return hostSuccess;
}

hostError_t hostEventCreate(hostEvent_t *event)
{
	return hostEventCreateWithFlags(event, 0);
}

hostError_t hostEventRecord(hostEvent_t event, hostStream_t stream)
{
	if (!event || !stream)
		return hostErrorInvalidValue;
	struct moment *moment = malloc(sizeof(*moment));
	struct moment_work *record = malloc(sizeof(*record));
	if (!moment || !record) {
		free(moment);
		free(record);
		return hostErrorMemoryAllocation;
	}
	*moment = (struct moment){ .users = 2 };
	*record = (struct moment_work){ { .run = reach_moment }, moment };
	pthread_mutex_lock(&streams_lock);
	drop_moment(event->moment);
	event->moment = moment;
	pthread_mutex_unlock(&streams_lock);
	host_enqueue(stream, &record->work);
	return hostSuccess;
}

hostError_t hostStreamWaitEvent(hostStream_t stream, hostEvent_t event, unsigned flags)
{
	if (!stream || !event || flags)
		return hostErrorInvalidValue;
	struct moment_work *wait = malloc(sizeof(*wait));
	if (!wait)
		return hostErrorMemoryAllocation;
	*wait = (struct moment_work){ { .run = await_moment }, hold_moment(event) };
	host_enqueue(stream, &wait->work);
	return hostSuccess;
}

hostError_t hostEventSynchronize(hostEvent_t event)
{
	if (!event)
		return hostErrorInvalidValue;
	struct moment_work wait = { .moment = hold_moment(event) };
	return await_moment(&wait.work);
}

hostError_t hostEventQuery(hostEvent_t event)
{
	if (!event)
		return hostErrorInvalidValue;
	pthread_mutex_lock(&streams_lock);
	return unlock_with(!event->moment || event->moment->reached ? hostSuccess :
								      hostErrorNotReady);
}

hostError_t hostEventElapsedTime(float *ms, hostEvent_t start, hostEvent_t end)
{
	if (!ms || !start || !end || !start->timed || !end->timed)
		return hostErrorInvalidValue;
	pthread_mutex_lock(&streams_lock);
	const struct moment *from = start->moment, *to = end->moment;
	if (!from || !to)
		return unlock_with(hostErrorInvalidValue);
	if (!from->reached || !to->reached)
		return unlock_with(hostErrorNotReady);
	*ms = (to->time.tv_sec - from->time.tv_sec) * 1e3 +
	      (to->time.tv_nsec - from->time.tv_nsec) / 1e6;
	return unlock_with(hostSuccess);
}

hostError_t hostEventDestroy(hostEvent_t event)
{
	if (!event)
		return hostErrorInvalidValue;
	pthread_mutex_lock(&streams_lock);
	drop_moment(event->moment);
	free(event);
	return unlock_with(hostSuccess);
}
