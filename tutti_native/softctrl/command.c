/* Checks one I/O command against the NVMe specification, and moves its data. */
#include "internal.h"

#define FLAG_SGL 0x40u
#define BLOCK_COUNT_MASK 0xffffu
#define FUA_AND_LIMITED_RETRY 0xc0000000u
#define DATASET_HINTS 0xffu
#define DO_NOT_RETRY 0x4000u

enum { SGL_DATA_BLOCK = 0x00, SGL_SEGMENT = 0x20, SGL_LAST_SEGMENT = 0x30 };

struct transfer {
    struct worker *worker;
    char *media;
    uint64_t left;
    bool to_media;
};

static const struct finding SOUND = {SC_RULE_NONE, 0};

uint16_t sc_status_of(enum sc_rule rule)
{
    static const uint16_t statuses[] = {
        [SC_RULE_STALE] = 0x01,      [SC_RULE_OPCODE] = 0x01,    [SC_RULE_RESERVED] = 0x02,
        [SC_RULE_TOO_LARGE] = 0x02,  [SC_RULE_ID_IN_USE] = 0x03, [SC_RULE_UNMAPPED] = 0x04,
        [SC_RULE_COPY] = 0x04,       [SC_RULE_NAMESPACE] = 0x0b, [SC_RULE_SGL_LENGTH] = 0x0f,
        [SC_RULE_SGL_TYPE] = 0x11,   [SC_RULE_PRP_OFFSET] = 0x13, [SC_RULE_LBA_RANGE] = 0x80,
    };

    return statuses[rule] | DO_NOT_RETRY;
}

static struct finding move(struct transfer *transfer, uint64_t bus, uint64_t size)
{
    if (size > transfer->left)
        size = transfer->left;
    if (!sc_move(transfer->worker, bus, transfer->media, size, transfer->to_media))
        return (struct finding){SC_RULE_UNMAPPED, bus};
    transfer->media += size;
    transfer->left -= size;
    return SOUND;
}

static struct finding move_page(struct transfer *transfer, uint64_t bus)
{
    if (bus % NVME_PAGE)
        return (struct finding){SC_RULE_PRP_OFFSET, bus};
    return move(transfer, bus, NVME_PAGE);
}

static struct finding walk_prp_list(struct transfer *transfer, uint64_t entry)
{
    if (entry % sizeof(uint64_t))
        return (struct finding){SC_RULE_PRP_OFFSET, entry};
    transfer->worker->counters.prp_lists++;
    while (transfer->left) {
        const uint64_t *page = sc_host_pointer(transfer->worker->controller, entry, sizeof *page);
        if (!page)
            return (struct finding){SC_RULE_UNMAPPED, entry};
        entry += sizeof *page;
        if (entry % NVME_PAGE == 0 && transfer->left > NVME_PAGE) {
            entry = *page; /* the last entry of a list page leads to the next list page */
            if (entry % NVME_PAGE)
                return (struct finding){SC_RULE_PRP_OFFSET, entry};
            continue;
        }
        struct finding found = move_page(transfer, *page);
        if (found.rule)
            return found;
    }
    return SOUND;
}

static struct finding walk_prps(struct transfer *transfer, const uint64_t prp[2])
{
    if (prp[0] % 4)
        return (struct finding){SC_RULE_PRP_OFFSET, prp[0]};
    struct finding found = move(transfer, prp[0], NVME_PAGE - prp[0] % NVME_PAGE);
    if (found.rule)
        return found;
    if (!transfer->left)
        return prp[1] ? (struct finding){SC_RULE_RESERVED, prp[1]} : SOUND;
    if (transfer->left <= NVME_PAGE)
        return move_page(transfer, prp[1]);
    return walk_prp_list(transfer, prp[1]);
}

/* An SGL descriptor is an address, then length, three reserved bytes and the type. */
static uint32_t sgl_length(const uint64_t descriptor[2])
{
    return (uint32_t)descriptor[1];
}

static bool sgl_is(const uint64_t descriptor[2], uint32_t type)
{
    return descriptor[1] >> 32 == type << 24;
}

static struct finding move_data_block(struct transfer *transfer, const uint64_t descriptor[2])
{
    if (!sgl_is(descriptor, SGL_DATA_BLOCK))
        return (struct finding){SC_RULE_SGL_TYPE, descriptor[1]};
    if (!sgl_length(descriptor) || sgl_length(descriptor) > transfer->left)
        return (struct finding){SC_RULE_SGL_LENGTH, sgl_length(descriptor)};
    return move(transfer, descriptor[0], sgl_length(descriptor));
}

static struct finding walk_sgl(struct transfer *transfer, const uint64_t *descriptor)
{
    transfer->worker->counters.sgls++;
    for (bool last = false; !last;) {
        last = sgl_is(descriptor, SGL_LAST_SEGMENT);
        if (!last && !sgl_is(descriptor, SGL_SEGMENT))
            break;
        /* Each segment must move data, which also ends a chain that loops. */
        uint32_t size = sgl_length(descriptor);
        if (size % 16 || size < (last ? 16u : 32u))
            return (struct finding){SC_RULE_SGL_LENGTH, size};
        const uint64_t *segment =
            sc_host_pointer(transfer->worker->controller, descriptor[0], size);
        if (!segment || descriptor[0] % 8)
            return (struct finding){SC_RULE_UNMAPPED, descriptor[0]};
        for (descriptor = segment; size > 16; size -= 16, descriptor += 2) {
            struct finding found = move_data_block(transfer, descriptor);
            if (found.rule)
                return found;
        }
    }
    struct finding found = move_data_block(transfer, descriptor);
    if (!found.rule && transfer->left)
        return (struct finding){SC_RULE_SGL_LENGTH, transfer->left};
    return found;
}

static struct finding check_fields(const struct command *command)
{
    if (command->opcode > OP_READ) {
        bool stale = command->opcode == OP_FETCHED;
        return (struct finding){stale ? SC_RULE_STALE : SC_RULE_OPCODE, command->opcode};
    }
    if (command->nsid != 1)
        return (struct finding){SC_RULE_NAMESPACE, command->nsid};

    uint64_t unused = (command->flags & ~FLAG_SGL) | command->reserved | command->metadata |
                      command->protection;
    if (command->opcode == OP_FLUSH)
        unused |= command->data[0] | command->data[1] | command->lba | command->dword12 |
                  command->dword13;
    else
        unused |= (command->dword12 & ~(BLOCK_COUNT_MASK | FUA_AND_LIMITED_RETRY)) |
                  (command->dword13 & ~DATASET_HINTS);
    return unused ? (struct finding){SC_RULE_RESERVED, unused} : SOUND;
}

struct finding sc_execute(struct worker *worker, const struct command *command, bool misplace)
{
    const struct sc_config *config = &worker->controller->config;
    struct finding found = check_fields(command);

    if (found.rule || command->opcode == OP_FLUSH)
        return found;

    uint64_t lba = command->lba;
    uint64_t blocks = (command->dword12 & BLOCK_COUNT_MASK) + 1;
    uint64_t size = blocks * config->block_size;
    if (size > config->max_transfer)
        return (struct finding){SC_RULE_TOO_LARGE, size};
    if (lba >= config->blocks || blocks > config->blocks - lba)
        return (struct finding){SC_RULE_LBA_RANGE, lba};
    if (misplace)
        lba = (lba + 1) % (config->blocks - blocks + 1);

    struct transfer transfer = {
        worker, (char *)config->media + lba * config->block_size, size, command->opcode == OP_WRITE,
    };
    found = command->flags & FLAG_SGL ? walk_sgl(&transfer, command->data)
                                      : walk_prps(&transfer, command->data);
    if (!found.rule && transfer.to_media)
        worker->counters.bytes_written += size;
    else if (!found.rule)
        worker->counters.bytes_read += size;
    return found;
}
