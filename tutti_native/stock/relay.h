/* What Python sees of the relay. cffi parses this file, so it has no preprocessor lines. */

enum tq_engine { TQ_AIO = 0, TQ_URING = 1, TQ_POLLED = 2, TQ_PASSTHROUGH = 4 };

struct tq_relay;

/* Serve the `struct tq_queue` at `queue` from the file `fd`. Returns NULL and sets errno if the
 * kernel does not offer the engine, which is a sum of the values above. */
struct tq_relay *tq_relay_open(uintptr_t queue, int fd, unsigned engine, uint32_t block_size);
/* Pin one buffer for as long as the relay is open. Commands may still use any other memory. */
void tq_relay_pin(struct tq_relay *relay, uintptr_t address, size_t size);
void tq_relay_close(struct tq_relay *relay);
