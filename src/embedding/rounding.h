// Stochastic rounding. The noise is a function of seed, step, table, row, array and column alone, so it
// is the same on every back end, for any split of the work and wherever the row is stored.
#pragma once

#include "runtime/float16.h"

KILN_INLINE uint64_t kiln_mix64(uint64_t bits) {
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93;
    return bits ^ bits >> 32;
}

KILN_INLINE uint64_t kiln_step_noise_key(uint64_t seed, int64_t step) {
    return kiln_mix64(kiln_mix64(seed) + (uint64_t)step);
}

KILN_INLINE uint32_t kiln_row_noise_key(uint64_t step_key, int table, uint32_t row, int array) {
    return (uint32_t)kiln_mix64(step_key + ((uint64_t)array << 56 | (uint64_t)table << 32 | row));
}

// 16 bits of noise for column 2 * pair in the low half, and for the next column in the high half.
KILN_INLINE uint32_t kiln_pair_noise(uint32_t row_key, uint32_t pair) {
    uint32_t bits = row_key + pair * 0x9e3779b9;
    bits = (bits ^ bits >> 16) * 0x7feb352d;
    bits = (bits ^ bits >> 15) * 0x846ca68b;
    return bits ^ bits >> 16;
}

// One of the two f16 or bf16 neighbours of `value`, whose mean over the low 16 bits of `noise` is `value`.
KILN_INLINE float kiln_dither(float value, kiln_dtype dtype, uint32_t noise) {
    const uint32_t dropped = dtype == KILN_F16 ? 0x1fff : 0xffff;
    // fp16's subnormals are as far apart as its smallest normal numbers, so they are rounded up there.
    const bool lifted = dtype == KILN_F16 && __builtin_fabsf(value) < 0x1p-14f;
    const float lift = lifted ? __builtin_copysignf(0x1p-14f, value) : 0;
    const float rounded = kiln_float_of((kiln_bits_of(value + lift) + (noise & dropped)) & ~dropped) - lift;
    return value == value ? rounded : value;
}
