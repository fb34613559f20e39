// What every kernel file includes: launching, striding over the grid, and reporting bad data.
#pragma once

#include "runtime/device.h"
#include "runtime/gpu/vendor.cuh"

namespace kiln {

// `kernel` is declared as: KILN_KERNEL(threads, resident_blocks) name(KILN_ARGUMENTS(Arguments) a).
template <class Arguments>
inline kiln_status launch(const kiln_device *device, void (*kernel)(KILN_PARAMETER(Arguments)),
                          kiln_grid grid, const Arguments &arguments, kiln_stream stream) {
    return kiln_launch(device, reinterpret_cast<const void *>(kernel), grid, &arguments, stream);
}

KILN_DEVICE int64_t grid_thread() {
    return (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
}
KILN_DEVICE int64_t grid_threads() {
    return (int64_t)gridDim.x * blockDim.x;
}
KILN_DEVICE int64_t grid_team() {
    return grid_thread() / TEAM;
}
KILN_DEVICE int64_t grid_teams() {
    return grid_threads() / TEAM;
}

// Every lane of a group of `width` gets the group's sum, with the same bits.
template <class T>
KILN_DEVICE T group_sum(T value, int width = TEAM) {
#pragma unroll
    for (int mask = TEAM / 2; mask > 0; mask /= 2)
        if (mask < width)
            value += shuffle_xor(value, mask);
    return value;
}

// Out of line, so that the rare path costs its callers no registers.
[[maybe_unused]] static __device__ __attribute__((noinline)) void
report_fault(kiln_fault_log log, kiln_fault_kind kind, int64_t position, int64_t value) {
    if (!log.tallies)
        return;
    kiln_fault_tally *tally = in_global(&log.tallies[kind]);
    // Only one report of a position can lower the record, so its pieces never mix two values.
    if (atomicMax(&tally->lowest, ~(unsigned long long)position) < ~(unsigned long long)position)
        for (int piece = 0; piece < KILN_FAULT_PIECES; piece++)
            atomicMax(&tally->pieces[piece], kiln_fault_piece(position, value, piece));
    if (atomicAdd(&tally->count, 1ull) == 0) {
        volatile kiln_fault_alarm *alarm = &log.alarms[kind];
        alarm->position = position;
        alarm->value = value;
        __threadfence_system();
        alarm->raised = 1;
    }
}

} // namespace kiln
