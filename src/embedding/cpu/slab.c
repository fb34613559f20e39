// Moves a slab of rows between a table and the padded floats that an update works on.
#include "embedding/cpu/slab.h"
#include "embedding/cpu/row.h"

KILN_INLINE char *address_of(const kiln_cpu_rows *rows, int index, int array) {
    return rows->table->home.arrays[array] + (int64_t)rows->rows[index] * rows->table->row_bytes[array];
}

KILN_INLINE bool is_in_place(kiln_slab slab, kiln_dtype dtype) {
    return dtype == KILN_F32 && slab.dim % KILN_LANES == 0;
}

KILN_INLINE void point_into_table(const kiln_cpu_rows *rows, kiln_slab slab, int array,
                                  kiln_slab_buffer *buffer) {
    for (int row = 0; row < slab.count; row++)
        buffer->rows[row] = address_of(rows, slab.first + row, array);
}

KILN_INLINE uint32_t noise_key_of(const kiln_cpu_rows *rows, int index, int array) {
    return kiln_row_noise_key(rows->now->noise_key, rows->table->index, rows->rows[index], array);
}

KILN_INLINE void load_rows(const kiln_cpu_rows *rows, kiln_slab slab, int array, kiln_dtype dtype,
                           kiln_slab_buffer *buffer) {
    const int size = kiln_real_bytes(dtype), rest = slab.dim % KILN_LANES, whole = slab.dim - rest;
    const int stride = rows->stride;
    float *to = stride <= KILN_SLAB_FLOATS ? buffer->floats : rows->scratch + (int64_t)array * stride;
    for (int row = 0; row < slab.count; row++, to += stride) {
        const char *from = address_of(rows, slab.first + row, array);
        buffer->rows[row] = to;
        for (int i = 0; i < whole; i += KILN_LANES)
            *(kiln_floats *)(to + i) = kiln_load_floats(from, dtype, i);
        if (rest > 0)
            *(kiln_floats *)(to + whole) = kiln_load_few(from + (int64_t)whole * size, dtype, rest);
    }
}

// The noise of two vectors' columns, from `first`. Each hash serves a pair of neighbours.
KILN_INLINE void draw_noise(uint32_t key, int first, uint16_t *noise) {
    uint32_t pairs[KILN_LANES];
#pragma omp simd
    for (int lane = 0; lane < KILN_LANES; lane++)
        pairs[lane] = kiln_pair_noise(key, first / 2 + lane);
    __builtin_memcpy(noise, pairs, sizeof pairs);
}

// A vector, rounded so that narrowing it loses nothing more.
KILN_INLINE kiln_floats dither(const float *values, kiln_dtype dtype, const uint16_t *noise) {
    const kiln_words bits = kiln_widen_halves(*(const kiln_halves *)noise);
    float rounded[KILN_LANES];
#pragma omp simd
    for (int lane = 0; lane < KILN_LANES; lane++)
        rounded[lane] = kiln_dither(values[lane], dtype, bits[lane]);
    return *(const kiln_floats *)rounded;
}

KILN_INLINE void store_rows(const kiln_cpu_rows *rows, kiln_slab slab, int array, kiln_dtype dtype,
                            const kiln_slab_buffer *buffer) {
    const int size = kiln_real_bytes(dtype), rest = slab.dim % KILN_LANES, whole = slab.dim - rest;
    const bool dithers = dtype != KILN_F32 && !rows->now->round_to_nearest;
    for (int row = 0; row < slab.count; row++) {
        const float *from = buffer->rows[row];
        char *to = address_of(rows, slab.first + row, array);
        const uint32_t key = dithers ? noise_key_of(rows, slab.first + row, array) : 0;
        uint16_t noise[2 * KILN_LANES];
        int i = 0;
        for (; dithers && i + 2 * KILN_LANES <= whole; i += 2 * KILN_LANES) {
            draw_noise(key, i, noise);
            kiln_store_floats(to, dtype, i, dither(from + i, dtype, noise));
            kiln_store_floats(to, dtype, i + KILN_LANES,
                              dither(from + i + KILN_LANES, dtype, noise + KILN_LANES));
        }
        for (; i < slab.dim; i += KILN_LANES) {
            const int half = i & KILN_LANES;
            if (dithers && half == 0)
                draw_noise(key, i, noise);
            const kiln_floats values =
                dithers ? dither(from + i, dtype, noise + half) : *(const kiln_floats *)(from + i);
            if (i < whole)
                kiln_store_floats(to, dtype, i, values);
            else
                kiln_store_few(to + (int64_t)whole * size, dtype, rest, values);
        }
    }
}

void kiln_load_elements(const kiln_cpu_rows *rows, kiln_slab slab, int array, kiln_dtype dtype,
                        kiln_slab_buffer *buffer) {
    if (is_in_place(slab, dtype))
        point_into_table(rows, slab, array, buffer);
    else if (dtype == KILN_F32)
        load_rows(rows, slab, array, KILN_F32, buffer);
    else if (dtype == KILN_F16)
        load_rows(rows, slab, array, KILN_F16, buffer);
    else
        load_rows(rows, slab, array, KILN_BF16, buffer);
}

void kiln_store_elements(const kiln_cpu_rows *rows, kiln_slab slab, int array, kiln_dtype dtype,
                         kiln_slab_buffer *buffer) {
    if (dtype == KILN_F16)
        store_rows(rows, slab, array, KILN_F16, buffer);
    else if (dtype == KILN_BF16)
        store_rows(rows, slab, array, KILN_BF16, buffer);
    else if (!is_in_place(slab, dtype))
        store_rows(rows, slab, array, KILN_F32, buffer);
}

KILN_INLINE bool is_16_bit(kiln_dtype dtype) {
    return dtype == KILN_F16 || dtype == KILN_BF16;
}

void kiln_load_scalars(const kiln_cpu_rows *rows, kiln_slab slab, int array, kiln_dtype dtype,
                       kiln_slab_buffer *buffer) {
    point_into_table(rows, slab, array, buffer);
    for (int row = 0; is_16_bit(dtype) && row < slab.count; row++) {
        const uint16_t bits = *(const uint16_t *)buffer->rows[row];
        buffer->floats[row] = dtype == KILN_F16 ? kiln_f16_to_float(bits) : kiln_bf16_to_float(bits);
        buffer->rows[row] = &buffer->floats[row];
    }
}

void kiln_store_scalars(const kiln_cpu_rows *rows, kiln_slab slab, int array, kiln_dtype dtype,
                        kiln_slab_buffer *buffer) {
    for (int row = 0; is_16_bit(dtype) && row < slab.count; row++) {
        float value = buffer->floats[row];
        if (!rows->now->round_to_nearest)
            value =
                kiln_dither(value, dtype, kiln_pair_noise(noise_key_of(rows, slab.first + row, array), 0));
        *(uint16_t *)address_of(rows, slab.first + row, array) =
            dtype == KILN_F16 ? kiln_float_to_f16(value) : kiln_float_to_bf16(value);
    }
}
