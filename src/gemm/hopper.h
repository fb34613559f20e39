// What the host and the Hopper kernel agree on. Valid as C and as C++.
#pragma once

#include "runtime/device.h"

#include <kiln/gemm.h>

enum {
    KILN_HOPPER_STEP = 128,     // elements of k in a stage: one row of the 128-byte swizzle
    KILN_HOPPER_SLAB = 64,      // rows of w in one wgmma, and so columns of y in one store
    KILN_HOPPER_MAX_TILES = 32, // all that the rules in templates/gemm/language.m4 allow
};

// Blocks of a cluster along each dimension; at most one is above 1. A pair along n loads its rows of x only
// once (pairs along m, and sharing among 4 or 8, were no faster). Blocks along k each sum a part of one tile.
typedef struct {
    int n, k;
} kiln_cluster_shape;

KILN_INLINE int kiln_cluster_blocks(kiln_cluster_shape cluster) {
    return cluster.n * cluster.k;
}

// A CUtensorMap, without the driver's header.
typedef struct {
    uint64_t opaque[16];
} __attribute__((aligned(64))) kiln_tensor_map;

// x or w, as blocks load it.
typedef struct {
    kiln_tensor_map map;
    int box_rows;   // Each of the blocks that share a tile's rows loads this many.
    int last_top;   // No tile begins after this row, so that none hangs over the end.
    bool read_once; // L2 need not keep it.
} kiln_hopper_operand;

typedef struct {
    kiln_hopper_operand x, w;
    kiln_tensor_map y;
    kiln_gemm gemm;
    kiln_cluster_shape cluster;
    uint32_t jobs, jobs_m, jobs_n; // A job is what a cluster makes at once; the last two are per batch.
    uint32_t band;                 // Jobs go down this many along m, then across.
    int steps;                     // of KILN_HOPPER_STEP along k
    bool y_is_aligned;             // If not, it has no map.
    bool y_exceeds_l2;
} kiln_hopper_arguments;

// A block makes m rows by n columns of y. templates/gemm/tiles.m4 lists the shapes.
typedef struct {
    int m, n;
    int threads;
    int resident_blocks; // per multiprocessor
    int store_rows;      // of y, in one copy
    int shared_bytes;
    void (*kernel)(kiln_hopper_arguments);
} kiln_hopper_tile;

// Ends with NULL, and is empty unless this build has code for Hopper.
KILN_EXTERN const kiln_hopper_tile *const kiln_hopper_tiles[];

// Describes [batches][rows][columns] to the copy engine, which moves `box_rows` by 128 bytes at a time.
// With `read_ahead`, L2 fetches 256.
KILN_EXTERN kiln_status kiln_map_matrices(const kiln_device *device, kiln_array array, int64_t batches,
                                          int64_t rows, int64_t columns, int box_rows, bool read_ahead,
                                          kiln_tensor_map *map);
