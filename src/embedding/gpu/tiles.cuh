// Reading a finished plan: its tiles, and the partial sums of the runs that cross them.
#pragma once

#include "embedding/gpu/collective.cuh"

namespace kiln {

// One team finishes a run of up to this many pieces; a longer one gets a block.
constexpr int SHORT_TAIL_PIECES = 4;

KILN_DEVICE kiln_term term_of(const kiln_gpu_plan &plan, kiln_pair pair) {
    return plan.terms ? plan.terms[pair.source] : kiln_term{pair.source, 1};
}

// The tile whose turn it is, or false past the last.
KILN_DEVICE bool find_tile(const kiln_gpu_plan &plan, uint32_t turn, kiln_tile *tile) {
#pragma unroll 1
    for (int slab = 0; slab < plan.slabs; slab++) {
        const uint32_t tiles = plan.header->slab_tiles[slab];
        if (turn < tiles) {
            *tile = plan.tiles[slab * plan.most_tiles + turn];
            return true;
        }
        turn -= tiles;
    }
    return false;
}

// ---- Partial sums. A table's lie in tile order, head then tail, each padded to whole quads.

KILN_DEVICE int padded_quads(int dim) {
    return (dim + 3) / 4;
}

KILN_DEVICE float4 *partial_at(const kiln_gpu_plan &plan, const kiln_tile &tile, uint32_t nth) {
    return reinterpret_cast<float4 *>(plan.partials) + (tile.partial + nth * padded_quads(tile.dim));
}

// Where the sum of a tile's pairs [begin, end) goes if they are only part of a run, or else null.
KILN_DEVICE float4 *partial_for(const kiln_gpu_plan &plan, const kiln_tile &tile, uint32_t begin,
                                uint32_t end) {
    const bool is_head = tile.begins_in_run && begin == 0, is_tail = tile.ends_in_run && end == tile.count;
    return is_head || is_tail ? partial_at(plan, tile, is_head ? 0 : 1) : nullptr;
}

// Piece 0 of a tile's last run is its tail, and the others are the heads of the tiles that follow.
KILN_DEVICE const float4 *piece_of_tail(const kiln_gpu_plan &plan, const kiln_tile &tile, int piece) {
    return partial_at(plan, tile, max(2 * piece, 1));
}

// For a whole team.
KILN_DEVICE int count_pieces(const kiln_gpu_plan &plan, const kiln_tile &tile) {
    if (tile.tail_pieces)
        return tile.tail_pieces;
    const uint32_t tiles_left = plan.tables[tile.table + 1].update_tile - tile.index;
    return 1 + team_last_where(SHORT_TAIL_PIECES, tiles_left, [&](uint32_t ahead) {
               return plan.pairs[tile.first + ahead * tile.count].row == tile.last_row;
           });
}

} // namespace kiln
