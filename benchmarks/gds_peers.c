/* The peer of benchmarks/gds.py: bare pread, with one buffer and one part of the file a thread. */
#include <pthread.h>
#include <stdint.h>
#include <time.h>
#include <unistd.h>

struct share {
	pthread_t thread;
	int fd;
	char *buffer;
	size_t size, first, count;
	double until;
	int64_t done;
};

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

static void *read_share(void *argument)
{
	struct share *share = argument;
	size_t size = share->size, done = 0;

	do {
		off_t at = (share->first + done++ % share->count) * size;

		if (pread(share->fd, share->buffer, size, at) != (ssize_t)size)
			return NULL;
	} while (now() < share->until);
	share->done = done;
	return NULL;
}

/* Reads among `count` pieces for that long. Returns how many it read, or 0 if any read failed. */
int64_t read_pieces(int fd, char *buffers, size_t size, size_t count, size_t threads, double seconds)
{
	struct share shares[threads];
	size_t started = 0, each = count / threads;
	double until = now() + seconds;
	int64_t done = 0;

	for (; started < threads; started++) {
		shares[started] = (struct share){ 0, fd, buffers + started * size, size,
						  started * each, each, until, 0 };
		if (pthread_create(&shares[started].thread, NULL, read_share, &shares[started]))
			break;
	}
	for (size_t i = started; i--;) {
		pthread_join(shares[i].thread, NULL);
		done += shares[i].done;
		started -= !shares[i].done;
	}
	return started == threads ? done : 0;
}
