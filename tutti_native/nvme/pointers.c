/* Read and write commands, with their PRP and SGL data pointers. */

_Static_assert(sizeof(struct tq_command) == 64, "an SQ entry has 64 bytes");
_Static_assert(offsetof(struct tq_command, prp1) == 24, "the data pointer is dwords 6 to 9");
_Static_assert(offsetof(struct tq_command, slba) == 40, "the starting LBA is dwords 10 and 11");
_Static_assert(sizeof(struct tq_cqe) == 16, "a CQ entry has 16 bytes");
_Static_assert(offsetof(struct tq_cqe, status) == 14, "the status ends dword 3");

#define USE_SGL 0x40 /* PSDT = 01b */
enum sgl_type { SGL_DATA = 0, SGL_SEGMENT = 2, SGL_LAST_SEGMENT = 3 };

static uint64_t bus_address(const struct tq_region *region, uint64_t offset)
{
    return region->bus[offset / region->page_size] + offset % region->page_size;
}

static bool fits(const struct tq_region *region, uint64_t offset, uint64_t length)
{
    return offset <= region->size && length <= region->size - offset;
}

static bool put(const struct tq_region *lists, uint64_t at, uint64_t value)
{
    if (!fits(lists, at, 8))
        return false;
    *(volatile uint64_t *)(lists->address + at) = value;
    return true;
}

static bool point_prp(struct tq_command *command, const struct tq_transfer *transfer, uint64_t end)
{
    const struct tq_region *data = transfer->data, *lists = transfer->lists;
    uint64_t page = (transfer->data_offset / TQ_PAGE + 1) * TQ_PAGE;
    uint64_t at = transfer->list_offset;

    command->prp1 = bus_address(data, transfer->data_offset);
    if (end <= page)
        return true;
    if (end <= page + TQ_PAGE) {
        command->prp2 = bus_address(data, page);
        return true;
    }
    if (at % 8 || !fits(lists, at, 8))
        return false;
    command->prp2 = bus_address(lists, at);
    for (; page < end; page += TQ_PAGE, at += 8) {
        /* A list page's last entry leads to the next list, unless it is the last of all. */
        if ((at + 8) % TQ_PAGE == 0 && page + TQ_PAGE < end) {
            if (!fits(lists, at, 16))
                return false;
            put(lists, at, bus_address(lists, at + 8));
            at += 8;
        }
        if (!put(lists, at, bus_address(data, page)))
            return false;
    }
    return true;
}

/* How many bytes from `offset` follow one another on the bus. */
static uint64_t run_length(const struct tq_region *data, uint64_t offset, uint64_t end)
{
    uint64_t next = (offset / data->page_size + 1) * data->page_size;
    while (next < end && bus_address(data, next) == bus_address(data, next - 1) + 1)
        next += data->page_size;
    return TQ_MIN(next, end) - offset;
}

/* The second half of a descriptor. */
static uint64_t sgl_tail(enum sgl_type type, uint64_t length)
{
    return (uint64_t)type << 60 | length;
}

/* The second half of a descriptor for the segment at `at`, which ends with its page. */
static uint64_t segment_tail(uint64_t at, uint64_t runs)
{
    uint64_t room = TQ_PAGE - at % TQ_PAGE;
    return runs * 16 <= room ? sgl_tail(SGL_LAST_SEGMENT, runs * 16) : sgl_tail(SGL_SEGMENT, room);
}

static bool point_sgl(struct tq_command *command, const struct tq_transfer *transfer, uint64_t end)
{
    const struct tq_region *data = transfer->data, *lists = transfer->lists;
    uint64_t offset = transfer->data_offset, at = transfer->list_offset, runs = 0;

    command->flags = USE_SGL;
    for (uint64_t next = offset; next < end; next += run_length(data, next, end))
        runs++;
    if (runs == 1) {
        command->prp1 = bus_address(data, offset);
        command->prp2 = sgl_tail(SGL_DATA, end - offset);
        return true;
    }
    if (at % 16 || !fits(lists, at, 16))
        return false;
    command->prp1 = bus_address(lists, at);
    command->prp2 = segment_tail(at, runs);
    for (; runs; runs--, at += 16) {
        if ((at + 16) % TQ_PAGE == 0 && runs > 1) {
            if (!fits(lists, at, 32))
                return false;
            put(lists, at, bus_address(lists, at + 16));
            put(lists, at + 8, segment_tail(at + 16, runs));
            at += 16;
        }
        uint64_t length = run_length(data, offset, end);
        if (!put(lists, at, bus_address(data, offset)) ||
            !put(lists, at + 8, sgl_tail(SGL_DATA, length)))
            return false;
        offset += length;
    }
    return true;
}

static enum tq_outcome build_one(struct tq_command *command, const struct tq_transfer *transfer)
{
    uint64_t length = (uint64_t)transfer->blocks * transfer->block_size;
    if (!length || transfer->blocks > 65536 || transfer->data_offset % 4 ||
        !fits(transfer->data, transfer->data_offset, length))
        return TQ_NO_ROOM;
    *command = (struct tq_command){
        .opcode = transfer->opcode,
        .nsid = transfer->nsid,
        .slba = transfer->lba,
        .nlb = transfer->blocks - 1,
    };
    uint64_t end = transfer->data_offset + length;
    return (transfer->sgl ? point_sgl : point_prp)(command, transfer, end) ? TQ_DONE : TQ_NO_ROOM;
}

enum tq_outcome tq_build(struct tq_command *commands, const struct tq_transfer *transfer,
                         uint32_t most, uint64_t list_stride)
{
    struct tq_transfer part = *transfer;
    for (uint32_t left = transfer->blocks; left; left -= part.blocks) {
        part.blocks = TQ_MIN(left, most);
        if (build_one(commands++, &part) != TQ_DONE)
            return TQ_NO_ROOM;
        part.lba += part.blocks;
        part.data_offset += (uint64_t)part.blocks * part.block_size;
        part.list_offset += list_stride;
    }
    return TQ_DONE;
}
