// What host code hands to the formulas of a template, on every back end.
#pragma once

#include "runtime/float16.h"

#include <kiln/binary.h>

// The tensors of a call. Only gradients have the last.
typedef enum { KILN_SLOT_OUT, KILN_SLOT_A, KILN_SLOT_B, KILN_SLOT_UPSTREAM, KILN_SLOTS } kiln_slot;

typedef enum { KILN_VALUE, KILN_GRADIENT_A, KILN_GRADIENT_B } kiln_formula;

// A number in the working type: f32 for the 16-bit floats, and i32 for the narrower integers.
typedef union {
    float f32;
    double f64;
    int32_t i32;
    int64_t i64;
} kiln_number;

typedef struct {
    kiln_formula formula;
    kiln_dtype dtype; // of the result in memory
    kiln_number parameters[KILN_BINARY_MAX_PARAMETERS];
    kiln_number scale; // of a gradient: 1 / count after a mean, and otherwise 1
} kiln_binary_constants;

KILN_INLINE bool kiln_is_half(kiln_dtype dtype) {
    return dtype == KILN_F16 || dtype == KILN_BF16;
}

KILN_INLINE bool kiln_is_floating(kiln_dtype dtype) {
    return dtype == KILN_F32 || dtype == KILN_F64 || kiln_is_half(dtype);
}

KILN_INLINE int64_t kiln_any_integer_at(const void *data, kiln_dtype dtype, int64_t i) {
    switch (dtype) {
    case KILN_U8: return ((const uint8_t *)data)[i];
    case KILN_I8: return ((const int8_t *)data)[i];
    case KILN_I16: return ((const int16_t *)data)[i];
    case KILN_I32: return ((const int32_t *)data)[i];
    default: return ((const int64_t *)data)[i];
    }
}

// Writes the result of a reduction.
KILN_INLINE void kiln_store_total(void *to, kiln_dtype dtype, double total) {
    if (dtype == KILN_F64)
        *(double *)to = total;
    else if (dtype == KILN_F32)
        *(float *)to = (float)total;
    else
        *(uint16_t *)to =
            dtype == KILN_F16 ? kiln_float_to_f16((float)total) : kiln_float_to_bf16((float)total);
}
