// Tables and features as kernels see them.
#pragma once

#include "runtime/base.h"

#include <kiln/embedding.h>

// A row has a part in each array: 0 is the weights, and 1 + k the optimizer's state k.
enum { KILN_MAX_ARRAYS = 1 + KILN_MAX_STATES };

typedef struct {
    char *arrays[KILN_MAX_ARRAYS];
} kiln_storage;

typedef struct {
    kiln_storage home;
    kiln_storage cache;                 // Indexed by slot. Unused unless the table is cached.
    int32_t row_bytes[KILN_MAX_ARRAYS]; // 0 past the last array
    int64_t first_weight;               // with all tables end to end
    uint32_t rows;
    uint32_t cache_slots;
    int32_t dim;
    int32_t index;
    bool in_quads; // Every row of weights or state can be moved four elements at a time.
} kiln_table_view;

typedef struct {
    const char *weights; // These three repeat the table's, which saves forward a dependent load.
    uint32_t rows;
    int32_t dim;
    int32_t table;
    int32_t column; // where it starts in a pooled output row
    bool in_quads;
} kiln_feature;

// Which features read which table.
typedef struct {
    const kiln_feature *features;
    const int32_t *by_table;       // feature numbers, grouped by table
    const int32_t *first_of_table; // [tables + 1], into by_table
    int count;
} kiln_feature_map;

// The columns of a row that one GPU thread holds.
enum { KILN_LANE_COLUMNS = 8 };

// The GPU threads that share a row when each takes `columns` of it: a power of two, up to 256.
KILN_INLINE int kiln_row_lanes(int dim, int columns) {
    const int wanted = (dim + columns - 1) / columns;
    return wanted <= 1 ? 1 : wanted > 128 ? 256 : 1 << (32 - __builtin_clz(wanted - 1));
}
