// One block reads a matrix from a drive and then loads it by TMA, with no kernel boundary between.
#include "submit/driver.cuh"
#include "tma.cuh"

#if __CUDA_ARCH__ >= 900
extern "C" TUTTI_GLOBAL void read_and_load(const __grid_constant__ TensorMap map, Tiling tiling,
                                           uint32_t tiles, uint8_t *before, uint8_t *after,
                                           u64 ticks, uint32_t *late, io_launch launch) {
    TUTTI_SHARED Shared shared;
    const auto copy_tiles = [&](uint8_t *out) {
        for (uint32_t index = 0; index < tiles; index++)
            if (!copy_tile(&map, tiling.kept_bytes, tiling, index, out, ticks, late)) return false;
        return true;
    };

    // The old contents first, so that whatever can cache them has done so.
    if (!copy_tiles(before)) return;
    Driver(launch, shared).run();
    // Puts the drive's data, which came before its completions, before this block's later loads.
    TUTTI_THREADFENCE_SYSTEM;
    // The TMA unit reads through the async proxy, which that fence does not order.
    asm volatile("fence.proxy.async.global;" : : : "memory");
    copy_tiles(after);
}
#endif
