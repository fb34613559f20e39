// The CPU's inner loops. There is a copy for each type that they read and each instruction set.
#pragma once

#include "embedding/cpu_prefetch.h"
#include "embedding/optimizer_code.h"

// Part of one slice of a batch: bags `begin` to `end`, or those ids when unpooled.
typedef struct {
    const kiln_lookups *lookups;
    const kiln_feature *feature;
    kiln_slice slice;
    int64_t begin, end;
    kiln_array output; // or its gradient
    bool stream;       // The output is too large to stay in a cache.
    float *weights_gradient;
} kiln_cpu_span;

// One use of a row. Its gradient starts at `position` times the plan's unit.
typedef struct {
    uint32_t row, position;
} kiln_use;

// One table's uses in the order of their rows. The uses of one row are a run.
typedef struct {
    const kiln_table_view *table;
    const kiln_use *uses;
    const float *factors; // one for each use, or NULL
    int64_t count;
    // Where a run covers a whole block of uses, its sum is found at block_sums + the index of the first.
    int64_t block; // a power of two
    float *block_sums;
    const void *gradient;
    int unit;
    float limit, unscale;       // as in kiln_step
    int uses_ahead, runs_ahead; // Prefetching reads this far past the end of the uses and a group's rows.
    int updated_arrays;         // of the table
} kiln_runs;

KILN_INLINE bool kiln_run_covers_block(const kiln_runs *runs, int64_t at) {
    return (at & (runs->block - 1)) == 0 && at + runs->block <= runs->count &&
           runs->uses[at].row == runs->uses[at + runs->block - 1].row;
}

// Consecutive runs, and where their sums go.
typedef struct {
    uint32_t *rows;         // followed by the rows of later runs, which are prefetched
    const uint32_t *starts; // [count + 1]
    int count;
    float *sums; // [count, stride]
    int stride;
} kiln_run_group;

KILN_INLINE void kiln_prefetch_for_update(const kiln_runs *runs, uint64_t row) {
    for (int array = 0; array < runs->updated_arrays; array++) {
        const int64_t bytes = runs->table->row_bytes[array];
        kiln_prefetch_row((uintptr_t)runs->table->home.arrays[array] + row * bytes, bytes);
    }
}

typedef void kiln_cpu_lookup(const kiln_cpu_span *span);

// Returns whether every sum is finite.
typedef bool kiln_cpu_sum_runs(const kiln_runs *runs, const kiln_run_group *group);

typedef struct {
    kiln_cpu_lookup *pool, *gather, *weights_gradient; // These read tables of the type,
    kiln_cpu_sum_runs *sum_runs;                       // and this reads gradients.
    void (*narrow)(const float *from, int count, void *to);
} kiln_cpu_kernels;

const kiln_cpu_kernels *kiln_cpu_kernels_for(const kiln_device *device, kiln_dtype dtype);
