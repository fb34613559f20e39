// The entry points that are generated from an optimizer's template.
#pragma once

#include "embedding/backend.h"

// f32, f16 and bf16, in the order of kiln_dtype.
enum { KILN_TABLE_TYPES = 3 };

// Distinct rows of one table with their sums, which are unscaled and finite.
typedef struct {
    const kiln_step *now;
    const kiln_table_view *table;
    int count;
    const uint32_t *rows;
    float *sums;    // [count, stride], 64-byte aligned; the update may overwrite them
    int stride;     // dim rounded up to 16
    float *scratch; // [KILN_MAX_ARRAYS, stride], 64-byte aligned
} kiln_cpu_rows;

typedef void kiln_cpu_update(const kiln_cpu_rows *rows);
typedef kiln_status kiln_gpu_backward(const kiln_backward_job *job);

typedef struct kiln_optimizer_code {
    // On the host: copies the parameters from `settings` to now->values, and computes the PER_STEP ones.
    void (*prepare)(const kiln_settings *settings, kiln_step *now);
    kiln_cpu_update *cpu[KILN_TABLE_TYPES][KILN_ISAS];
    kiln_gpu_backward *gpu[KILN_TABLE_TYPES];
} kiln_optimizer_code;
