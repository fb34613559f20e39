// The shipped optimizers, written from their formulas and not from their templates.
#pragma once

#include "reference/embedding.h"

typedef struct {
    const char *name;
    double value;
} parameter_setting;

typedef struct {
    const char *optimizer;
    const char *variant; // tells apart the cases of one optimizer
    update_rule *update;
    parameter_setting settings[10];
} formula_case;

extern const formula_case formula_cases[];
extern const int formula_case_count;
