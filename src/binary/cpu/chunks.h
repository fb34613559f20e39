// Converting a chunk of a strip to and from the working type.
#pragma once

#include "binary/entry.h"
#include "runtime/vector.h"

// A Xeon's own prefetching keeps too few lines in flight: this halves its time for 2^22 doubles on 8 threads.
// On an EPYC it halves that of nextafter. Past the end of a tensor a prefetch does no harm.
KILN_INLINE void kiln_prefetch_chunk(const void *chunk, int element_bytes) {
    enum { BYTES_AHEAD = 2048 };
#pragma GCC unroll 8
    for (int byte = 0; byte < KILN_BINARY_CHUNK * element_bytes; byte += 64)
        __builtin_prefetch((const char *)chunk + BYTES_AHEAD + byte);
}

KILN_INLINE void *kiln_chunk_at(const kiln_strip *strip, int first, int element_bytes) {
    char *chunk = (char *)strip->data + (strip->repeats ? 0 : (ptrdiff_t)first * element_bytes);
    kiln_prefetch_chunk(chunk, element_bytes);
    return chunk;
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
        kiln_convert_chunk(kiln_chunk_at(strip, first, sizeof(float)), KILN_F32, results, KILN_F32);
    else if (strip->dtype == KILN_F16)
        kiln_convert_chunk(kiln_chunk_at(strip, first, sizeof(uint16_t)), KILN_F16, results, KILN_F32);
    else
        kiln_convert_chunk(kiln_chunk_at(strip, first, sizeof(uint16_t)), KILN_BF16, results, KILN_F32);
}

KILN_INLINE void kiln_write_chunk_f64(const kiln_strip *strip, int first, const double *results) {
    double *out = kiln_chunk_at(strip, first, sizeof(double));
#pragma omp simd
    for (int i = 0; i < KILN_BINARY_CHUNK; i++)
        out[i] = results[i];
}

// Two neighbouring bf16 numbers.
typedef uint32_t kiln_bf16_pair __attribute__((aligned(2), may_alias));

KILN_INLINE float kiln_first_of(uint32_t pair) {
    return kiln_float_of(pair << 16);
}

KILN_INLINE float kiln_second_of(uint32_t pair) {
    return kiln_float_of(pair & 0xffff0000);
}

// The upper half is kiln_float_to_bf16, whose 16-bit result would make the compiler repack the vectors.
KILN_INLINE uint32_t kiln_round_upper_half(float value) {
    const uint32_t bits = kiln_bits_of(value);
    return __builtin_isnan(value) ? 0x7fff0000 : bits + 0x7fff + (bits >> 16 & 1);
}

KILN_INLINE uint32_t kiln_pair_of(float first, float second) {
    return kiln_round_upper_half(first) >> 16 | (kiln_round_upper_half(second) & 0xffff0000);
}
