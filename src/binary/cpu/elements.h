// Moving and converting runs of elements, for any operator.
#pragma once

#include "binary/entry.h"
#include "runtime/vector.h"

#include <stdlib.h>
#include <string.h>

// Strides in elements.
typedef struct {
    char *data;
    int64_t column_stride, row_stride;
} matrix;

KILN_INLINE void copy_line(char *to, int64_t to_stride, const char *from, int64_t from_stride, int count,
                           int size) {
    if (to_stride == 1 && from_stride == 1) {
        memcpy(to, from, (size_t)count * size);
    } else if (to_stride == 1 && from_stride == 0) {
        uint64_t element = 0;
        memcpy(&element, from, size);
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * size, &element, size);
    } else {
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * to_stride * size, from + i * from_stride * size, size);
    }
}

KILN_INLINE void copy_lines(matrix to, matrix from, int rows, int columns, int size) {
    for (int64_t row = 0; row < rows; row++)
        copy_line(to.data + row * to.row_stride * size, to.column_stride,
                  from.data + row * from.row_stride * size, from.column_stride, columns, size);
}

static matrix transposed(matrix m) {
    return (matrix){m.data, m.row_stride, m.column_stride};
}

static void copy_matrix(matrix to, matrix from, int rows, int columns, int size) {
    enum { SHORT_LINE = 8 };
    // Lines should be long, and follow the source, whose rows may all share a few sets of the cache.
    const bool lies_down_columns = from.row_stride && llabs(from.row_stride) < llabs(from.column_stride);
    if (rows >= SHORT_LINE && (columns < SHORT_LINE || lies_down_columns)) {
        const int old_rows = rows;
        to = transposed(to), from = transposed(from), rows = columns, columns = old_rows;
    }
    switch (size) {
    case 1: copy_lines(to, from, rows, columns, 1); break;
    case 2: copy_lines(to, from, rows, columns, 2); break;
    case 4: copy_lines(to, from, rows, columns, 4); break;
    default: copy_lines(to, from, rows, columns, 8);
    }
}

// The rest take whole chunks.

KILN_INLINE void widen_halves(float *to, const void *from, kiln_dtype dtype, int count) {
#pragma GCC unroll 4
    for (int i = 0; i < (count & -KILN_BINARY_CHUNK); i += KILN_LANES)
        kiln_store_floats(to, KILN_F32, i, kiln_load_floats(from, dtype, i));
}

KILN_INLINE void narrow_to_halves(void *to, kiln_dtype dtype, const float *from, int count) {
#pragma GCC unroll 4
    for (int i = 0; i < (count & -KILN_BINARY_CHUNK); i += KILN_LANES)
        kiln_store_floats(to, dtype, i, kiln_load_floats(from, KILN_F32, i));
}

KILN_INLINE void widen_integers(void *to, kiln_dtype working, const void *from, kiln_dtype dtype, int count) {
#pragma omp simd
    for (int i = 0; i < (count & -KILN_BINARY_CHUNK); i++) {
        if (working == KILN_F64)
            ((double *)to)[i] = (double)kiln_any_integer_at(from, dtype, i);
        else
            ((float *)to)[i] = (float)kiln_any_integer_at(from, dtype, i);
    }
}

// To f32 or f64.
static void widen(void *to, kiln_dtype working, const void *from, kiln_dtype dtype, int count) {
    switch (dtype) {
    case KILN_F16: widen_halves(to, from, KILN_F16, count); break;
    case KILN_BF16: widen_halves(to, from, KILN_BF16, count); break;
    case KILN_I32: widen_integers(to, working, from, KILN_I32, count); break;
    case KILN_I64: widen_integers(to, working, from, KILN_I64, count); break;
    default: widen_integers(to, working, from, dtype, count);
    }
}

static void narrow(void *to, kiln_dtype dtype, const float *from, int count) {
    if (dtype == KILN_F16)
        narrow_to_halves(to, KILN_F16, from, count);
    else
        narrow_to_halves(to, KILN_BF16, from, count);
}

// ---- These take any count.

enum { SUM_LANES = 32 }; // The same in every instruction set, and so is the order of the sum.

KILN_INLINE double sum_in_lanes(const void *numbers, kiln_dtype working, int count) {
    double lanes[SUM_LANES] = {0}, sum = 0;
    int done = 0;
    for (; done + SUM_LANES <= count; done += SUM_LANES)
#pragma GCC unroll SUM_LANES
        for (int lane = 0; lane < SUM_LANES; lane++)
            lanes[lane] += working == KILN_F64 ? ((const double *)numbers)[done + lane]
                                               : (double)((const float *)numbers)[done + lane];
    for (; done < count; done++)
        sum += working == KILN_F64 ? ((const double *)numbers)[done] : (double)((const float *)numbers)[done];
#pragma GCC unroll 5
    for (int half = SUM_LANES / 2; half > 0; half /= 2)
        for (int lane = 0; lane < half; lane++)
            lanes[lane] += lanes[lane + half];
    return sum + lanes[0];
}

static double sum_of(const void *numbers, kiln_dtype working, int count) {
    return working == KILN_F64 ? sum_in_lanes(numbers, KILN_F64, count)
                               : sum_in_lanes(numbers, KILN_F32, count);
}

KILN_INLINE bool has_zero_in(const void *integers, kiln_dtype dtype, int count) {
    int zeros = 0;
#pragma omp simd reduction(| : zeros)
    for (int i = 0; i < count; i++)
        zeros |= kiln_any_integer_at(integers, dtype, i) == 0;
    return zeros;
}

static bool has_zero(const void *integers, kiln_dtype dtype, int count) {
    switch (dtype) {
    case KILN_I64: return has_zero_in(integers, KILN_I64, count);
    case KILN_I32: return has_zero_in(integers, KILN_I32, count);
    case KILN_I16: return has_zero_in(integers, KILN_I16, count);
    default: return has_zero_in(integers, KILN_U8, count);
    }
}
