// Small inputs on which other embedding libraries have gone wrong, with the right results. Row r starts at
// r + 1 in every column, and the gradient and the learning rate are 1.
#include "embedding/random_cases.h"
#include "embedding/verify.h"

#include <math.h>
#include <stdio.h>

enum { ROWS = 4, DIM = 4 };

typedef struct {
    const char *name;
    host_batch batch;
    double output[4], rows[ROWS]; // the value in every column
    kiln_pooling pooling;
    kiln_fault_kind kind;
    kiln_fault fault; // of one call
} small_case;

static const small_case small_cases[] = {
    {"no_ids", {OFFSETS(0, 0, 0)}, {0, 0}, {1, 2, 3, 4}},
    {"no_samples", {OFFSETS(0)}, {0}, {1, 2, 3, 4}},
    {"ids_but_no_bags", {IDS(0, 1, 2, 3, 0, 1), OFFSETS(0)}, {0}, {1, 2, 3, 4}},
    {"unpooled_ids_but_no_bags", {IDS(0, 1), OFFSETS(0)}, {0, 0}, {1, 2, 3, 4}, KILN_UNPOOLED},
    {"mean_of_empty_bags", {IDS(0, 2), OFFSETS(0, 0, 2, 2)}, {0, 2, 0}, {0.5, 2, 2.5, 4}, KILN_MEAN},
    {"mean_of_a_shard", {IDS(1, -1, -1, 1), OFFSETS(0, 4)}, {2}, {1, 1, 3, 4}, KILN_MEAN},
    {"spare_ids", {IDS(0, 1, 2, 3), OFFSETS(0, 1, 3)}, {1, 5}, {0, 1, 2, 4}},
    {"weights",
     {IDS(0, 0, 1, 2), OFFSETS(0, 1, 4), .weights = (float[]){0.5f, 0.5f, 0.5f, 0.5f}},
     {0.5, 3},
     {0, 1.5, 2.5, 4}},
    {"weighted_mean",
     {IDS(0, 2), OFFSETS(0, 2), .weights = (float[]){1, 3}},
     {5},
     {0.5, 2, 1.5, 4},
     KILN_MEAN},
    {"unpooled_padding", {IDS(3, -1, 3), OFFSETS(0, 1, 3)}, {4, 0, 4}, {1, 2, 3, 2}, KILN_UNPOOLED},
    {"bad_id", {IDS(1, 9), OFFSETS(0, 2)}, {2}, {1, 1, 3, 4}, .kind = KILN_FAULT_ID, {1, 1, 9}},
    {"id_of_the_row_count", {IDS(4), OFFSETS(0, 1)}, {0}, {1, 2, 3, 4}, .kind = KILN_FAULT_ID, {1, 0, 4}},
    {"decreasing_offsets",
     {IDS(0, 1, 2, 3), OFFSETS(0, 3, 1, 4)},
     {0},
     {1, 2, 3, 4},
     .kind = KILN_FAULT_OFFSET,
     {1, 2, 1}},
    {"negative_offset",
     {IDS(0, 1), OFFSETS(0, -5, 2)},
     {0},
     {1, 2, 3, 4},
     .kind = KILN_FAULT_OFFSET,
     {1, 1, -5}},
};

static void verify_status(const fixture *f, const small_case *one, kiln_status status) {
    test *t = f->t;
    if (one->fault.count == 0) {
        CHECK_OK(status);
        CHECK_OK(kiln_embedding_check(f->embedding, NULL, t->stream));
        return;
    }
    verify_bad_data(f, status);
    verify_fault(f, one->kind, one->fault);
}

// A second table, which no feature uses, follows the first in memory.
static void run_small_case(test *t, const void *row) {
    const small_case *one = row;
    const model_spec spec = {TABLES({2 * ROWS, DIM}, {ROWS, DIM}),
                             .feature_tables = (int[]){0},
                             .feature_count = 1,
                             .pooling = one->pooling,
                             .optimizer = "sgd",
                             .values = ROW_NUMBERS};
    fixture *f = fixture_allocate(t, &spec);
    const kiln_array both = f->tables[0].weights;
    for (int table = 0; table < 2; table++)
        f->tables[table] = (kiln_table){ROWS, DIM, {(float *)both.data + table * ROWS * DIM, ROWS * DIM}};
    fixture_open(f);
    set_parameter(f, "lr", 1);

    const test_batch *b = upload_batch(f, one->batch, (batch_types){0});
    const bool bad_offsets = one->kind == KILN_FAULT_OFFSET;
    verify_status(f, one, run_forward(f, b));
    for (int64_t i = 0; !bad_offsets && i < b->output.count / DIM; i++)
        verify_constant(t, b->output, i * DIM, DIM, one->output[i]);
    verify_status(f, one, run_backward(f, b));
    for (int r = 0; r < 2 * ROWS; r++)
        verify_constant(t, both, r * DIM, DIM, r < ROWS ? one->rows[r] : r + 1);
    CHECK(step_count(f) == !bad_offsets, "the step count is %" PRId64, step_count(f));
    verify_inputs_kept(f, b);
}

__attribute__((constructor)) static void register_small_cases(void) {
    for (const small_case *one = small_cases; one < small_cases + KILN_COUNT_OF(small_cases); one++) {
        char name[96];
        snprintf(name, sizeof name, "embedding_case_%s", one->name);
        register_test(name, ON_EVERY_BACK_END, run_small_case, one);
    }
}

static const fixture *one_row(test *t, int dim, const char *optimizer) {
    const fixture *f =
        fixture_create(t, &(model_spec){TABLES({1, dim}), .optimizer = optimizer, .values = ROW_NUMBERS});
    set_parameter(f, "lr", 1);
    return f;
}

// Each holds row 0. The batch has no twin on the host, which would take longer than the test.
static test_batch *bags_of_row_0(const fixture *f, int64_t bags) {
    test *t = f->t;
    int32_t *offsets = test_memory(t, bags + 1, sizeof *offsets);
    for (int32_t bag = 0; bag <= bags; bag++)
        offsets[bag] = bag;
    test_batch *b = test_memory(t, 1, sizeof *b);
    b->batch.ids = test_array(t, KILN_I32, bags, NULL);
    b->batch.offsets = test_array(t, KILN_I32, bags + 1, offsets);
    kiln_batch_needs needs;
    CHECK_OK(kiln_embedding_measure(f->embedding, &b->batch, &needs));
    b->workspace = test_workspace(t, needs.backward_bytes);
    b->output = b->gradient = test_array(t, KILN_F32, needs.output_count, NULL);
    fill_array(t, b->batch.ids, 0);
    return b;
}

TEST(embedding_case_wide_rows_in_short_bags) {
    const fixture *f = one_row(t, 1280, "sgd");
    const test_batch *b = bags_of_row_0(f, t->slow ? 64 : 4096);
    CHECK_OK(run_forward(f, b));
    verify_constant(t, b->output, 0, b->output.count, 1);
}

TEST(embedding_case_one_very_hot_row) {
    const int64_t bags = t->slow ? 1 << 14 : 1 << 22;
    const fixture *f = one_row(t, DIM, "sgd");
    const test_batch *b = bags_of_row_0(f, bags);
    fill_array(t, b->gradient, 1);
    set_parameter(f, "lr", 1 / (double)bags);
    CHECK_OK(run_backward(f, b));
    verify_constant(t, f->tables[0].weights, 0, DIM, 0);
}

TEST(embedding_case_hot_row_sums_repeat) {
    const fixture *f = one_row(t, DIM, "sgd");
    const test_batch *b = bags_of_row_0(f, t->slow ? 5000 : 100000);
    float *gradient = test_memory(t, b->gradient.count, sizeof *gradient);
    for (int64_t i = 0; i < b->gradient.count; i++)
        gradient[i] = ldexpf((float)random_between(&t->random, -1, 1), (int)random_below(&t->random, 20));
    copy_to_array(t, b->gradient, gradient);
    const snapshot start = take_snapshot(f);
    CHECK_OK(run_backward(f, b));
    const snapshot first = take_snapshot(f);
    for (int run = 1; run < (t->slow ? 3 : 20); run++) {
        restore_snapshot(f, &start);
        CHECK_OK(run_backward(f, b));
        verify_same_bits(f, &first);
    }
}

TEST(embedding_case_gradient_4_bytes_into_a_buffer) {
    const fixture *f = one_row(t, DIM, "sgd");
    test_batch *b = bags_of_row_0(f, 1);
    b->gradient = test_array_in(t, KILN_DEVICE_MEMORY, KILN_F32, DIM, (float[]){1, 1, 1, 1}, 1);
    CHECK_OK(run_backward(f, b));
    verify_constant(t, f->tables[0].weights, 0, DIM, 0);
}

static double first_weight(const fixture *f) {
    return *(float *)test_fetch(f->t, f->tables[0].weights);
}

TEST(embedding_case_repeated_id_gets_one_update) {
    const fixture *f = one_row(t, DIM, "adagrad");
    set_parameter(f, "eps", 1e-30);
    CHECK_OK(run_backward(f, upload_batch(f, (host_batch){IDS(0, 0), OFFSETS(0, 1, 2)}, (batch_types){0})));
    verify_constant(t, f->tables[0].state[0], 0, DIM, 4);
    CHECK(fabs(first_weight(f)) < 1e-6, "the weight is %g, not 0", first_weight(f));
}

TEST(embedding_case_step_count_survives_a_resume) {
    const fixture *first = one_row(t, DIM, "adam"), *resumed = one_row(t, DIM, "adam");
    const test_batch *b = bags_of_row_0(first, 1);
    fill_array(t, b->gradient, 1);
    fill_array(t, first->tables[0].weights, 0);
    set_parameter(first, "eps", 1e-30);
    set_parameter(resumed, "eps", 1e-30);
    CHECK_OK(run_backward(first, b));
    const snapshot saved = take_snapshot(first);
    restore_snapshot(resumed, &saved);
    CHECK_OK(run_backward(resumed, b));
    CHECK(fabs(first_weight(resumed) + 2) < 1e-4, "the weight is %g, not -2", first_weight(resumed));
}

// With no gradient, this optimizer shrinks a row by lr * ar_alpha for each step since it last saw the row.
TEST(embedding_case_steps_past_2_to_the_24_stay_whole) {
    const int64_t start = (1 << 24) + 2;
    const fixture *f = one_row(t, DIM, "rowwise_rmsprop_ar");
    const test_batch *b = bags_of_row_0(f, 1);
    fill_array(t, b->gradient, 0);
    set_parameter(f, "ar_alpha", 0.25);
    CHECK_OK(kiln_embedding_set_progress(f->embedding, (kiln_progress){start}, t->stream));
    CHECK_OK(run_backward(f, b));
    fill_array(t, f->tables[0].weights, 1);
    CHECK_OK(run_backward(f, b));
    verify_constant(t, f->tables[0].weights, 0, DIM, 0.75);
    CHECK(step_count(f) == start + 2, "the step count is %" PRId64, step_count(f));
}
