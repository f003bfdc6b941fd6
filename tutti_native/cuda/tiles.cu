// Copies a matrix out tile by tile, a block for each: by TMA, or by ordinary loads.
#include "tma.cuh"

extern "C" TUTTI_GLOBAL void load_plain(const uint8_t *matrix, tutti::u64 cols, tutti::u64 rows,
                                        tutti::u64 stride, uint32_t element, Tiling tiling,
                                        uint8_t *out) {
    tutti::u64 tile = TUTTI_BLOCK_IDX_X;
    for (uint32_t at = TUTTI_THREAD_IDX_X; at < tiling.kept_bytes; at += TUTTI_BLOCK_DIM_X) {
        tutti::u64 col = tile % tiling.tiles_across * tiling.tile_cols + at / element % tiling.tile_cols;
        tutti::u64 row = tile / tiling.tiles_across * tiling.tile_rows + at / element / tiling.tile_cols;
        out[tile * tiling.kept_bytes + at] =
            col < cols && row < rows ? matrix[row * stride + col * element + at % element] : 0;
    }
}

#if __CUDA_ARCH__ >= 900
extern "C" TUTTI_GLOBAL void load_tma(const __grid_constant__ TensorMap map, uint32_t box_bytes,
                                      Tiling tiling, uint8_t *out, tutti::u64 ticks,
                                      uint32_t *late) {
    copy_tile(&map, box_bytes, tiling, TUTTI_BLOCK_IDX_X, out, ticks, late);
}
#endif
