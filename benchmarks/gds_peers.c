/* The peers of benchmarks/gds.py: the same reads with no Python between them. */
#include <pthread.h>
#include <stdint.h>
#include <unistd.h>

#define MAX_THREADS 256

typedef ssize_t library_read(void *file, void *base, size_t size, off_t offset, off_t skip);

struct share {
	pthread_t thread;
	library_read *read;
	void *file;
	char *base;
	off_t skip;
	size_t size, count, index, threads, buffers;
	int failed;
};

static void *read_share(void *argument)
{
	struct share *share = argument;
	size_t size = share->size;

	for (size_t n = share->index; n < share->count && !share->failed; n += share->threads) {
		off_t at = n * size;
		ssize_t moved = share->read ?
			share->read(share->file, share->base, size, at, share->skip + at) :
			pread((intptr_t)share->file, share->base + n % share->buffers * size, size, at);

		share->failed = moved != (ssize_t)size;
	}
	return NULL;
}

/*
 * Reads `count` pieces, and returns 0 if all came whole. With no `read` it uses pread: `file` is
 * then an fd, and `base` has room for `buffers` pieces: a multiple of `threads`.
 */
int read_pieces(library_read *read, void *file, char *base, off_t skip, size_t size, size_t count,
		size_t threads, size_t buffers)
{
	struct share shares[MAX_THREADS];
	size_t started = 0;
	int failed = 0;

	for (; started < threads && started < MAX_THREADS; started++) {
		shares[started] = (struct share){ 0, read, file, base, skip, size, count,
						  started, threads, buffers, 0 };
		if (pthread_create(&shares[started].thread, NULL, read_share, &shares[started]))
			break;
	}
	for (size_t i = 0; i < started; i++) {
		pthread_join(shares[i].thread, NULL);
		failed |= shares[i].failed;
	}
	return failed || started < threads;
}
