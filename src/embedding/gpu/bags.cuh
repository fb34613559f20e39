// Finding the slice, the bag and the row that an id belongs to. All of it is safe on bad offsets.
#pragma once

#include "embedding/gpu/collective.cuh"

namespace kiln {

KILN_DEVICE int64_t offset_at(const kiln_lookups &lookups, int64_t bag) {
    return kiln_integer_at(lookups.offsets, bag);
}

// Reports offset `i` if it is at fault, and says so.
KILN_DEVICE bool check_offset(const kiln_lookups &lookups, int64_t i) {
    const int64_t offset = offset_at(lookups, i);
    const bool is_bad = kiln_offset_is_bad(offset, i > 0 ? offset_at(lookups, i - 1) : 0, lookups.ids.count);
    if (is_bad)
        report_fault(lookups.faults, KILN_FAULT_OFFSET, i, offset);
    return is_bad;
}

// Whether the id names a row. If it does not and is not padding, it is reported.
KILN_DEVICE bool check_id(const kiln_lookups &lookups, int64_t position, int64_t id, uint32_t rows) {
    const bool is_row = (uint64_t)id < rows;
    if (!is_row && id != KILN_PADDING)
        report_fault(lookups.faults, KILN_FAULT_ID, position, id);
    return is_row;
}

KILN_DEVICE int64_t first_bag_of(const kiln_lookups &lookups, int slice) {
    return lookups.starts ? lookups.starts[slice].first_bag : slice * lookups.samples;
}

KILN_DEVICE int slice_holding(const kiln_lookups &lookups, int64_t bag) {
    if (!lookups.starts)
        return (int)((uint32_t)bag / (uint32_t)lookups.samples);
    return last_where(0, lookups.map.count * lookups.ranks,
                      [&](int slice) { return lookups.starts[slice].first_bag <= bag; });
}

// The last bag in [first, end) that starts at or before `position`. It is quick if `guess` is near.
KILN_DEVICE uint32_t bag_holding(const kiln_lookups &lookups, int64_t position, uint32_t first, uint32_t end,
                                 uint32_t guess) {
    const auto starts_by = [&](uint32_t bag) { return offset_at(lookups, bag) <= position; };
    for (uint32_t step = 1; guess > first && !starts_by(guess); step *= 2) {
        end = guess;
        guess -= min(step, guess - first);
    }
    uint32_t step = 1;
    for (; step < end - guess && starts_by(guess + step); step *= 2)
        guess += step;
    return last_where(guess, guess + min(step, end - guess), starts_by);
}

// Where a row's weights are: in its table's cache if `position` has a slot, or else at home.
KILN_DEVICE const char *find_row(const kiln_lookups &lookups, const kiln_feature &feature, int64_t position,
                                 uint32_t row, uint32_t row_bytes) {
    const int32_t slot = lookups.slots ? lookups.slots[position] : -1;
    // Under bad offsets, the slot may be one of another table.
    if (slot >= 0 && (uint32_t)slot < lookups.tables[feature.table].cache_slots)
        return lookups.tables[feature.table].cache.arrays[0] + (uint64_t)slot * row_bytes;
    return feature.weights + (uint64_t)row * row_bytes;
}

} // namespace kiln
