/* The data pattern, for C and for device code.
 *
 * The 64-bit little-endian word at byte `offset` of a disk, as put there by write number
 * `write`, is (offset / 8 + ORIGIN) * step(write). Neighbouring words differ by the step, which
 * names the write; the step is odd, so dividing by it names the place. Any 16 bytes thus say
 * where and when they were written, with no header and whatever the block size, and making or
 * checking a word costs one addition.
 */
#ifndef TQ_PATTERN_H
#define TQ_PATTERN_H

/* Device code defines this as its own function qualifiers before including the file. */
#ifndef TQ_PATTERN_FN
#define TQ_PATTERN_FN static inline
#endif

#define TQ_PATTERN_ORIGIN 0x5bd1e9955bd1e995ULL
#define TQ_PATTERN_SPREAD 0x9e3779b97f4a7c15ULL
/* Fills a buffer before a read, so that a transfer that never happened shows. */
#define TQ_POISON_BYTE 0xa5

/* `write` is below 2^63. */
TQ_PATTERN_FN unsigned long long tq_pattern_step(unsigned long long write)
{
    return (2 * write + 1) * TQ_PATTERN_SPREAD;
}

/* `offset` is a multiple of 8: lba * block_size + the byte within the block. */
TQ_PATTERN_FN unsigned long long tq_pattern_word(unsigned long long offset,
                                                 unsigned long long write)
{
    return (offset / 8 + TQ_PATTERN_ORIGIN) * tq_pattern_step(write);
}

#endif
