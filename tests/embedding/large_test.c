// Tables, outputs and batches past 2^31 and 2^32. They are filled on the device and checked in pieces.
#include "embedding/verify.h"

#include <unistd.h>

enum { DIM = 128 };
static const int64_t past_2_31 = (1 << 24) + 1, past_2_32 = (1 << 25) + 1; // rows of DIM

static kiln_array huge_array(test *t, kiln_dtype dtype, int64_t count, double value) {
    // The host grants more than it has, and kills the process that uses it.
    if (!t->on_gpu && count * (int64_t)kiln_dtype_size(dtype) / getpagesize() > sysconf(_SC_AVPHYS_PAGES) / 2)
        skip_test(t, "not enough host memory");
    const kiln_array array = test_array(t, dtype, count, NULL);
    if (value != -1 || dtype != KILN_I32)
        fill_array(t, array, value);
    return array;
}

static kiln_array part_of(kiln_array array, int64_t first, int64_t count) {
    return (kiln_array){(char *)array.data + first * kiln_dtype_size(array.dtype), count, array.dtype};
}

// The last `dim` elements are `last`. Others are `rest`, above all where a position cut to 32 bits would
// land.
static void verify_only_last(test *t, kiln_array array, int dim, double rest, double last) {
    const int64_t end = array.count - dim, piece = 4096;
    verify_constant(t, array, end, dim, last);
    verify_constant(t, array, end - piece, piece, rest);
    for (int64_t first = end % (1 << 29); first + piece < end; first += 1 << 29)
        verify_constant(t, array, first, piece, rest);
}

// Tables of f16 zeros, trained with a learning rate of 1.
static fixture *huge_model(test *t, int tables, int64_t rows, int dim, kiln_pooling pooling) {
    const model_spec spec = {(table_shape[]){{0, dim}, {0, dim}},
                             tables,
                             .dtype = KILN_F16,
                             .pooling = pooling,
                             .optimizer = "sgd",
                             .values = ROW_NUMBERS};
    fixture *f = fixture_allocate(t, &spec);
    const kiln_array all = huge_array(t, KILN_F16, tables * rows * dim, 0);
    for (int table = 0; table < tables; table++)
        f->tables[table] = (kiln_table){rows, dim, part_of(all, table * rows * dim, rows * dim)};
    fixture_open(f);
    set_parameter(f, "lr", 1);
    return f;
}

static void set_last_row(test *t, kiln_array array, int dim, double value) {
    fill_array(t, part_of(array, array.count - dim, dim), value);
}

// The last row of the last table holds 7, and is looked up once and trained on every route.
static void train_last_row(const fixture *f, test_batch *b) {
    test *t = f->t;
    const kiln_table *last = &f->tables[f->config.table_count - 1];
    const kiln_array all = {f->tables[0].weights.data, weight_count(f), KILN_F16};
    set_last_row(t, all, last->dim, 7);
    CHECK_OK(run_forward(f, b));
    verify_constant(t, b->output, b->output.count - last->dim, last->dim, 7);
    const kiln_array result = test_array(t, KILN_F32, 1, NULL);
    CHECK_OK(run_weights_gradient(f, b, result));
    verify_constant(t, result, 0, 1, 7 * last->dim);
    for (route way = 0; way < ROUTES; way++)
        CHECK_OK(run_update(f, b, way));
    verify_only_last(t, all, last->dim, 0, 7 - ROUTES);
    CHECK_OK(kiln_embedding_check(f->embedding, NULL, t->stream));
}

static const batch_types narrow = {.narrow_ids = true, .narrow_offsets = true};

LARGE_TEST(embedding_two_tables_past_2_to_the_31) {
    const fixture *f = huge_model(t, 2, past_2_31, DIM, KILN_SUM);
    train_last_row(f, upload_batch(f, (host_batch){IDS(past_2_31 - 1), OFFSETS(0, 0, 1)}, narrow));
}

LARGE_TEST(embedding_one_table_past_2_to_the_32) {
    const fixture *f = huge_model(t, 1, past_2_32, DIM, KILN_SUM);
    train_last_row(f, upload_batch(f, (host_batch){IDS(past_2_32 - 1), OFFSETS(0, 1)}, narrow));
}

LARGE_TEST(embedding_the_most_rows) {
    const fixture *f = huge_model(t, 1, KILN_MAX_ROWS, 1, KILN_SUM);
    train_last_row(f, upload_batch(f, (host_batch){IDS(KILN_MAX_ROWS - 1), OFFSETS(0, 1)}, (batch_types){0}));
    // As unsigned numbers, these would be rows of this table.
    const test_batch *bad = upload_batch(f, (host_batch){IDS(-1, -3, INT32_MIN), OFFSETS(0, 3)}, narrow);
    verify_bad_data(f, run_forward(f, bad));
    verify_bad_data(f, run_backward(f, bad));
    verify_fault(f, KILN_FAULT_ID, (kiln_fault){4, 1, -3});
}

LARGE_TEST(embedding_dense_gradient_past_2_to_the_31) {
    const fixture *f = huge_model(t, 1, past_2_31, DIM, KILN_SUM);
    const test_batch *b = upload_batch(f, (host_batch){IDS(past_2_31 - 1), OFFSETS(0, 1)}, narrow);
    const kiln_array dense = huge_array(t, KILN_F16, weight_count(f), 5);
    CHECK_OK(run_dense_gradient(f, b, dense));
    verify_only_last(t, dense, DIM, 0, 1);
}

LARGE_TEST(embedding_state_past_2_to_the_31) {
    fixture *f = fixture_allocate(
        t, &(model_spec){TABLES({0, DIM}), .dtype = KILN_F16, .optimizer = "adagrad", .values = ROW_NUMBERS});
    f->tables[0] = (kiln_table){past_2_31, DIM, huge_array(t, KILN_F16, past_2_31 * DIM, 0)};
    f->tables[0].state[0] = huge_array(t, KILN_F32, past_2_31 * DIM, 5);
    fixture_open(f);
    CHECK_OK(run_backward(f, upload_batch(f, (host_batch){IDS(past_2_31 - 1), OFFSETS(0, 1)}, narrow)));
    verify_only_last(t, f->tables[0].state[0], DIM, 0, 1);
}

// The output, in f16, serves as the gradient too.
static test_batch with_buffers(const fixture *f, kiln_batch batch) {
    test *t = f->t;
    kiln_batch_needs needs;
    CHECK_OK(kiln_embedding_measure(f->embedding, &batch, &needs));
    test_batch b = {.batch = batch};
    b.output = b.gradient = huge_array(t, KILN_F16, needs.output_count, 5);
    b.workspace.data = huge_array(t, KILN_I32, (int64_t)needs.backward_bytes / 4 + 1, -1).data;
    b.workspace.bytes = needs.backward_bytes;
    return b;
}

// Row 0 holds 0 or 1, row 1 holds 7, and only the batch's last id is 1.
static void train_last_id(const fixture *f, kiln_batch batch, double row_0) {
    test *t = f->t;
    const kiln_array table = f->tables[0].weights;
    const int dim = f->tables[0].dim;
    fill_array(t, table, row_0);
    set_last_row(t, table, dim, 7);
    set_last_row(t, batch.ids, 1, 1);
    const test_batch b = with_buffers(f, batch);
    CHECK_OK(run_forward(f, &b));
    verify_only_last(t, b.output, dim, row_0, 7);
    fill_array(t, b.gradient, 0);
    set_last_row(t, b.gradient, dim, 2);
    CHECK_OK(run_backward(f, &b));
    verify_constant(t, table, 0, dim, row_0);
    verify_constant(t, table, dim, dim, 5);
    CHECK_OK(kiln_embedding_check(f->embedding, NULL, t->stream));
}

LARGE_TEST(embedding_unpooled_output_past_2_to_the_32) {
    const kiln_batch batch = {huge_array(t, KILN_I32, past_2_32, 0),
                              test_array(t, KILN_I64, 2, (int64_t[]){0, past_2_32})};
    train_last_id(huge_model(t, 1, 2, DIM, KILN_UNPOOLED), batch, 1);
}

LARGE_TEST(embedding_pooled_output_past_2_to_the_32) {
    const kiln_batch batch = {huge_array(t, KILN_I32, 1, 0), huge_array(t, KILN_I32, past_2_32 + 1, 0)};
    set_last_row(t, batch.offsets, 1, 1);
    train_last_id(huge_model(t, 1, 2, DIM, KILN_SUM), batch, 0);
}

LARGE_TEST(embedding_the_most_ids) {
    enum { BAGS = 1 << 20 };
    int32_t *offsets = test_memory(t, BAGS + 1, sizeof *offsets);
    for (int64_t bag = 0; bag <= BAGS; bag++)
        offsets[bag] = (int32_t)(bag * KILN_MAX_IDS / BAGS);
    offsets[BAGS - 1] = KILN_MAX_IDS - 1; // Only the last id gets a gradient.
    const kiln_batch batch = {huge_array(t, KILN_I32, KILN_MAX_IDS, 0),
                              test_array(t, KILN_I32, BAGS + 1, offsets)};
    train_last_id(huge_model(t, 1, 2, 1, KILN_SUM), batch, 0);
}
