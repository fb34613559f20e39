// Reading a batch's ids and offsets on the CPU.
#pragma once

#include "embedding/handle.h"

// Reports every bad offset. The rest of the CPU back end relies on there being none.
bool kiln_cpu_offsets_are_good(const kiln_embedding *embedding, const kiln_lookups *lookups);

// The bag of the slice that holds id number `at`, counted from the slice's first.
int64_t kiln_cpu_bag_holding(const kiln_lookups *lookups, kiln_slice slice, int64_t at);

KILN_INLINE int64_t kiln_bag_start(const kiln_lookups *lookups, int64_t bag) {
    return kiln_integer_at(lookups->offsets, bag);
}

KILN_INLINE bool kiln_is_row(int64_t id, uint32_t rows) {
    return (uint64_t)id < rows;
}

// For an id that is not a row.
KILN_INLINE void kiln_report_unless_padding(const kiln_lookups *lookups, int64_t at, int64_t id) {
    if (id != KILN_PADDING)
        kiln_report_fault(lookups->faults, KILN_FAULT_ID, at, id);
}

// What mean pooling divides a bag by.
KILN_INLINE float kiln_mean_divisor(const kiln_lookups *lookups, int64_t bag, uint32_t rows) {
    int64_t count = 0;
    for (int64_t at = kiln_bag_start(lookups, bag), end = kiln_bag_start(lookups, bag + 1); at < end; at++)
        count += kiln_is_row(kiln_integer_at(lookups->ids, at), rows);
    return (float)kiln_max(count, 1);
}

// The most threads that `rows` rows of `dim` elements repay: each gets some 10 microseconds of work.
static inline int64_t kiln_cpu_shares(int64_t rows, int dim) {
    return rows * (dim + 16) >> 15;
}

// More tasks than threads even out rows of different widths and cores of different speeds.
enum { KILN_TASKS_PER_THREAD = 16 };
