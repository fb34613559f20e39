// The widest vector of floats in the instruction set being compiled for, and its 16-bit loads and stores.
#pragma once

#include "runtime/float16.h"
#include "runtime/lanes.h"

// These may sit at any element-aligned address.
typedef float kiln_floats __attribute__((vector_size(4 * KILN_LANES), aligned(4), may_alias));
typedef uint32_t kiln_words __attribute__((vector_size(4 * KILN_LANES), aligned(4), may_alias));
typedef int32_t kiln_ints __attribute__((vector_size(4 * KILN_LANES), aligned(4), may_alias));
typedef uint16_t kiln_halves __attribute__((vector_size(2 * KILN_LANES), aligned(2), may_alias));

// `chosen` is the result of a comparison.
KILN_INLINE kiln_ints kiln_pick(kiln_ints chosen, kiln_ints if_chosen, kiln_ints otherwise) {
    return (chosen & if_chosen) | (~chosen & otherwise);
}

// Instructions are spelled out, since <immintrin.h> would triple the compile time of a small generated file.

// gcc 12 makes four instructions of the generic conversion.
KILN_INLINE kiln_words kiln_widen_halves(kiln_halves halves) {
#if KILN_LANES > 4
    kiln_words words;
    __asm__("vpmovzxwd %1, %0" : "=v"(words) : "vm"(halves));
    return words;
#else
    return __builtin_convertvector(halves, kiln_words);
#endif
}

KILN_INLINE kiln_floats kiln_widen_f16(kiln_halves halves) {
#if KILN_LANES > 4
    kiln_floats floats;
    __asm__("vcvtph2ps %1, %0" : "=v"(floats) : "vm"(halves));
    return floats;
#else
    // kiln_f16_to_float, which gcc 12 runs lane by lane here.
    const kiln_words bits = kiln_widen_halves(halves);
    const kiln_ints magnitude = (kiln_ints)bits & 0x7fff, is_subnormal = magnitude < 0x400;
    const kiln_ints normal = (magnitude << 13) + 0x38000000 + ((magnitude >= 0x7c00) & 0x38000000);
    const kiln_ints subnormal = (kiln_ints)(__builtin_convertvector(magnitude, kiln_floats) * 0x1p-24f);
    return (kiln_floats)((bits & 0x8000) << 16 | (kiln_words)kiln_pick(is_subnormal, subnormal, normal));
#endif
}

KILN_INLINE kiln_halves kiln_narrow_f16(kiln_floats floats) {
#if KILN_LANES > 4
    kiln_halves halves;
    __asm__("vcvtps2ph $0, %1, %0" : "=v"(halves) : "v"(floats)); // to nearest even
    return halves;
#else
    // kiln_float_to_f16, likewise.
    const kiln_ints bits = (kiln_ints)floats, magnitude = bits & 0x7fffffff;
    const kiln_words word = (kiln_words)magnitude; // the lanes that are not picked may wrap
    const kiln_ints normal = (kiln_ints)((word - 0x38000000 + 0xfff + (word >> 13 & 1)) >> 13);
    const kiln_ints subnormal = (kiln_ints)((kiln_floats)magnitude + 0.5f) - (int32_t)kiln_bits_of(0.5f);
    const kiln_ints finite = kiln_pick(magnitude < 0x38800000, subnormal, normal);
    const kiln_ints beyond = 0x7c00 | ((magnitude > 0x7f800000) & 0x200);
    return __builtin_convertvector((bits >> 16 & 0x8000) | kiln_pick(magnitude < 0x47800000, finite, beyond),
                                   kiln_halves);
#endif
}

KILN_INLINE kiln_floats kiln_widen_bf16(kiln_halves halves) {
    return (kiln_floats)(kiln_widen_halves(halves) << 16);
}

KILN_INLINE kiln_halves kiln_narrow_bf16(kiln_floats floats) {
    // NOLINTNEXTLINE(misc-redundant-expression): true of NaN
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
