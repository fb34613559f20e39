#include "embedding/fixture.h"

#include "runtime/write.h"

// Long arrays repeat after this many elements. A prime keeps rows of any width apart.
enum { PERIOD = 4099 };

static double random_value(rng *random, value_kind kind) {
    return kind == COARSE_VALUES ? (double)(random_below(random, 33) - 16) / 16
                                 : random_between(random, -1, 1);
}

static void repeat_period(char *data, kiln_dtype dtype, int64_t count) {
    const size_t size = kiln_dtype_size(dtype);
    for (int64_t done = PERIOD; done < count; done *= 2)
        memcpy(data + done * size, data, kiln_min(done, count - done) * size);
}

static kiln_array array_in(const fixture *f, kiln_memory_kind memory, kiln_dtype dtype, int64_t count,
                           const void *contents) {
    const int shift = f->spec.misaligned ? (int)random_below(&f->t->random, 4) : 0;
    return test_array_in(f->t, memory, dtype, count, contents, shift);
}

kiln_array fixture_array(const fixture *f, kiln_dtype dtype, int64_t count, const void *contents) {
    return array_in(f, KILN_DEVICE_MEMORY, dtype, count, contents);
}

kiln_workspace fixture_workspace(const fixture *f, size_t bytes) {
    return (kiln_workspace){fixture_array(f, KILN_U8, (int64_t)bytes, NULL).data, bytes};
}

void copy_to_array(test *t, kiln_array to, const void *from) {
    CHECK_OK(kiln_copy(t->device, to.data, from, to.count * kiln_dtype_size(to.dtype), t->stream));
    CHECK_OK(kiln_synchronize(t->device, t->stream));
}

void fill_array(test *t, kiln_array array, double value) {
    uint64_t bits = 0;
    set_value(&bits, array.dtype, 0, value);
    CHECK_OK(kiln_write_repeated(t->device, array, bits, t->stream));
}

static kiln_array initial_weights(const fixture *f, table_shape shape, rng *random) {
    const model_spec *spec = &f->spec;
    const int64_t count = shape.rows * shape.dim;
    void *values = test_memory(f->t, count, kiln_dtype_size(spec->dtype));
    if (spec->values == ROW_NUMBERS) {
        for (int64_t i = 0, number = 0; i < count; i++)
            set_value(values, spec->dtype, i, (double)(number += i % shape.dim == 0));
    } else {
        for (int64_t i = 0; i < kiln_min(count, PERIOD); i++)
            set_value(values, spec->dtype, i, random_value(random, spec->values));
        repeat_period(values, spec->dtype, count);
    }
    return array_in(f, spec->memory, spec->dtype, count, values);
}

int array_count(const fixture *f) {
    return 1 + (f->config.optimizer ? f->config.optimizer->state_count : 0);
}

kiln_array array_of(const kiln_table *table, int array) {
    return array == 0 ? table->weights : table->state[array - 1];
}

fixture *fixture_allocate(test *t, const model_spec *spec) {
    const int features = spec->feature_tables ? spec->feature_count : spec->table_count;
    int *feature_tables = test_memory(t, features, sizeof *feature_tables);
    for (int feature = 0; feature < features; feature++)
        feature_tables[feature] = spec->feature_tables ? spec->feature_tables[feature] : feature;
    fixture *f = test_memory(t, 1, sizeof *f);
    *f = (fixture){t, *spec, test_memory(t, spec->table_count, sizeof(kiln_table))};
    f->config = (kiln_embedding_config){.tables = f->tables,
                                        .table_count = spec->table_count,
                                        .feature_tables = feature_tables,
                                        .feature_count = features,
                                        .pooling = spec->pooling,
                                        .round_to_nearest = spec->round_to_nearest,
                                        .seed = spec->seed};
    if (spec->optimizer && kiln_optimizer_find(spec->optimizer, &f->config.optimizer) != KILN_OK)
        skip_test(t, kiln_last_error());

    rng random = {spec->seed};
    for (int table = 0; table < spec->table_count; table++) {
        const table_shape shape = spec->tables[table];
        f->tables[table] = (kiln_table){shape.rows, shape.dim, initial_weights(f, shape, &random)};
        for (int k = 0; k + 1 < array_count(f); k++) {
            const kiln_state *state = &f->config.optimizer->states[k];
            f->tables[table].state[k] =
                array_in(f, spec->memory, state->dtype, shape.rows * (state->per_row ? 1 : shape.dim), NULL);
        }
    }
    return f;
}

static void wear_state(const fixture *f, kiln_array state, rng *random) {
    if (state.dtype == KILN_I64)
        return;
    void *values = test_memory(f->t, state.count, kiln_dtype_size(state.dtype));
    for (int64_t i = 0; i < kiln_min(state.count, PERIOD); i++)
        set_value(values, state.dtype, i, random_between(random, 0.25, 1));
    repeat_period(values, state.dtype, state.count);
    copy_to_array(f->t, state, values);
}

static void destroy_handle(void *f) {
    kiln_embedding_destroy(((fixture *)f)->embedding);
}

void fixture_open(fixture *f) {
    test *t = f->t;
    CHECK_OK(kiln_embedding_create(t->device, &f->config, &f->embedding));
    test_defer(t, destroy_handle, f);
    CHECK_OK(kiln_embedding_reset_state(f->embedding, t->stream));
    rng random = {~f->spec.seed};
    for (int table = 0; f->spec.used_state && table < f->config.table_count; table++)
        for (int array = 1; array < array_count(f); array++)
            wear_state(f, array_of(&f->tables[table], array), &random);
}

fixture *fixture_create(test *t, const model_spec *spec) {
    fixture *f = fixture_allocate(t, spec);
    fixture_open(f);
    return f;
}

void set_parameter(const fixture *f, const char *name, double value) {
    test *t = f->t;
    CHECK_OK(kiln_embedding_set(f->embedding, name, value, t->stream));
}

static kiln_progress progress_of(const fixture *f) {
    test *t = f->t;
    kiln_progress progress;
    CHECK_OK(kiln_embedding_get_progress(f->embedding, &progress, t->stream));
    return progress;
}

int64_t step_count(const fixture *f) {
    return progress_of(f).step;
}

int64_t weight_count(const fixture *f) {
    int64_t count = 0;
    for (int table = 0; table < f->config.table_count; table++)
        count += f->tables[table].weights.count;
    return count;
}

snapshot take_snapshot(const fixture *f) {
    kiln_table *tables = test_memory(f->t, f->config.table_count, sizeof *tables);
    for (int table = 0; table < f->config.table_count; table++) {
        tables[table] = f->tables[table];
        tables[table].weights.data = test_fetch(f->t, tables[table].weights);
        for (int k = 0; k + 1 < array_count(f); k++)
            tables[table].state[k].data = test_fetch(f->t, tables[table].state[k]);
    }
    snapshot taken = {f->config, progress_of(f)};
    taken.model.tables = tables;
    return taken;
}

void restore_snapshot(const fixture *f, const snapshot *saved) {
    test *t = f->t;
    for (int table = 0; table < f->config.table_count; table++)
        for (int array = 0; array < array_count(f); array++)
            copy_to_array(t, array_of(&f->tables[table], array),
                          array_of(&saved->model.tables[table], array).data);
    CHECK_OK(kiln_embedding_set_progress(f->embedding, saved->progress, t->stream));
}

static kiln_array upload_indices(const fixture *f, const int64_t *values, int64_t count, bool narrow) {
    if (!narrow)
        return fixture_array(f, KILN_I64, count, values);
    int32_t *narrowed = test_memory(f->t, count, sizeof *narrowed);
    for (int64_t i = 0; i < count; i++)
        narrowed[i] = (int32_t)values[i];
    return fixture_array(f, KILN_I32, count, narrowed);
}

void upload_gradient(const fixture *f, test_batch *b) {
    const kiln_dtype dtype = b->gradient.dtype;
    void *values = test_memory(f->t, b->gradient.count, kiln_dtype_size(dtype));
    for (int64_t i = 0; i < b->gradient.count; i++) {
        set_value(values, dtype, i, b->host_gradient[i]);
        b->host_gradient[i] = value_at(values, dtype, i);
    }
    copy_to_array(f->t, b->gradient, values);
}

test_batch *upload_batch(const fixture *f, host_batch host, batch_types types) {
    test *t = f->t;
    test_batch *b = test_memory(t, 1, sizeof *b);
    b->host = host;
    b->batch = (kiln_batch){.ids = upload_indices(f, host.ids, host.id_count, types.narrow_ids),
                            .offsets = upload_indices(f, host.offsets, host.bags + 1, types.narrow_offsets),
                            .sizes = host.sizes,
                            .ranks = host.ranks};
    if (host.weights)
        b->batch.weights = fixture_array(f, KILN_F32, host.id_count, host.weights);

    kiln_batch_needs needs;
    CHECK_OK(kiln_embedding_measure(f->embedding, &b->batch, &needs));
    const int64_t count = reference_output_count(&f->config, &host);
    CHECK(needs.output_count == count, "the output measures %" PRId64 " elements, not %" PRId64,
          needs.output_count, count);
    b->output = fixture_array(f, types.output, count, NULL);
    b->gradient = fixture_array(f, types.gradient, count, NULL);
    b->forward_workspace = fixture_workspace(f, needs.forward_bytes);
    b->workspace = fixture_workspace(f, needs.backward_bytes);
    b->host_gradient = test_memory(t, count, sizeof(double));
    for (int64_t i = 0; i < count; i++)
        b->host_gradient[i] = f->spec.values == ROW_NUMBERS ? 1 : random_value(&t->random, f->spec.values);
    upload_gradient(f, b);
    return b;
}

kiln_row_gradients list_for(const fixture *f, test_batch *const *batches, int count) {
    int64_t rows = 0, widest = 0, room = 0;
    for (int table = 0; table < f->config.table_count; table++) {
        rows += f->tables[table].rows;
        widest = kiln_max(widest, f->tables[table].dim);
    }
    for (int i = 0; i < count; i++)
        room += kiln_min(batches[i]->host.id_count, rows);
    kiln_row_gradients list = {fixture_array(f, KILN_I64, room, NULL)};
    list.offsets = fixture_array(f, KILN_I64, (int64_t)count * f->config.table_count + 1, NULL);
    list.sums = fixture_array(f, KILN_F32, room * widest, NULL);
    return list;
}

kiln_status run_forward(const fixture *f, const test_batch *b) {
    return kiln_embedding_forward(f->embedding, &b->batch, b->output, b->forward_workspace, f->t->stream);
}

kiln_status run_backward(const fixture *f, const test_batch *b) {
    return kiln_embedding_backward(f->embedding, &b->batch, b->gradient, b->workspace, f->t->stream);
}

kiln_status run_plan(const fixture *f, const test_batch *b, kiln_plan *plan) {
    return kiln_embedding_plan(f->embedding, &b->batch, b->workspace, plan, f->t->stream);
}

kiln_status run_weights_gradient(const fixture *f, const test_batch *b, kiln_array result) {
    return kiln_embedding_weights_gradient(f->embedding, &b->batch, b->gradient, result, b->forward_workspace,
                                           f->t->stream);
}

// Bad data does not stop a sequence of calls.
static kiln_status first_failure(kiln_status first, kiln_status second) {
    return first != KILN_OK ? first : second;
}

kiln_status run_gradient(const fixture *f, const test_batch *b, kiln_row_gradients *list) {
    kiln_plan plan;
    const kiln_status planned = run_plan(f, b, &plan);
    return first_failure(planned,
                         kiln_embedding_gradient(f->embedding, &plan, b->gradient, list, f->t->stream));
}

kiln_status run_dense_gradient(const fixture *f, const test_batch *b, kiln_array dense) {
    kiln_plan plan;
    const kiln_status planned = run_plan(f, b, &plan);
    return first_failure(
        planned, kiln_embedding_dense_gradient(f->embedding, &plan, b->gradient, dense, f->t->stream));
}

kiln_status run_apply(const fixture *f, const kiln_row_gradients *list) {
    size_t bytes;
    KILN_TRY(kiln_embedding_measure_apply(f->embedding, list, &bytes));
    return kiln_embedding_apply(f->embedding, list, fixture_workspace(f, bytes), f->t->stream);
}

const char *const route_names[ROUTES] = {"fused", "planned", "unfused"};

kiln_status run_update(const fixture *f, test_batch *b, route way) {
    if (way == FUSED)
        return run_backward(f, b);
    if (way == PLANNED) {
        kiln_plan plan;
        const kiln_status planned = run_plan(f, b, &plan);
        return first_failure(planned,
                             kiln_embedding_backward_planned(f->embedding, &plan, b->gradient, f->t->stream));
    }
    kiln_row_gradients list = list_for(f, &b, 1);
    const kiln_status listed = run_gradient(f, b, &list);
    return first_failure(listed, run_apply(f, &list));
}
