// A plan on the CPU: each table's uses, sorted by row, and the scratch that backward needs.
#pragma once

#include "embedding/cpu_sort.h"

// What a use adds to its row's sum, while the uses of a scaled batch are being sorted.
typedef struct {
    uint32_t position;
    float factor;
} kiln_term;

typedef struct {
    bool *offsets_are_good;
    uint32_t *first_use; // [tables + 1]
    uint32_t *use_count; // [tables]; padding and bad ids follow a table's uses
    kiln_use *uses;
    kiln_use *spare;  // for sorting, and then for the sums of blocks
    float *factors;   // These two are NULL
    kiln_term *terms; // unless the batch is scaled.

    // The workspace cannot know the number of threads, so it sets a limit that the batch's size repays.
    int most_threads;
    uint32_t (*counts)[KILN_DIGITS];
    int64_t *first_entry; // where each task starts in a list of rows
    float *floats;        // [most_threads, floats_per_thread]
    int64_t floats_per_thread;
} kiln_cpu_plan;

// A thread sums rows until it has this many floats, or one row, and then updates them.
enum { KILN_GROUP_FLOATS = 512 };

static inline int kiln_sum_stride(int dim) {
    return (int)kiln_round_up(dim, 16);
}

kiln_cpu_plan kiln_cpu_plan_in(const kiln_embedding *embedding, const kiln_plan *plan);
