/*
 * Preloaded, this makes up the files that cuFile reads of a host. Without /proc/modules it never
 * returns from opening. With $STANDIN_NVIDIA_FS the host has that module, and an ordered ext4.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fnmatch.h>
#include <linux/fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BAR1 "0x0000020000000000 0x0000021fffffffff 0x000000000014220c\n"
#define NO_BAR "0x0000000000000000 0x0000000000000000 0x0000000000000000\n"

static const struct {
	const char *pattern, *text;
} files[] = {
	{ "/proc/modules", "ext4 1 1 - Live 0x0\n" },
	{ "/proc/mounts", "/dev/nvme0n1 / ext4 rw,data=ordered 0 0\n" },
	{ "/proc/driver/nvidia-fs/devcount", "16\n" },
	{ "/proc/driver/nvidia-fs/version", "version: 2.28\n" },
	{ "/proc/driver/nvidia-fs/modules", "nvme: 1.0\n" },
	{ "/proc/driver/nvidia-fs/bridges", "" },
	{ "/proc/driver/nvidia-fs/peer_distance", "" },
	{ "/sys/bus/pci/devices/fffe:*/resource", NO_BAR BAR1 NO_BAR NO_BAR NO_BAR NO_BAR NO_BAR },
};

/* An fd that holds the file's text, or -1. */
static int made_up(const char *path)
{
	size_t count = getenv("STANDIN_NVIDIA_FS") ? sizeof(files) / sizeof(*files) : 1;

	for (size_t i = 0; i < count; i++)
		if (!fnmatch(files[i].pattern, path, 0)) {
			int fd = memfd_create("made-up", MFD_CLOEXEC);

			return pwrite(fd, files[i].text, strlen(files[i].text), 0) < 0 ? -1 : fd;
		}
	return -1;
}

FILE *fopen64(const char *path, const char *mode)
{
	FILE *(*real)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen64");
	int fd = made_up(path);

	return fd < 0 ? real(path, mode) : fdopen(fd, "r");
}

FILE *fopen(const char *path, const char *mode)
{
	return fopen64(path, mode);
}

/* cuFile maps its shadow buffers from the module's nodes, which /dev/zero allows too. */
int open(const char *path, int flags, int mode)
{
	int fd = made_up(path);

	if (getenv("STANDIN_NVIDIA_FS") && !fnmatch("/dev/nvidia-fs*", path, 0))
		path = "/dev/zero";
	return fd < 0 ? syscall(SYS_openat, AT_FDCWD, path, flags, mode) : fd;
}

/* The structure begins with the filesystem's type. */
static int as_ext4(long error, long *type)
{
	if (!error && getenv("STANDIN_NVIDIA_FS"))
		*type = EXT4_SUPER_MAGIC;
	return error;
}

int statfs(const char *path, long *found)
{
	return as_ext4(syscall(SYS_statfs, path, found), found);
}

int fstatfs(int fd, long *found)
{
	return as_ext4(syscall(SYS_fstatfs, fd, found), found);
}
