// A tile is as much of a row as a kernel keeps in registers while it sums.
//
// Where the width is not a multiple of the vector's, the last vector or tile is moved back to overlap the one
// before it. The shared columns get the same sums twice, so only rows narrower than one vector need masks.
#pragma once

#include "runtime/vector.h"

enum { KILN_TILE_VECTORS = 8, KILN_LINE_BYTES = 64 };

// Kernels are specialised on `vectors`, which is 0 for a row narrower than one.
typedef struct {
    int vectors, dim;
    int last; // the column of the last vector, within a tile
} kiln_tiling;

KILN_INLINE int kiln_tile_vectors(int dim) {
    const int64_t vectors = kiln_ceil_div(dim, KILN_LANES);
    return dim < KILN_LANES ? 0 : (int)kiln_ceil_div(vectors, kiln_ceil_div(vectors, KILN_TILE_VECTORS));
}

KILN_INLINE kiln_tiling kiln_tiling_of(int vectors, int dim) {
    return (kiln_tiling){vectors, dim,
                         vectors > 1 ? (int)kiln_min(vectors * KILN_LANES, dim) - KILN_LANES : 0};
}

// Runs the statement with `tiling` declared, and its number of vectors known to the compiler.
#define KILN_TILING_CASE(vectors, dim, statement)                                                            \
    case vectors: {                                                                                          \
        const kiln_tiling tiling = kiln_tiling_of(vectors, dim);                                             \
        statement;                                                                                           \
    } break;
#define KILN_WITH_TILING(dim, statement)                                                                     \
    switch (kiln_tile_vectors(dim)) {                                                                        \
        KILN_TILING_CASE(0, dim, statement)                                                                  \
        KILN_TILING_CASE(1, dim, statement)                                                                  \
        KILN_TILING_CASE(2, dim, statement)                                                                  \
        KILN_TILING_CASE(3, dim, statement)                                                                  \
        KILN_TILING_CASE(4, dim, statement)                                                                  \
        KILN_TILING_CASE(5, dim, statement)                                                                  \
        KILN_TILING_CASE(6, dim, statement)                                                                  \
        KILN_TILING_CASE(7, dim, statement)                                                                  \
    default: KILN_TILING_CASE(KILN_TILE_VECTORS, dim, statement)                                             \
    }

// The column of the tile after the one at `column`, or 0 after the last.
KILN_INLINE int kiln_next_tile(kiln_tiling tiling, int column) {
    const int width = tiling.vectors * KILN_LANES;
    if (tiling.vectors <= KILN_TILE_VECTORS / 2 || column + width >= tiling.dim)
        return 0;
    return (int)kiln_min(column + width, tiling.dim - width);
}

#define KILN_EACH_VECTOR(v, tiling)                                                                          \
    _Pragma("GCC unroll 16") for (int v = 0; v < (tiling).vectors + !(tiling).vectors; v++)

KILN_INLINE int kiln_real_bytes(kiln_dtype dtype) {
    return dtype == KILN_F32 ? 4 : 2;
}

// The first `count` elements, which are fewer than a vector's, and zeros.
KILN_INLINE kiln_floats kiln_load_few(const void *data, kiln_dtype dtype, int count) {
#if KILN_LANES == 16
    const __mmask16 mask = (__mmask16)((1u << count) - 1);
    if (dtype == KILN_F32)
        return _mm512_maskz_loadu_ps(mask, data);
    const kiln_halves halves = (kiln_halves)_mm256_maskz_loadu_epi16(mask, data);
#else
    kiln_floats floats = {0};
    kiln_halves halves = {0};
#    pragma GCC unroll 8
    for (int lane = 0; lane < KILN_LANES - 1; lane++) {
        if (lane < count && dtype == KILN_F32)
            floats[lane] = ((const float *)data)[lane];
        else if (lane < count)
            halves[lane] = ((const uint16_t *)data)[lane];
    }
    if (dtype == KILN_F32)
        return floats;
#endif
    return dtype == KILN_F16 ? kiln_widen_f16(halves) : kiln_widen_bf16(halves);
}

KILN_INLINE void kiln_store_few(void *data, kiln_dtype dtype, int count, kiln_floats floats) {
    kiln_halves halves = {0};
    if (dtype != KILN_F32)
        halves = dtype == KILN_F16 ? kiln_narrow_f16(floats) : kiln_narrow_bf16(floats);
#if KILN_LANES == 16
    const __mmask16 mask = (__mmask16)((1u << count) - 1);
    if (dtype == KILN_F32)
        _mm512_mask_storeu_ps(data, mask, floats);
    else
        _mm256_mask_storeu_epi16(data, mask, (__m256i)halves);
#else
#    pragma GCC unroll 8
    for (int lane = 0; lane < KILN_LANES - 1; lane++) {
        if (lane < count && dtype == KILN_F32)
            ((float *)data)[lane] = floats[lane];
        else if (lane < count)
            ((uint16_t *)data)[lane] = halves[lane];
    }
#endif
}

KILN_INLINE int kiln_vector_column(kiln_tiling tiling, int v) {
    return v + 1 < tiling.vectors ? v * KILN_LANES : tiling.last;
}

// Vector `v` of the tile that starts at `tile`.
KILN_INLINE kiln_floats kiln_load_tile(const void *tile, kiln_dtype dtype, kiln_tiling tiling, int v) {
    return tiling.vectors ? kiln_load_floats(tile, dtype, kiln_vector_column(tiling, v))
                          : kiln_load_few(tile, dtype, tiling.dim);
}

KILN_INLINE void kiln_store_tile(void *tile, kiln_dtype dtype, kiln_tiling tiling, int v,
                                 kiln_floats floats) {
    if (tiling.vectors)
        kiln_store_floats(tile, dtype, kiln_vector_column(tiling, v), floats);
    else
        kiln_store_few(tile, dtype, tiling.dim, floats);
}

KILN_INLINE kiln_floats kiln_add_scaled(kiln_floats sum, float factor, kiln_floats term) {
#if KILN_LANES == 16
    return _mm512_fmadd_ps(_mm512_set1_ps(factor), term, sum);
#elif KILN_LANES == 8
    return _mm256_fmadd_ps(_mm256_set1_ps(factor), term, sum);
#else
    return sum + factor * term;
#endif
}

// Prefetches take integers, since their addresses come from ids that have not been checked yet.
KILN_INLINE void kiln_prefetch_line(uintptr_t address) {
    __builtin_prefetch((const void *)address); // NOLINT(performance-no-int-to-ptr)
}

KILN_INLINE void kiln_prefetch_bytes(uintptr_t address, int64_t bytes) {
    for (int64_t at = 0; at < bytes - 1; at += KILN_LINE_BYTES)
        kiln_prefetch_line(address + at);
    kiln_prefetch_line(address + bytes - 1);
}

KILN_INLINE void kiln_prefetch_tile(uintptr_t tile, kiln_dtype dtype, kiln_tiling tiling) {
    const int size = kiln_real_bytes(dtype);
    KILN_EACH_VECTOR (v, tiling) {
        if (v * KILN_LANES * size % KILN_LINE_BYTES == 0)
            kiln_prefetch_line(tile + (uintptr_t)v * KILN_LANES * size);
    }
    kiln_prefetch_line(tile + (uintptr_t)(tiling.vectors ? tiling.last + KILN_LANES : tiling.dim) * size - 1);
}

// How many tiles ahead a kernel prefetches.
KILN_INLINE int kiln_tiles_ahead(kiln_dtype dtype, kiln_tiling tiling) {
    return tiling.vectors * KILN_LANES * kiln_real_bytes(dtype) > 256 ? 16 : 32;
}
