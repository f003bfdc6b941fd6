// Loading one tile by TMA. It needs compute capability 9.0.
#pragma once

#include "device.cuh"

struct Tiling {
    uint32_t tile_cols, tile_rows, tiles_across;
    uint32_t kept_bytes;  // of each tile, in the output
};

struct alignas(128) TensorMap {
    uint8_t opaque[128];
};

#if __CUDA_ARCH__ >= 900
static TUTTI_DEVICE uint32_t in_shared(const void *pointer) {
    return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

static TUTTI_DEVICE void request_tile(const TensorMap *map, uint32_t col, uint32_t row, void *tile,
                                      uint32_t bytes, uint64_t *barrier) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                 : : "r"(in_shared(barrier)), "r"(bytes) : "memory");
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.tile.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3}], [%4];"
                 : : "r"(in_shared(tile)), "l"(map), "r"(col), "r"(row), "r"(in_shared(barrier))
                 : "memory");
}

static TUTTI_DEVICE bool tile_arrived(uint64_t *barrier) {
    uint32_t arrived;
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0;"
                 " selp.u32 %0, 1, 0, p; }"
                 : "=r"(arrived) : "r"(in_shared(barrier)) : "memory");
    return arrived;
}

// The whole block loads tile `index` into its dynamic shared memory, and copies it to its place in
// `out`. Returns false, with *late set, if the tile did not arrive within `ticks`.
static TUTTI_DEVICE bool copy_tile(const TensorMap *map, uint32_t box_bytes, Tiling tiling,
                                   uint32_t index, uint8_t *out, tutti::u64 ticks, uint32_t *late) {
    extern TUTTI_SHARED __align__(128) uint8_t tile[];
    TUTTI_SHARED uint64_t barrier;

    // Spoiled first, so that zeros past the tensor's edge can only be the hardware's.
    for (uint32_t at = TUTTI_THREAD_IDX_X; at < box_bytes; at += TUTTI_BLOCK_DIM_X) tile[at] = 0xee;
    if (TUTTI_THREAD_IDX_X == 0)
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" : : "r"(in_shared(&barrier)) : "memory");
    // Orders those ordinary writes before the TMA unit's.
    asm volatile("fence.proxy.async.shared::cta;" : : : "memory");
    TUTTI_SYNC_THREADS;
    if (TUTTI_THREAD_IDX_X == 0)
        request_tile(map, index % tiling.tiles_across * tiling.tile_cols,
                     index / tiling.tiles_across * tiling.tile_rows, tile, box_bytes, &barrier);
    bool arrived = false;
    for (tutti::Deadline deadline(ticks); !(arrived = tile_arrived(&barrier)) && !deadline.passed();) {
    }
    if (!__syncthreads_and(arrived)) {
        tutti::store(late, 1);
        return false;
    }
    if (TUTTI_THREAD_IDX_X == 0)
        asm volatile("mbarrier.inval.shared::cta.b64 [%0];" : : "r"(in_shared(&barrier)) : "memory");
    for (uint32_t at = TUTTI_THREAD_IDX_X; at < tiling.kept_bytes; at += TUTTI_BLOCK_DIM_X)
        out[static_cast<size_t>(index) * tiling.kept_bytes + at] = tile[at];
    return true;
}
#endif
