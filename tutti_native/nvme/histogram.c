/* Latencies in constant memory: 64 buckets to each power of two, so within 0.8 %. */

#define FINE_BITS 6
#define FINE (1u << FINE_BITS)
#define BUCKETS ((64 - FINE_BITS + 1) * FINE)

_Static_assert(sizeof(((struct tq_histogram *)0)->buckets) == BUCKETS * 8, "every value fits");

static inline void count_value(struct tq_histogram *histogram, uint64_t value, uint64_t times)
{
    unsigned shift = 63 - FINE_BITS - __builtin_clzll(value | FINE);
    histogram->buckets[shift * FINE + (value >> shift)] += times;
    histogram->count += times;
}

void tq_histogram_add(struct tq_histogram *histogram, const uint64_t *values, size_t count,
                      uint64_t times)
{
    for (size_t i = 0; i < count; i++)
        count_value(histogram, values[i], times);
}

void tq_histogram_merge(struct tq_histogram *into, const struct tq_histogram *from)
{
    for (unsigned i = 0; i < BUCKETS; i++)
        into->buckets[i] += from->buckets[i];
    into->count += from->count;
}

/* The middle of the bucket that holds the value of this rank, counted from 1. */
uint64_t tq_histogram_rank(const struct tq_histogram *histogram, uint64_t rank)
{
    unsigned bucket = 0;
    for (uint64_t seen = 0; bucket < BUCKETS - 1; bucket++)
        if ((seen += histogram->buckets[bucket]) >= rank)
            break;
    unsigned shift = bucket < FINE ? 0 : bucket / FINE - 1;
    return ((uint64_t)(bucket - shift * FINE) << shift) + ((1ULL << shift) >> 1);
}
