// The widest vector of floats in the instruction set being compiled for, and its 16-bit loads and stores.
#pragma once

#include "runtime/float16.h"
#include "runtime/lanes.h"

#if KILN_LANES > 4
#    include <immintrin.h>
#endif

// These may sit at any element-aligned address.
typedef float kiln_floats __attribute__((vector_size(4 * KILN_LANES), aligned(4), may_alias));
typedef uint32_t kiln_words __attribute__((vector_size(4 * KILN_LANES), aligned(4), may_alias));
typedef uint16_t kiln_halves __attribute__((vector_size(2 * KILN_LANES), aligned(2), may_alias));

KILN_INLINE kiln_floats kiln_widen_f16(kiln_halves halves) {
#if KILN_LANES == 16
    return _mm512_cvtph_ps((__m256i)halves);
#elif KILN_LANES == 8
    return _mm256_cvtph_ps((__m128i)halves);
#else
    kiln_floats floats = {0};
    for (int lane = 0; lane < KILN_LANES; lane++)
        floats[lane] = kiln_f16_to_float(halves[lane]);
    return floats;
#endif
}

KILN_INLINE kiln_halves kiln_narrow_f16(kiln_floats floats) {
#if KILN_LANES == 16
    return (kiln_halves)_mm512_cvtps_ph(floats, _MM_FROUND_TO_NEAREST_INT);
#elif KILN_LANES == 8
    return (kiln_halves)_mm256_cvtps_ph(floats, _MM_FROUND_TO_NEAREST_INT);
#else
    kiln_halves halves = {0};
    for (int lane = 0; lane < KILN_LANES; lane++)
        halves[lane] = kiln_float_to_f16(floats[lane]);
    return halves;
#endif
}

// gcc 12 makes four instructions of the generic conversion.
KILN_INLINE kiln_words kiln_widen_halves(kiln_halves halves) {
#if KILN_LANES == 16
    return (kiln_words)_mm512_cvtepu16_epi32((__m256i)halves);
#elif KILN_LANES == 8
    return (kiln_words)_mm256_cvtepu16_epi32((__m128i)halves);
#else
    return __builtin_convertvector(halves, kiln_words);
#endif
}

KILN_INLINE kiln_floats kiln_widen_bf16(kiln_halves halves) {
    return (kiln_floats)(kiln_widen_halves(halves) << 16);
}

KILN_INLINE kiln_halves kiln_narrow_bf16(kiln_floats floats) {
    const kiln_words bits = (kiln_words)floats, is_nan = (kiln_words)(floats != floats);
    const kiln_words nearest_even = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    return __builtin_convertvector((nearest_even & ~is_nan) | (is_nan & 0x7fff), kiln_halves);
}

// Elements i to i + KILN_LANES of an f32, f16 or bf16 array. A constant `dtype` folds away.
KILN_INLINE kiln_floats kiln_load_floats(const void *data, kiln_dtype dtype, int64_t i) {
    if (dtype == KILN_F32)
        return *(const kiln_floats *)((const float *)data + i);
    const kiln_halves halves = *(const kiln_halves *)((const uint16_t *)data + i);
    return dtype == KILN_F16 ? kiln_widen_f16(halves) : kiln_widen_bf16(halves);
}

KILN_INLINE void kiln_store_floats(void *data, kiln_dtype dtype, int64_t i, kiln_floats floats) {
    if (dtype == KILN_F32)
        *(kiln_floats *)((float *)data + i) = floats;
    else
        *(kiln_halves *)((uint16_t *)data + i) =
            dtype == KILN_F16 ? kiln_narrow_f16(floats) : kiln_narrow_bf16(floats);
}
