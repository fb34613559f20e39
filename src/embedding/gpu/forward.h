// The arguments of the GPU kernels that read the tables, and how pooling is spread over blocks.
#pragma once

#include "embedding/gpu/plan.h"

typedef struct {
    int bags_per_group; // Consecutive bags that one lane group pools; 0 gives each bag a whole block.
    int long_bag;       // A bag of more ids is left to the whole block.
    int64_t tiles;
    int64_t tiles_per_feature; // 0 unless all features have the same number
} kiln_pooling_split;

// `lanes` is the sum, over all bags, of the threads that share one of its rows.
KILN_EXTERN kiln_pooling_split kiln_split_pooling(int64_t ids, int64_t bags, int64_t lanes,
                                                  int multiprocessors);

typedef struct {
    kiln_lookups lookups;
    kiln_array output; // or its gradient
    kiln_pooling_split split;
    int widest;
    int ids_per_team;  // when the work is split by ids
    bool all_in_quads; // the tables and the output
    float *weights_gradient;
} kiln_gpu_forward_args;

typedef kiln_status kiln_gpu_forward(const kiln_device *device, const kiln_gpu_forward_args *args,
                                     kiln_stream stream);
