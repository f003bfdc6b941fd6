/*
 * Preloaded, this answers cuFile's ioctls as nvidia-fs would, so that the real library takes its
 * direct path. Device memory is the CPU's here, so a transfer is one pread or pwrite.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/fs.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define AT(type, base, offset) (*(type *)((char *)(base) + (offset)))
#define REQUEST(number) (0x40047400 + (number))
#define MAX_MAPPINGS 4096
#define TRANSFER_BYTES 80

enum { REMOVE = 1, READ, MAP, WRITE, BATCH = 8 };

/* A transfer names its GPU memory by the address of a shadow buffer. */
static struct mapping {
	char *shadow, *memory;
	uint64_t *fence; /* where a transfer that is not waited for reports its end */
} mappings[MAX_MAPPINGS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct mapping *mapping_of(char *shadow)
{
	struct mapping *each = mappings;

	pthread_mutex_lock(&lock);
	while (each->shadow && each->shadow != shadow)
		if (++each == mappings + MAX_MAPPINGS)
			abort();
	each->shadow = shadow;
	pthread_mutex_unlock(&lock);
	return each;
}

static int transfer(char *request, int writes)
{
	struct mapping *mapping = mapping_of(AT(char *, request, 0));
	char *memory = mapping->memory + AT(uint64_t, request, 60);
	int fd = AT(int, request, 72), waits = AT(char, request, 76) & 1;
	off_t at = AT(off_t, request, 8);
	size_t size = AT(size_t, request, 16);
	ssize_t moved = writes ? pwrite(fd, memory, size, at) : pread(fd, memory, size, at);

	if (moved < 0)
		moved = -errno;
	AT(int64_t, request, 32) = waits ? moved : 0;
	if (!waits) {
		mapping->fence[1] = moved;
		__atomic_store_n(mapping->fence, AT(uint64_t, request, 24), __ATOMIC_RELEASE);
	}
	return waits && moved < 0 ? -1 : 0;
}

int ioctl(int fd, unsigned long number, char *request)
{
	struct mapping *mapping;

	switch (number) {
	case FS_IOC_GETFLAGS: /* as on ext4, whatever holds the test's folder */
	case FS_IOC_GETVERSION:
		AT(int, request, 0) = FS_EXTENT_FL;
		return 0;
	case REQUEST(REMOVE):
		return 0;
	case REQUEST(MAP):
		mapping = mapping_of(AT(char *, request, 16));
		mapping->memory = AT(char *, request, 24);
		mapping->fence = AT(uint64_t *, request, 32);
		return 0;
	case REQUEST(READ):
	case REQUEST(WRITE):
		return transfer(request, number == REQUEST(WRITE));
	case REQUEST(BATCH):
		for (uint64_t i = 0; i < AT(uint64_t, request, 8); i++) {
			char *each = AT(char *, request, 16) + i * TRANSFER_BYTES;

			transfer(each, AT(char, each, 76) >> 4 & 1);
		}
		return 0;
	}
	return syscall(SYS_ioctl, fd, number, request);
}
