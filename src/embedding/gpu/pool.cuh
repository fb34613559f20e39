// Pooled forward, with the work split by ids rather than by bags.
//
// A block takes a tile of consecutive bags. It checks their ids once and stages the rows' addresses in shared
// memory, a window at a time. Each lane group then walks an equal share of the window, storing bags as they
// end. A bag that is cut between groups is finished by the group in which it began.
#pragma once

#include "embedding/gpu/bags.cuh"
#include "embedding/gpu/columns.cuh"
#include "embedding/gpu/forward.h"

namespace kiln {

constexpr int POOL_QUADS = KILN_LANE_COLUMNS / 4, POOL_WINDOW = 1024;
using PooledPart = Part<POOL_QUADS>;

struct PoolMemory {
    const char *rows[POOL_WINDOW];
    float scales[POOL_WINDOW];
    uint32_t offsets[KILN_MOST_TILE_BAGS + 1];
    uint32_t padding[KILN_MOST_TILE_BAGS]; // in each bag, counted only for mean pooling
    // Each group's sum for a bag that began before its share. Group 0's is what the last window left over.
    float4 heads[POOL_QUADS][BLOCK];
};

struct PoolTile {
    kiln_feature feature;
    int64_t first_bag;
    int bags;
    char *output;
    uint32_t output_stride; // in elements
};

template <kiln_dtype DTYPE, bool IN_QUADS>
class Pooler {
public:
    KILN_DEVICE Pooler(const kiln_gpu_forward_args &a, const PoolTile &tile, PoolMemory &memory)
        : a(a), lookups(a.lookups), tile(tile), memory(memory) {}

    KILN_DEVICE void pool() {
        const int dim = tile.feature.dim;
        if (!stage_offsets())
            return;
        const Groups groups(kiln_row_lanes(dim, KILN_LANE_COLUMNS));
        const uint32_t begin = memory.offsets[0], end = memory.offsets[tile.bags];
        const bool any_empty = __syncthreads_or(has_empty_bag);
#pragma unroll 1
        for (int from = 0; from < dim; from += BLOCK * KILN_LANE_COLUMNS) {
            columns = groups.columns(dim, from);
#pragma unroll 1
            for (uint32_t window = begin; window < end; window += POOL_WINDOW) {
                const int count = min(end - window, (uint32_t)POOL_WINDOW);
                stage_rows(window, count, from == 0);
                __syncthreads();
                walk(groups, window, count);
            }
#pragma unroll 1
            for (int bag = groups.index; any_empty && bag < tile.bags; bag += groups.count)
                if (memory.offsets[bag] == memory.offsets[bag + 1])
                    store(bag, {});
        }
    }

private:
    static constexpr int STEP = !IN_QUADS ? 2 : DTYPE == KILN_F32 ? 4 : 8;
    using Quad = typename Stored<IN_QUADS ? DTYPE : KILN_F32>::Quad;
    const kiln_gpu_forward_args &a;
    const kiln_lookups &lookups;
    const PoolTile &tile;
    PoolMemory &memory;
    Columns columns;
    bool has_empty_bag = false;

    // Returns whether they are in order.
    KILN_DEVICE bool stage_offsets() {
        bool is_bad = false;
#pragma unroll 1
        for (int bag = threadIdx.x; bag < tile.bags; bag += BLOCK) {
            const int64_t begin = offset_at(lookups, tile.first_bag + bag),
                          end = offset_at(lookups, tile.first_bag + bag + 1);
            is_bad |= begin < 0 || kiln_offset_is_bad(end, begin, lookups.ids.count);
            has_empty_bag |= begin == end;
            if (bag == 0)
                memory.offsets[0] = (uint32_t)begin;
            memory.offsets[bag + 1] = (uint32_t)end;
            memory.padding[bag] = 0;
        }
        return !__syncthreads_or(is_bad);
    }

    KILN_DEVICE int bag_at(uint32_t position) const {
        return last_where(0, tile.bags, [&](int bag) { return memory.offsets[bag] <= position; });
    }

    KILN_DEVICE void stage_rows(uint32_t window, int count, bool is_first_visit) {
        const kiln_feature feature = tile.feature;
        const auto load = [&](int nth) {
            return kiln_integer_at(lookups.ids, window + threadIdx.x + nth * BLOCK);
        };
        bool any_missing = false;
        const auto use = [&](int nth, int64_t id) {
            const int i = threadIdx.x + nth * BLOCK;
            const bool is_row = (uint64_t)id < feature.rows;
            memory.rows[i] = is_row ? offset_by(feature.weights, (uint32_t)id, feature.dim * size_of(DTYPE))
                                    : lookups.zeros;
            any_missing |= !is_row;
        };
        if ((int)threadIdx.x < count)
            with_loads_in_flight<POOL_WINDOW / BLOCK>(0, (count - threadIdx.x + BLOCK - 1) / BLOCK, load,
                                                      use);
        if (!any_missing && !lookups.weights && !lookups.slots)
            return;

#pragma unroll 1
        for (int i = threadIdx.x; i < count; i += BLOCK) {
            const int64_t id = kiln_integer_at(lookups.ids, window + i);
            const bool is_row = is_first_visit ? check_id(lookups, window + i, id, feature.rows)
                                               : (uint64_t)id < feature.rows;
            memory.scales[i] = is_row && lookups.weights ? lookups.weights[window + i] : 0;
            if (is_row)
                memory.rows[i] =
                    find_row(lookups, feature, window + i, (uint32_t)id, feature.dim * size_of(DTYPE));
            else if (is_first_visit && lookups.pooling == KILN_MEAN)
                atomicAdd(&memory.padding[bag_at(window + i)], 1u);
        }
    }

    template <bool WEIGHTED>
    KILN_DEVICE void add_rows(PooledPart &sum, int first, int count,
                              const uint32_t (&own_columns)[POOL_QUADS]) const {
        const auto load = [&](int i) {
            Loaded<Quad, POOL_QUADS> loaded;
            const char *row = memory.rows[i];
#pragma unroll
            for (int q = 0; q < POOL_QUADS; q++)
                if constexpr (IN_QUADS)
                    loaded.quads[q] =
                        __ldg(reinterpret_cast<const Quad *>(offset_by(row, own_columns[q], size_of(DTYPE))));
                else
                    loaded.quads[q] =
                        load_quad(in_global(row), DTYPE, columns.of_quad(q), columns.dim, false);
            return loaded;
        };
        with_loads_in_flight<STEP>(first, count, load, [&](int i, const Loaded<Quad, POOL_QUADS> &loaded) {
#pragma unroll
            for (int q = 0; q < POOL_QUADS; q++)
                sum.add(q, widen(loaded.quads[q], DTYPE), WEIGHTED ? memory.scales[i] : 1);
        });
    }

    KILN_DEVICE void walk(const Groups &groups, uint32_t window, int count) {
        const int share = ((count - 1) >> (__ffs(groups.count) - 1)) + 1,
                  end = min((groups.index + 1) * share, count);
        const uint32_t own_columns[] = {(uint32_t)columns.to_read(0), (uint32_t)columns.to_read(1)};
        int i = groups.index * share, bag = 0;
        PooledPart sum = {};
        bool is_head = false, is_open = false;
        if (i < end) {
            bag = bag_at(window + i);
            is_head = memory.offsets[bag] < window + i;
            if (is_head && groups.index == 0) {
                add_head(sum, 0, groups);
                is_head = false;
            }
        }
#pragma unroll 1
        while (i < end) {
            const int bag_end = memory.offsets[bag + 1] - window, stop = min(bag_end, end);
#pragma unroll 1
            for (; i < stop; i += STEP)
                if (lookups.weights)
                    add_rows<true>(sum, i, stop - i, own_columns);
                else
                    add_rows<false>(sum, i, stop - i, own_columns);
            i = stop;
            is_open = !is_head && stop < bag_end;
            if (is_open)
                break;
            if (is_head)
                set_head(groups.index, groups, sum);
            else
                store(bag, sum);
            sum = {};
            is_head = false;
            do
                bag++;
            while (i < end && memory.offsets[bag + 1] == window + i);
        }
        __syncthreads();

        if (is_open) {
            const int bag_end = memory.offsets[bag + 1] - window;
#pragma unroll 1
            for (int group = groups.index + 1; group * share < min(bag_end, count); group++)
                add_head(sum, group, groups);
            if (bag_end > count)
                set_head(0, groups, sum);
            else
                store(bag, sum);
        }
    }

    KILN_DEVICE void add_head(PooledPart &sum, int group, const Groups &groups) const {
        for (int q = 0; q < POOL_QUADS; q++)
            sum.add(q, memory.heads[q][group * groups.lanes + groups.lane]);
    }

    KILN_DEVICE void set_head(int group, const Groups &groups, const PooledPart &sum) const {
        for (int q = 0; q < POOL_QUADS; q++)
            memory.heads[q][group * groups.lanes + groups.lane] = sum.quad(q);
    }

    KILN_DEVICE void store(int bag, PooledPart sum) const {
        if (lookups.pooling == KILN_MEAN)
            sum.scale(1 /
                      (float)max(memory.offsets[bag + 1] - memory.offsets[bag] - memory.padding[bag], 1u));
        store_part(offset_by(tile.output, bag * size_of(a.output.dtype), tile.output_stride), a.output.dtype,
                   columns, IN_QUADS, sum);
    }
};

// Each slice has tiles in proportion to its work, and one more for rounding.
KILN_DEVICE uint32_t first_tile_of(const kiln_gpu_forward_args &a, int slice) {
    const int64_t bag = first_bag_of(a.lookups, slice);
    return ((uint32_t)kiln_pooling_work(clamped_offset(a.lookups, bag), bag) >> a.split.work_bits) + slice;
}

// For a whole team.
KILN_DEVICE void find_pool_tile(const kiln_gpu_forward_args &a, uint32_t turn, PoolTile *tile) {
    const kiln_lookups &lookups = a.lookups;
    const int index = team_last_where(0, lookups.map.count * lookups.ranks,
                                      [&](int s) { return first_tile_of(a, s) <= turn; });
    const int feature = lookups.starts ? index / lookups.ranks : index;
    const kiln_slice slice = kiln_slice_of(&lookups, feature, index - feature * lookups.ranks);
    const uint32_t first = first_tile_of(a, index),
                   tiles = max(first_tile_of(a, index + 1), first + 1) - first;
    const uint32_t bags = (uint32_t)slice.bags,
                   per_tile = min((bags - 1) / tiles + 1, (uint32_t)KILN_MOST_TILE_BAGS);
    const uint32_t first_sample = (uint32_t)kiln_min((int64_t)(turn - first) * per_tile, bags);
    const int size = size_of(a.output.dtype);
    if (team_lane() == 0)
        *tile = {lookups.map.features[feature], slice.first_bag + first_sample,
                 (int)min(bags - first_sample, per_tile),
                 static_cast<char *>(a.output.data) +
                     (slice.first_output + first_sample * slice.output_stride) * size,
                 (uint32_t)slice.output_stride};
}

template <kiln_dtype DTYPE, bool IN_QUADS>
KILN_KERNEL(BLOCK, IN_QUADS ? 4 : 3)
pool(KILN_ARGUMENTS(kiln_gpu_forward_args) a) {
    __shared__ PoolMemory memory;
    __shared__ PoolTile tile;
    take_turn();
#pragma unroll 1
    for (uint32_t turn = blockIdx.x; turn < a.split.tiles; turn += gridDim.x) {
        if (threadIdx.x < TEAM)
            find_pool_tile(a, turn, &tile);
        __syncthreads();
        if (tile.bags > 0)
            Pooler<DTYPE, IN_QUADS>(a, tile, memory).pool();
        __syncthreads();
    }
    check_all_offsets(a.lookups);
}

} // namespace kiln
