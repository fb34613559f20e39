#pragma once

#include "runtime/gpu/kernel.cuh"

namespace kiln {

// The sum over a block of THREADS, in a fixed order. Only thread 0 gets it.
template <int THREADS>
KILN_DEVICE double block_sum(double value) {
    constexpr int TEAMS = THREADS / TEAM;
    __shared__ double team_sums[TEAMS];
    value = group_sum(value);
    if (team_lane() == 0)
        team_sums[threadIdx.x / TEAM] = value;
    __syncthreads();
    return threadIdx.x < TEAM ? group_sum(team_sums[threadIdx.x % TEAMS], TEAMS) : 0;
}

} // namespace kiln
