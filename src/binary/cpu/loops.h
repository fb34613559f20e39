// The loops of a generated CPU file, which includes this after its formulas for each working type.
#if KILN_FLOATING && KILN_HAS_FLOATS

KILN_INLINE void TYPED(kiln_compute_chunk)(const number *a, const number *b, number *out,
                                           const kiln_binary_constants *constants) {
    // `out` may be an operand, which the exceptions still need.
    number results[KILN_BINARY_CHUNK];
    const kiln_dtype dtype = constants->dtype;
    wrapping exceptions = 0;
#    pragma omp simd reduction(| : exceptions)
    for (int i = 0; i < KILN_BINARY_CHUNK; i++) {
        results[i] = TYPED(kiln_value)(a[i], b[i], dtype, constants);
        exceptions |= TYPED(kiln_is_exception)(a[i], b[i], dtype, constants);
    }
    for (int i = 0; exceptions && i < KILN_BINARY_CHUNK; i++)
        if (TYPED(kiln_is_exception)(a[i], b[i], dtype, constants))
            results[i] = TYPED(kiln_exception)(a[i], b[i], dtype, constants);
    __builtin_memcpy(out, results, sizeof results);
}

static void TYPED(kiln_compute)(void *const data[KILN_SLOTS], int count,
                                const kiln_binary_constants *shared) {
    const kiln_binary_constants constants = *shared; // A copy stays in registers.
    const number *a = data[KILN_SLOT_A], *b = data[KILN_SLOT_B];
    number *out = data[KILN_SLOT_OUT];
#    if KILN_HAS_GRADIENTS
    const number *upstream = data[KILN_SLOT_UPSTREAM], scale = constants.scale.KILN_SUFFIX;
    if (constants.formula == KILN_GRADIENT_A) {
#        pragma omp simd
        for (int i = 0; i < (count & -KILN_BINARY_CHUNK); i++)
            out[i] = upstream[i] * scale * TYPED(kiln_gradient_a)(a[i], b[i], constants.dtype, &constants);
        return;
    }
    if (constants.formula == KILN_GRADIENT_B) {
#        pragma omp simd
        for (int i = 0; i < (count & -KILN_BINARY_CHUNK); i++)
            out[i] = upstream[i] * scale * TYPED(kiln_gradient_b)(a[i], b[i], constants.dtype, &constants);
        return;
    }
#    endif
    for (int i = 0; i < count; i += KILN_BINARY_CHUNK)
        TYPED(kiln_compute_chunk)(a + i, b + i, out + i, &constants);
}

#elif !KILN_FLOATING && KILN_HAS_INTEGERS

// Integers stay in their own type, where a vector holds the most of them.
#    define KILN_INTEGER_LOOP(type)                                                                          \
        {                                                                                                    \
            const type *a = data[KILN_SLOT_A], *b = data[KILN_SLOT_B];                                       \
            type *out = data[KILN_SLOT_OUT];                                                                 \
            _Pragma("omp simd") for (int i = 0; i < (count & -KILN_BINARY_CHUNK); i++) out[i] =              \
                (type)TYPED(kiln_integer_value)(a[i], b[i], constants.dtype, &constants);                    \
        }

KILN_INLINE number TYPED(kiln_integer_value)(KILN_FORMULA_ARGUMENTS) {
    const bool by_zero = KILN_DIVIDES && b == 0; // The caller reports it.
    const number value = TYPED(kiln_value)(a, b | by_zero, dtype, kiln_constants);
    return by_zero ? 0 : value;
}

static void TYPED(kiln_compute)(void *const data[KILN_SLOTS], int count,
                                const kiln_binary_constants *shared) {
    const kiln_binary_constants constants = *shared;
#    if KILN_BITS == 64
    KILN_INTEGER_LOOP(int64_t)
#    else
    switch (constants.dtype) {
    case KILN_U8: KILN_INTEGER_LOOP(uint8_t) break;
    case KILN_I8: KILN_INTEGER_LOOP(int8_t) break;
    case KILN_I16: KILN_INTEGER_LOOP(int16_t) break;
    default: KILN_INTEGER_LOOP(int32_t)
    }
#    endif
}

#endif
