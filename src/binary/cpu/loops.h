// The loops of a generated CPU file, which includes this after its formulas for each working type.
#define KILN_EACH_IN_CHUNK(i) _Pragma("omp simd") for (int i = 0; (i) < KILN_BINARY_CHUNK; (i)++)

#if KILN_FLOATING && KILN_HAS_FLOATS
#    include "binary/cpu/direct.h"

KILN_INLINE const number *TYPED(kiln_read_b)(const kiln_strip *b, int first, number *buffer) {
    if (!KILN_INTEGER_B || kiln_is_floating(b->dtype))
        return TYPED(kiln_read_chunk)(b, first, buffer);
    const int at = b->repeats ? 0 : first;
    if (b->dtype == KILN_I32)
        KILN_EACH_IN_CHUNK(i) buffer[i] = (number)((const int32_t *)b->data)[at + i];
    else
        KILN_EACH_IN_CHUNK(i) buffer[i] = (number)kiln_any_integer_at(b->data, b->dtype, at + i);
    return buffer;
}

KILN_INLINE void TYPED(kiln_values)(const number *a, const number *b, number *results,
                                    const kiln_binary_constants *constants) {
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
}

KILN_INLINE void TYPED(kiln_gradients)(const number *a, const number *b, const number *upstream,
                                       number *results, const kiln_binary_constants *constants) {
    const kiln_dtype dtype = constants->dtype;
    const number scale = constants->scale.KILN_SUFFIX;
    if (constants->formula == KILN_GRADIENT_A)
        KILN_EACH_IN_CHUNK(i)
    results[i] = upstream[i] * scale * TYPED(kiln_gradient_a)(a[i], b[i], dtype, constants);
    else KILN_EACH_IN_CHUNK(i) results[i] =
        upstream[i] * scale * TYPED(kiln_gradient_b)(a[i], b[i], dtype, constants);
}

static void TYPED(kiln_compute)(const kiln_strip strips[KILN_SLOTS], int count,
                                const kiln_binary_constants *shared) {
    // Copies stay in registers.
    const kiln_binary_constants constants = *shared;
    if (TYPED(kiln_compute_directly)(strips, count, &constants))
        return;
    const kiln_strip a_strip = strips[KILN_SLOT_A], b_strip = strips[KILN_SLOT_B],
                     out = strips[KILN_SLOT_OUT];
    for (int first = 0; first < count; first += KILN_BINARY_CHUNK) {
        _Alignas(64) number buffers[KILN_SLOTS][KILN_BINARY_CHUNK], results[KILN_BINARY_CHUNK];
        const number *a = TYPED(kiln_read_chunk)(&a_strip, first, buffers[KILN_SLOT_A]);
        const number *b = TYPED(kiln_read_b)(&b_strip, first, buffers[KILN_SLOT_B]);
        if (KILN_HAS_GRADIENTS && constants.formula != KILN_VALUE) {
            const number *upstream =
                TYPED(kiln_read_chunk)(&strips[KILN_SLOT_UPSTREAM], first, buffers[KILN_SLOT_UPSTREAM]);
            TYPED(kiln_gradients)(a, b, upstream, results, &constants);
        } else {
            TYPED(kiln_values)(a, b, results, &constants);
        }
        TYPED(kiln_write_chunk)(&out, first, results);
    }
}

#elif !KILN_FLOATING && KILN_HAS_INTEGERS

// Integers stay in their own type, where a vector holds the most of them.
#    define KILN_INTEGER_LOOP(type, dtype)                                                                   \
        for (int first = 0; first < count; first += KILN_BINARY_CHUNK) {                                     \
            const type *a = kiln_chunk_at(&a_strip, first, sizeof(type));                                    \
            const type *b = kiln_chunk_at(&b_strip, first, sizeof(type));                                    \
            type *out = kiln_chunk_at(&out_strip, first, sizeof(type));                                      \
            KILN_EACH_IN_CHUNK(i)                                                                            \
            out[i] = (type)TYPED(kiln_integer_value)(a[i], b[i], dtype, &constants);                         \
        }

static void TYPED(kiln_compute)(const kiln_strip strips[KILN_SLOTS], int count,
                                const kiln_binary_constants *shared) {
    const kiln_binary_constants constants = *shared;
    const kiln_strip a_strip = strips[KILN_SLOT_A], b_strip = strips[KILN_SLOT_B],
                     out_strip = strips[KILN_SLOT_OUT];
#    if KILN_BITS == 64
    KILN_INTEGER_LOOP(int64_t, KILN_I64)
#    else
    switch (constants.dtype) {
    case KILN_U8: KILN_INTEGER_LOOP(uint8_t, KILN_U8) break;
    case KILN_I8: KILN_INTEGER_LOOP(int8_t, KILN_I8) break;
    case KILN_I16: KILN_INTEGER_LOOP(int16_t, KILN_I16) break;
    default: KILN_INTEGER_LOOP(int32_t, KILN_I32)
    }
#    endif
}

#endif
