// Prefix sums and a stable sort. They never wait for the device, and can be captured in a graph.
//
// No output may overlap an input, another output or the workspace. An output may be longer than needed;
// the rest is left alone. A workspace that fits one count fits every smaller count.
#ifndef KILN_PRIMITIVES_H
#define KILN_PRIMITIVES_H

#include <kiln/runtime.h>

// ---- Prefix sums of i32 or i64. The output has the input's type, and sums wrap around.

// The workspace for any of these sums over `count` input elements.
KILN_API kiln_status kiln_cumsum_workspace_bytes(const kiln_device *device, int64_t count, size_t *bytes);

// [a, b, c] gives [0, a, a+b, a+b+c]: lengths become offsets.
KILN_API kiln_status kiln_asynchronous_complete_cumsum(const kiln_device *device, kiln_array input,
                                                       kiln_array output, kiln_workspace workspace,
                                                       kiln_stream stream);

// The same for each row of a matrix: rows x n elements give rows x (n + 1).
KILN_API kiln_status kiln_asynchronous_batched_complete_cumsum(const kiln_device *device, int64_t rows,
                                                               kiln_array input, kiln_array output,
                                                               kiln_workspace workspace, kiln_stream stream);

// [a, b, c] gives [a, a+b, a+b+c].
KILN_API kiln_status kiln_asynchronous_inclusive_cumsum(const kiln_device *device, kiln_array input,
                                                        kiln_array output, kiln_workspace workspace,
                                                        kiln_stream stream);

// [a, b, c] gives [0, a, a+b].
KILN_API kiln_status kiln_asynchronous_exclusive_cumsum(const kiln_device *device, kiln_array input,
                                                        kiln_array output, kiln_workspace workspace,
                                                        kiln_stream stream);

// ---- Sorting up to 2^32 - 1 pairs. Keys are i32 or i64; values are i32, i64, f32 or f64.

KILN_API kiln_status kiln_sort_pairs_workspace_bytes(const kiln_device *device, int64_t count,
                                                     kiln_dtype key_type, kiln_dtype value_type,
                                                     size_t *bytes);

// Sorts keys.count pairs in ascending order of the keys' bits [begin_bit, end_bit). Pairs that tie keep their
// order. If the range includes the sign bit, negative keys come first. The inputs are left as they were.
// On AMD GPUs, a range that includes the sign bit must begin at 0.
KILN_API kiln_status kiln_sort_pairs(const kiln_device *device, kiln_array keys, kiln_array values,
                                     kiln_array sorted_keys, kiln_array sorted_values, int begin_bit,
                                     int end_bit, kiln_workspace workspace, kiln_stream stream);

#endif
