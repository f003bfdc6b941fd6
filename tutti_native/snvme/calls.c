/* System calls with nothing between the caller and the kernel: no retry, no copy of the
 * argument, no rejection of a bad pointer. */
#include <errno.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

/* The ioctl's own return value, or minus errno. */
static long tq_ioctl(int fd, unsigned long number, uintptr_t argument)
{
    int value = ioctl(fd, number, argument);
    return value == -1 ? -errno : value;
}

/* The address, or minus errno. */
static intptr_t tq_mmap(uintptr_t at, size_t length, int prot, int flags, int fd, int64_t offset)
{
    void *address = mmap((void *)at, length, prot, flags, fd, offset);
    return address == MAP_FAILED ? -errno : (intptr_t)address;
}

static int tq_munmap(uintptr_t at, size_t length)
{
    return munmap((void *)at, length) ? -errno : 0;
}

static int tq_mprotect(uintptr_t at, size_t length, int prot)
{
    return mprotect((void *)at, length, prot) ? -errno : 0;
}

static int tq_madvise(uintptr_t at, size_t length, int advice)
{
    return madvise((void *)at, length, advice) ? -errno : 0;
}

/* Registers take whole, single 32-bit accesses, which memcpy does not promise. */
static uint32_t tq_read32(uintptr_t at)
{
    return *(volatile uint32_t *)at;
}

static void tq_write32(uintptr_t at, uint32_t value)
{
    *(volatile uint32_t *)at = value;
}
