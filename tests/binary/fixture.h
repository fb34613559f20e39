// What the tests of binary operators share.
#pragma once

#include "binary/entry.h"
#include "harness/test.h"

#define FOR_EACH_TYPE(dtype, types)                                                                          \
    for (kiln_dtype dtype = 0; (dtype) < KILN_DTYPES; (dtype)++)                                             \
        if (KILN_TYPE(dtype) & (types))

// Registers a test named binary_OPERATOR_SUFFIX for each operator that `wanted` accepts, or for all.
void register_per_operator(const char *suffix, bool (*wanted)(const kiln_binary_operator *),
                           void (*body)(test *, const void *entry));

const kiln_binary_operator *operator_named(test *t, const char *name);

static inline kiln_operand real_operand(double value) {
    return (kiln_operand){.scalar.real = value};
}
static inline kiln_operand integer_operand(int64_t value) {
    return (kiln_operand){.scalar = {.is_integer = true, .integer = value}};
}

// Elements on the host.
kiln_array host_array(test *t, kiln_dtype dtype, int64_t count);
int64_t integer_in(kiln_array host, int64_t i);
void set_integer(kiln_array host, int64_t i, int64_t value); // It wraps.
kiln_array converted(test *t, kiln_array host, kiln_dtype dtype);

// Numbers of modest size and either sign, none of them zero.
kiln_array modest_array(test *t, kiln_dtype dtype, int64_t count);

// Equal bits, or both NaN.
bool same_element(kiln_array host, int64_t i, kiln_array other, int64_t j);

// A dense tensor on the device, poisoned unless there are `contents`.
kiln_tensor *new_tensor(test *t, kiln_dtype dtype, kiln_shape shape, const void *contents);
kiln_tensor *vector_from(test *t, kiln_array host);
kiln_array fetched(test *t, const kiln_tensor *tensor); // its whole storage

// kiln_binary with a fresh workspace if it needs one.
kiln_status call_binary(test *t, const kiln_binary_call *call, const kiln_tensor *out);

// The call on host vectors of one length, in place of its operands. Each zero divisor must be reported.
kiln_array evaluate(test *t, kiln_binary_call call, kiln_array a, kiln_array b);
kiln_array evaluate_gradient(test *t, kiln_binary_call call, kiln_side side, kiln_array a, kiln_array b,
                             kiln_array upstream);
