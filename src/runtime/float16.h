// fp16 and bf16 conversions in plain, branch-free C, which compilers can vectorise.
#pragma once

#include "runtime/base.h"

KILN_INLINE uint32_t kiln_bits_of(float value) {
    uint32_t bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits;
}

KILN_INLINE float kiln_float_of(uint32_t bits) {
    float value;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

KILN_INLINE float kiln_bf16_to_float(uint16_t bits) {
    return kiln_float_of((uint32_t)bits << 16);
}

KILN_INLINE uint16_t kiln_float_to_bf16(float value) {
    const uint32_t bits = kiln_bits_of(value);
    const uint32_t nearest_even = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    return (uint16_t)(value != value ? 0x7fff : nearest_even);
}

KILN_INLINE float kiln_f16_to_float(uint16_t bits) {
    const uint32_t magnitude = bits & 0x7fffu;
    const uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 0x70000000 : 0x38000000);
    const uint32_t subnormal = kiln_bits_of((float)(int32_t)magnitude * 0x1p-24f);
    return kiln_float_of((bits & 0x8000u) << 16 | (magnitude < 0x400 ? subnormal : normal));
}

KILN_INLINE uint16_t kiln_float_to_f16(float value) {
    const uint32_t bits = kiln_bits_of(value), magnitude = bits & 0x7fffffff;
    const uint32_t normal = (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13;
    // Floats just above one half are 2^-24 apart, like fp16's subnormals, so the addition rounds.
    const uint32_t subnormal = kiln_bits_of(kiln_float_of(magnitude) + 0.5f) - kiln_bits_of(0.5f);
    const uint32_t finite = magnitude < 0x38800000 ? subnormal : normal;
    const uint32_t beyond = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
    return (uint16_t)((bits >> 16 & 0x8000) | (magnitude < 0x47800000 ? finite : beyond));
}
