// Stein's algorithm, for each integer working type. It needs no division.

HELPER wrapping TYPED(magnitude)(number x) {
    return x < 0 ? 0 - (wrapping)x : (wrapping)x;
}

HELPER int TYPED(trailing_zeros)(wrapping x) {
#ifdef __CUDA_ARCH__
    return (KILN_BITS == 64 ? __ffsll((long long)x) : __ffs((int)x)) - 1;
#else
    return KILN_BITS == 64 ? __builtin_ctzll(x) : __builtin_ctz((unsigned)x);
#endif
}

HELPER wrapping TYPED(common_divisor)(wrapping x, wrapping y) {
#if KILN_BITS == 64 && defined(__cplusplus) // A GPU's registers have 32 bits.
    if ((x | y) >> 32 == 0)
        return common_divisor_i32((uint32_t)x, (uint32_t)y);
#endif
    if (x == 0 || y == 0)
        return x | y;
    const int twos = TYPED(trailing_zeros)(x | y);
    x >>= TYPED(trailing_zeros)(x);
    y >>= TYPED(trailing_zeros)(y);
    while (x != y) {
        const wrapping low = x < y ? x : y, high = x < y ? y : x;
        y = (high - low) >> TYPED(trailing_zeros)(x - y);
        x = low;
    }
    return x << twos;
}
