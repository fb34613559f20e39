// Shapes of embedding training to time, and their random batches.
#pragma once

#include "harness/values.h"

#include <kiln/embedding.h>

// Each list repeats until every table has a value.
typedef struct {
    int count;
    int64_t values[32];
} cycle;

static inline int64_t nth_of(const cycle *list, int i) {
    return list->values[i % list->count];
}

typedef struct {
    char name[96];
    int64_t tables;
    cycle rows, dims, bags; // bags: the mean ids in each
    int64_t batch;
    double skew; // the power-law exponent of id popularity; 0 is uniform
    kiln_dtype dtype, output_dtype, id_dtype;
    char optimizer[64];
    kiln_pooling pooling;
    bool ragged; // geometric bag lengths, empty bags included
    bool weighted;
    bool misaligned; // every buffer starts one element past an aligned address
    // On an H100, in microseconds: the best peer's forward, FBGEMM 1.6.0's backward, and the best step.
    double peer_forward, peer_backward, peer_step;
} workload;

// The name and settings of each standard workload, and of each point of the sweep. Both end with NULL.
extern const char *const standard_workloads[], *const sweep_points[];

// Applies words such as "dlrm" or "batch=512,dims=8:64". Returns NULL, or what is wrong with them.
const char *configure_workload(workload *load, const char *settings);

typedef struct {
    int64_t *ids, *offsets;
    int64_t id_count, distinct_rows, distinct_weights;
} drawn_batch;

drawn_batch draw_batch(const workload *load, uint64_t seed);
