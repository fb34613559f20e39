// Integer arrays for the cache's tests, which work in int64 on the host whatever the device's type.
#pragma once

#include "harness/test.h"

#include <kiln/cache.h>

#define INTEGERS(dtype, ...)                                                                                 \
    upload_integers(t, dtype, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), (int64_t[]){__VA_ARGS__})
#define EXPECT_INTEGERS(array, ...) expect_integers(t, #array, array, (int64_t[]){__VA_ARGS__})

int64_t *host_integers(test *t, int64_t count);
kiln_array upload_integers(test *t, kiln_dtype dtype, int64_t count, const int64_t *values);
kiln_array zeroed_integers(test *t, kiln_dtype dtype, int64_t count);

// Filled with a value that no operator writes, unlike the harness's -1.
kiln_array unwritten_integers(test *t, kiln_dtype dtype, int64_t count);

int64_t *fetch_integers(test *t, kiln_array array);
void expect_integers(test *t, const char *name, kiln_array array, const int64_t *expected);

kiln_dtype random_index_type(test *t);

// The set of a key, by the plain formula.
int64_t reference_set(int64_t key, int64_t sets);

// The device has met this many faults of a kind since the last check, the first of them as given.
void expect_faults(test *t, kiln_status status, kiln_fault_kind kind, kiln_fault expected);
