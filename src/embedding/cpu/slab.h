// What generated CPU updates are made of. They see a slab of rows as floats, padded to whole vectors; the
// loading and rounding are compiled once, in slab.c, which keeps an optimizer cheap to compile.
#pragma once

#include "embedding/optimizer_code.h"
#include "runtime/lanes.h"

enum { KILN_SLAB_ROWS = 32, KILN_SLAB_FLOATS = 1024 };

typedef struct {
    int first, count; // within kiln_cpu_rows
    int dim;
} kiln_slab;

// One array's part of each row in a slab. It points into the table where that needs no conversion.
typedef struct {
    void *rows[KILN_SLAB_ROWS];
    _Alignas(64) float floats[KILN_SLAB_FLOATS];
} kiln_slab_buffer;

KILN_INLINE kiln_slab kiln_next_slab(const kiln_cpu_rows *rows, kiln_slab slab) {
    const int first = slab.first + slab.count;
    const int64_t most = kiln_min(KILN_SLAB_ROWS, kiln_max(KILN_SLAB_FLOATS / rows->stride, 1));
    return (kiln_slab){first, (int)kiln_min(most, rows->count - first), slab.dim};
}

KILN_INLINE kiln_slab kiln_first_slab(const kiln_cpu_rows *rows) {
    return kiln_next_slab(rows, (kiln_slab){.dim = rows->table->dim});
}

KILN_INLINE float *kiln_slab_gradient(const kiln_cpu_rows *rows, kiln_slab slab, int row) {
    return rows->sums + (int64_t)(slab.first + row) * rows->stride;
}

typedef void kiln_slab_move(const kiln_cpu_rows *rows, kiln_slab slab, int array, kiln_dtype dtype,
                            kiln_slab_buffer *buffer);
#define kiln_load_elements KILN_ISA_NAME(kiln_load_elements)
#define kiln_store_elements KILN_ISA_NAME(kiln_store_elements)
#define kiln_load_scalars KILN_ISA_NAME(kiln_load_scalars)
#define kiln_store_scalars KILN_ISA_NAME(kiln_store_scalars)
kiln_slab_move kiln_load_elements, kiln_store_elements, kiln_load_scalars, kiln_store_scalars;

// With ?: instead, GCC merges the tests of two sums into a branch, and the loop is not vectorised.
KILN_INLINE float kiln_zero_unless(bool wanted, float value) {
    return kiln_float_of(kiln_bits_of(value) & -(uint32_t)wanted);
}

// A template's functions. <math.h> takes longer to parse than an update does to compile.
float cbrtf(float), ceilf(float), exp2f(float), expf(float), expm1f(float), fabsf(float), floorf(float),
    log1pf(float), log2f(float), logf(float), sqrtf(float), tanhf(float), copysignf(float, float),
    powf(float, float);

// The C library's own would stop a loop from being vectorised.
KILN_INLINE float kiln_fmaxf(float a, float b) {
    return (a > b) | (b != b) ? a : b;
}
KILN_INLINE float kiln_fminf(float a, float b) {
    return (a < b) | (b != b) ? a : b;
}
#define fmaxf kiln_fmaxf
#define fminf kiln_fminf
