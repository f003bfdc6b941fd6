/* One pass over a store's records, by the rules of reader.py. A batch is one request. */

/* Readies the reads of the records that no live lease holds, and returns how many there are. */
static unsigned take_slots(struct tl_records *records, uint64_t first, unsigned count,
                           struct tl_transfer *reads, uint64_t epoch)
{
    unsigned wanted = 0;
    for (uint64_t record = first; record < first + count; record++) {
        struct tl_lease *lease = &records->leases[record % records->slots];
        uint64_t time = now() - epoch;
        if (lease->expires > time && lease->record == record) {
            records->hits++;
            continue;
        }
        if (lease->expires > time)
            nap(lease->expires - time);
        reads[wanted] = records->reads[record];
        reads[wanted].size = records->step;
        reads[wanted++].skip = record % records->slots * records->step;
    }
    return wanted;
}

static void stage_records(struct tl_lane *lane, struct tl_records *records, uint64_t first,
                          unsigned count, uint64_t epoch)
{
    struct tl_transfer reads[TL_SLOTS];
    if (!move(lane, reads, take_slots(records, first, count, reads, epoch)))
        return;
    for (uint64_t record = first; record < first + count && !lane->failure; record++) {
        uint64_t slot = record % records->slots;
        records->leases[slot] = (struct tl_lease){record, now() - epoch + records->lease_ns};
        copy(lane, records->device + record * records->step, lane->base + slot * records->step,
             records->size, lane->to_device);
    }
    drain(lane);
}

void tl_read_records(struct tl_lane *lane, struct tl_records *records, int *stop)
{
    lane->started_at = now();
    uint64_t epoch = lane->started_at - records->clock;
    records->hits = 0;
    for (uint64_t at = 0; at < records->count && !lane->failure && !is_set(stop);) {
        uint64_t left = records->count - at, count = left < records->batch ? left : records->batch;
        if (records->leases)
            stage_records(lane, records, at, count, epoch);
        else
            move(lane, records->reads + at, count);
        at += count;
    }
    lane->finished_at = now();
    records->clock = lane->finished_at - epoch;
}
