/*
 * A stand-in GDS library for the HOST runtime, whose device memory is the CPU's. NAME(x) gives
 * the vendor's prefix. It knows the structures by their offsets, not from our layouts.h.
 *
 * GDS_VERSION  "major.minor"
 * GDS_PATH     "direct"; otherwise transfers bounce
 * GDS_BOUNCE   what bounces all the same: writes, batches, streams, unregistered, gpu1,
 *              mount: writes under a folder named bouncing, or
 *              busy: the calls of any thread but the first
 * GDS_FAULT    see the uses of fault()
 * GDS_RESULT   what every transfer returns, with errno set
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define AT(type, base, offset) (*(type *)((char *)(base) + (offset)))
#define CODE(number) ((Error){ number, 0 })
#define MAX 1024
#ifdef MUFILE
#define FD(handle) files[*(handle)] /* its handle points into the caller's descriptor */
#else
#define FD(handle) (*(handle))
#endif

typedef struct {
	int code, driver_code;
} Error;

struct batch {
	unsigned count;
	struct {
		void *cookie;
		int status;
		ssize_t result;
	} events[MAX];
};

const int tutti_standin = 1;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int files[MAX]; /* by registered fd, a buffered one for the same file */
static struct {
	char *base;
	size_t size;
} buffers[MAX];
static struct {
	uint64_t direct, posix, unaligned;
} counts[2][2]; /* by GPU; reads, then writes */

/* The runtime's, where the library is linked with one. */
extern int hipStreamSynchronize(void *stream) __attribute__((weak));
extern int hipGetDevice(int *device) __attribute__((weak));

static int is(const char *variable, const char *value)
{
	return !strcasecmp(getenv(variable) ?: "", value);
}

static int fault(const char *name)
{
	return is("GDS_FAULT", name);
}

__attribute__((destructor)) static void at_exit(void)
{
	if (fault("crash-at-exit") && getenv("HIPFILE_STATS_LEVEL"))
		abort();
}

static unsigned version(void)
{
	unsigned major = 1, minor = 15;

#ifdef HIPFILE
	major = 0, minor = 7;
#endif
	sscanf(getenv("GDS_VERSION") ?: "", "%u.%u", &major, &minor);
	return 1000 * major + 10 * minor;
}

/* As cuFile, which from 1.17 heeds only its file. */
static int may_bounce(void)
{
	FILE *file = fopen(getenv(VARIABLES "_ENV_PATH_JSON") ?: "", "r");
	char text[4096] = "";

	if (file) {
		(void)!fread(text, 1, sizeof(text) - 1, file);
		fclose(file);
	}
	return fault("lax") || (!strstr(text, "\"allow_compat_mode\": false") &&
				(version() >= 1170 || !is(VARIABLES "_ALLOW_COMPAT_MODE", "false")));
}

Error NAME(DriverOpen)(void)
{
	return fault("gpu-driver") ? (Error){ 5011, 999 } : CODE(fault("no-driver") ? 5033 : 0);
}

Error NAME(DriverClose)(void)
{
	return CODE(0);
}

Error NAME(HandleRegister)(void **handle, void *descriptor)
{
	int fd = AT(int, descriptor, 8);
	char path[32];

	if (AT(int, descriptor, 0) != 1 || AT(void *, descriptor, 16) || fd < 0 || fd >= MAX)
		return CODE(5022);
	if (files[fd] || fault("no-udev"))
		return CODE(files[fd] ? 5028 : 5027);
	sprintf(path, "/proc/self/fd/%d", fd);
	files[fd] = open(path, fcntl(fd, F_GETFL) & O_ACCMODE);
	*handle = &files[fd];
#ifdef MUFILE
	*handle = &AT(int, descriptor, 8);
#endif
	return CODE(0);
}

void NAME(HandleDeregister)(int *handle)
{
	close(FD(handle));
	FD(handle) = 0;
}

static int find_buffer(const void *base)
{
	for (int i = 0; i < MAX; i++)
		if (buffers[i].base == base)
			return i;
	return -1;
}

Error NAME(BufRegister)(void *base, size_t size, int flags)
{
	int slot = find_buffer(NULL);

	if (flags || find_buffer(base) >= 0 || fault("no-pinning"))
		return CODE(flags ? 5022 : fault("no-pinning") ? 5036 : 5023);
	buffers[slot].base = base;
	buffers[slot].size = size;
	return CODE(0);
}

Error NAME(BufDeregister)(void *base)
{
	int slot = find_buffer(base);

	if (slot < 0)
		return CODE(5024);
	buffers[slot].base = NULL;
	return CODE(0);
}

static int is_on_bouncing_mount(int fd)
{
	char link[32], path[4096] = "";

	sprintf(link, "/proc/self/fd/%d", fd);
	return is("GDS_BOUNCE", "mount") && readlink(link, path, sizeof(path) - 1) > 0 &&
	       strstr(path, "/bouncing/");
}

/* Counts the path, and returns 0 if there is none. */
static int choose_path(const char *call, int fd, int writes, int is_registered, int is_aligned)
{
	int forced = is(VARIABLES "_FORCE_COMPAT_MODE", "true") && !fault("deaf");
	int is_direct = is("GDS_PATH", "direct") && is_aligned && !forced, gpu = 0;
	const char *log_path = getenv(VARIABLES "_LOGFILE_PATH") ?: "";
	FILE *log;

	if (hipGetDevice)
		hipGetDevice(&gpu);
	if (is("GDS_BOUNCE", call) || is("GDS_BOUNCE", writes ? "writes" : "reads") ||
	    (!is_registered && is("GDS_BOUNCE", "unregistered")) || (gpu && is("GDS_BOUNCE", "gpu1")))
		is_direct = 0;
	if (is("GDS_BOUNCE", "busy") && gettid() != getpid())
		is_direct = 0;
	is_direct &= !(writes && is_on_bouncing_mount(fd));
	if (!is_direct && !may_bounce())
		return 0;
	if (!is_direct && !fault("mute") && (log = fopen(log_path, "a"))) {
		fputs(strcmp(call, "batches") ? "posix path taken\n" : "usePosix: true\n", log);
		fclose(log);
	}
#ifdef CUFILE
	if (!strcmp(call, "batches")) /* which the real one does not count either */
		return 1;
#endif
	pthread_mutex_lock(&lock);
	++*(is_direct ? &counts[gpu][writes].direct : &counts[gpu][writes].posix);
	counts[gpu][writes].unaligned += !is_aligned;
	pthread_mutex_unlock(&lock);
	return 1;
}

static ssize_t transfer(const char *call, int writes, int *handle, char *base, size_t size,
			off_t at, off_t skip)
{
	int slot = find_buffer(base);
	ssize_t moved;

	if (getenv("GDS_RESULT")) {
		errno = fault("own-errno") ? 5022 : fault("no-errno") ? 0 : EIO;
		return atol(getenv("GDS_RESULT"));
	}
	if (slot >= 0 && skip + size > buffers[slot].size)
		return -5022;
	if (!choose_path(call, FD(handle), writes, slot >= 0,
			 !((size | at | (uintptr_t)(base + skip)) % 4096)))
		return -5030;
	base += skip;
	if (fault(writes ? "misplaced-write" : "misplaced-read"))
		at ^= size;
	if (writes && fault("corrupt-write"))
		base[size - 1] ^= 1;
	if (!writes && fault("lost-read"))
		return size;
	if (writes)
		return fault("lost-write") ? (ssize_t)size : pwrite(FD(handle), base, size, at);
	moved = pread(FD(handle), base, size - (fault("short") && size > 1), at);
	if (moved > 0 && fault("corrupt"))
		base[moved / 2] ^= 1;
	if (fault("overrun"))
		base[size] = 0;
	return moved > 0 && fault("padded-count") ? (ssize_t)size : moved;
}

ssize_t NAME(Read)(int *handle, char *base, size_t size, off_t at, off_t skip)
{
	return transfer("plain", 0, handle, base, size, at, skip);
}

ssize_t NAME(Write)(int *handle, char *base, size_t size, off_t at, off_t skip)
{
	return transfer("plain", 1, handle, base, size, at, skip);
}

#if defined(CUFILE) || defined(HIPFILE)
#ifdef CUFILE
Error cuFileGetVersion(int *packed)
{
	*packed = version();
	return CODE(0);
}
#else
Error hipFileGetVersion(unsigned *major, unsigned *minor, unsigned *patch)
{
	*major = version() / 1000;
	*minor = version() % 1000 / 10;
	*patch = 1;
	return CODE(0);
}
#endif

Error NAME(DriverGetProperties)(void *properties)
{
	if (version() < 50)
		return CODE(5030);
	memset(properties, 0xff, 200); /* as a later release might */
	AT(uint32_t, properties, 24) = is("GDS_PATH", "direct") << 4 | 1 << 2;
	AT(uint32_t, properties, 28) = may_bounce() << 1;
	AT(uint32_t, properties, VARIABLES[0] == 'C' ? 48 : 64) = 100;
	return CODE(0);
}

Error NAME(GetParameterPosixPoolSlabArray)(size_t kib[3], size_t counts[3], int length)
{
	if (length != 3 || !fault("small-pool"))
		return CODE(5022);
	memcpy(kib, (size_t[]){ 4, 8, 16 }, 3 * sizeof(*kib));
	memcpy(counts, (size_t[]){ 3, 2, 4 }, 3 * sizeof(*counts));
	return CODE(0);
}

Error NAME(GetStatsL3)(char *statistics)
{
	char *gpus = statistics + (version() >= 1190 ? 1144 : 1032);

	memset(statistics, 0, gpus + 16 * 248 - statistics);
	AT(uint32_t, gpus, -8) = 1;
	for (int i = 0; i < 4 && !fault("blind"); i++)
		memcpy(gpus + i / 2 * 248 + (i % 2 ? 168 : 64), &counts[i / 2][i % 2], 24);
	return CODE(0);
}

Error NAME(BatchIOSetUp)(struct batch **batch, unsigned capacity)
{
	if (capacity > 100)
		return CODE(5022);
	*batch = calloc(1, sizeof **batch);
	return CODE(0);
}

Error NAME(BatchIOSubmit)(struct batch *batch, unsigned count, char *request, unsigned flags)
{
	for (; count--; request += 64) {
		__auto_type event = &batch->events[batch->count++];

		if (flags || AT(int, request, 0) != 1)
			return CODE(5022);
		event->cookie = fault("foreign-cookie") ? NULL : AT(void *, request, 56);
		event->result = transfer("batches", AT(int, request, 48), AT(int *, request, 40),
					 AT(char *, request, 8), AT(size_t, request, 32),
					 AT(off_t, request, 16), AT(off_t, request, 24));
		event->status = event->result < 0 ? 64 : fault("timed-out") ? 32 : 16;
	}
	return CODE(0);
}

/* Newest first, and a few at a time. */
Error NAME(BatchIOGetStatus)(struct batch *batch, unsigned least, unsigned *count, char *events,
			     struct timespec *timeout)
{
	unsigned room = *count < 7 ? *count : 7;

	if (fault("never-reaped") && least) {
		nanosleep(timeout, NULL);
		room = 0;
	}
	for (*count = 0; *count < room && batch->count; ++*count)
		memcpy(events + *count * 24, &batch->events[--batch->count], 24);
	return CODE(0);
}

Error NAME(BatchIOCancel)(struct batch *batch)
{
	batch->count = 0;
	return CODE(0);
}

void NAME(BatchIODestroy)(struct batch *batch)
{
	free(batch);
}
#endif

static unsigned queued;

Error NAME(StreamRegister)(void *stream, unsigned flags)
{
	queued = 0;
	return CODE(stream && flags == !strcmp(VARIABLES, "MUFILE") ? 0 : 5022);
}

Error NAME(StreamDeregister)(void *stream)
{
	return CODE(stream ? 0 : 5022);
}

static Error enqueue(int writes, int *handle, char *base, size_t size, off_t at, off_t skip,
		     ssize_t *done, void *stream)
{
	if (hipStreamSynchronize)
		hipStreamSynchronize(stream);
	if (fault("never-stored"))
		return CODE(0);
	*done = transfer("streams", writes, handle, base, size, at, skip);
	if (fault("as-reported"))
		*done = ++queued >= 134 ? -5 : size >= 64 << 20 ? *done - 4096 : *done;
	return CODE(0);
}

Error NAME(ReadAsync)(int *handle, char *base, size_t *size, off_t *at, off_t *skip, ssize_t *done,
		      void *stream)
{
	return enqueue(0, handle, base, *size, *at, *skip, done, stream);
}

Error NAME(WriteAsync)(int *handle, char *base, size_t *size, off_t *at, off_t *skip, ssize_t *done,
		       void *stream)
{
	return enqueue(1, handle, base, *size, *at, *skip, done, stream);
}
