/*
 * The hot loop. A thread's buffers are slots, in one or two banks. While the storage works on one
 * bank, the GPU "turns" the other: it copies and checks what was read, and readies what is to be
 * written. So a bank costs one copy, one launch and one event. With only one, the two take turns.
 */

/* A permutation of the thread's blocks, so that no batch has a block twice. */
static uint64_t shuffled(const struct tl_loop *loop, uint64_t index)
{
    unsigned bits = 64 - __builtin_clzll(loop->blocks);
    uint64_t mask = (1ULL << bits) - 1;
    do
        for (int round = 0; round < 3; round++) {
            index = (index * TQ_PATTERN_SPREAD + (loop->key >> 16 * round)) & mask;
            index ^= index >> (bits / 2 + 1);
        }
    while (index >= loop->blocks);
    return index;
}

static bool rolls_a_write(struct tl_loop *loop)
{
    loop->dice = loop->dice * 6364136223846793005ULL + 1442695040888963407ULL;
    return (loop->dice >> 32) * 100 >> 32 < loop->write_percent;
}

static size_t start_of(const struct tl_loop *loop, const struct tl_bank *bank)
{
    return (bank - loop->banks) * loop->slots * loop->turn.size;
}

static void plan(struct tl_loop *loop, struct tl_bank *bank)
{
    size_t size = loop->turn.size;
    bank->planned = bank->moved = 0;
    for (; bank->planned < loop->slots && loop->cursor < loop->limit; bank->planned++) {
        uint64_t index = loop->cursor++ % loop->blocks;
        uint64_t block = loop->first + (loop->key ? shuffled(loop, index) : index);
        bool writes = rolls_a_write(loop);
        if (writes && loop->rewrites)
            loop->rewrites[block]++;
        struct tl_transfer before = bank->transfers[bank->planned];
        bank->transfers[bank->planned] = (struct tl_transfer){
            .file = loop->file,
            .size = size,
            .offset = loop->turn.origin + block * size,
            .skip = start_of(loop, bank) + bank->planned * size,
            .writes = writes,
            .stamp = {block, 1 + (loop->rewrites ? loop->rewrites[block] : 0)},
            .may_be_there = !before.stamp.version || before.stamp.block == block,
        };
    }
}

/* Takes back what was planned and not moved. */
static void unplan(struct tl_loop *loop, struct tl_bank *bank)
{
    for (; bank->planned > bank->moved; loop->cursor--) {
        struct tl_transfer *transfer = &bank->transfers[--bank->planned];
        if (transfer->writes && loop->rewrites)
            loop->rewrites[(transfer->offset - loop->turn.origin) / transfer->size]--;
    }
}

/* Copies the reads to the device, or the writes from it. Neighbours share a copy. */
static void stage(struct tl_loop *loop, struct tl_bank *bank, unsigned count, int writes)
{
    struct tl_lane *lane = loop->lane;
    for (unsigned from = 0, to = 0; loop->host && loop->device && from < count; from = ++to) {
        while (to < count && bank->transfers[to].writes == writes)
            to++;
        if (to == from)
            continue;
        size_t skip = bank->transfers[from].skip, size = (to - from) * loop->turn.size;
        char *host = loop->host + skip, *device = loop->device + skip;
        bank->busy = writes ? copy(lane, host, device, size, lane->to_host)
                            : copy(lane, device, host, size, lane->to_device);
    }
}

static void check_on_cpu(struct tl_loop *loop, const char *data, struct tl_stamp stamp)
{
    struct tl_damage *damage = loop->turn.damage;
    uint64_t offset = loop->turn.origin + stamp.block * loop->turn.size;
    uint64_t write = loop->turn.write + stamp.version;
    struct tq_mismatch mismatch;
    if (damage->found || tq_check(data, loop->turn.size, offset, write, &mismatch))
        return;
    *damage = (struct tl_damage){.offset = mismatch.offset / SECTOR * SECTOR, .write = write};
    memcpy(damage->words, data + (damage->offset - offset), SECTOR);
    damage->found = 1;
}

static void turn_on_cpu(struct tl_loop *loop, char *data)
{
    struct tl_turn *turn = &loop->turn;
    for (unsigned i = 0; i < loop->slots; i++, data += turn->size) {
        struct tl_stamp next = turn->fills[i];
        if (turn->checks[i].version)
            check_on_cpu(loop, data, turn->checks[i]);
        if (next.version)
            tq_fill(data, turn->size, turn->origin + next.block * turn->size,
                    turn->write + next.version);
    }
}

static void list_stamps(struct tl_stamp *stamps, const struct tl_bank *bank, unsigned count,
                        int writes)
{
    memset(stamps, 0, TL_SLOTS * sizeof(*stamps));
    for (unsigned i = 0; i < count; i++)
        if (bank->transfers[i].writes == writes)
            stamps[i] = bank->transfers[i].stamp;
}

static void turn_bank(struct tl_loop *loop, struct tl_bank *bank)
{
    struct tl_lane *lane = loop->lane;
    struct tl_turn *turn = &loop->turn;
    stage(loop, bank, bank->moved, false);
    if (loop->verifies)
        list_stamps(turn->checks, bank, bank->moved, false);
    plan(loop, bank);
    if (loop->verifies)
        list_stamps(turn->fills, bank, bank->planned, true);
    if (loop->verifies && !loop->device) {
        turn_on_cpu(loop, loop->host + start_of(loop, bank));
    } else if (loop->verifies) {
        turn->data = (uint64_t *)(loop->device + start_of(loop, bank));
        bank->busy = gpu_did(lane, "ModuleLaunchKernel",
                             lane->launch(loop->kernel, loop->grid, 1, 1, loop->block, 1, 1, 0,
                                          lane->stream, (void *[]){turn}, NULL));
    }
    stage(loop, bank, bank->planned, true);
    if (bank->busy)
        gpu_did(lane, "EventRecord", lane->record(bank->event, lane->stream));
}

static bool await_bank(struct tl_loop *loop, struct tl_bank *bank, const struct tl_damage *damage)
{
    if (bank->busy && await_event(loop->lane, bank->event))
        bank->busy = false;
    if (__atomic_load_n(&damage->found, __ATOMIC_ACQUIRE))
        fail(loop->lane, TL_DAMAGE, "", CODE(0));
    return !loop->lane->failure;
}

/*
 * Another block's data fails the check as poison would, in every word. So it is enough to poison
 * the end of each sector, which tells a read that never arrived from a misplaced one.
 */
static void poison(char *slot, const struct tl_transfer *read)
{
    if (read->may_be_there)
        tq_poison(slot, read->size);
    else
        for (size_t end = SECTOR; end <= read->size; end += SECTOR)
            memset(slot + end - 8, TQ_POISON_BYTE, 8);
}

/* Returns whether to go on. */
static bool move_bank(struct tl_loop *loop, struct tl_bank *bank, uint64_t until, const int *stop)
{
    while (bank->moved < bank->planned) {
        struct tl_transfer *next = &bank->transfers[bank->moved];
        unsigned left = bank->planned - bank->moved, count = left < loop->depth ? left : loop->depth;
        for (unsigned i = 0; i < count && loop->verifies && loop->host; i++)
            if (!next[i].writes)
                poison(loop->host + next[i].skip, &next[i]);
        if (!move(loop->lane, next, count))
            return false;
        bank->moved += count;
        if (now() >= until || is_set(stop))
            return false;
    }
    return bank->planned;
}

void tl_run(struct tl_loop *loop, uint64_t length_ns, const struct tl_damage *damage, int *stop)
{
    struct tl_lane *lane = loop->lane;
    struct tl_bank *banks = loop->banks, *end = banks + loop->bank_count, *bank;
    loop->limit = length_ns ? UINT64_MAX : loop->cursor + loop->blocks;
    lane->started_at = now();
    uint64_t until = length_ns ? lane->started_at + length_ns : UINT64_MAX;
    for (bank = banks; bank < end; bank++) {
        /* The last run's plans do not say what the slots hold: some were never carried out. */
        for (unsigned i = 0; i < loop->slots; i++)
            bank->transfers[i].stamp.version = 0;
        turn_bank(loop, bank);
    }
    for (bank = banks; await_bank(loop, bank, damage) && move_bank(loop, bank, until, stop);) {
        turn_bank(loop, bank);
        bank = bank + 1 < end ? bank + 1 : banks;
    }
    for (struct tl_bank *each = banks; each < end; each++)
        unplan(loop, each);
    /* The last reads count only once they are on the device, and checked. */
    loop->limit = 0;
    if (!lane->failure)
        turn_bank(loop, bank);
    for (bank = banks; bank < end && lane->failure < TL_COOKIE; bank++)
        await_bank(loop, bank, damage);
    lane->finished_at = now();
    if (lane->failure)
        __atomic_store_n(stop, 1, __ATOMIC_RELAXED);
}
