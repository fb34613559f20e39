// A checked batch as kernels see it.
#pragma once

#include "embedding/tables.h"
#include "runtime/faults.h"

// A slice is the bags of one feature from one rank. Batches of one size have a single rank.
typedef struct {
    int64_t first_bag;
    int64_t first_output; // in elements
} kiln_slice_start;

typedef struct {
    int64_t first_bag, bags;
    int64_t first_output, output_stride; // of its samples, when pooled
} kiln_slice;

typedef struct {
    const kiln_table_view *tables;
    int table_count;
    kiln_feature_map map;
    kiln_array ids, offsets;
    const float *weights; // or NULL
    kiln_pooling pooling;
    int ranks;
    int64_t bags;
    int64_t samples;                // of every feature, unless there are `starts`
    const kiln_slice_start *starts; // [features * ranks + 1], or NULL
    bool is_list;           // A kiln_row_gradients: a feature per table, a rank per batch, one bag in each.
    bool is_beside_forward; // They are being planned while forward runs.
    int total_dim;
    int unit;             // Divides the position of every output row. Unpooled, it is their distance.
    const int32_t *slots; // Each id's slot in its table's cache, or -1. NULL if no table is cached.
    const char *zeros;    // a row of them, which padding stands for
    kiln_fault_log faults;
} kiln_lookups;

KILN_INLINE kiln_slice kiln_slice_of(const kiln_lookups *lookups, int feature, int rank) {
    kiln_slice slice = {feature * lookups->samples, lookups->samples, lookups->map.features[feature].column,
                        lookups->total_dim};
    if (lookups->is_list) {
        slice.first_bag = (int64_t)rank * lookups->table_count + feature;
        slice.bags = 1;
    } else if (lookups->starts) {
        const kiln_slice_start *start = &lookups->starts[(int64_t)feature * lookups->ranks + rank];
        slice.first_bag = start->first_bag;
        slice.bags = start[1].first_bag - start->first_bag;
        slice.first_output = start->first_output;
        slice.output_stride = lookups->map.features[feature].dim;
    }
    return slice;
}

// Offset `i` is at fault if it is negative, past the ids, or below the one before it.
KILN_INLINE bool kiln_offset_is_bad(int64_t offset, int64_t previous, int64_t ids) {
    return offset < 0 || offset > ids || offset < previous;
}
