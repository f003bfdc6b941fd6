/* What the engine needs of the compiler and the CPU. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "NVMe structures are little-endian, and the engine does not swap bytes"
#endif

#define TQ_PAGE 4096u
#define TQ_MIN(a, b) ((a) < (b) ? (a) : (b))

/* Rings may lie in write-combined peer memory, which the ordinary x86 ordering does not cover. */
#if defined(__x86_64__)
#define tq_write_barrier() __asm__ volatile("sfence" ::: "memory")
#define tq_read_barrier() __asm__ volatile("lfence" ::: "memory")
#define tq_relax() __asm__ volatile("pause")
#elif defined(__aarch64__)
#define tq_write_barrier() __asm__ volatile("dsb sy" ::: "memory")
#define tq_read_barrier() __asm__ volatile("dmb oshld" ::: "memory")
#define tq_relax() __asm__ volatile("yield")
#else
#define tq_write_barrier() __sync_synchronize()
#define tq_read_barrier() __sync_synchronize()
#define tq_relax() ((void)0)
#endif
