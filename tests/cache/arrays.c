#include "cache/arrays.h"

int64_t *host_integers(test *t, int64_t count) {
    return test_memory(t, count, sizeof(int64_t));
}

kiln_array upload_integers(test *t, kiln_dtype dtype, int64_t count, const int64_t *values) {
    const void *contents = values;
    if (dtype == KILN_I32) {
        int32_t *narrow = test_memory(t, count, sizeof *narrow);
        for (int64_t i = 0; i < count; i++)
            narrow[i] = (int32_t)values[i];
        contents = narrow;
    }
    return test_array_in(t, KILN_DEVICE_MEMORY, dtype, count, contents, (int)random_below(&t->random, 2));
}

kiln_array zeroed_integers(test *t, kiln_dtype dtype, int64_t count) {
    return upload_integers(t, dtype, count, host_integers(t, count));
}

kiln_array unwritten_integers(test *t, kiln_dtype dtype, int64_t count) {
    const kiln_array array = test_array(t, dtype, count, NULL);
    CHECK_OK(kiln_fill(t->device, array.data, 0x99, count * kiln_dtype_size(dtype), t->stream));
    return array;
}

int64_t *fetch_integers(test *t, kiln_array array) {
    array.data = test_fetch(t, array);
    int64_t *values = host_integers(t, array.count);
    for (int64_t i = 0; i < array.count; i++)
        values[i] = kiln_integer_at(array, i);
    return values;
}

void expect_integers(test *t, const char *name, kiln_array array, const int64_t *expected) {
    const int64_t *found = fetch_integers(t, array);
    for (int64_t i = 0; i < array.count; i++)
        CHECK(found[i] == expected[i], "%s[%" PRId64 "] is %" PRId64 ", not %" PRId64, name, i, found[i],
              expected[i]);
}

kiln_dtype random_index_type(test *t) {
    return random_below(&t->random, 2) ? KILN_I32 : KILN_I64;
}

int64_t reference_set(int64_t key, int64_t sets) {
    uint64_t hash = (uint64_t)key;
    hash ^= hash >> 33;
    hash *= 0xff51afd7ed558ccd;
    hash ^= hash >> 33;
    hash *= 0xc4ceb9fe1a85ec53;
    hash ^= hash >> 33;
    return (int64_t)(hash % (uint64_t)sets);
}

void expect_faults(test *t, kiln_status status, kiln_fault_kind kind, kiln_fault expected) {
    CHECK(status == KILN_BAD_DATA || (t->on_gpu && status == KILN_OK), "the status is %d: %s", status,
          kiln_last_error());
    kiln_faults faults;
    CHECK(kiln_device_check(t->device, &faults, t->stream) == KILN_BAD_DATA, "no fault was reported");
    const kiln_fault found = faults.of[kind];
    CHECK(found.count == expected.count && found.position == expected.position &&
              found.value == expected.value,
          "found %" PRId64 " faults, from %" PRId64 " at %" PRId64, found.count, found.value, found.position);
}
