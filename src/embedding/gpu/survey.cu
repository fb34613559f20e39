// The first step of a plan. Only the device knows how many ids each table has, so it checks the offsets
// and shares out the pairs, tiles and partial sums among the tables.
#include "embedding/gpu/bags.cuh"

using namespace kiln;

namespace {

KILN_DEVICE void place_slices(const kiln_gpu_plan_args &a) {
    const kiln_lookups &lookups = a.lookups;
    uint32_t placed = 0;
    for (uint32_t first = 0; first <= a.slice_count; first += BLOCK) {
        const uint32_t i = first + threadIdx.x;
        kiln_sorted_slice sorted = {};
        uint32_t ids[1] = {}, total[1];
        if (i < a.slice_count) {
            sorted.feature = lookups.map.by_table[i / lookups.ranks];
            sorted.rank = (int32_t)(i % lookups.ranks);
            const kiln_slice slice = kiln_slice_of(&lookups, sorted.feature, sorted.rank);
            sorted.id = (uint32_t)offset_at(lookups, slice.first_bag);
            ids[0] = (uint32_t)offset_at(lookups, slice.first_bag + slice.bags) - sorted.id;
        }
        block_prefix_sums(ids, total);
        sorted.pair = placed + ids[0];
        placed += total[0];
        if (i <= a.slice_count)
            a.plan.slices[i] = sorted;
    }
}

KILN_DEVICE void place_tables(const kiln_gpu_plan_args &a) {
    const kiln_lookups &lookups = a.lookups;
    kiln_table_start placed = {};
    for (int first = 0; first <= lookups.table_count; first += BLOCK) {
        const int table = first + threadIdx.x;
        const auto first_pair = [&](int of) {
            return a.plan.slices[lookups.map.first_of_table[min(of, lookups.table_count)] * lookups.ranks]
                .pair;
        };
        const uint32_t pair = first_pair(table), pairs = first_pair(table + 1) - pair;
        const int dim = lookups.tables[min(table, lookups.table_count - 1)].dim;
        const uint32_t tile = kiln_update_tile(dim, a.plan.tile_limit);
        const uint32_t sort_tiles = (pairs + KILN_SORT_TILE - 1) / KILN_SORT_TILE,
                       update_tiles = (pairs + tile - 1) / tile;
        uint32_t before[] = {sort_tiles, sort_tiles > 1 ? sort_tiles : 0, update_tiles,
                             update_tiles * 2 * ((dim + 3) / 4)};
        uint32_t total[4];
        block_prefix_sums(before, total);
        if (table <= lookups.table_count)
            a.plan.tables[table] = {pair, placed.sort_tile + before[0], placed.pass_tile + before[1],
                                    placed.update_tile + before[2], placed.partial + before[3]};
        placed = {0, placed.sort_tile + total[0], placed.pass_tile + total[1], placed.update_tile + total[2],
                  placed.partial + total[3]};
    }
}

// Each checker has its own verdict, since a shared flag would have to be cleared first.
KILN_DEVICE void check_offsets(const kiln_gpu_plan_args &a, int checker) {
    const int64_t first = checker * BLOCK + threadIdx.x, stride = a.checkers * BLOCK;
    bool suspect = false;
#pragma unroll 4
    for (int64_t i = first; i <= a.lookups.bags; i += stride)
        suspect |= kiln_offset_is_bad(offset_at(a.lookups, i), offset_at(a.lookups, kiln_max(i - 1, 0)),
                                      a.lookups.ids.count);
    for (int64_t i = first; suspect && i <= a.lookups.bags; i += stride)
        check_offset(a.lookups, i);
    const bool any_bad = __syncthreads_or(suspect);
    if (threadIdx.x == 0)
        a.plan.header->verdicts[checker] = any_bad;

    uint32_t *totals = reinterpret_cast<uint32_t *>(a.plan.totals);
    for (int64_t i = first; i < a.plan.total_count * (int64_t)(sizeof *a.plan.totals / sizeof *totals);
         i += stride)
        totals[i] = 0;
}

KILN_KERNEL(BLOCK, 1) survey(KILN_ARGUMENTS(kiln_gpu_plan_args) a) {
    take_turn();
    for (int job = blockIdx.x; job <= a.checkers; job += gridDim.x) {
        if (job > 0) {
            check_offsets(a, job - 1);
            continue;
        }
        if (threadIdx.x == 0)
            a.plan.header->tickets = 0;
        place_slices(a);
        __syncthreads();
        place_tables(a);
    }
}

} // namespace

kiln_status kiln_gpu_survey(const kiln_device *device, kiln_gpu_plan_args *args, kiln_stream stream) {
    const int64_t work = kiln_max(args->lookups.bags + 1, args->plan.total_count * KILN_RADIX);
    args->checkers = (int)kiln_min(kiln_ceil_div(work, 2 * BLOCK), KILN_OFFSET_CHECKERS);
    return launch(device, survey, early_grid(1 + args->checkers), *args, stream);
}
