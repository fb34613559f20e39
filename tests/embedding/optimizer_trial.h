// Trains a few steps with an optimizer, and holds each to a rule in double precision.
#pragma once

#include "reference/optimizers.h"

typedef struct {
    const kiln_optimizer *optimizer;
    update_rule *update;
} optimizer_rule;

// `settings` ends with a null name.
void try_optimizer(test *t, optimizer_rule rule, kiln_dtype dtype, const parameter_setting *settings);

// A test of every table type, with the default parameters and with others. It gets an optimizer_rule.
void test_twin(test *t, const void *twin);
