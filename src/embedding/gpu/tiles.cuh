// The tiles of sorted pairs that backward's blocks take, and the runs that cross from one to the next.
#pragma once

#include "embedding/gpu/sums.cuh"

namespace kiln {

KILN_DEVICE uint32_t update_tiles(const kiln_gpu_backward_args &a) {
    const uint32_t tiles = a.plan.tables[a.table_count].update_tile;
    return a.plan.header->bad_offsets ? 0 : tiles;
}

struct Tile {
    int table, dim;
    uint32_t rows;
    uint32_t first; // pair
    int count;
    uint32_t partial;
    bool is_first, is_last; // of its table

    KILN_DEVICE Tile(const kiln_gpu_backward_args &a, uint32_t index) {
        const kiln_table_start *starts = a.plan.tables;
        table = team_last_where(0, a.table_count, [&](int t) { return starts[t].update_tile <= index; });
        dim = a.tables[table].dim;
        rows = a.tables[table].rows;
        const uint32_t size = kiln_update_tile(dim, a.plan.tile_limit),
                       nth = index - starts[table].update_tile;
        first = starts[table].pair + nth * size;
        const uint32_t left = starts[table + 1].pair - first;
        count = min(size, left);
        partial = starts[table].partial + nth * 2 * padded_quads(dim);
        is_first = nth == 0;
        is_last = left <= size;
    }
};

// Which of a tile's end runs go on in its neighbours.
struct Crossings {
    bool before, after;

    KILN_DEVICE Crossings() : before(false), after(false) {}

    // Also leaves the tile's edges for the kernel that finishes those runs.
    KILN_DEVICE Crossings(const kiln_gpu_backward_args &a, uint32_t index, const Tile &tile) {
        const kiln_pair *first = a.plan.pairs + tile.first, *last = first + tile.count - 1;
        const uint32_t first_row = first->row, last_row = last->row;
        const uint32_t row_before = tile.is_first ? tile.rows : first[-1].row,
                       row_after = tile.is_last ? tile.rows : last[1].row;
        before = first_row == row_before && first_row < tile.rows;
        after = last_row == row_after && last_row < tile.rows;
        const bool only_head = before && first_row == last_row;
        if (threadIdx.x == 0)
            a.plan.edges[index] = {
                (uint32_t)tile.table,        tile.partial,        first_row,         last_row,
                tile.first + tile.count - 1, after && !only_head, after && only_head};
    }

    // Where the sum of pairs [begin, end) goes if they are only part of a run, or else null.
    KILN_DEVICE float4 *partial_for(const kiln_gpu_plan &plan, const Tile &tile, int begin, int end) const {
        const bool is_head = before && begin == 0, is_tail = after && end == tile.count;
        return is_head || is_tail ? partial_at(plan, tile.partial, is_head ? 0 : 1, tile.dim) : nullptr;
    }
};

// How many tiles hold a piece of the run that is the tail of tile `index`.
KILN_DEVICE int count_pieces(const kiln_gpu_backward_args &a, uint32_t index, const kiln_tile_edges &tail) {
    const kiln_tile_edges *edges = a.plan.edges;
    if (!edges[index + 1].head_goes_on)
        return 2;
    const uint32_t end = a.plan.tables[tail.table + 1].update_tile;
    return (int)(team_last_where(index + 1, end,
                                 [&](uint32_t i) { return edges[i].first_row == tail.last_row; }) -
                 index + 1);
}

} // namespace kiln
