// For kernels: where a key's row lives, and what a way is worth keeping.
#pragma once

#include "cache/kernels.h"
#include "cache/scalar.h"

typedef struct {
    char *data; // NULL if the arrays give the key no place
    int64_t bytes;
} kiln_home;

KILN_SCALAR kiln_home kiln_home_of(const kiln_populate_job *job, int64_t key) {
    const int64_t *starts = (const int64_t *)job->cache.starts.data;
    kiln_home home = {NULL, 0};
    int feature = -1;
    int64_t start = 0;
    // Uncached features and shared tables leave the starts out of order.
    for (int f = 0; f < job->features; f++) {
        if (starts[f] >= start && starts[f] <= key) {
            feature = f;
            start = starts[f];
        }
    }
    if (feature < 0 || key >= job->cache.total_rows)
        return home;
    const int64_t first = ((const int64_t *)job->cache.weights_offsets.data)[feature];
    const int64_t dim = (int64_t)((uint64_t)kiln_integer_at(job->cache.dim_offsets, feature + 1) -
                                  (uint64_t)kiln_integer_at(job->cache.dim_offsets, feature));
    if (dim < 1 || dim > job->slot_elements || first < 0 ||
        key - start >= (job->cache.weights.count - first) / dim)
        return home;
    home.data = (char *)job->cache.weights.data + (first + (key - start) * dim) * job->element_bytes;
    home.bytes = dim * job->element_bytes;
    return home;
}

KILN_SCALAR char *kiln_slot_row(const kiln_populate_job *job, int64_t location) {
    return (char *)job->cache.rows.data + location * job->slot_elements * job->element_bytes;
}

// On a GPU a whole team calls it.
KILN_SCALAR void kiln_write_row_back(const kiln_populate_job *job, int64_t location, int64_t key,
                                     bool leader) {
    if (key == KILN_CACHE_EMPTY)
        return;
    const kiln_home home = kiln_home_of(job, key);
    if (home.data)
        kiln_copy_row(home.data, kiln_slot_row(job, location), home.bytes);
    else if (leader)
        kiln_report_id(job->faults, location, key);
}

// The time of a way's last use, or its number of uses; -1 if it is empty.
KILN_SCALAR int64_t kiln_worth(const kiln_populate_job *job, int64_t location) {
    const int64_t key = ((const int64_t *)job->cache.state.data)[location];
    if (key < 0 || key >= job->cache.total_rows)
        return -1;
    return job->uses ? job->uses[key] : job->last_used[location];
}

KILN_SCALAR int64_t kiln_turn(int64_t set, int64_t uses) {
    const int64_t most = (INT64_C(1) << KILN_USE_BITS) - 1;
    return set << KILN_USE_BITS | (most - kiln_min(kiln_max(uses, 0), most));
}

KILN_SCALAR int64_t kiln_set_in_turn(const kiln_populate_job *job, int64_t i) {
    return job->sorted_turns[i] >> KILN_USE_BITS;
}
