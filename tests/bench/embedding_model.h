// A workload set up on a device, ready to time.
#pragma once

#include "bench/embedding_workloads.h"
#include "bench/timing.h"

typedef struct {
    const bench *b;
    kiln_embedding *embedding;
    kiln_batch batch;
    kiln_array output, gradient;
    kiln_workspace workspace;
    double forward_floor, backward_floor; // microseconds for the bytes that must cross memory once
    kiln_array memory;                    // holds all of the above
} model;

model model_create(const bench *b, const workload *load);
void model_destroy(model *m);
