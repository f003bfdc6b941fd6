// From a request to an NVMe command: striping, range checks, PRPs and SGLs.
#pragma once

#include "ring.cuh"

constexpr uint32_t nvme_page = 4096;
constexpr u64 flag_sgl = 0x40 << 8;
constexpr u64 sgl_last_segment = 0x30ull << 56;

TUTTI_DEVICE TUTTI_FORCEINLINE uint32_t drive_of(const io_launch &launch,
                                                 const io_request &request) {
    if (launch.drives == 1) return 0;
    return (request.offset / launch.stripe_unit + request.rotation) % launch.drives;
}

TUTTI_DEVICE TUTTI_FORCEINLINE u64 offset_on_drive(const io_launch &launch, u64 offset) {
    if (launch.drives == 1) return offset;
    u64 unit = offset / launch.stripe_unit;
    return unit / launch.drives * launch.stripe_unit + (offset - unit * launch.stripe_unit);
}

TUTTI_DEVICE TUTTI_FORCEINLINE bool fits(u64 start, u64 size, u64 limit) {
    return size <= limit && start <= limit - size;
}

// Requests may be made on the device, so nothing that the host checked can be relied on here.
TUTTI_DEVICE TUTTI_FORCEINLINE bool is_sound(const io_launch &launch, const io_queue &queue,
                                             const io_request &request) {
    if (request.opcode == IO_FLUSH) return true;
    return request.opcode <= IO_READ && request.size && request.size <= queue.max_transfer &&
           ((request.offset | request.size) & (queue.block_size - 1)) == 0 &&
           request.buffer_offset % 4 == 0 &&
           fits(request.buffer_offset, request.size, launch.buffer_size) &&
           fits(offset_on_drive(launch, request.offset), request.size, queue.capacity) &&
           (launch.drives == 1 ||
            fits(request.offset % launch.stripe_unit, request.size, launch.stripe_unit));
}

// Memory as one drive sees it.
struct BusView {
    const u64 *pages;

    TUTTI_DEVICE u64 address(u64 offset) const {
        return pages[offset / IO_MAP_PAGE] + offset % IO_MAP_PAGE;
    }
};

TUTTI_DEVICE TUTTI_FORCEINLINE u64 list_address(const io_queue &queue, uint32_t id) {
    return BusView{at<u64>(queue.list_pages)}.address(id * queue.list_size);
}

TUTTI_DEVICE TUTTI_FORCEINLINE Quad make_prps(const io_queue &queue, uint32_t id, BusView buffer,
                                              u64 start, u64 end) {
    u64 first = buffer.address(start), next = start / nvme_page * nvme_page + nvme_page;
    if (end <= next) return {first, 0};
    if (end <= next + nvme_page) return {first, buffer.address(next)};
    u64 *entry = at<u64>(queue.lists + id * queue.list_size);
    for (; next < end; next += nvme_page) *entry++ = buffer.address(next);
    return {first, list_address(queue, id)};
}

TUTTI_DEVICE TUTTI_FORCEINLINE Quad make_sgl(const io_queue &queue, uint32_t id, BusView buffer,
                                             u64 start, u64 end) {
    if (start / IO_MAP_PAGE == (end - 1) / IO_MAP_PAGE) return {buffer.address(start), end - start};
    Quad *segment = at<Quad>(queue.lists + id * queue.list_size);
    uint32_t blocks = 0;
    while (start < end) {
        u64 size = smaller<u64>(end - start, IO_MAP_PAGE - start % IO_MAP_PAGE);
        segment[blocks++] = {buffer.address(start), size};
        start += size;
    }
    return {list_address(queue, id), sgl_last_segment | blocks * sizeof(Quad)};
}

TUTTI_DEVICE TUTTI_FORCEINLINE Command make_command(const io_launch &launch, const io_queue &queue,
                                                    const io_request &request, uint32_t id,
                                                    BusView buffer) {
    constexpr u64 namespace_1 = 1ull << 32;
    u64 head = request.opcode | static_cast<u64>(id) << 16 | namespace_1;
    if (request.opcode == IO_FLUSH) return {{{head, 0}, {0, 0}, {0, 0}, {0, 0}}};

    u64 start = request.buffer_offset, end = start + request.size;
    Quad data = request.use_sgl ? make_sgl(queue, id, buffer, start, end)
                                : make_prps(queue, id, buffer, start, end);
    u64 lba = queue.first_lba + offset_on_drive(launch, request.offset) / queue.block_size;
    return {{{request.use_sgl ? head | flag_sgl : head, 0},
             {0, data.low},
             {data.high, lba},
             {request.size / queue.block_size - 1, 0}}};
}
