// A checked sort, and the back ends that can do it.
#pragma once

#include "runtime/device.h"

typedef struct {
    const void *keys, *values;
    void *sorted_keys, *sorted_values;
    int64_t count;
    bool wide_keys, wide_values; // 64 bits, not 32
    int begin_bit, end_bit;      // never equal
} kiln_sort;

// A null `scratch` only sets `scratch_bytes`.
typedef kiln_status kiln_sorter(const kiln_device *device, const kiln_sort *sort, void *scratch,
                                size_t *scratch_bytes, kiln_stream stream);

KILN_EXTERN kiln_sorter kiln_sort_on_cpu;
KILN_EXTERN kiln_sorter kiln_sort_i32_by_vendor;
KILN_EXTERN kiln_sorter kiln_sort_i64_by_vendor;
