// Embedding training in double precision, one bag at a time. Shares no code with the library.
#pragma once

#include "harness/test.h"

#include <kiln/embedding.h>

// An exact result, and how far from it fp32 arithmetic may land, in any order of summing.
typedef struct {
    double value, error;
} estimate;

// A kiln_batch in host memory, with valid offsets. Ids out of range count as padding.
typedef struct {
    int64_t id_count, bags;
    int64_t *ids, *offsets;
    float *weights; // or NULL
    int64_t *sizes; // or NULL
    int ranks;
} host_batch;

typedef struct {
    int table;
    int64_t row;
    estimate *sum; // [dim]
} row_sum;

// Ordered by table, then row.
typedef struct {
    row_sum *rows;
    int64_t count;
} row_sums;

// In all of these, `model` must have `feature_tables`. Arrays that they read are in host memory.
int64_t reference_output_count(const kiln_embedding_config *model, const host_batch *batch);
estimate *reference_forward(test *t, const kiln_embedding_config *model, const host_batch *batch);
estimate *reference_weights_gradient(test *t, const kiln_embedding_config *model, const host_batch *batch,
                                     const double *gradient);

// Sums over `count` batches, each with its output's gradient. It reads only the tables' shapes.
row_sums reference_row_sums(test *t, const kiln_embedding_config *model, const host_batch *const *batches,
                            const double *const *gradients, int count);

// One row as an optimizer sees it. State that is kept per row has a single element.
typedef struct {
    int dim;
    int64_t step;
    const double *g;
    double *w, *state[KILN_MAX_STATES];
    const kiln_optimizer *optimizer;
    const double *parameters;
} reference_row;

typedef void update_rule(const reference_row *row);

// NaN if the optimizer has no parameter of that name.
double row_parameter(const reference_row *row, const char *name);

// The rule of sgd, rowwise_adagrad (without decay) or adam; NULL for any other.
update_rule *reference_rule(const char *optimizer);
