// Bad arguments get a status and a message that names the cause, and change nothing.
#include "embedding/random_cases.h"
#include "embedding/verify.h"

static const model_spec two_tables = {TABLES({64, 8}, {30, 4}), .optimizer = "adam", .used_state = true};

static void *bytes_into(void *data, int bytes) {
    return (char *)data + bytes;
}

typedef struct {
    kiln_embedding_config config;
    kiln_table tables[2];
    int features[2];
} description;

static kiln_status try_to_create(test *t, const kiln_embedding_config *config) {
    kiln_embedding *embedding = (kiln_embedding *)t;
    const kiln_status status = kiln_embedding_create(t->device, config, &embedding);
    CHECK(status == KILN_OK || !embedding, "a refusal left a handle");
    kiln_embedding_destroy(embedding);
    return status;
}

static void describe(const fixture *f, description *d) {
    *d = (description){f->config, {f->tables[0], f->tables[1]}, {0, 1}};
    d->config.tables = d->tables;
    d->config.feature_tables = d->features;
}

// Spoils a good description `d` with the expression `change`.
#define CREATE_REFUSES(change, words)                                                                        \
    (describe(f, &d), (change), CHECK_REFUSED(try_to_create(t, &d.config), words))

TEST(embedding_refuses_bad_configs) {
    const fixture *f = fixture_create(t, &two_tables);
    const snapshot before = take_snapshot(f);
    description d;
    CREATE_REFUSES(d.config.tables = NULL, "tables is null");
    CREATE_REFUSES(d.config.table_count = 0, "table_count is 0");
    CREATE_REFUSES(d.config.table_count = KILN_MAX_FEATURES + 1, "table_count is 65537");
    CREATE_REFUSES(d.config.feature_count = -1, "feature_count is -1");
    CREATE_REFUSES(d.config.feature_count = KILN_MAX_FEATURES + 1, "feature_count is 65537");
    CREATE_REFUSES((d.config.feature_tables = NULL, d.config.feature_count = 3), "feature_tables is null");
    CREATE_REFUSES(d.features[1] = 2, "feature_tables[1] is 2");
    CREATE_REFUSES(d.features[0] = -1, "feature_tables[0] is -1");
    CREATE_REFUSES(d.config.pooling = 3, "pooling is 3");
    CREATE_REFUSES(d.config.pooling = KILN_UNPOOLED, "tables[1].dim is 4");
    CREATE_REFUSES(d.config.optimizer = NULL, "tables[0].state[0] is given");
    CREATE_REFUSES(d.tables[1].rows = -1, "tables[1].rows is -1");
    CREATE_REFUSES(d.tables[1].rows = KILN_MAX_ROWS + 1, "tables[1].rows is 4294967295");
    CREATE_REFUSES(d.tables[1].rows = INT64_MAX, "tables[1].rows");
    CREATE_REFUSES(d.tables[1].rows++, "tables[1].weights has 120 elements, but needs 124");
    CREATE_REFUSES(d.tables[0].dim = 0, "tables[0].dim is 0");
    CREATE_REFUSES(d.tables[0].dim = KILN_MAX_DIM + 1, "tables[0].dim is 16385");
    CREATE_REFUSES(d.tables[0].weights.data = NULL, "tables[0].weights is null");
    CREATE_REFUSES(d.tables[0].weights.count = INT64_MAX, "tables[0].weights has");
    CREATE_REFUSES(d.tables[0].weights.dtype = KILN_I32, "tables[0].weights has type i32");
    CREATE_REFUSES(d.tables[0].weights.dtype = 99, "tables[0].weights has type unknown");
    CREATE_REFUSES(d.tables[1].weights.dtype = KILN_F16, "tables[1].weights has type f16");
    CREATE_REFUSES(d.tables[0].weights.data = bytes_into(d.tables[0].weights.data, 2), "not aligned");
    CREATE_REFUSES(d.tables[1].state[1] = (kiln_array){0}, "tables[1].state[1] (v) has 0 elements");
    CREATE_REFUSES(d.tables[1].state[0].dtype = KILN_BF16, "tables[1].state[0] (m) has type bf16");
    CREATE_REFUSES(d.tables[1].state[0] = d.tables[1].state[1], "overlaps");
    CREATE_REFUSES(d.tables[1].weights.data = bytes_into(d.tables[0].weights.data, 400), "overlaps");
    CREATE_REFUSES(
        (d.tables[0].rows = 1, d.tables[1].weights.data = bytes_into(d.tables[0].weights.data, 28)),
        "overlaps");
    if (t->on_gpu)
        CREATE_REFUSES(d.tables[1].weights = before.model.tables[1].weights, "neither memory of GPU");
    verify_same_bits(f, &before);
}

// Everything that any call takes.
typedef struct {
    const fixture *f;
    kiln_embedding *embedding;
    test_batch b;
    kiln_plan plan;
    kiln_row_gradients list;
    kiln_array result; // of weights_gradient or dense_gradient
} arguments;

typedef enum {
    FORWARD = 1,
    WEIGHTS_GRADIENT = 2,
    BACKWARD = 4,
    PLAN = 8,
    BACKWARD_PLANNED = 16,
    GRADIENT = 32,
    DENSE_GRADIENT = 64,
    APPLY = 128,
    TAKE_BATCH = FORWARD | WEIGHTS_GRADIENT | BACKWARD | PLAN,
    TAKE_PLAN = BACKWARD_PLANNED | GRADIENT | DENSE_GRADIENT,
    TAKE_GRADIENT = WEIGHTS_GRADIENT | BACKWARD | TAKE_PLAN,
    TAKE_WORKSPACE = BACKWARD | PLAN | APPLY,
    ALL_CALLS = 255,
} call_set;

static kiln_status make_call(call_set call, arguments a) {
    kiln_embedding *e = a.embedding;
    const kiln_batch *batch = &a.b.batch;
    kiln_stream stream = a.f->t->stream;
    switch (call) {
    case FORWARD: return kiln_embedding_forward(e, batch, a.b.output, a.b.forward_workspace, stream);
    case WEIGHTS_GRADIENT:
        return kiln_embedding_weights_gradient(e, batch, a.b.gradient, a.result, a.b.forward_workspace,
                                               stream);
    case BACKWARD: return kiln_embedding_backward(e, batch, a.b.gradient, a.b.workspace, stream);
    case PLAN: return kiln_embedding_plan(e, batch, a.b.workspace, &a.plan, stream);
    case BACKWARD_PLANNED: return kiln_embedding_backward_planned(e, &a.plan, a.b.gradient, stream);
    case GRADIENT: return kiln_embedding_gradient(e, &a.plan, a.b.gradient, &a.list, stream);
    case DENSE_GRADIENT: return kiln_embedding_dense_gradient(e, &a.plan, a.b.gradient, a.result, stream);
    default: return kiln_embedding_apply(e, &a.list, a.b.workspace, stream);
    }
}

// They suit every call: the list holds one batch and has room for a second.
static arguments good_arguments(test *t, const model_spec *spec, int ranks) {
    const fixture *f = fixture_create(t, spec);
    const batch_recipe recipe = {.samples = 3,
                                 .ranks = ranks,
                                 .shortest = 2,
                                 .longest = 2,
                                 .weighted = spec->pooling != KILN_UNPOOLED};
    test_batch *b;
    do
        b = random_batch(f, &recipe);
    while (b->host.id_count == 0);
    arguments a = {f, f->embedding, *b, .list = list_for(f, (test_batch *[]){b, b}, 2)};
    a.result = test_array(t, KILN_F32, weight_count(f), NULL);
    CHECK_OK(run_gradient(f, b, &a.list));
    CHECK_OK(run_plan(f, b, &a.plan));
    size_t bytes;
    CHECK_OK(kiln_embedding_measure_apply(f->embedding, &a.list, &bytes));
    a.b.workspace = test_workspace(t, kiln_max((int64_t)bytes, (int64_t)b->workspace.bytes));
    return a;
}

static void verify_refusals(const arguments *a, call_set calls, const char *words, const char *change) {
    test *t = a->f->t;
    for (call_set call = 1; call < ALL_CALLS; call *= 2) {
        set_context(t, "call %d after %s", call, change);
        if (calls & call)
            CHECK_REFUSED(make_call(call, *a), words);
    }
}

// Spoils a copy `a` of the arguments `good` with the expression `change`.
#define REFUSE(calls, change, words) (a = good, (change), verify_refusals(&a, calls, words, #change))

// No refused call has written anything, and each call accepts the good arguments.
static void verify_nothing_lost(const arguments *good, const snapshot *before) {
    test *t = good->f->t;
    set_context(t, "the end");
    verify_same_bits(good->f, before);
    verify_inputs_kept(good->f, &good->b);
    const kiln_array written[] = {good->b.output, good->result};
    for (int i = 0; i < KILN_COUNT_OF(written); i++)
        verify_constant(t, (kiln_array){written[i].data, written[i].count, KILN_I32}, 0, written[i].count,
                        -1);
    CHECK_OK(make_call(BACKWARD_PLANNED, *good));
    verify_update(good->f, before, expected_sums(good->f, (test_batch *[]){(test_batch *)&good->b}, 1), NULL);
    for (call_set call = 1; call < ALL_CALLS; call *= 2)
        CHECK_OK(make_call(call, *good));
    CHECK_OK(kiln_embedding_check(good->embedding, NULL, t->stream));
}

TEST(embedding_refuses_bad_batches) {
    arguments good = good_arguments(t, &two_tables, 0), a;
    const snapshot before = take_snapshot(good.f);
    kiln_batch *batch = &a.b.batch;
    REFUSE(TAKE_BATCH, batch->ids.data = NULL, "ids is null");
    REFUSE(TAKE_BATCH, batch->ids.count = -1, "ids has -1 elements");
    REFUSE(TAKE_BATCH, batch->ids.count = (INT64_C(1) << 31) + 2, "ids has 2147483650 elements");
    REFUSE(TAKE_BATCH, batch->ids.dtype = KILN_F32, "ids has type f32");
    REFUSE(TAKE_BATCH, batch->ids.data = bytes_into(batch->ids.data, 4), "not aligned for i64");
    REFUSE(TAKE_BATCH, batch->offsets.data = NULL, "offsets is null");
    REFUSE(TAKE_BATCH, batch->offsets.count = 0, "offsets has 0 elements");
    REFUSE(TAKE_BATCH, batch->offsets.count--, "multiple of the 2 features");
    REFUSE(TAKE_BATCH, batch->offsets.count = INT64_MAX, "offsets has");
    REFUSE(TAKE_BATCH, batch->offsets.dtype = KILN_I16, "offsets has type i16");
    REFUSE(TAKE_BATCH, batch->weights.data = NULL, "weights is null");
    REFUSE(TAKE_BATCH, batch->weights.count--, "weights has 11 elements, but ids has 12");
    REFUSE(TAKE_BATCH, batch->weights.count = 0, "weights has 0 elements");
    REFUSE(TAKE_BATCH, batch->weights.dtype = KILN_F16, "weights has type f16");
    REFUSE(TAKE_BATCH, batch->ranks = 2, "sizes is null");
    if (t->on_gpu) {
        REFUSE(TAKE_BATCH, batch->ids.data = good.b.host.ids, "neither memory of GPU");
        REFUSE(TAKE_BATCH, batch->offsets.data = good.b.host.offsets, "neither memory of GPU");
        REFUSE(TAKE_BATCH, batch->weights.data = good.b.host.weights, "neither memory of GPU");
    }
    verify_nothing_lost(&good, &before);
}

TEST(embedding_refuses_bad_batch_sizes) {
    arguments good = good_arguments(t, &two_tables, 2), a;
    const snapshot before = take_snapshot(good.f);
    kiln_batch *batch = &a.b.batch;
    REFUSE(TAKE_BATCH, batch->ranks = 0, "ranks is 0");
    REFUSE(TAKE_BATCH, batch->ranks = KILN_MAX_RANKS + 1, "ranks is 4097");
    REFUSE(TAKE_BATCH, (batch->sizes = (int64_t[]){1, 1, -1, 1}), "sizes[1][0] is -1");
    REFUSE(TAKE_BATCH, (batch->sizes = (int64_t[]){1, INT64_MAX, 1, 1}), "sizes[0][1]");
    REFUSE(TAKE_BATCH, (batch->sizes = (int64_t[]){1 << 30, 1 << 30, 1 << 30, 1 << 30}), "sizes[0][1]");
    REFUSE(TAKE_BATCH, (batch->sizes = (int64_t[]){50, 0, 0, 0}), "add up to 50 bags");
    REFUSE(FORWARD | WEIGHTS_GRADIENT, a.b.forward_workspace.bytes--, "workspace has");
    REFUSE(FORWARD | WEIGHTS_GRADIENT, a.b.forward_workspace.data = NULL, "workspace is null");
    REFUSE(FORWARD, a.b.forward_workspace.data = a.b.output.data, "overlaps");
    REFUSE(WEIGHTS_GRADIENT, a.b.forward_workspace.data = a.b.gradient.data, "overlaps");
    verify_nothing_lost(&good, &before);
}

TEST(embedding_refuses_bad_buffers) {
    arguments good = good_arguments(t, &two_tables, 0), a;
    const snapshot before = take_snapshot(good.f);
    void *table = good.f->tables[0].weights.data, *state = good.f->tables[1].state[1].data;
    REFUSE(FORWARD, a.b.output.data = NULL, "output is null");
    REFUSE(FORWARD, a.b.output.count--, "output has 35 elements, but needs 36");
    REFUSE(FORWARD, a.b.output.dtype = KILN_F64, "output has type f64");
    REFUSE(FORWARD, a.b.output.data = bytes_into(a.b.output.data, 1), "not aligned for f32");
    REFUSE(FORWARD, a.b.output.data = bytes_into(table, 2044), "output overlaps tables[0].weights");
    REFUSE(FORWARD, a.b.output.data = a.b.batch.ids.data, "overlaps ids");
    REFUSE(TAKE_GRADIENT, a.b.gradient.data = NULL, "gradient is null");
    REFUSE(TAKE_GRADIENT, a.b.gradient.count--, "gradient has 35 elements");
    REFUSE(TAKE_GRADIENT, a.b.gradient.count += 12, "gradient has 48 elements");
    REFUSE(TAKE_GRADIENT, a.b.gradient.dtype = KILN_I32, "gradient has type i32");
    REFUSE(TAKE_GRADIENT, a.b.gradient.data = bytes_into(a.b.gradient.data, 2), "not aligned for f32");
    REFUSE(TAKE_GRADIENT, a.b.gradient.data = state, "gradient overlaps tables[1].state[1]");
    REFUSE(BACKWARD, a.b.gradient.data = a.b.workspace.data, "overlaps gradient");
    REFUSE(TAKE_PLAN, a.b.gradient.data = a.plan.workspace.data, "overlaps gradient");
    REFUSE(TAKE_WORKSPACE, a.b.workspace.data = NULL, "workspace is null");
    REFUSE(TAKE_WORKSPACE, a.b.workspace.bytes = 100, "workspace has 100 bytes");
    REFUSE(BACKWARD | PLAN, a.b.workspace.bytes = a.plan.workspace.bytes - 1, "workspace has");
    REFUSE(TAKE_WORKSPACE, a.b.workspace.bytes = SIZE_MAX, "workspace");
    REFUSE(TAKE_WORKSPACE, a.b.workspace.data = table, "overlaps");
    REFUSE(BACKWARD | PLAN, a.b.batch.offsets.data = a.b.workspace.data, "overlaps offsets");
    REFUSE(WEIGHTS_GRADIENT, a.result.count = 11, "weights_gradient has 11 elements, but needs 12");
    REFUSE(WEIGHTS_GRADIENT, a.result.dtype = KILN_F16, "weights_gradient has type f16");
    REFUSE(WEIGHTS_GRADIENT, a.result.data = a.b.batch.weights.data, "overlaps weights");
    REFUSE(DENSE_GRADIENT, a.result.count--, "dense has 631 elements, but needs 632");
    REFUSE(DENSE_GRADIENT, a.result.data = a.plan.workspace.data, "overlaps");
    REFUSE(WEIGHTS_GRADIENT | DENSE_GRADIENT, a.result.data = NULL, "is null");
    REFUSE(WEIGHTS_GRADIENT | DENSE_GRADIENT, a.result.data = table, "overlaps");
    REFUSE(WEIGHTS_GRADIENT | DENSE_GRADIENT, a.result.data = a.b.gradient.data, "overlaps gradient");
    if (t->on_gpu) {
        void *on_host = test_memory(t, (int64_t)good.b.workspace.bytes + 4096, 1);
        REFUSE(FORWARD, a.b.output.data = on_host, "neither memory of GPU");
        REFUSE(TAKE_GRADIENT, a.b.gradient.data = on_host, "neither memory of GPU");
        REFUSE(TAKE_WORKSPACE, a.b.workspace.data = on_host, "neither memory of GPU");
        REFUSE(WEIGHTS_GRADIENT | DENSE_GRADIENT, a.result.data = on_host, "neither memory of GPU");
        REFUSE(GRADIENT | APPLY, a.list.sums.data = on_host, "neither memory of GPU");
    }
    verify_nothing_lost(&good, &before);
}

TEST(embedding_refuses_bad_plans_and_lists) {
    arguments good = good_arguments(t, &two_tables, 0), other = good_arguments(t, &two_tables, 0), a;
    const snapshot before = take_snapshot(good.f);
    REFUSE(ALL_CALLS, a.embedding = NULL, "embedding is null");
    REFUSE(TAKE_PLAN, a.plan = (kiln_plan){0}, "has not been made");
    REFUSE(TAKE_PLAN, a.plan = other.plan, "another handle");
    const test_batch *smaller = random_batch(good.f, &(batch_recipe){.samples = 2, .longest = 2});
    REFUSE(TAKE_PLAN, CHECK_OK(run_plan(good.f, smaller, &a.plan)), "this batch or plan has 24");
    REFUSE(TAKE_PLAN, kiln_embedding_plan(a.embedding, NULL, a.b.workspace, &a.plan, t->stream),
           "has not been made");
    REFUSE(GRADIENT, a.list.ids.count--, "list.ids has 23 elements, but needs 24");
    REFUSE(GRADIENT, a.list.offsets.count--, "list.offsets has 4 elements, but needs 5");
    REFUSE(GRADIENT, a.list.sums.count--, "list.sums has");
    REFUSE(GRADIENT, a.list.sums.data = a.b.gradient.data, "overlaps");
    REFUSE(GRADIENT | APPLY, a.list.ids.dtype = KILN_I32, "list.ids has type i32");
    REFUSE(GRADIENT | APPLY, a.list.sums.dtype = KILN_F16, "list.sums has type f16");
    REFUSE(GRADIENT | APPLY, a.list.offsets.data = NULL, "list.offsets is null");
    REFUSE(GRADIENT | APPLY, a.list.offsets.data = a.list.ids.data, "overlaps");
    REFUSE(GRADIENT | APPLY, a.list.sums.data = good.f->tables[0].weights.data, "overlaps");
    REFUSE(GRADIENT | APPLY, a.list.batches = -1, "list.batches is -1");
    REFUSE(GRADIENT | APPLY, a.list.batches = INT32_MAX, "list.batches");
    REFUSE(GRADIENT | APPLY, a.list.reserved = -1, "list.reserved is -1");
    REFUSE(GRADIENT | APPLY, a.list.reserved = INT64_MAX, "list.reserved");
    REFUSE(APPLY, a.list.reserved = 25, "list.ids has 24 elements");
    REFUSE(APPLY, a.list.batches = 0, "list.batches is 0");
    verify_nothing_lost(&good, &before);
}

TEST(embedding_refuses_calls_that_do_not_suit_the_handle) {
    arguments good = good_arguments(t, &(model_spec){TABLES({64, 8}), .pooling = KILN_UNPOOLED}, 0), a;
    const snapshot before = take_snapshot(good.f);
    REFUSE(BACKWARD | BACKWARD_PLANNED | APPLY, (void)0, "without an optimizer");
    REFUSE(WEIGHTS_GRADIENT, (void)0, "only with sum or mean pooling");
    REFUSE(TAKE_BATCH, a.b.batch.weights = a.result, "only with sum or mean pooling");
    CHECK_REFUSED(kiln_embedding_set(good.embedding, "lr", 1, t->stream), "without an optimizer");
    verify_same_bits(good.f, &before);
}

TEST(embedding_refuses_null_pointers_and_a_damaged_checkpoint) {
    arguments a = good_arguments(t, &two_tables, 0);
    kiln_embedding *e = a.embedding, *made;
    const snapshot before = take_snapshot(a.f);
    CHECK_REFUSED(kiln_embedding_create(NULL, &a.f->config, &made), "device is null");
    CHECK_REFUSED(kiln_embedding_create(t->device, NULL, &made), "config is null");
    CHECK_REFUSED(kiln_embedding_create(t->device, &a.f->config, NULL), "embedding is null");
    CHECK_REFUSED(kiln_embedding_reset_state(NULL, t->stream), "embedding is null");
    CHECK_REFUSED(kiln_embedding_check(NULL, NULL, t->stream), "embedding is null");
    CHECK_REFUSED(kiln_embedding_get(e, "lr", NULL, t->stream), "value is null");
    CHECK_REFUSED(kiln_embedding_get_progress(e, NULL, t->stream), "progress is null");
    CHECK_REFUSED(kiln_embedding_measure(e, &a.b.batch, NULL), "needs is null");
    CHECK_REFUSED(kiln_embedding_measure_apply(e, &a.list, NULL), "bytes is null");
    CHECK_REFUSED(kiln_embedding_forward(e, NULL, a.b.output, a.b.workspace, t->stream), "batch is null");
    CHECK_REFUSED(kiln_embedding_backward(e, NULL, a.b.gradient, a.b.workspace, t->stream), "batch is null");
    CHECK_REFUSED(kiln_embedding_plan(e, &a.b.batch, a.b.workspace, NULL, t->stream), "plan is null");
    CHECK_REFUSED(kiln_embedding_backward_planned(e, NULL, a.b.gradient, t->stream), "plan is null");
    CHECK_REFUSED(kiln_embedding_gradient(e, &a.plan, a.b.gradient, NULL, t->stream), "list is null");
    CHECK_REFUSED(kiln_embedding_apply(e, NULL, a.b.workspace, t->stream), "list is null");
    CHECK_REFUSED(kiln_embedding_set_progress(e, (kiln_progress){-1}, t->stream), "step is -1");
    CHECK_REFUSED(kiln_embedding_set_progress(e, (kiln_progress){INT64_MAX}, t->stream), "step is 92");
    verify_nothing_lost(&a, &before);
}

TEST(embedding_refuses_an_output_whose_positions_overflow) {
    const fixture *f = fixture_create(t, &(model_spec){TABLES({1, KILN_MAX_DIM}, {1, 1})});
    kiln_batch_needs needs;
    CHECK_REFUSED(kiln_embedding_measure(f->embedding, &(kiln_batch){.offsets.count = 2000001}, &needs),
                  "the output would have 16385000000 elements");
}
