// The bits of floating numbers, for each floating working type.

HELPER wrapping TYPED(bits_of)(number x) {
    wrapping bits;
    __builtin_memcpy(&bits, &x, sizeof bits);
    return bits;
}

HELPER number TYPED(number_of)(wrapping bits) {
    number x;
    __builtin_memcpy(&x, &bits, sizeof x);
    return x;
}

// The same two in the format of `dtype`, which may be narrower than `number`.
HELPER wrapping TYPED(encode)(number x, kiln_dtype dtype) {
#if KILN_BITS == 32
    if (kiln_is_half(dtype))
        return dtype == KILN_F16 ? kiln_float_to_f16(x) : kiln_float_to_bf16(x);
#endif
    return TYPED(bits_of)(x);
}

HELPER number TYPED(decode)(wrapping bits, kiln_dtype dtype) {
#if KILN_BITS == 32
    if (kiln_is_half(dtype))
        return dtype == KILN_F16 ? kiln_f16_to_float((uint16_t)bits) : kiln_bf16_to_float((uint16_t)bits);
#endif
    return TYPED(number_of)(bits);
}

HELPER number TYPED(exponent_bias)(void) {
    return KILN_BITS == 64 ? 1023 : 127;
}

// 2^n, for a whole n smaller than the bias in magnitude.
HELPER number TYPED(power_of_two)(number n) {
    const int fraction_bits = KILN_BITS == 64 ? 52 : 23;
    // Numbers of this size are 1 apart, so the sum has the biased exponent in its lowest bits.
    const number shifted = n + ((number)((wrapping)1 << fraction_bits) + TYPED(exponent_bias)());
    return TYPED(number_of)(TYPED(bits_of)(shifted) << fraction_bits);
}
