// How a GPU kernel finds its elements. One kernel per operator and type serves every layout, because the
// host describes the layout in data: see plan.c.
//
// A thread computes a run of up to KILN_RUN_LENGTH elements, which lie a fixed step apart in each tensor.
// Runs are numbered in mixed radix, and each digit, an axis, moves each tensor by a stride.
#pragma once

#include "binary/constants.h"
#include "runtime/faults.h"

enum {
    KILN_BINARY_THREADS = 256,
    KILN_BINARY_AXES = KILN_MAX_DIMS + 2, // Two loops may be cut into tiles.
};

// 16 bytes, the widest load, except that 16 unrolled copies of a formula would not repay their compile time.
#define KILN_RUN_LENGTH(element_bytes) ((element_bytes) == 1 ? 8 : 16 / (element_bytes))

// A place, or a move. The host keeps each launch within 32 bits; only a run that is skipped can wrap.
typedef struct {
    uint32_t offsets[KILN_SLOTS];
    uint32_t along, across; // The indices in the loop that runs follow, and in the other tiled loop.
} kiln_place;

typedef struct {
    kiln_place stride;
    uint32_t size, multiplier, shift; // n / size is (the high half of n * multiplier, + n) >> shift.
} kiln_axis;

typedef struct {
    void *data; // NULL for a scalar
    kiln_number scalar;
    int32_t step;
    bool packed; // Each run is contiguous and aligned.
} kiln_run_tensor;

typedef struct {
    uint32_t runs;
    uint32_t along_size, across_size;
    uint32_t spacing_bits; // Neighbours in a run are 2^spacing_bits apart along their loop.
    int inner_axes;
    kiln_place outermost; // That axis needs no division.
    kiln_run_tensor tensors[KILN_SLOTS];
    bool both_packed; // a and b
    kiln_dtype b_dtype;
    kiln_binary_constants constants;

    double *partial_sums; // One for each block, in place of an output; or NULL.
    bool adds_to_sums;    // in all but the first of several launches
    kiln_fault_log faults;
    int64_t out_offset;
    kiln_axis axes[KILN_BINARY_AXES];
} kiln_binary_arguments;

typedef struct {
    const double *partial_sums;
    int count;
    double divisor;
    void *total;
    kiln_dtype dtype;
} kiln_total_arguments;

KILN_EXTERN kiln_status kiln_add_partial_sums(const kiln_device *device,
                                              const kiln_total_arguments *arguments, kiln_stream stream);
