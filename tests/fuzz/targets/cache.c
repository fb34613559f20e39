// The cache operators. Their descriptions of tables are device arrays, so kernels must distrust them too.
#include "fuzz/fuzz.h"

#include <kiln/cache.h>

enum { MOST_FEATURES = 4 };

typedef struct {
    int64_t features, sets, rows[MOST_FEATURES];
    kiln_key_space space;
    kiln_row_cache cache;
    kiln_array counters;
} model;

static kiln_dtype index_type(void) {
    return FUZZ_PICK(KILN_I64, KILN_I32);
}

static kiln_array any_integers(test *t, kiln_dtype dtype, int64_t count, int64_t low, int64_t end) {
    return fuzz_array(t, dtype, count, fuzz_integers(t, count, low, end));
}

// A count that gains one for each use never comes near 2^63.
static kiln_array any_counts(test *t, int64_t count) {
    int64_t *counts = fuzz_integers(t, count, 0, 9);
    for (int64_t i = 0; i < count; i++)
        counts[i] = kiln_min(counts[i], INT64_C(1) << 62);
    return fuzz_array(t, KILN_I64, count, counts);
}

static model any_model(test *t) {
    model m = {1 + fuzz_below(MOST_FEATURES), 1 + fuzz_size(4)};
    int64_t starts[MOST_FEATURES + 1], firsts[MOST_FEATURES], dims[MOST_FEATURES + 1] = {0};
    int64_t keys = 0, weights = 0, columns = 0, widest = 0;
    for (int i = 0; i < m.features; i++) {
        const int64_t rows = 1 + fuzz_size(200), dim = 1 + fuzz_size(70);
        const bool cached = fuzz_below(4) < 3;
        m.rows[i] = fuzz_number(rows);
        starts[i] = fuzz_number(cached ? keys : -1);
        firsts[i] = fuzz_number(weights);
        dims[i + 1] = fuzz_number(columns += dim);
        keys += cached ? rows : 0;
        weights += rows * dim;
        widest = kiln_max(widest, dim);
    }
    starts[m.features] = fuzz_number(keys);
    m.space.starts = m.cache.starts = fuzz_array(t, KILN_I64, m.features + 1, starts);
    if (fuzz_below(2))
        m.space.rows = fuzz_array(t, KILN_I64, m.features, m.rows);
    const kiln_dtype dtype = FUZZ_PICK(KILN_F32, KILN_F16, KILN_BF16);
    m.cache.weights = fuzz_array(t, dtype, weights, NULL);
    m.cache.total_rows = keys;
    m.cache.weights_offsets = fuzz_array(t, KILN_I64, m.features, firsts);
    m.cache.dim_offsets = fuzz_array(t, index_type(), m.features + 1, dims);
    m.cache.state = any_integers(t, KILN_I64, m.sets * KILN_CACHE_WAYS, KILN_CACHE_EMPTY, FUZZ_PICK(0, keys));
    m.cache.rows = fuzz_array(t, dtype, m.sets * KILN_CACHE_WAYS * widest, NULL);
    if (fuzz_below(2))
        m.counters = fuzz_array(t, index_type(), 1 + fuzz_below(KILN_CACHE_COUNTERS), NULL);
    return m;
}

static void linearize(test *t, const model *m, int64_t count) {
    const int64_t bags = m->features * fuzz_size(100);
    kiln_cache_batch batch = {any_integers(t, index_type(), count, -1, 200)};
    batch.offsets = fuzz_array(t, index_type(), bags + 1, fuzz_offsets(t, bags, count));
    if (fuzz_below(2))
        batch.first_bags = fuzz_array(t, index_type(), m->features + 1, fuzz_offsets(t, m->features, bags));
    batch.base = fuzz_number(fuzz_size(count));
    const kiln_array keys = fuzz_array(t, KILN_I64, count, NULL),
                     locations = fuzz_array(t, KILN_I32, count, NULL);
    const kiln_array features =
        any_integers(t, batch.ids.dtype == KILN_I32 ? KILN_I32 : KILN_I64, count, 0, m->features);
    FUZZ_CALL(kiln_linearize_cache_indices(t->device, m->space, &batch, keys, NULL));
    FUZZ_CALL(
        kiln_linearize_cache_indices_from_row_idx(t->device, m->space, features, batch.ids, keys, NULL));
    FUZZ_CALL(
        kiln_linearize_and_lookup(t->device, m->space, &batch, m->cache.state, locations, m->counters, NULL));
}

static void find_unique(test *t, const model *m, int64_t count) {
    const int64_t max_key = fuzz_number(m->cache.total_rows);
    const kiln_dtype dtype = index_type();
    const kiln_array keys = any_integers(t, dtype, count, 0, m->cache.total_rows + 1);
    kiln_unique_keys unique = {fuzz_array(t, dtype, count, NULL)};
    unique.length = fuzz_array(t, KILN_I32, 1, NULL);
    if (fuzz_below(2))
        unique.counts = fuzz_array(t, KILN_I32, count, NULL);
    if (fuzz_below(2))
        unique.inverse = fuzz_array(t, KILN_I32, count, NULL);
    size_t bytes = 0;
    FUZZ_CALL(kiln_unique_workspace_bytes(t->device, count, max_key, &bytes));
    const kiln_workspace workspace = fuzz_workspace(t, bytes);
    FUZZ_CALL(kiln_get_unique_indices(t->device, keys, max_key, &unique, workspace, NULL));
}

static void populate(test *t, const model *m, int64_t count) {
    const int64_t rows = m->cache.total_rows;
    kiln_row_cache cache = m->cache;
    cache.total_rows = fuzz_number(rows);
    const kiln_array keys = any_integers(t, index_type(), count, 0, rows + 1);
    size_t bytes = 0;
    FUZZ_CALL(kiln_populate_workspace_bytes(t->device, count, cache.total_rows, &bytes));
    const kiln_workspace workspace = fuzz_workspace(t, bytes);
    if (fuzz_below(2)) {
        const kiln_array uses = any_counts(t, rows + 1);
        FUZZ_CALL(kiln_lfu_cache_populate(t->device, &cache, keys, uses, m->counters, workspace, NULL));
    } else {
        const kiln_array last_used = any_counts(t, m->sets * KILN_CACHE_WAYS);
        const kiln_array clock = any_counts(t, 1);
        FUZZ_CALL(
            kiln_lru_cache_populate(t->device, &cache, keys, last_used, clock, m->counters, workspace, NULL));
    }
    const kiln_array locations = fuzz_array(t, KILN_I32, count, NULL);
    FUZZ_CALL((fuzz_below(2) ? kiln_direct_mapped_lxu_cache_lookup : kiln_lxu_cache_lookup)(
        t->device, keys, cache.state, cache.total_rows, locations, m->counters, NULL));
    FUZZ_CALL(kiln_lxu_cache_flush(t->device, &cache, NULL));
}

void fuzz_target(test *t) {
    fuzz_allow_refusal(); // Ids may be past their tables.
    const model m = any_model(t);
    const int64_t count = fuzz_size(3000), choice = fuzz_below(4);
    (choice == 0 ? linearize : choice == 1 ? find_unique : populate)(t, &m, count);
}
