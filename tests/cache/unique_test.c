#include "cache/arrays.h"

#include <stdlib.h>

static kiln_unique_keys outputs_for(test *t, kiln_array keys) {
    return (kiln_unique_keys){unwritten_integers(t, keys.dtype, keys.count),
                              unwritten_integers(t, KILN_I32, 1), unwritten_integers(t, KILN_I32, keys.count),
                              unwritten_integers(t, KILN_I32, keys.count)};
}

static kiln_status run(test *t, kiln_array keys, int64_t max_key, const kiln_unique_keys *unique) {
    size_t bytes = 0;
    CHECK_OK(kiln_unique_workspace_bytes(t->device, keys.count, max_key, &bytes));
    return kiln_get_unique_indices(t->device, keys, max_key, unique, test_workspace(t, bytes), t->stream);
}

static int compare_keys(const void *a, const void *b) {
    const int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

static void check_random_keys(test *t, int64_t count, int64_t max_key) {
    int64_t *keys = host_integers(t, count), *distinct = host_integers(t, count);
    int64_t *counts = host_integers(t, count), *inverse = host_integers(t, count), length = 0;
    for (int64_t i = 0; i < count; i++) {
        const int kind = (int)random_below(&t->random, 8);
        keys[i] = kind == 0  ? max_key
                  : kind < 4 ? keys[random_below(&t->random, i / 8 + 1)]
                             : random_below(&t->random, kiln_max(max_key, 1));
        distinct[i] = keys[i];
    }
    qsort(distinct, count, sizeof *distinct, compare_keys);
    for (int64_t i = 0; i < count; i++)
        if (length == 0 || distinct[length - 1] != distinct[i])
            distinct[length++] = distinct[i];
    for (int64_t i = 0; i < count; i++) {
        inverse[i] =
            (int64_t *)bsearch(&keys[i], distinct, length, sizeof *distinct, compare_keys) - distinct;
        counts[inverse[i]]++;
    }
    for (int64_t i = length; i < count; i++)
        distinct[i] = max_key;

    const kiln_array input =
        upload_integers(t, max_key > INT32_MAX ? KILN_I64 : random_index_type(t), count, keys);
    kiln_unique_keys unique = outputs_for(t, input);
    if (random_below(&t->random, 4) == 0)
        unique.counts = (kiln_array){0};
    if (random_below(&t->random, 4) == 0)
        unique.inverse = (kiln_array){0};
    CHECK_OK(run(t, input, max_key, &unique));
    EXPECT_INTEGERS(unique.length, length);
    expect_integers(t, "keys", unique.keys, distinct);
    expect_integers(t, "counts", unique.counts, counts);
    expect_integers(t, "inverse", unique.inverse, inverse);
}

TEST(cache_unique_random) {
    const int64_t counts[] = {0, 1, 77, t->slow ? 2500 : 100000};
    const int64_t max_keys[] = {0, 63, 64, 255, 256, 70000, INT32_MAX, INT64_C(1) << 31, INT64_MAX};
    for (int c = 0; c < KILN_COUNT_OF(counts); c++) {
        for (int m = 0; m < KILN_COUNT_OF(max_keys); m++) {
            const test_block *mark = t->blocks;
            set_context(t, "%" PRId64 " keys up to %" PRId64, counts[c], max_keys[m]);
            check_random_keys(t, counts[c], max_keys[m]);
            test_release_to(t, mark);
        }
    }
}

TEST(cache_unique_reports_keys_out_of_range) {
    const int64_t max_keys[] = {9, INT64_C(1) << 40};
    for (int m = 0; m < KILN_COUNT_OF(max_keys); m++) {
        const int64_t most = max_keys[m];
        const kiln_array keys = INTEGERS(KILN_I64, 7, 3, -4, 7, most + 1);
        const kiln_unique_keys unique = outputs_for(t, keys);
        expect_faults(t, run(t, keys, most, &unique), KILN_FAULT_ID, (kiln_fault){2, 2, -4});
        EXPECT_INTEGERS(unique.keys, 3, 7, most, most, most);
        EXPECT_INTEGERS(unique.counts, 1, 2, 2, 0, 0);
        EXPECT_INTEGERS(unique.inverse, 1, 0, 2, 1, 2);
    }
}

TEST(cache_unique_refuses_bad_arguments) {
    const kiln_array keys = INTEGERS(KILN_I32, 1, 2, 3);
    kiln_unique_keys unique = outputs_for(t, keys);
    size_t bytes = 0;
    CHECK_REFUSED(kiln_unique_workspace_bytes(t->device, INT32_MAX, 9, &bytes), "2^31 - 2");
    CHECK_REFUSED(kiln_unique_workspace_bytes(t->device, 3, -1, &bytes), "max_key is -1");
    CHECK_REFUSED(run(t, keys, INT64_C(1) << 31, &unique), "i32 cannot hold");
    CHECK_REFUSED(run(t, keys, 9, NULL), "unique is null");
    CHECK_REFUSED(kiln_get_unique_indices(t->device, keys, 9, &unique, test_workspace(t, 8), t->stream),
                  "workspace has 8 bytes");
    unique.inverse = keys;
    CHECK_REFUSED(run(t, keys, 9, &unique), "unique.inverse");
}
