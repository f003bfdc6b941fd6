/* Making, checking and diagnosing the pattern of pattern.h. */

#define SECTOR 512u
#define SECTOR_WORDS (SECTOR / 8)

/* One fill and one comparison for each vector width. Two independent chains hide the latency of
 * the addition, and differences are gathered without a branch: a mismatch is rare, and is then
 * located by the slow path. */
#define DEFINE_KERNELS(width, attributes)                                                        \
    typedef uint64_t vector##width __attribute__((vector_size(width), aligned(1), may_alias));   \
                                                                                                 \
    attributes static void fill##width(void *data, size_t length, uint64_t word, uint64_t step)  \
    {                                                                                            \
        vector##width *out = data, even = {0};                                                   \
        for (unsigned lane = 0; lane < width / 8; lane++)                                        \
            even[lane] = word + lane * step;                                                     \
        vector##width odd = even + step * (width / 8);                                           \
        _Pragma("GCC unroll 4") for (size_t i = 0; i < length / width; i += 2)                   \
        {                                                                                        \
            out[i] = even;                                                                       \
            out[i + 1] = odd;                                                                    \
            even += step * (width / 4);                                                          \
            odd += step * (width / 4);                                                           \
        }                                                                                        \
    }                                                                                            \
                                                                                                 \
    attributes static bool same##width(const void *data, size_t length, uint64_t word,           \
                                       uint64_t step)                                            \
    {                                                                                            \
        const vector##width *in = data;                                                          \
        vector##width even = {0}, differences = {0};                                             \
        for (unsigned lane = 0; lane < width / 8; lane++)                                        \
            even[lane] = word + lane * step;                                                     \
        vector##width odd = even + step * (width / 8);                                           \
        _Pragma("GCC unroll 4") for (size_t i = 0; i < length / width; i += 2)                   \
        {                                                                                        \
            differences |= (in[i] ^ even) | (in[i + 1] ^ odd);                                   \
            even += step * (width / 4);                                                          \
            odd += step * (width / 4);                                                           \
        }                                                                                        \
        uint64_t any = 0;                                                                        \
        for (unsigned lane = 0; lane < width / 8; lane++)                                        \
            any |= differences[lane];                                                            \
        return !any;                                                                             \
    }

DEFINE_KERNELS(16, )
#if defined(__x86_64__)
DEFINE_KERNELS(32, __attribute__((target("avx2"))))
DEFINE_KERNELS(64, __attribute__((target("avx512f"))))
#endif

static void (*fill)(void *, size_t, uint64_t, uint64_t);
static bool (*same)(const void *, size_t, uint64_t, uint64_t);

unsigned tq_limit_vectors(unsigned bytes)
{
#if defined(__x86_64__)
    __builtin_cpu_init();
    if (bytes >= 64 && __builtin_cpu_supports("avx512f")) {
        fill = fill64, same = same64;
        return 64;
    }
    if (bytes >= 32 && __builtin_cpu_supports("avx2")) {
        fill = fill32, same = same32;
        return 32;
    }
#else
    (void)bytes;
#endif
    fill = fill16, same = same16;
    return 16;
}

__attribute__((constructor)) static void choose_vectors(void)
{
    tq_limit_vectors(64);
}

void tq_fill(void *data, size_t length, uint64_t offset, uint64_t write)
{
    fill(data, length, tq_pattern_word(offset, write), tq_pattern_step(write));
}

void tq_poison(void *data, size_t length)
{
    /* Not memset: its `rep stosb` goes byte by byte on an emulated CPU. */
    size_t rest = length % SECTOR;
    fill(data, length - rest, 0x0101010101010101ULL * TQ_POISON_BYTE, 0);
    memset((uint8_t *)data + length - rest, TQ_POISON_BYTE, rest);
}

/* Modulo 2^64. An odd number is its own inverse to 3 bits, and each round doubles that. */
static uint64_t inverse(uint64_t odd)
{
    uint64_t result = odd;
    for (int round = 0; round < 5; round++)
        result *= 2 - odd * result;
    return result;
}

static bool only(const uint8_t *bytes, size_t length, uint8_t value)
{
    return bytes[0] == value && !memcmp(bytes, bytes + 1, length - 1);
}

/* What a sector holds, given the index of its first wrong byte and how many are wrong. */
static enum tq_damage diagnose(const uint8_t *sector, size_t first, size_t wrong,
                               struct tq_mismatch *mismatch)
{
    uint64_t words[SECTOR_WORDS];
    memcpy(words, sector, SECTOR);
    uint64_t step = words[1] - words[0];
    if (step & 1 && same(words, SECTOR, words[0], step)) {
        mismatch->found_offset = (words[0] * inverse(step) - TQ_PATTERN_ORIGIN) * 8 + first;
        mismatch->found_write = step * inverse(TQ_PATTERN_SPREAD) / 2;
        return mismatch->found_offset == mismatch->offset ? TQ_STALE : TQ_MISPLACED;
    }
    if (only(sector, SECTOR, 0) || only(sector, SECTOR, 0xff))
        return TQ_UNWRITTEN;
    /* A transfer may stop short within a sector, and only the sector's end may be poisoned. */
    if (first <= SECTOR - 4 && only(sector + SECTOR - 4, 4, TQ_POISON_BYTE))
        return TQ_UNTOUCHED;
    return wrong > SECTOR - SECTOR / 16 ? TQ_FOREIGN : TQ_CORRUPT;
}

bool tq_check(const void *data, size_t length, uint64_t offset, uint64_t write,
              struct tq_mismatch *mismatch)
{
    if (same(data, length, tq_pattern_word(offset, write), tq_pattern_step(write)))
        return true;
    /* If the bytes have come right by now, they arrived after their completion: still a failure,
     * reported with no wrong bytes. */
    *mismatch = (struct tq_mismatch){.damage = TQ_UNTOUCHED, .offset = offset, .write = write};
    for (size_t at = 0; at < length; at += SECTOR) {
        uint8_t expected[SECTOR], found[SECTOR];
        size_t wrong = 0, first = 0;
        memcpy(found, (const uint8_t *)data + at, SECTOR);
        tq_fill(expected, SECTOR, offset + at, write);
        if (!memcmp(found, expected, SECTOR))
            continue;
        for (size_t i = 0; i < SECTOR; i++)
            if (found[i] != expected[i] && !wrong++)
                first = i;
        if (!mismatch->wrong_bytes) {
            mismatch->offset = offset + at + first;
            mismatch->expected = expected[first];
            mismatch->found = found[first];
            mismatch->damage = diagnose(found, first, wrong, mismatch);
        }
        mismatch->wrong_bytes += wrong;
    }
    return false;
}
