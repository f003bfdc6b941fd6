/* What Python sees of the relay. cffi parses this file, so it has no preprocessor lines. */

enum tq_engine { TQ_AIO = 0, TQ_URING = 1, TQ_POLLED = 2, TQ_PASSTHROUGH = 4 };

struct tq_relay;

/* Serve the `struct tq_queue` at `queue` from the file `fd`. Returns NULL and sets errno if the
 * kernel does not offer the engine, which is a sum of the values above. */
struct tq_relay *tq_relay_open(uintptr_t queue, int fd, unsigned engine, uint32_t block_size);
/* Register `count` buffers in place of any earlier ones. Returns whether the kernel took them. */
bool tq_relay_pin(struct tq_relay *relay, uintptr_t address, uint32_t stride, uint32_t count);
void tq_relay_close(struct tq_relay *relay);
