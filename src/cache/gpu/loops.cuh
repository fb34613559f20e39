// The kernels that run a template's bodies on a GPU.
#pragma once

#include "cache/gpu/probe.cuh"
#include "cache/keys.h"

namespace kiln {

constexpr int THREADS = 256;

template <class Job>
struct Counted {
    Job job;
    int64_t count;
};

// ---- EACH: a thread for each item. EACH_ROW: a team.

template <class Job, auto body>
KILN_KERNEL(THREADS, 1)
each_kernel(KILN_ARGUMENTS(Counted<Job>) a) {
    for (int64_t i = grid_thread(); i < a.count; i += grid_threads())
        body(&a.job, i);
}

template <auto body, class Job>
kiln_status each(const kiln_device *device, const Job *job, int64_t count, kiln_stream stream) {
    return launch(device, each_kernel<Job, body>, {kiln_ceil_div(count, THREADS), THREADS},
                  Counted<Job>{*job, count}, stream);
}

template <class Job, auto body>
KILN_KERNEL(THREADS, 1)
row_kernel(KILN_ARGUMENTS(Counted<Job>) a) {
    for (int64_t i = grid_team(); i < a.count; i += grid_teams())
        body(&a.job, i, team_lane() == 0);
}

template <auto body, class Job>
kiln_status each_row(const kiln_device *device, const Job *job, int64_t count, kiln_stream stream) {
    return launch(device, row_kernel<Job, body>, {kiln_ceil_div(count, THREADS / TEAM), THREADS},
                  Counted<Job>{*job, count}, stream);
}

// ---- MAP and FIND

// The grid's last threads do it, since they have the least else to do.
KILN_DEVICE void check_boundaries(const kiln_keys_job *job) {
    for (int64_t f = grid_threads() - 1 - grid_thread(); job->offsets.data && f <= job->features;
         f += grid_threads())
        kiln_check_boundary(job, f);
}

// Otherwise every step of the first searches for a feature would wait for memory.
KILN_DEVICE void prefetch_features(const kiln_keys_job *job) {
    const int64_t feature = grid_thread();
    if (job->starts && feature <= job->features)
        prefetch(job->starts + feature);
    if (job->offsets.data && feature <= job->features)
        prefetch(static_cast<const char *>(job->offsets.data) +
                 kiln_bounded_first_bag(job, feature) * (job->offsets.dtype == KILN_I64 ? 8 : 4));
}

// A block more than the ids need, for the boundaries.
inline kiln_grid grid_for(int64_t count, int per_thread) {
    return {kiln_ceil_div(count, THREADS * per_thread) + 1, THREADS};
}

template <class Id, auto body, int PER_THREAD>
KILN_KERNEL(THREADS, 4)
map_kernel(KILN_ARGUMENTS(kiln_keys_job) job) {
    prefetch_features(&job);
    const int64_t count = job.ids.count;
    kiln_cursor cursor = {};
    for (int64_t first = (int64_t)blockIdx.x * THREADS * PER_THREAD + threadIdx.x; first < count;
         first += grid_threads() * PER_THREAD) {
        int64_t values[PER_THREAD];
        Id features[PER_THREAD];
#pragma unroll
        for (int k = 0; k < PER_THREAD; k++) {
            const int64_t i = kiln_min(first + k * THREADS, count - 1);
            values[k] = static_cast<const Id *>(job.ids.data)[i];
            features[k] = job.id_features ? static_cast<const Id *>(job.id_features)[i] : 0;
        }
#pragma unroll
        for (int k = 0; k < PER_THREAD; k++)
            if (first + k * THREADS < count)
                values[k] = body(&job, &cursor, first + k * THREADS, values[k], features[k]);
#pragma unroll
        for (int k = 0; k < PER_THREAD; k++)
            if (first + k * THREADS < count)
                kiln_set_integer(job.results, first + k * THREADS, values[k]);
    }
    check_boundaries(&job);
}

// Once the ids fill the GPU, only more loads in each thread keep its memory busy.
template <class Id, auto body>
kiln_status map(const kiln_device *device, const kiln_keys_job *job, int64_t count, kiln_stream stream) {
    constexpr int MANY = 4;
    const int64_t resident_threads = job->starts ? 1024 : 2048; // Making keys takes more registers.
    if (count > device->properties.multiprocessors * resident_threads)
        return launch(device, map_kernel<Id, body, MANY>, grid_for(count, MANY), *job, stream);
    return launch(device, map_kernel<Id, body, 1>, grid_for(count, 1), *job, stream);
}

template <class Id, auto body>
KILN_KERNEL(THREADS, 4)
find_kernel(KILN_ARGUMENTS(kiln_keys_job) job) {
    prefetch_features(&job);
    const int64_t count = job.ids.count;
    kiln_cursor cursor = {};
    for (int64_t i = grid_thread(); i - team_lane() < count; i += grid_threads()) {
        const int64_t key = i < count ? body(&job, &cursor, i, static_cast<const Id *>(job.ids.data)[i]) : -1;
        const uint32_t set = (uint32_t)kiln_set_of(job.sets, key);
        const int way =
            (uintptr_t)job.state % 16 == 0 ? find_way(job.state, set, key) : kiln_way_of(job.state, set, key);
        if (i < count)
            static_cast<int32_t *>(job.results.data)[i] =
                key < 0 || way < 0 ? KILN_CACHE_MISS : (int32_t)set * KILN_CACHE_WAYS + way;
        const int misses = __popc(ballot(key >= 0 && way < 0));
        if (team_lane() == 0 && misses > 0)
            kiln_count(job.counters, KILN_CACHE_LOOKUP_MISSES, misses);
    }
    check_boundaries(&job);
}

template <class Id, auto body>
kiln_status find(const kiln_device *device, const kiln_keys_job *job, int64_t count, kiln_stream stream) {
    return launch(device, find_kernel<Id, body>, grid_for(count, 1), *job, stream);
}

// ---- GROUP. A block gathers repeats in shared memory, since atomics on one popular address take turns.

constexpr int GROUPED_PER_THREAD = 4, GROUPS = 1024;

template <class Id, auto body, auto then>
KILN_KERNEL(THREADS, 4)
group_kernel(KILN_ARGUMENTS(kiln_unique_job) job) {
    constexpr uint32_t FREE = UINT32_MAX;
    __shared__ uint32_t owners[GROUPS];
    __shared__ int32_t repeats[GROUPS];
    for (int at = threadIdx.x; at < GROUPS; at += THREADS) {
        owners[at] = FREE;
        repeats[at] = 0;
    }
    __syncthreads();
    const int64_t count = job.ids.count;
    for (int64_t first = (int64_t)blockIdx.x * THREADS * GROUPED_PER_THREAD + threadIdx.x; first < count;
         first += grid_threads() * GROUPED_PER_THREAD) {
        Id ids[GROUPED_PER_THREAD];
#pragma unroll
        for (int k = 0; k < GROUPED_PER_THREAD; k++)
            ids[k] = static_cast<const Id *>(job.ids.data)[kiln_min(first + k * THREADS, count - 1)];
#pragma unroll
        for (int k = 0; k < GROUPED_PER_THREAD; k++) {
            if (first + k * THREADS >= count)
                break;
            const uint32_t value = body(&job, first + k * THREADS, ids[k]);
            const uint32_t at = __umulhi(value * 0x9e3779b9u, GROUPS),
                           owner = atomicCAS(&owners[at], FREE, value);
            if (owner == FREE || owner == value)
                atomicAdd(&repeats[at], 1);
            else
                then(&job, value, 1);
        }
    }
    __syncthreads();
    for (int at = threadIdx.x; at < GROUPS; at += THREADS)
        if (owners[at] != FREE)
            then(&job, owners[at], repeats[at]);
}

template <class Id, auto body, auto then>
kiln_status group(const kiln_device *device, const kiln_unique_job *job, int64_t count, kiln_stream stream) {
    return launch(device, group_kernel<Id, body, then>,
                  {kiln_ceil_div(count, THREADS * GROUPED_PER_THREAD), THREADS}, *job, stream);
}

} // namespace kiln
