// The CPU's inner loops. There is a copy for each type that they read and each instruction set.
#pragma once

#include "embedding/cpu_runs.h"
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

typedef void kiln_cpu_lookup(const kiln_cpu_span *span);

// Returns whether every sum is finite.
typedef bool kiln_cpu_sum_runs(const kiln_runs *runs, const kiln_run_group *group);

typedef struct {
    kiln_cpu_lookup *pool, *gather, *weights_gradient; // These read tables of the type,
    kiln_cpu_sum_runs *sum_runs;                       // and this reads gradients.
    void (*narrow)(const float *from, int count, void *to);
} kiln_cpu_kernels;

const kiln_cpu_kernels *kiln_cpu_kernels_for(const kiln_device *device, kiln_dtype dtype);
