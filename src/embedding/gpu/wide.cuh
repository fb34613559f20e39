// Backward for rows too wide for registers. One such row keeps a whole block busy, so the block walks its
// tile run by run. The same kernel, launched again, finishes the runs that cross tiles.
#pragma once

#include "embedding/gpu/tiles.cuh"

namespace kiln {

template <class Sink>
KILN_KERNEL(InLocalMemory::THREADS, 2)
reduce_wide(KILN_ARGUMENTS(kiln_gpu_backward_args) a) {
    take_turn();
    const Groups block(InLocalMemory::THREADS, InLocalMemory::THREADS);
    const uint32_t tiles = update_tiles(a);
    for (uint32_t index = blockIdx.x; index < tiles; index += gridDim.x) {
        const Tile tile(a, index);
        if (tile.dim <= KILN_WIDEST_IN_REGISTERS || (a.finishing && !a.plan.edges[index].has_tail))
            continue;
        const Crossings crossings = a.finishing ? Crossings() : Crossings(a, index, tile);
        const int pieces = a.finishing ? count_pieces(a, index, a.plan.edges[index]) : 0;
        const kiln_pair *pairs = a.plan.pairs + tile.first;
        for (int begin = a.finishing ? tile.count - 1 : 0, end;
             begin < tile.count && pairs[begin].row < tile.rows; begin = end) {
            const Run run = {&a.tables[tile.table], a.plan.now,         block.columns(tile.dim),
                             pairs[begin].row,      tile.first + begin, true};
            end = 1 + team_last_where(begin, tile.count, [&](int i) { return pairs[i].row == run.row; });
            float4 *partial = crossings.partial_for(a.plan, tile, begin, end);
            Part<InLocalMemory::QUADS> sum;
#pragma unroll 1
            for (int quad = 0; quad < InLocalMemory::quads(run.columns); quad++) {
                const Columns columns = {tile.dim, block.lanes, run.columns.of_quad(quad)};
                Part<1> one = {};
                if (a.finishing)
                    add_partials(one, a.plan, tile.partial, columns, 0, pieces, 1);
                else
                    add_gradients(one, a, columns, run.now->limit, end - begin,
                                  [&](int i) { return term_of(a.plan, pairs[begin + i]); });
                sum.set(quad, one.quad(0));
                if (partial)
                    store_quad(partial, KILN_F32, columns.first, tile.dim, true, one.quad(0));
            }
            if (!partial)
                Sink::template deliver<InLocalMemory>(a, run, sum);
        }
    }
}

} // namespace kiln
