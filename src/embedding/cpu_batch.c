#include "embedding/cpu_batch.h"

enum { OFFSETS_PER_THREAD = 1 << 16 };

// Has its sign bit set if an offset after `begin`, up to `end`, is negative or below the one before it.
static uint64_t signs_of(kiln_array offsets, int64_t begin, int64_t end) {
    const uint64_t *wide = offsets.data;
    const uint32_t *narrow = offsets.data;
    uint64_t wide_signs = 0;
    uint32_t narrow_signs = 0;
    if (offsets.dtype == KILN_I64) {
#pragma omp simd reduction(| : wide_signs)
        for (int64_t i = begin; i < end; i++)
            wide_signs |= wide[i + 1] | (wide[i + 1] - wide[i]);
    } else {
#pragma omp simd reduction(| : narrow_signs)
        for (int64_t i = begin; i < end; i++)
            narrow_signs |= narrow[i + 1] | (narrow[i + 1] - narrow[i]);
    }
    return wide_signs | (uint64_t)narrow_signs << 32;
}

bool kiln_cpu_offsets_are_good(const kiln_embedding *e, const kiln_lookups *lookups) {
    const kiln_array offsets = lookups->offsets;
    const int64_t ids = lookups->ids.count, bags = lookups->bags;
    const int threads = kiln_threads_for(e->device, bags, OFFSETS_PER_THREAD);
    uint64_t signs = kiln_bag_start(lookups, 0);
#pragma omp parallel for schedule(static) reduction(| : signs) num_threads(threads) if (threads > 1)
    for (int part = 0; part < threads; part++) {
        const int64_t begin = bags * part / threads, end = bags * (part + 1) / threads;
        signs |= signs_of(offsets, begin, end);
    }
    if (signs >> 63 == 0 && kiln_bag_start(lookups, bags) <= ids)
        return true;
    for (int64_t i = 0, previous = 0; i <= bags; previous = kiln_bag_start(lookups, i++))
        if (kiln_offset_is_bad(kiln_bag_start(lookups, i), previous, ids))
            kiln_report_fault(lookups->faults, KILN_FAULT_OFFSET, i, kiln_bag_start(lookups, i));
    return false;
}

int64_t kiln_cpu_bag_holding(const kiln_lookups *lookups, kiln_slice slice, int64_t at) {
    int64_t low = 0, high = slice.bags - 1;
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        if (kiln_bag_start(lookups, slice.first_bag + middle + 1) <= at)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
