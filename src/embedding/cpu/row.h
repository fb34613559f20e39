// Moving rows of f32, f16 or bf16 that need not be a whole number of vectors.
#pragma once

#include "embedding/cpu_prefetch.h"
#include "runtime/vector.h"

#if KILN_LANES > 4
#    include <immintrin.h>
#endif

KILN_INLINE int kiln_real_bytes(kiln_dtype dtype) {
    return dtype == KILN_F32 ? 4 : 2;
}

#if KILN_LANES == 16
// By the narrowest register that holds them, since a wider one would wait for the next cache line too.
KILN_INLINE kiln_floats kiln_load_bytes(const void *data, int bytes) {
    const uint64_t mask = (UINT64_C(1) << bytes) - 1;
    if (bytes <= 16)
        return (kiln_floats)_mm512_zextsi128_si512(_mm_maskz_loadu_epi8((__mmask16)mask, data));
    if (bytes <= 32)
        return (kiln_floats)_mm512_zextsi256_si512(_mm256_maskz_loadu_epi8((__mmask32)mask, data));
    return (kiln_floats)_mm512_maskz_loadu_epi8(mask, data);
}

KILN_INLINE void kiln_store_bytes(void *data, int bytes, kiln_floats vector) {
    const uint64_t mask = (UINT64_C(1) << bytes) - 1;
    if (bytes <= 16)
        _mm_mask_storeu_epi8(data, (__mmask16)mask, _mm512_castsi512_si128((__m512i)vector));
    else if (bytes <= 32)
        _mm256_mask_storeu_epi8(data, (__mmask32)mask, _mm512_castsi512_si256((__m512i)vector));
    else
        _mm512_mask_storeu_epi8(data, mask, (__m512i)vector);
}
#endif

// The first `count` elements, which are fewer than a vector's, and zeros.
KILN_INLINE kiln_floats kiln_load_few(const void *data, kiln_dtype dtype, int count) {
#if KILN_LANES == 16
    const kiln_floats bytes = kiln_load_bytes(data, count * kiln_real_bytes(dtype));
    return kiln_load_floats(&bytes, dtype, 0);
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
    return dtype == KILN_F16 ? kiln_widen_f16(halves) : kiln_widen_bf16(halves);
#endif
}

KILN_INLINE void kiln_store_few(void *data, kiln_dtype dtype, int count, kiln_floats floats) {
    kiln_halves halves = {0};
    if (dtype != KILN_F32)
        halves = dtype == KILN_F16 ? kiln_narrow_f16(floats) : kiln_narrow_bf16(floats);
#if KILN_LANES == 16
    const kiln_floats bytes =
        dtype == KILN_F32 ? floats : (kiln_floats)_mm512_zextsi256_si512((__m256i)halves);
    kiln_store_bytes(data, count * kiln_real_bytes(dtype), bytes);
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

// An output that no cache will hold is streamed: written past the caches, without first being read. That
// pays only for whole cache lines, and needs a fence before another thread reads them.
KILN_INLINE bool kiln_can_stream(uintptr_t addresses_and_sizes) {
    return KILN_LANES > 4 && addresses_and_sizes % KILN_LINE_BYTES == 0;
}

KILN_INLINE void kiln_write_floats(void *data, kiln_dtype dtype, int64_t i, kiln_floats floats, bool stream) {
#if KILN_LANES > 4
    if (stream) {
        kiln_floats bytes = {0};
        kiln_store_floats(&bytes, dtype, 0, floats);
        void *to = (char *)data + i * kiln_real_bytes(dtype);
        switch (KILN_LANES * kiln_real_bytes(dtype)) {
        case 16: _mm_stream_ps(to, *(const __m128_u *)&bytes); return;
#    if KILN_LANES == 16
        case 64: _mm512_stream_ps(to, bytes); return;
#    endif
        default: _mm256_stream_ps(to, *(const __m256_u *)&bytes); return;
        }
    }
#endif
    kiln_store_floats(data, dtype, i, floats);
}

KILN_INLINE void kiln_end_stream(bool stream) {
#if KILN_LANES > 4
    if (stream)
        _mm_sfence();
#endif
}

KILN_INLINE void kiln_convert_row(const void *from, kiln_dtype from_dtype, void *to, kiln_dtype to_dtype,
                                  int dim, bool stream) {
    if (dim < KILN_LANES) {
        kiln_store_few(to, to_dtype, dim, kiln_load_few(from, from_dtype, dim));
        return;
    }
    const int last = dim - KILN_LANES;
    for (int column = 0; column < last; column += KILN_LANES)
        kiln_write_floats(to, to_dtype, column, kiln_load_floats(from, from_dtype, column), stream);
    kiln_write_floats(to, to_dtype, last, kiln_load_floats(from, from_dtype, last), stream);
}

// sum + factor * term, fused where the instruction set can.
KILN_INLINE kiln_floats kiln_add_scaled(kiln_floats sum, float factor, kiln_floats term) {
#if KILN_LANES == 16
    return _mm512_fmadd_ps(_mm512_set1_ps(factor), term, sum);
#elif KILN_LANES == 8
    return _mm256_fmadd_ps(_mm256_set1_ps(factor), term, sum);
#else
    return sum + factor * term;
#endif
}
