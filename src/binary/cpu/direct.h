// Loops that keep a value in registers from load to store, for the common call: every tensor has one type,
// and the formula has no exceptions. loops.h includes this for each floating working type.

KILN_INLINE void TYPED(kiln_direct_chunk)(const number *a, const number *b, number *out,
                                          const kiln_binary_constants *constants) {
#pragma omp simd
    for (int i = 0; i < KILN_BINARY_CHUNK; i++)
        out[i] = TYPED(kiln_value)(a[i], b[i], constants->dtype, constants);
}

#if KILN_BITS == 32

KILN_INLINE void kiln_direct_chunk_f16(const void *a, const void *b, void *out,
                                       const kiln_binary_constants *constants) {
    for (int i = 0; i < KILN_BINARY_CHUNK; i += KILN_LANES) {
        float x[KILN_LANES], y[KILN_LANES], results[KILN_LANES];
        *(kiln_floats *)x = kiln_load_floats(a, KILN_F16, i);
        *(kiln_floats *)y = kiln_load_floats(b, KILN_F16, i);
#    pragma omp simd
        for (int lane = 0; lane < KILN_LANES; lane++)
            results[lane] = kiln_value_f32(x[lane], y[lane], KILN_F16, constants);
        kiln_store_floats(out, KILN_F16, i, *(const kiln_floats *)results);
    }
}

// A word holds two numbers, which a shift and a mask widen: nothing moves between lanes.
KILN_INLINE void kiln_direct_chunk_bf16(const kiln_bf16_pair *a, const kiln_bf16_pair *b, kiln_bf16_pair *out,
                                        const kiln_binary_constants *constants) {
#    pragma omp simd
    for (int i = 0; i < KILN_BINARY_CHUNK / 2; i++)
        out[i] =
            kiln_pair_of(kiln_value_f32(kiln_first_of(a[i]), kiln_first_of(b[i]), KILN_BF16, constants),
                         kiln_value_f32(kiln_second_of(a[i]), kiln_second_of(b[i]), KILN_BF16, constants));
}

#endif

KILN_INLINE void TYPED(kiln_direct_loop)(const kiln_strip strips[KILN_SLOTS], int count, kiln_dtype dtype,
                                         const kiln_binary_constants *constants) {
    const int size = kiln_is_half(dtype) ? sizeof(uint16_t) : sizeof(number);
    const kiln_strip a_strip = strips[KILN_SLOT_A], b_strip = strips[KILN_SLOT_B];
    const kiln_strip out_strip = {strips[KILN_SLOT_OUT].data};
    for (int first = 0; first < count; first += KILN_BINARY_CHUNK) {
        const void *a = kiln_chunk_at(&a_strip, first, size), *b = kiln_chunk_at(&b_strip, first, size);
        void *out = kiln_chunk_at(&out_strip, first, size);
#if KILN_BITS == 32
        if (dtype == KILN_F16)
            kiln_direct_chunk_f16(a, b, out, constants);
        if (dtype == KILN_BF16)
            kiln_direct_chunk_bf16(a, b, out, constants);
#endif
        if (!kiln_is_half(dtype))
            TYPED(kiln_direct_chunk)(a, b, out, constants);
    }
}

// Returns false, having done nothing, for any other call. The baseline goes without, to save build time.
KILN_INLINE bool TYPED(kiln_compute_directly)(const kiln_strip strips[KILN_SLOTS], int count,
                                              const kiln_binary_constants *constants) {
    const kiln_dtype dtype = constants->dtype;
    const bool has_loop = !KILN_HAS_EXCEPTIONS && !KILN_INTEGER_B && !KILN_COSTLY && KILN_LANES > 4;
    const bool is_gradient = KILN_HAS_GRADIENTS && constants->formula != KILN_VALUE;
    // Beside 16-bit tensors, a scalar and the terms of a sum are f32.
    const bool is_mixed =
        KILN_BITS == 32 && (strips[KILN_SLOT_A].dtype != dtype || strips[KILN_SLOT_B].dtype != dtype ||
                            strips[KILN_SLOT_OUT].dtype != dtype);
    if (!has_loop || is_gradient || is_mixed)
        return false;
    if (KILN_BITS == 64)
        TYPED(kiln_direct_loop)(strips, count, KILN_F64, constants);
    else if (dtype == KILN_F32)
        TYPED(kiln_direct_loop)(strips, count, KILN_F32, constants);
    else if (dtype == KILN_F16)
        TYPED(kiln_direct_loop)(strips, count, KILN_F16, constants);
    else
        TYPED(kiln_direct_loop)(strips, count, KILN_BF16, constants);
    return true;
}
