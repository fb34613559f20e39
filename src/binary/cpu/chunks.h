// Converting a chunk of a strip to and from the working type.
#pragma once

#include "binary/entry.h"
#include "runtime/vector.h"

KILN_INLINE void *kiln_chunk_at(const kiln_strip *strip, int first, size_t element_bytes) {
    return (char *)strip->data + (strip->repeats ? 0 : first * element_bytes);
}

// The callers pass a constant for one of the types, and the other is f32.
KILN_INLINE void kiln_convert_chunk(void *to, kiln_dtype to_dtype, const void *from, kiln_dtype from_dtype) {
#pragma GCC unroll 4
    for (int i = 0; i < KILN_BINARY_CHUNK; i += KILN_LANES)
        kiln_store_floats(to, to_dtype, i, kiln_load_floats(from, from_dtype, i));
}

// Returns the chunk where it lies, or else in `buffer`.
KILN_INLINE const float *kiln_read_chunk_f32(const kiln_strip *strip, int first, float *buffer) {
    if (strip->dtype == KILN_F32)
        return kiln_chunk_at(strip, first, sizeof(float));
    const void *halves = kiln_chunk_at(strip, first, sizeof(uint16_t));
    if (strip->dtype == KILN_F16)
        kiln_convert_chunk(buffer, KILN_F32, halves, KILN_F16);
    else
        kiln_convert_chunk(buffer, KILN_F32, halves, KILN_BF16);
    return buffer;
}

KILN_INLINE const double *kiln_read_chunk_f64(const kiln_strip *strip, int first, double *buffer) {
    return kiln_chunk_at(strip, first, sizeof(double));
}

KILN_INLINE void kiln_write_chunk_f32(const kiln_strip *strip, int first, const float *results) {
    if (strip->dtype == KILN_F32)
        kiln_convert_chunk((float *)strip->data + first, KILN_F32, results, KILN_F32);
    else if (strip->dtype == KILN_F16)
        kiln_convert_chunk((uint16_t *)strip->data + first, KILN_F16, results, KILN_F32);
    else
        kiln_convert_chunk((uint16_t *)strip->data + first, KILN_BF16, results, KILN_F32);
}

KILN_INLINE void kiln_write_chunk_f64(const kiln_strip *strip, int first, const double *results) {
#pragma omp simd
    for (int i = 0; i < KILN_BINARY_CHUNK; i++)
        ((double *)strip->data)[first + i] = results[i];
}
