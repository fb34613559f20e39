// Tables, a handle and batches that belong to a test, with their twins on the host.
#pragma once

#include "reference/embedding.h"

typedef enum {
    FINE_VALUES,   // Random, with every bit of the type in use.
    COARSE_VALUES, // Random multiples of 1/16, whose sums are exact.
    ROW_NUMBERS,   // Row r holds r + 1, and gradients are 1.
} value_kind;

typedef struct {
    int64_t rows;
    int dim;
} table_shape;

// All zeros but for the tables means fp32, sum pooling and no optimizer.
typedef struct {
    const table_shape *tables;
    int table_count;
    const int *feature_tables; // or NULL for one feature per table
    int feature_count;
    kiln_dtype dtype;
    kiln_pooling pooling;
    const char *optimizer;
    bool round_to_nearest;
    uint64_t seed; // of the rounding, and of the values: equal specs give equal tables
    value_kind values;
    bool used_state; // Real state starts between 1/4 and 1, not at its initial value.
    bool misaligned; // Every array starts a few elements past an aligned address.
    kiln_memory_kind memory;
} model_spec;

// The designators of a spec's tables: TABLES({100, 4}, {7, 16}).
#define TABLES(...)                                                                                          \
    .tables = (const table_shape[]){__VA_ARGS__},                                                            \
    .table_count = sizeof((const table_shape[]){__VA_ARGS__}) / sizeof(table_shape)

typedef struct {
    test *t;
    model_spec spec;
    kiln_table *tables;
    kiln_embedding_config config; // always with feature_tables
    kiln_embedding *embedding;
} fixture;

fixture *fixture_create(test *t, const model_spec *spec);

// The same in two steps, between which a test may change the config.
fixture *fixture_allocate(test *t, const model_spec *spec);
void fixture_open(fixture *f);

void set_parameter(const fixture *f, const char *name, double value);
int64_t step_count(const fixture *f);
int64_t weight_count(const fixture *f); // of all tables

// Array 0 is the weights, and 1 + k the optimizer's state k.
int array_count(const fixture *f);
kiln_array array_of(const kiln_table *table, int array);

// Device memory that is as misaligned as the spec asks. NULL contents give bytes of 0xff.
kiln_array fixture_array(const fixture *f, kiln_dtype dtype, int64_t count, const void *contents);
kiln_workspace fixture_workspace(const fixture *f, size_t bytes);
void copy_to_array(test *t, kiln_array to, const void *from);
void fill_array(test *t, kiln_array array, double value); // on the device

// The tables, their state and the progress at one moment, in host memory.
typedef struct {
    kiln_embedding_config model;
    kiln_progress progress;
} snapshot;

snapshot take_snapshot(const fixture *f);
void restore_snapshot(const fixture *f, const snapshot *saved);

// All zeros means i64 ids and offsets, and an fp32 output and gradient.
typedef struct {
    bool narrow_ids, narrow_offsets;
    kiln_dtype output, gradient;
} batch_types;

// A batch on the device, with all that a step needs. Outputs and workspaces have exactly their size.
typedef struct {
    host_batch host;
    kiln_batch batch;
    kiln_array output, gradient;
    double *host_gradient;
    kiln_workspace forward_workspace, workspace;
} test_batch;

test_batch *upload_batch(const fixture *f, host_batch host, batch_types types);

// Call it after changing host_gradient, which it rounds to the gradient's type.
void upload_gradient(const fixture *f, test_batch *b);

// The designators of a small host_batch: {IDS(0, 2), OFFSETS(0, 0, 2)}.
#define COUNT_OF_LIST(...) (int64_t)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))
#define IDS(...) .ids = (int64_t[]){__VA_ARGS__}, .id_count = COUNT_OF_LIST(__VA_ARGS__)
#define OFFSETS(...) .offsets = (int64_t[]){__VA_ARGS__}, .bags = COUNT_OF_LIST(__VA_ARGS__) - 1

// An empty list with exactly the room that these batches need.
kiln_row_gradients list_for(const fixture *f, test_batch *const *batches, int count);

// The library's calls on the test's stream.
kiln_status run_forward(const fixture *f, const test_batch *b);
kiln_status run_backward(const fixture *f, const test_batch *b);
kiln_status run_plan(const fixture *f, const test_batch *b, kiln_plan *plan);
kiln_status run_weights_gradient(const fixture *f, const test_batch *b, kiln_array result);
kiln_status run_gradient(const fixture *f, const test_batch *b, kiln_row_gradients *list); // plans first
kiln_status run_dense_gradient(const fixture *f, const test_batch *b, kiln_array dense);   // plans first
kiln_status run_apply(const fixture *f, const kiln_row_gradients *list);

// The three ways from a gradient to an update. The status is that of the first call to fail.
typedef enum { FUSED, PLANNED, UNFUSED, ROUTES } route;
extern const char *const route_names[ROUTES];
kiln_status run_update(const fixture *f, test_batch *b, route way);
