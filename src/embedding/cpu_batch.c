#include "embedding/cpu_batch.h"

enum { OFFSETS_PER_THREAD = 1 << 16 };

// Has its sign bit set if an offset after `begin`, up to `end`, is negative or below the one before it.
KILN_INLINE uint64_t signs_of(const void *data, kiln_dtype dtype, int64_t begin, int64_t end) {
    const kiln_array offsets = {(void *)data, 0, dtype};
    uint64_t signs = 0;
#pragma omp simd reduction(| : signs)
    for (int64_t i = begin; i < end; i++) {
        const uint64_t offset = kiln_integer_at(offsets, i + 1);
        signs |= offset | (offset - kiln_integer_at(offsets, i));
    }
    return signs;
}

bool kiln_cpu_offsets_are_good(const kiln_embedding *e, const kiln_lookups *lookups) {
    const kiln_array offsets = lookups->offsets;
    const int64_t ids = lookups->ids.count, bags = lookups->bags;
    const int threads = kiln_threads_for(e->device, bags, OFFSETS_PER_THREAD);
    uint64_t signs = kiln_bag_start(lookups, 0);
#pragma omp parallel for schedule(static) reduction(| : signs) num_threads(threads) if (threads > 1)
    for (int part = 0; part < threads; part++) {
        const int64_t begin = bags * part / threads, end = bags * (part + 1) / threads;
        signs |= offsets.dtype == KILN_I64 ? signs_of(offsets.data, KILN_I64, begin, end)
                                           : signs_of(offsets.data, KILN_I32, begin, end);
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
