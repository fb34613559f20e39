// Moving rows of f32, f16 or bf16 that need not be a whole number of vectors.
#pragma once

#include "embedding/cpu_prefetch.h"
#include "runtime/vector.h"

// Instructions are spelled out, for the reason that vector.h gives.

KILN_INLINE int kiln_real_bytes(kiln_dtype dtype) {
    return dtype == KILN_F32 ? 4 : 2;
}

#if KILN_LANES == 16
// By the narrowest register that holds them, since a wider one would wait for the next cache line too.
KILN_INLINE kiln_floats kiln_load_bytes(const void *data, int bytes) {
    const uint64_t mask = (UINT64_C(1) << bytes) - 1;
    const kiln_floats *from = data;
    kiln_floats vector;
    if (bytes <= 16)
        __asm__("vmovdqu8 %1, %x0%{%2%}%{z%}" : "=v"(vector) : "m"(*from), "Yk"(mask));
    else if (bytes <= 32)
        __asm__("vmovdqu8 %1, %t0%{%2%}%{z%}" : "=v"(vector) : "m"(*from), "Yk"(mask));
    else
        __asm__("vmovdqu8 %1, %0%{%2%}%{z%}" : "=v"(vector) : "m"(*from), "Yk"(mask));
    return vector;
}

KILN_INLINE void kiln_store_bytes(void *data, int bytes, kiln_floats vector) {
    const uint64_t mask = (UINT64_C(1) << bytes) - 1;
    kiln_floats *to = data;
    if (bytes <= 16)
        __asm__("vmovdqu8 %x1, %0%{%2%}" : "+m"(*to) : "v"(vector), "Yk"(mask));
    else if (bytes <= 32)
        __asm__("vmovdqu8 %t1, %0%{%2%}" : "+m"(*to) : "v"(vector), "Yk"(mask));
    else
        __asm__("vmovdqu8 %1, %0%{%2%}" : "+m"(*to) : "v"(vector), "Yk"(mask));
}
#endif

// The first `count` elements, which are fewer than a vector's, and zeros.
KILN_INLINE kiln_floats kiln_load_few(const void *data, kiln_dtype dtype, int count) {
#if KILN_LANES == 16
    const kiln_floats bytes = kiln_load_bytes(data, count * kiln_real_bytes(dtype));
    return kiln_load_floats(&bytes, dtype, 0);
#else
    kiln_floats floats = {0};
    kiln_halves halves = {0};
#    pragma GCC unroll 8
    for (int lane = 0; lane < KILN_LANES - 1; lane++) {
        if (lane < count && dtype == KILN_F32)
            floats[lane] = ((const float *)data)[lane];
        else if (lane < count)
            halves[lane] = ((const uint16_t *)data)[lane];
    }
    if (dtype == KILN_F32)
        return floats;
    return dtype == KILN_F16 ? kiln_widen_f16(halves) : kiln_widen_bf16(halves);
#endif
}

KILN_INLINE void kiln_store_few(void *data, kiln_dtype dtype, int count, kiln_floats floats) {
    kiln_halves halves = {0};
    if (dtype != KILN_F32)
        halves = dtype == KILN_F16 ? kiln_narrow_f16(floats) : kiln_narrow_bf16(floats);
#if KILN_LANES == 16
    if (dtype != KILN_F32)
        __asm__("vmovaps %1, %t0" : "=v"(floats) : "v"(halves));
    kiln_store_bytes(data, count * kiln_real_bytes(dtype), floats);
#else
#    pragma GCC unroll 8
    for (int lane = 0; lane < KILN_LANES - 1; lane++) {
        if (lane < count && dtype == KILN_F32)
            ((float *)data)[lane] = floats[lane];
        else if (lane < count)
            ((uint16_t *)data)[lane] = halves[lane];
    }
#endif
}

// An output that no cache will hold is streamed: written past the caches, without first being read. That
// pays only for whole cache lines, and needs a fence before another thread reads them.
KILN_INLINE bool kiln_can_stream(uintptr_t addresses_and_sizes) {
    return KILN_LANES > 4 && addresses_and_sizes % KILN_LINE_BYTES == 0;
}

KILN_INLINE void kiln_write_floats(void *data, kiln_dtype dtype, int64_t i, kiln_floats floats, bool stream) {
#if KILN_LANES > 4
    if (stream && dtype == KILN_F32) {
        __asm__("vmovntps %1, %0" : "=m"(*(kiln_floats *)((float *)data + i)) : "v"(floats));
        return;
    }
    if (dtype != KILN_F32) {
        const kiln_halves halves = dtype == KILN_F16 ? kiln_narrow_f16(floats) : kiln_narrow_bf16(floats);
        kiln_halves *to = (kiln_halves *)((uint16_t *)data + i);
        if (stream)
            __asm__("vmovntps %1, %0" : "=m"(*to) : "v"(halves));
        else
            *to = halves;
        return;
    }
#endif
    kiln_store_floats(data, dtype, i, floats);
}

KILN_INLINE void kiln_end_stream(bool stream) {
#if KILN_LANES > 4
    if (stream)
        __asm__ volatile("sfence" ::: "memory");
#endif
}

KILN_INLINE void kiln_convert_row(const void *from, kiln_dtype from_dtype, void *to, kiln_dtype to_dtype,
                                  int dim, bool stream) {
    if (dim < KILN_LANES) {
        kiln_store_few(to, to_dtype, dim, kiln_load_few(from, from_dtype, dim));
        return;
    }
    const int last = dim - KILN_LANES;
    for (int column = 0; column < last; column += KILN_LANES)
        kiln_write_floats(to, to_dtype, column, kiln_load_floats(from, from_dtype, column), stream);
    kiln_write_floats(to, to_dtype, last, kiln_load_floats(from, from_dtype, last), stream);
}

// sum + factor * term, fused where the instruction set can.
KILN_INLINE kiln_floats kiln_add_scaled(kiln_floats sum, float factor, kiln_floats term) {
    const kiln_floats factors = factor - (kiln_floats){0};
#if KILN_LANES > 4 && __has_builtin(__builtin_elementwise_fma)
    return __builtin_elementwise_fma(factors, term, sum);
#elif KILN_LANES == 16
    enum { EVERY_LANE = 0xffff, CURRENT_ROUNDING = 4 };
    return __builtin_ia32_vfmaddps512_mask(factors, term, sum, EVERY_LANE, CURRENT_ROUNDING);
#elif KILN_LANES == 8
    return __builtin_ia32_vfmaddps256(factors, term, sum);
#else
    return sum + factors * term;
#endif
}
