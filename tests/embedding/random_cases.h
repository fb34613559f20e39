// Random models and batches, drawn from the test's generator.
#pragma once

#include "embedding/fixture.h"

// How many cases to try. It also gives each GPU back end cases of its own.
int begin_rounds(test *t, int usual, int on_a_slowed_gpu);

// 1 to `most_tables` tables of mixed widths, some shared or unused, with sgd, rowwise_adagrad or adam.
// None is wider than `widest`.
model_spec random_model(test *t, int most_tables, int widest);

typedef enum { UNIFORM_IDS, SKEWED_IDS, VERY_SKEWED_IDS, FEW_IDS, ONE_ID, ASCENDING_IDS, SKEWS } id_skew;

typedef struct {
    int64_t samples;       // of each feature; with `ranks`, their mean
    int ranks;             // 0 for one batch size
    int shortest, longest; // bags
    int long_bags, long_length;
    id_skew skew;
    double padding;          // the share of ids that are -1
    double idle_features;    // the share of features whose bags are all empty
    int before_first, spare; // ids outside the offsets, which are out of range
    bool weighted;
    batch_types types;
} batch_recipe;

// Of about `ids` ids.
batch_recipe random_recipe(const fixture *f, int64_t ids);

host_batch draw_batch(const fixture *f, const batch_recipe *recipe);
test_batch *random_batch(const fixture *f, const batch_recipe *recipe); // drawn and uploaded

// Makes a failure print the model and the recipe, after `prefix`.
void describe_case(const fixture *f, const batch_recipe *recipe, const char *prefix);
