// The CPU's inner loops. There is a copy for each type that they read and each instruction set.
#pragma once

#include "embedding/optimizer_code.h"

// Part of one slice of a batch: bags `begin` to `end`, or those ids when unpooled.
typedef struct {
    const kiln_lookups *lookups;
    const kiln_feature *feature;
    kiln_slice slice;
    int64_t begin, end;
    kiln_array output; // or its gradient
    float *weights_gradient;
} kiln_cpu_span;

// One use of a row. Its gradient starts at `position` times the plan's unit.
typedef struct {
    uint32_t row, position;
} kiln_use;

// Kernels look this far ahead in an array of uses, also past its end.
enum { KILN_USES_AHEAD = 32 };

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
    float limit, unscale; // as in kiln_step
    int arrays_ahead;     // how many of the table's arrays to prefetch for the update
} kiln_runs;

KILN_INLINE bool kiln_run_covers_block(const kiln_runs *runs, int64_t at) {
    return (at & (runs->block - 1)) == 0 && at + runs->block <= runs->count &&
           runs->uses[at].row == runs->uses[at + runs->block - 1].row;
}

typedef struct {
    uint32_t *rows;
    float *sums; // [capacity, stride]
    int stride, capacity, count;
    bool finite; // every sum
} kiln_run_sums;

typedef void kiln_cpu_lookup(const kiln_cpu_span *span);

// Sums the runs that start from `begin` to `end`, until `to` is full. Returns where the next one starts.
typedef int64_t kiln_cpu_sum_runs(const kiln_runs *runs, int64_t begin, int64_t end, kiln_run_sums *to);

typedef struct {
    kiln_cpu_lookup *pool, *gather, *weights_gradient; // These read tables of the type,
    kiln_cpu_sum_runs *sum_runs;                       // and this reads gradients.
    void (*narrow)(const float *from, int count, void *to);
} kiln_cpu_kernels;

const kiln_cpu_kernels *kiln_cpu_kernels_for(const kiln_device *device, kiln_dtype dtype);
