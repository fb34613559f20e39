// Pooled forward. A lane group sums a few consecutive bags, and reads each step's ids during the step before.
// Bags too long for one group are left to the end, when the whole block shares them.
#pragma once

#include "embedding/gpu/bags.cuh"
#include "embedding/gpu/columns.cuh"
#include "embedding/gpu/forward.h"

#ifndef POOL_UNROLL
#    define POOL_UNROLL 4
#endif
#ifndef POOL_BLOCKS
#    define POOL_BLOCKS 3
#endif

namespace kiln {

// The common batches have their own code: one type of id, no weights, no cache, aligned tables.
template <class IdType>
struct PlainBatch {
    using Id = IdType;
    static constexpr bool IS_PLAIN = true;
    static KILN_DEVICE Id id_at(const kiln_lookups &lookups, uint32_t i) {
        return static_cast<const Id *>(lookups.ids.data)[i];
    }
};

struct AnyBatch {
    using Id = int64_t;
    static constexpr bool IS_PLAIN = false;
    static KILN_DEVICE Id id_at(const kiln_lookups &lookups, uint32_t i) {
        return kiln_integer_at(lookups.ids, i);
    }
};

template <kiln_dtype DTYPE, class Batch>
class Pooler {
public:
    static constexpr int QUADS = (DTYPE == KILN_F32 ? FC32 : FC16) / 4,
                         STEP = Batch::IS_PLAIN ? POOL_UNROLL : 2;
    Part<QUADS> sum;
    uint32_t found; // ids that name a row

    KILN_DEVICE Pooler(const kiln_lookups &lookups, const kiln_feature &feature, Columns columns)
        : lookups(lookups), feature(feature), columns(columns) {}

    KILN_DEVICE void read_ahead(uint32_t position) {
#pragma unroll
        for (int k = 0; k < STEP; k++)
            ahead[k] = position + k < (uint32_t)lookups.ids.count ? Batch::id_at(lookups, position + k) : -1;
    }

    // Pools ids [begin, end), the first of which have been read ahead, and reads ahead from `end`.
    KILN_DEVICE void pool(uint32_t begin, uint32_t end) {
        sum = {};
        found = 0;
#pragma unroll 1
        for (uint32_t position = begin; position < end; position += STEP) {
            Quad loaded[STEP][QUADS];
            float scale[STEP];
#pragma unroll
            for (int k = 0; k < STEP; k++) {
                const bool is_row = position + k < end && (uint64_t)(int64_t)ahead[k] < feature.rows;
                load_row(is_row, position + k, (uint32_t)ahead[k], loaded[k]);
                scale[k] = !Batch::IS_PLAIN && is_row && lookups.weights ? lookups.weights[position + k] : 1;
                found += is_row;
            }
            read_ahead(min(position + STEP, end));
#pragma unroll
            for (int k = 0; k < STEP; k++)
#pragma unroll
                for (int q = 0; q < QUADS; q++)
                    sum.add(q, widen(loaded[k][q], DTYPE), scale[k]);
        }
        if (found != end - begin && columns.first == 0)
            for (uint32_t position = begin; position < end; position++)
                check_id(lookups, position, Batch::id_at(lookups, position), feature.rows);
    }

    KILN_DEVICE void store(kiln_array output, int64_t first) {
        char *row = static_cast<char *>(output.data) + first * size_of(output.dtype);
        if (lookups.pooling == KILN_MEAN && found > 1) {
            const float share = 1 / (float)found;
#pragma unroll
            for (int i = 0; i < 4 * QUADS; i++)
                sum[i] *= share;
        }
        const bool in_quads = Batch::IS_PLAIN || is_in_quads(row, output.dtype, columns.dim);
#pragma unroll
        for (int q = 0; q < QUADS; q++)
            store_quad(row, output.dtype, columns.of_quad(q), columns.dim, in_quads, sum.quad(q));
    }

private:
    using Quad = typename Stored<DTYPE == KILN_F32 || !Batch::IS_PLAIN>::Quad;
    const kiln_lookups &lookups;
    const kiln_feature &feature;
    const Columns columns;
    typename Batch::Id ahead[STEP];

    KILN_DEVICE void load_row(bool is_row, uint32_t position, uint32_t row, Quad (&quads)[QUADS]) const {
        const uint32_t row_bytes = columns.dim * size_of(DTYPE);
        if constexpr (Batch::IS_PLAIN) {
            const Quad *from = reinterpret_cast<const Quad *>(
                feature.weights + columns.first * size_of(DTYPE) + (uint64_t)row * row_bytes);
#pragma unroll
            for (int q = 0; q < QUADS; q++)
                quads[q] =
                    is_row && columns.of_quad(q) < columns.dim ? __ldg(from + q * columns.lanes) : Quad{};
        } else {
            const char *from = is_row ? find_row(lookups, feature, position, row, row_bytes) : nullptr;
#pragma unroll
            for (int q = 0; q < QUADS; q++)
                quads[q] =
                    load_quad(from, DTYPE, columns.of_quad(q), is_row ? columns.dim : 0, feature.in_quads);
        }
    }
};

// The ids of a bag, or none if its offsets are bad.
struct BagRange {
    uint32_t begin, end;
    bool is_bad;

    KILN_DEVICE BagRange(const kiln_lookups &lookups, int64_t first, int64_t last) {
        is_bad = first < 0 || kiln_offset_is_bad(last, first, lookups.ids.count);
        begin = is_bad ? 0 : (uint32_t)first;
        end = is_bad ? 0 : (uint32_t)last;
    }
};

// A slice's tiles follow those of the slices before it, with one to spare for rounding.
KILN_DEVICE int64_t first_tile_of(const kiln_gpu_forward_args &a, int slice) {
    const kiln_lookups &lookups = a.lookups;
    if (a.split.bags_per_group == 0)
        return first_bag_of(lookups, slice);
    const uint64_t lanes = lookups.starts ? lookups.starts[slice].first_lane
                                          : lookups.map.features[slice].first_lane * lookups.samples;
    return (int64_t)(lanes / BLOCK >> (__ffs(a.split.bags_per_group) - 1)) + slice;
}

template <kiln_dtype DTYPE, class Batch>
KILN_DEVICE void pool_tile(const kiln_gpu_forward_args &a, const kiln_feature &feature,
                           const kiln_slice &slice, int64_t tile) {
    const kiln_lookups &lookups = a.lookups;
    const Groups groups(kiln_row_lanes(feature.dim, kiln_forward_columns(DTYPE)));
    const int per_group = a.split.bags_per_group, per_tile = max(per_group * groups.count, 1);
    const int64_t first_sample = tile * per_tile, first_bag = slice.first_bag + first_sample;
    const int bags = (int)kiln_min(slice.bags - first_sample, per_tile);
    const auto output_of = [&](int bag) {
        return slice.first_output + (first_sample + bag) * slice.output_stride;
    };

    for (int from = 0; from < feature.dim && bags > 0; from += groups.lanes * kiln_forward_columns(DTYPE)) {
        Pooler<DTYPE, Batch> pooler(lookups, feature, groups.columns(feature.dim, from));
        const int first = groups.index * per_group, end = min(first + per_group, bags);
        bool left_over = per_group == 0;
        if (first < end) {
            int64_t offset = offset_at(lookups, first_bag + first),
                    next_offset = offset_at(lookups, first_bag + first + 1);
            uint32_t read_to = UINT32_MAX;
#pragma unroll 1
            for (int bag = first; bag < end; bag++) {
                const BagRange range(lookups, offset, next_offset);
                offset = next_offset;
                next_offset = offset_at(lookups, first_bag + min(bag + 2, end));
                if (range.is_bad || range.end - range.begin > (uint32_t)a.split.long_bag) {
                    left_over = true;
                    continue;
                }
                if (read_to != range.begin)
                    pooler.read_ahead(range.begin);
                pooler.pool(range.begin, range.end);
                read_to = range.end;
                pooler.store(a.output, output_of(bag));
            }
        }
        if (!__syncthreads_or(left_over))
            continue;

#pragma unroll 1
        for (int bag = 0; bag < bags; bag++) {
            const BagRange range(lookups, offset_at(lookups, first_bag + bag),
                                 offset_at(lookups, first_bag + bag + 1));
            const uint32_t length = range.end - range.begin,
                           share = (length + groups.count - 1) / groups.count;
            if (range.is_bad && from == 0 && threadIdx.x == 0)
                check_offset(lookups, first_bag + bag + 1);
            if (per_group > 0 && !range.is_bad && length <= (uint32_t)a.split.long_bag)
                continue;
            const uint32_t begin = min(range.begin + groups.index * share, range.end);
            pooler.read_ahead(begin);
            pooler.pool(begin, min(begin + share, range.end));
            sum_over_groups(pooler.sum, groups, groups.count);
            if (lookups.pooling == KILN_MEAN) {
                uint32_t found[] = {groups.lane == 0 ? pooler.found : 0}, total[1];
                block_prefix_sums(found, total);
                pooler.found = total[0];
            }
            if (groups.index == 0)
                pooler.store(a.output, output_of(bag));
        }
    }
}

template <kiln_dtype DTYPE, class Batch>
KILN_KERNEL(BLOCK, POOL_BLOCKS)
pool(KILN_ARGUMENTS(kiln_gpu_forward_args) a) {
    take_turn();
    const kiln_lookups &lookups = a.lookups;
    for (int64_t tile = blockIdx.x; tile < a.split.tiles; tile += gridDim.x) {
        int slice;
        int64_t first_tile;
        if (a.split.tiles_per_feature) {
            slice = (int)((uint32_t)tile / (uint32_t)a.split.tiles_per_feature);
            first_tile = slice * a.split.tiles_per_feature;
        } else {
            slice = team_last_where(0, lookups.map.count * lookups.ranks,
                                    [&](int s) { return first_tile_of(a, s) <= tile; });
            first_tile = first_tile_of(a, slice);
        }
        const int feature = lookups.starts ? slice / lookups.ranks : slice;
        const kiln_feature description = lookups.map.features[feature];
        pool_tile<DTYPE, Batch>(a, description,
                                kiln_slice_of(&lookups, feature, slice - feature * lookups.ranks),
                                tile - first_tile);
    }
    if (grid_thread() == 0)
        check_offset(lookups, 0);
}

} // namespace kiln
