// A model with cached tables beside the same model without, to make each call on both.
#pragma once

#include "embedding/random_cases.h"
#include "embedding/verify.h"

typedef struct {
    fixture *cached, *plain;
    kiln_stream side; // for prefetches
} twins;

typedef enum { ALL_CACHED, MIXED_PLACES, LAST_CACHED } placement;

// Gives `cache` its memory.
twins twins_create(test *t, model_spec spec, kiln_cache_config cache, placement places);

// One feature, with a bag for each of the rows [first, first + count).
test_batch *batch_of_rows(const fixture *f, int64_t first, int64_t count);

void prefetch(const twins *pair, const test_batch *b);
void expect_same_output(const twins *pair, const test_batch *b);
void update_both(const twins *pair, test_batch *b, route way);

// Flushes the cached model first.
void expect_same_tables(const twins *pair);

void expect_same_array(test *t, const char *name, kiln_array found, const void *expected);
kiln_cache_statistics statistics_of(const twins *pair);

// Holds a real GPU's stream up, so that calls which the library left unordered would change places.
void delay(test *t, kiln_stream stream, int microseconds);
