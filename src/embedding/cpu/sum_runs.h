// The CPU kernel that sums the gradients of each row's run of uses.
#pragma once

#include "embedding/cpu/tile.h"
#include "embedding/cpu_kernels.h"

KILN_INLINE kiln_floats kiln_clip_floats(kiln_floats floats, float limit) {
    for (int lane = 0; lane < KILN_LANES; lane++)
        floats[lane] = kiln_clip(floats[lane], limit);
    return floats;
}

// Sums one tile of the run that starts at `at`, and returns where the run ends.
KILN_INLINE int64_t kiln_sum_run(const kiln_runs *runs, int64_t at, int column, kiln_dtype dtype,
                                 kiln_tiling tiling, kiln_floats *sums) {
    const int64_t size = kiln_real_bytes(dtype), unit_bytes = runs->unit * size;
    const char *gradient = (const char *)runs->gradient + column * size;
    const uint32_t row = runs->uses[at].row;
    KILN_EACH_VECTOR (v, tiling)
        sums[v] = (kiln_floats){0};
    do {
        if (__builtin_expect(kiln_run_covers_block(runs, at), 0)) {
            KILN_EACH_VECTOR (v, tiling)
                sums[v] += kiln_load_tile(runs->block_sums + at + column, KILN_F32, tiling, v);
            at += runs->block;
            continue;
        }
        const uint64_t ahead = runs->uses[at + kiln_tiles_ahead(dtype, tiling)].position;
        kiln_prefetch_tile((uintptr_t)gradient + ahead * unit_bytes, dtype, tiling);
        const char *tile = gradient + runs->uses[at].position * unit_bytes;
        const float factor = runs->factors ? runs->factors[at] : 1;
        if (runs->limit == 0) {
            KILN_EACH_VECTOR (v, tiling)
                sums[v] = kiln_add_scaled(sums[v], factor, kiln_load_tile(tile, dtype, tiling, v));
        } else {
            KILN_EACH_VECTOR (v, tiling)
                sums[v] = kiln_add_scaled(
                    sums[v], factor, kiln_clip_floats(kiln_load_tile(tile, dtype, tiling, v), runs->limit));
        }
        at++;
    } while (at < runs->count && runs->uses[at].row == row);
    return at;
}

KILN_INLINE int64_t kiln_sum_tiles(kiln_runs runs, int64_t at, int64_t end, kiln_run_sums *to,
                                   kiln_dtype dtype, kiln_tiling tiling) {
    const kiln_run_sums group = *to;
    kiln_floats poison = {0}; // NaN once any sum is not finite
    int count = 0;
    for (; count < group.capacity && at < end; count++) {
        const uint64_t row = group.rows[count] = runs.uses[at].row;
        for (int array = 0; array < runs.arrays_ahead; array++) {
            const int64_t bytes = runs.table->row_bytes[array];
            kiln_prefetch_bytes((uintptr_t)runs.table->home.arrays[array] + row * bytes,
                                kiln_min(bytes, 1024));
        }
        float *sum = group.sums + (int64_t)count * group.stride;
        if (tiling.dim < group.stride)
            __builtin_memset(sum + group.stride - 16, 0, 16 * sizeof *sum);
        const int64_t first = at;
        int column = 0;
        do {
            kiln_floats sums[KILN_TILE_VECTORS], zeros = {0};
            at = kiln_sum_run(&runs, first, column, dtype, tiling, sums);
            KILN_EACH_VECTOR (v, tiling) {
                sums[v] *= runs.unscale;
                zeros = kiln_add_scaled(zeros, 0, sums[v]);
                kiln_store_floats(sum + column, KILN_F32, kiln_vector_column(tiling, v), sums[v]);
            }
            poison += zeros;
        } while ((column = kiln_next_tile(tiling, column)));
    }
    bool finite = true;
    for (int lane = 0; lane < KILN_LANES; lane++)
        finite &= poison[lane] == 0;
    to->count = count;
    to->finite = finite;
    return at;
}

KILN_INLINE int64_t kiln_sum_runs(const kiln_runs *runs, int64_t at, int64_t end, kiln_run_sums *to,
                                  kiln_dtype dtype) {
    KILN_WITH_TILING(runs->table->dim, at = kiln_sum_tiles(*runs, at, end, to, dtype, tiling));
    return at;
}
