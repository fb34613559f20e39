// The OCP FP8 formats, e4m3 and e5m2, in plain, branch-free C, which compilers can vectorise.
#pragma once

#include "runtime/float16.h"

KILN_INLINE float kiln_fp8_largest(kiln_dtype dtype) {
    return dtype == KILN_E5M2 ? 57344.0f : 448.0f;
}

// Widening goes through fp16, which hardware converts: the value is this fp16 times kiln_fp8_f16_factor.
KILN_INLINE uint16_t kiln_fp8_to_f16(uint8_t byte, kiln_dtype dtype) {
    const uint16_t magnitude = (uint16_t)((byte & 0x7f) << 7);
    const uint16_t nan = (magnitude + 0x80) & 0x4000; // Only all ones carry into fp16's top exponent bit.
    return (uint16_t)(dtype == KILN_E5M2 ? byte << 8 : (byte & 0x80) << 8 | nan | magnitude);
}

KILN_INLINE float kiln_fp8_f16_factor(kiln_dtype dtype) {
    return dtype == KILN_E5M2 ? 1.0f : 256.0f;
}

// Rounds to nearest even, and saturates: infinity too becomes the largest number.
KILN_INLINE uint8_t kiln_float_to_fp8(float value, kiln_dtype dtype) {
    const int fraction_bits = dtype == KILN_E5M2 ? 2 : 3, dropped = 23 - fraction_bits;
    const int32_t least_normal = (int32_t)kiln_bits_of(dtype == KILN_E5M2 ? 0x1p-14f : 0x1p-6f);
    const int32_t largest = (int32_t)kiln_bits_of(kiln_fp8_largest(dtype));
    const int32_t unbounded = (int32_t)(kiln_bits_of(value) & 0x7fffffff);
    const int32_t magnitude = unbounded < largest ? unbounded : largest;
    const int32_t rebiased = magnitude - least_normal + (1 << 23);
    const int32_t normal = (rebiased + (1 << (dropped - 1)) - 1 + (magnitude >> dropped & 1)) >> dropped;
    // Floats just above the anchor are as far apart as the format's subnormals, so the addition rounds.
    const int32_t anchor = least_normal + (dropped << 23);
    const int32_t subnormal =
        (int32_t)kiln_bits_of(kiln_float_of(magnitude) + kiln_float_of(anchor)) - anchor;
    const uint32_t finite =
        (kiln_bits_of(value) >> 24 & 0x80) | (magnitude < least_normal ? subnormal : normal);
    return (uint8_t)(unbounded > 0x7f800000 ? 0x7f : finite);
}
