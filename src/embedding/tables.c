// Checks a configuration, and works out the views of its tables and features.
#include "embedding/handle.h"
#include "runtime/array.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    char text[96];
} array_name;

static array_name name_of(const kiln_embedding *e, int table, int array) {
    array_name name;
    if (table < 0)
        snprintf(name.text, sizeof name.text, "cache.memory");
    else if (array == 0)
        snprintf(name.text, sizeof name.text, "tables[%d].weights", table);
    else
        snprintf(name.text, sizeof name.text, "tables[%d].state[%d] (%s)", table, array - 1,
                 e->optimizer->states[array - 1].name);
    return name;
}

static kiln_status add_array(kiln_embedding *e, kiln_table_view *view, int index, kiln_array array,
                             kiln_dtype dtype, bool per_row) {
    const int64_t per_row_count = per_row ? 1 : view->dim;
    const size_t size = kiln_dtype_size(dtype);
    KILN_TRY(kiln_require_array(e->device, name_of(e, view->index, index).text, array, KILN_TYPE(dtype),
                                view->rows * per_row_count));
    const uintptr_t begin = (uintptr_t)array.data;
    view->home.arrays[index] = array.data;
    view->row_bytes[index] = (int32_t)(per_row_count * size);
    view->in_quads &= per_row || begin % (4 * size) == 0;
    if (view->rows > 0)
        e->extents[e->extent_count++] =
            (kiln_extent){begin, begin + (size_t)view->rows * view->row_bytes[index], view->index, index};
    return KILN_OK;
}

static int greatest_common_divisor(int a, int b) {
    while (b != 0) {
        const int rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static kiln_status add_table(kiln_embedding *e, int index, const kiln_table *table) {
    KILN_REQUIRE(e->pooling != KILN_UNPOOLED || index == 0 || table->dim == e->widest,
                 "tables[%d].dim is %d, but without pooling it must be %d, like the others", index,
                 table->dim, e->widest);
    kiln_table_view *view = &e->host_tables[index];
    *view = (kiln_table_view){.first_weight = e->total_weights,
                              .rows = (uint32_t)table->rows,
                              .dim = table->dim,
                              .index = index,
                              .in_quads = table->dim % 4 == 0};
    KILN_TRY(add_array(e, view, 0, table->weights, e->dtype, false));
    const int states = e->optimizer ? e->optimizer->state_count : 0;
    for (int k = 0; k < states; k++)
        KILN_TRY(add_array(e, view, 1 + k, table->state[k], e->optimizer->states[k].dtype,
                           e->optimizer->states[k].per_row));
    for (int k = states; k < KILN_MAX_STATES; k++)
        KILN_REQUIRE(!table->state[k].data,
                     "tables[%d].state[%d] is given, but the optimizer has %d state(s)", index, k, states);

    e->most_rows = (uint32_t)kiln_max(e->most_rows, table->rows);
    e->all_in_quads = view->in_quads && (index == 0 || e->all_in_quads);
    e->all_in_vectors =
        ((uintptr_t)view->home.arrays[0] | view->row_bytes[0]) % 16 == 0 && (index == 0 || e->all_in_vectors);
    e->narrowest = index == 0 ? table->dim : (int)kiln_min(e->narrowest, table->dim);
    e->widest = (int)kiln_max(e->widest, table->dim);
    e->unit = greatest_common_divisor(e->unit, table->dim);
    e->total_rows += table->rows;
    e->total_weights += table->rows * table->dim;
    e->total_table_dim += table->dim;
    return KILN_OK;
}

static int compare_extents(const void *a, const void *b) {
    const kiln_extent *x = a, *y = b;
    return (x->begin > y->begin) - (x->begin < y->begin);
}

static kiln_status require_separate_tables(kiln_embedding *e) {
    qsort(e->extents, e->extent_count, sizeof *e->extents, compare_extents);
    for (const kiln_extent *x = e->extents; x + 1 < e->extents + e->extent_count; x++)
        KILN_REQUIRE(x->end <= x[1].begin, "%s overlaps %s; features share a table through feature_tables",
                     name_of(e, x->table, x->array).text, name_of(e, x[1].table, x[1].array).text);
    return KILN_OK;
}

kiln_status kiln_require_outside_tables(const kiln_embedding *e, const char *name, kiln_array array) {
    const uintptr_t begin = (uintptr_t)array.data, end = begin + array.count * kiln_dtype_size(array.dtype);
    int low = 0, high = e->extent_count; // Finds the first extent that ends after `begin`.
    while (low < high) {
        const int middle = (low + high) / 2;
        if (e->extents[middle].end <= begin)
            low = middle + 1;
        else
            high = middle;
    }
    KILN_REQUIRE(begin == end || low == e->extent_count || e->extents[low].begin >= end, "%s overlaps %s",
                 name, name_of(e, e->extents[low].table, e->extents[low].array).text);
    return KILN_OK;
}

kiln_status kiln_claim_cache_memory(kiln_embedding *e, kiln_array memory) {
    KILN_TRY(kiln_require_array(e->device, "cache.memory", memory, KILN_TYPE(KILN_U8), 0));
    KILN_TRY(kiln_require_outside_tables(e, "cache.memory", memory));
    e->extents[e->extent_count++] =
        (kiln_extent){(uintptr_t)memory.data, (uintptr_t)memory.data + memory.count, -1};
    return require_separate_tables(e);
}

static kiln_status add_feature(kiln_embedding *e, int index, int table) {
    KILN_REQUIRE(table >= 0 && table < e->table_count, "feature_tables[%d] is %d, but there are %d tables",
                 index, table, e->table_count);
    const kiln_table_view *view = &e->host_tables[table];
    e->host_features[index] =
        (kiln_feature){view->home.arrays[0], view->rows, view->dim, table, e->total_dim, view->in_quads};
    e->total_dim += view->dim;
    return KILN_OK;
}

kiln_status kiln_require_table_shapes(const kiln_embedding_config *config) {
    const int tables = config->table_count, features = kiln_feature_count(config);
    KILN_REQUIRE(tables >= 1 && tables <= KILN_MAX_FEATURES, "table_count is %d; the range is 1 to %d",
                 tables, KILN_MAX_FEATURES);
    KILN_REQUIRE(features >= 1 && features <= KILN_MAX_FEATURES, "feature_count is %d; the range is 1 to %d",
                 features, KILN_MAX_FEATURES);
    KILN_REQUIRE(config->feature_tables || features == tables,
                 "feature_tables is null, but there are %d features for %d tables", features, tables);
    KILN_REQUIRE(config->tables, "tables is null");
    for (int index = 0; index < tables; index++) {
        const kiln_table *table = &config->tables[index];
        KILN_REQUIRE(table->rows >= 0 && table->rows <= KILN_MAX_ROWS,
                     "tables[%d].rows is %" PRId64 "; the range is 0 to %" PRId64, index, table->rows,
                     KILN_MAX_ROWS);
        KILN_REQUIRE(table->dim >= 1 && table->dim <= KILN_MAX_DIM,
                     "tables[%d].dim is %d; the range is 1 to %d", index, table->dim, KILN_MAX_DIM);
    }
    return kiln_require_type("tables[0].weights", config->tables[0].weights.dtype, KILN_REAL_TYPES);
}

kiln_status kiln_describe_tables(kiln_embedding *e, const kiln_embedding_config *config) {
    const int tables = config->table_count, features = kiln_feature_count(config);
    KILN_TRY(kiln_require_table_shapes(config));
    KILN_REQUIRE((unsigned)config->pooling <= KILN_UNPOOLED, "pooling is %d, not a kind of pooling",
                 config->pooling);

    e->optimizer = config->optimizer;
    e->dtype = config->tables[0].weights.dtype;
    e->pooling = config->pooling;
    e->table_count = tables;
    e->map.count = features;
    e->host_tables = calloc(tables, sizeof *e->host_tables);
    e->host_features = calloc(features, sizeof *e->host_features);
    e->extents = calloc((size_t)tables * KILN_MAX_ARRAYS + 1, sizeof *e->extents);
    if (!e->host_tables || !e->host_features || !e->extents)
        return kiln_fail(KILN_OUT_OF_MEMORY, "no host memory to describe %d tables", tables);

    for (int table = 0; table < tables; table++)
        KILN_TRY(add_table(e, table, &config->tables[table]));
    for (int feature = 0; feature < features; feature++)
        KILN_TRY(add_feature(e, feature, config->feature_tables ? config->feature_tables[feature] : feature));
    return require_separate_tables(e);
}
