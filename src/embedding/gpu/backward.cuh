// What a generated backward file includes: it sums each run of the plan and delivers it to the optimizer.
#pragma once

#include "embedding/gpu/narrow.cuh"
#include "embedding/gpu/wide.cuh"

namespace kiln {

// A Sink has `expect`, called before a run is summed, and `deliver`, which whole teams call with the sum.
template <class Sink>
kiln_status reduce(const kiln_device *device, kiln_gpu_backward_args a, kiln_stream stream) {
    const int64_t tiles = a.plan.most_tiles, multiprocessors = device->properties.multiprocessors;
    if (a.has_narrow_tables)
        KILN_TRY(launch(device, reduce_narrow<Sink>,
                        early_grid(kiln_min(tiles, Sink::RESIDENT_BLOCKS * multiprocessors)), a, stream));
    for (int round = 0; a.has_wide_tables && round < 2; round++) {
        a.finishing = round == 1;
        KILN_TRY(launch(device, reduce_wide<Sink>,
                        early_grid(kiln_min(tiles, 32 * multiprocessors), InLocalMemory::THREADS), a,
                        stream));
    }
    return a.has_narrow_tables ? launch(device, finish_narrow<Sink>,
                                        early_grid(kiln_min(tiles, 4 * multiprocessors)), a, stream)
                               : KILN_OK;
}

template <class Optimizer>
struct ToOptimizer {
    // Three is faster, but spills registers with more state or more sums.
    static constexpr int RESIDENT_BLOCKS = Optimizer::SUMS <= 1 && Optimizer::ARRAYS <= 2 ? 3 : 2;

    // The row comes from memory while its gradients are summed, and takes no registers meanwhile.
    static KILN_DEVICE void expect(const kiln_gpu_backward_args &a, const Run &run) {
        // A prefetch brings a whole line, which would double the traffic of shorter rows.
        constexpr int LINE = 128;
        const Place place(a, run);
        const int offset = run.columns.first / 4 * LINE;
#pragma unroll
        for (int array = 0; array < Optimizer::ARRAYS && place.row_bytes[0] >= LINE; array++)
            if (offset < place.row_bytes[array])
                prefetch(place.of(array) + offset);
    }

    template <class Width>
    static KILN_DEVICE void deliver(const kiln_gpu_backward_args &a, const Run &run,
                                    Part<Width::QUADS> &sum) {
        Row<Width> row(a, run, sum);
        Optimizer::update(row, run.now);
    }
};

template <class Optimizer>
KILN_KERNEL(TEAM, 1)
begin_step(KILN_ARGUMENTS(kiln_gpu_backward_args) a) {
    take_turn();
    if (threadIdx.x != 0)
        return;
    const kiln_settings settings = *a.settings;
    const bool counts = !a.plan.header->bad_offsets;
    kiln_begin_step(&settings, a.already_unscaled, a.plan.now);
    a.plan.header->tickets = 0;
    Optimizer::prepare(&settings, a.plan.now);
    a.settings->progress.step = settings.progress.step + counts;
}

template <class Optimizer>
kiln_status backward(const kiln_backward_job *job) {
    const kiln_device *device = job->embedding->device;
    kiln_gpu_backward_args a;
    KILN_TRY(kiln_gpu_prepare_backward(job, &a));
    KILN_TRY(launch(device, begin_step<Optimizer>, early_grid(1, TEAM), a, job->stream));
    return reduce<ToOptimizer<Optimizer>>(device, a, job->stream);
}

} // namespace kiln
