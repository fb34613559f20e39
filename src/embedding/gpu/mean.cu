// Mean pooling's divisor, applied to a value of each id.
#include "embedding/gpu/bags.cuh"

using namespace kiln;

namespace {

struct Arguments {
    kiln_lookups lookups;
    float *values;
    int stride;
    int lanes; // per bag, from the mean length
};

// A group of `lanes` divides ids [begin, end).
KILN_DEVICE void divide(const Arguments &a, int64_t begin, int64_t end, uint32_t rows, int lanes) {
    const int lane = team_lane() % lanes;
    int count = 0;
#pragma unroll 4
    for (int64_t i = begin + lane; i < end; i += lanes)
        count += (uint64_t)kiln_integer_at(a.lookups.ids, i) < rows;
    count = group_sum(count, lanes);
#pragma unroll 4
    for (int64_t i = begin + lane; count > 1 && i < end; i += lanes)
        a.values[i * a.stride] /= (float)count;
}

KILN_KERNEL(BLOCK, 4) divide_by_bag(KILN_ARGUMENTS(Arguments) a) {
    take_turn();
    const kiln_lookups &lookups = a.lookups;
    const int bags_per_team = TEAM / a.lanes;
    for (int64_t first = grid_team() * bags_per_team; first < lookups.bags;
         first += grid_teams() * bags_per_team) {
        const int64_t bag = first + team_lane() / a.lanes;
        int64_t begin = 0, end = 0;
        uint32_t rows = 0;
        if (bag < lookups.bags) {
            begin = kiln_min(kiln_max(offset_at(lookups, bag), 0), lookups.ids.count);
            end = kiln_min(kiln_max(offset_at(lookups, bag + 1), begin), lookups.ids.count);
            rows = lookups.map.features[slice_holding(lookups, bag) / lookups.ranks].rows;
        }
        // A bag far above the mean waits for the whole team.
        const bool is_long = end - begin > 16 * a.lanes;
        divide(a, begin, is_long ? begin : end, rows, a.lanes);
        for (uint32_t waiting = kiln::ballot(is_long && team_lane() % a.lanes == 0); waiting;
             waiting &= waiting - 1) {
            const int lane = __ffs(waiting) - 1;
            divide(a, shuffle(begin, lane), shuffle(end, lane), shuffle(rows, lane), TEAM);
        }
    }
}

} // namespace

kiln_status kiln_gpu_divide_by_bag(const kiln_device *device, const kiln_lookups *lookups, float *values,
                                   int stride, kiln_stream stream) {
    const int mean_bag = (int)kiln_min(lookups->ids.count / kiln_max(lookups->bags, 1), 4 * TEAM);
    const Arguments a = {*lookups, values, stride, kiln_row_lanes(mean_bag, 4)};
    return launch(device, divide_by_bag, early_grid(kiln_ceil_div(lookups->bags * a.lanes, BLOCK)), a,
                  stream);
}
