// Any tables, then any calls on any batches. While nothing is spoiled, results must match the reference.
#include "embedding/verify.h"
#include "fuzz/fuzz.h"

enum { MOST_TABLES = 4, MOST_FEATURES = 6, MOST_RANKS = 3, MOST_ELEMENTS = 20000, MOST_BYTES = 1 << 25 };

static kiln_dtype real_type(void) {
    return FUZZ_PICK(KILN_F32, KILN_F16, KILN_BF16);
}

static void destroy_handle(void *embedding) {
    kiln_embedding_destroy(embedding);
}

static void cache_some_tables(test *t, kiln_embedding_config *config, kiln_table *tables) {
    for (int i = 0; i < config->table_count; i++)
        tables[i].cached = i == 0 || fuzz_below(2);
    config->cache.rows = fuzz_number(1 + fuzz_size(200));
    config->cache.policy = fuzz_number(FUZZ_PICK(KILN_LRU, KILN_LFU));
    config->cache.prefetch_rows = fuzz_number(fuzz_size(100));
    size_t bytes = 0;
    FUZZ_CALL(kiln_embedding_measure_cache(t->device, config, &bytes));
    config->cache.memory = fuzz_workspace(t, kiln_min((int64_t)bytes, MOST_BYTES));
}

// The library gets a spoiled copy of the fixture's config.
static bool open_spoiled(fixture *f) {
    test *t = f->t;
    kiln_table tables[MOST_TABLES];
    int features[MOST_FEATURES];
    kiln_embedding_config config = f->config;
    for (int i = 0; i < config.table_count; i++) {
        tables[i] = f->tables[i];
        tables[i].rows = fuzz_number(tables[i].rows);
        tables[i].dim = (int)fuzz_number(tables[i].dim);
        tables[i].weights = fuzz_spoil(t, tables[i].weights);
        for (int k = 0; k + 1 < array_count(f); k++)
            tables[i].state[k] = fuzz_spoil(t, tables[i].state[k]);
    }
    for (int i = 0; i < config.feature_count; i++)
        features[i] = (int)fuzz_number(config.feature_tables[i]);
    config.tables = tables;
    config.feature_tables = features;
    config.pooling = fuzz_number(config.pooling);
    if (t->on_gpu && fuzz_below(2))
        cache_some_tables(t, &config, tables);
    if (!FUZZ_CALL(kiln_embedding_create(t->device, &config, &f->embedding)))
        return false;
    test_defer(t, destroy_handle, f->embedding);
    return FUZZ_CALL(kiln_embedding_reset_state(f->embedding, NULL));
}

static fixture *any_model(test *t) {
    table_shape *tables = test_memory(t, MOST_TABLES, sizeof *tables);
    int *features = test_memory(t, MOST_FEATURES, sizeof *features);
    model_spec spec = {tables, .feature_tables = features, .values = COARSE_VALUES};
    spec.table_count = 1 + (int)fuzz_below(MOST_TABLES);
    spec.feature_count = 1 + (int)fuzz_below(MOST_FEATURES);
    spec.dtype = real_type();
    spec.pooling = fuzz_below(3);
    spec.optimizer = fuzz_below(2) ? kiln_optimizer_at((int)fuzz_below(kiln_optimizer_count()))->name : "sgd";
    spec.misaligned = fuzz_below(2);
    for (int i = 0; i < spec.table_count; i++) {
        const int dim = fuzz_below(2) ? 4 + 4 * (int)fuzz_size(300) : 1 + (int)fuzz_size(2100);
        tables[i].dim = spec.pooling == KILN_UNPOOLED && i > 0 ? tables[0].dim : dim;
        tables[i].rows = fuzz_size(MOST_ELEMENTS / tables[i].dim);
    }
    for (int i = 0; i < spec.feature_count; i++)
        features[i] = (int)fuzz_below(spec.table_count);
    return fixture_allocate(t, &spec);
}

static host_batch any_bags(const fixture *f) {
    test *t = f->t;
    const int features = f->config.feature_count;
    int64_t widest = 1, rows = INT64_MAX;
    for (int i = 0; i < features; i++) {
        widest = kiln_max(widest, f->tables[f->config.feature_tables[i]].dim);
        rows = kiln_min(rows, f->tables[f->config.feature_tables[i]].rows);
    }
    const int64_t most_samples = 1 + MOST_ELEMENTS / 4 / widest / features;
    host_batch batch = {.id_count = fuzz_size(MOST_ELEMENTS / kiln_max(2, widest))};
    batch.ranks = (int)fuzz_below(MOST_RANKS + 1);
    batch.bags = batch.ranks ? 0 : features * fuzz_size(most_samples);
    batch.sizes = batch.ranks ? test_memory(t, features * batch.ranks, sizeof(int64_t)) : NULL;
    for (int i = 0; i < features * batch.ranks; i++)
        batch.bags += batch.sizes[i] = fuzz_size(most_samples / batch.ranks);
    batch.offsets = fuzz_offsets(t, batch.bags, batch.id_count);
    batch.ids = fuzz_integers(t, batch.id_count, KILN_PADDING, rows);
    if (f->config.pooling != KILN_UNPOOLED && fuzz_below(2)) {
        batch.weights = test_memory(t, batch.id_count, sizeof(float));
        for (int64_t i = 0; i < batch.id_count; i++)
            batch.weights[i] = (float)random_below(&t->random, 5) / 2;
    }
    return batch;
}

// `honest` has a handle that agrees with the fixture, which uploading needs.
static test_batch *any_batch(const fixture *honest, const kiln_embedding *embedding) {
    test *t = honest->t;
    batch_types types = {fuzz_below(2)};
    types.narrow_offsets = fuzz_below(2);
    types.output = real_type();
    types.gradient = real_type();
    test_batch *b = upload_batch(honest, any_bags(honest), types);
    kiln_array *const arrays[] = {&b->batch.ids, &b->batch.offsets, &b->batch.weights, &b->output,
                                  &b->gradient};
    for (int i = 0; i < KILN_COUNT_OF(arrays); i++)
        *arrays[i] = fuzz_spoil(t, *arrays[i]);
    for (int i = 0; i < honest->config.feature_count * b->batch.ranks; i++)
        b->host.sizes[i] = fuzz_number(b->host.sizes[i]);
    kiln_batch_needs needs = {0};
    FUZZ_CALL(kiln_embedding_measure(embedding, &b->batch, &needs));
    b->forward_workspace = fuzz_workspace(t, kiln_min((int64_t)needs.forward_bytes, MOST_BYTES));
    b->workspace = fuzz_workspace(t, kiln_min((int64_t)needs.backward_bytes, MOST_BYTES));
    return b;
}

static void update_by_list(const fixture *f, test_batch *b, const kiln_plan *plan) {
    test *t = f->t;
    kiln_row_gradients list = list_for(f, &b, 1);
    list.ids = fuzz_spoil(t, list.ids);
    list.offsets = fuzz_spoil(t, list.offsets);
    list.sums = fuzz_spoil(t, list.sums);
    FUZZ_CALL(kiln_embedding_gradient(f->embedding, plan, b->gradient, &list, NULL));
    list.batches = (int)fuzz_number(list.batches);
    list.reserved = fuzz_number(list.reserved);
    size_t bytes = 0;
    if (!FUZZ_CALL(kiln_embedding_measure_apply(f->embedding, &list, &bytes)))
        return;
    const kiln_workspace workspace = fuzz_workspace(t, kiln_min((int64_t)bytes, MOST_BYTES));
    FUZZ_CALL(kiln_embedding_apply(f->embedding, &list, workspace, NULL));
}

static void any_update(const fixture *f, test_batch *b, const snapshot *before) {
    test *t = f->t;
    const route way = fuzz_below(ROUTES);
    kiln_plan plan;
    if (way == FUSED)
        FUZZ_CALL(run_backward(f, b));
    else if (FUZZ_CALL(run_plan(f, b, &plan)) && way == PLANNED)
        FUZZ_CALL(kiln_embedding_backward_planned(f->embedding, &plan, b->gradient, NULL));
    else
        update_by_list(f, b, &plan);
    FUZZ_CALL((fuzz_below(2) ? kiln_embedding_flush : kiln_embedding_write_back)(f->embedding, NULL));
    if (!fuzz_is_spoiled() && strcmp(f->spec.optimizer, "sgd") == 0)
        verify_update(f, before, expected_sums(f, &b, 1), NULL);
}

static void any_call(const fixture *f, test_batch *b) {
    test *t = f->t;
    const snapshot before = take_snapshot(f);
    if (fuzz_below(2))
        FUZZ_CALL(kiln_embedding_prefetch(f->embedding, &b->batch, NULL));
    const int call = (int)fuzz_below(5);
    if (call == 0) {
        if (FUZZ_CALL(run_forward(f, b)) && !fuzz_is_spoiled())
            verify_output(f, &before, b);
    } else if (call == 1 && f->config.pooling != KILN_UNPOOLED) {
        const kiln_array result = fuzz_array(t, KILN_F32, b->host.id_count, NULL);
        if (FUZZ_CALL(run_weights_gradient(f, b, result)) && !fuzz_is_spoiled())
            verify_weights_gradient(f, &before, b, result);
    } else if (call == 2) {
        const kiln_array dense = fuzz_array(t, real_type(), weight_count(f), NULL);
        kiln_plan plan;
        FUZZ_CALL(run_plan(f, b, &plan));
        if (FUZZ_CALL(kiln_embedding_dense_gradient(f->embedding, &plan, b->gradient, dense, NULL)) &&
            !fuzz_is_spoiled())
            verify_dense(f, dense, expected_sums(f, &b, 1));
    } else {
        any_update(f, b, &before);
    }
}

void fuzz_target(test *t) {
    fixture *honest = any_model(t), f = *honest;
    fixture_open(honest);
    if (!open_spoiled(&f))
        return;
    test_batch *b = any_batch(honest, f.embedding);
    for (int calls = 1 + (int)fuzz_below(3); calls > 0; calls--)
        any_call(&f, b);
    FUZZ_CALL(kiln_embedding_check(f.embedding, NULL, NULL));
}
