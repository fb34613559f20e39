#include "embedding/cpu_batch.h"

enum { OFFSETS_PER_THREAD = 1 << 16 };

bool kiln_cpu_offsets_are_good(const kiln_embedding *e, const kiln_lookups *lookups) {
    const kiln_array offsets = lookups->offsets;
    const int64_t ids = lookups->ids.count;
    const int threads = kiln_threads_for(e->device, offsets.count, OFFSETS_PER_THREAD);
    bool good = true;
#pragma omp parallel for schedule(static) reduction(& : good) num_threads(threads) if (threads > 1)
    for (int64_t i = 0; i < offsets.count; i++) {
        const int64_t offset = kiln_integer_at(offsets, i);
        if (kiln_offset_is_bad(offset, i > 0 ? kiln_integer_at(offsets, i - 1) : 0, ids)) {
            kiln_report_fault(lookups->faults, KILN_FAULT_OFFSET, i, offset);
            good = false;
        }
    }
    return good;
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
