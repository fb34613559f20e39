// Mean pooling's divisor, applied to a value of each id.
#include "embedding/gpu/bags.cuh"

using namespace kiln;

namespace {

struct Arguments {
    kiln_lookups lookups;
    float *values;
    int lanes;
};

KILN_KERNEL(BLOCK, 4) divide_by_bag(KILN_ARGUMENTS(Arguments) a) {
    take_turn();
    each_bag(
        a.lookups, a.lanes, grid_team(), grid_teams(), [](uint32_t) { return 0u; },
        [&](Bag bag) {
            const float share = bag.share(a.lookups);
            bag.each_id([&](uint32_t position) { a.values[position] *= share; });
        });
}

} // namespace

kiln_status kiln_gpu_divide_by_bag(const kiln_device *device, const kiln_lookups *lookups, float *values,
                                   kiln_stream stream) {
    const Arguments a = {*lookups, values, kiln_lanes_per_bag(lookups)};
    return launch(device, divide_by_bag, early_grid(kiln_ceil_div(lookups->bags * a.lanes, BLOCK)), a,
                  stream);
}
