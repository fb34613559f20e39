// Backward for rows too wide for registers. One such row keeps a whole block busy, so the block walks its
// tile run by run. The same kernel, launched again, finishes the runs that cross tiles.
#pragma once

#include "embedding/gpu/row.cuh"
#include "embedding/gpu/sums.cuh"

namespace kiln {

KILN_DEVICE bool find_long_tail(const kiln_gpu_plan &plan, uint32_t turn, kiln_tile *tile) {
    if (turn < plan.header->long_tails)
        *tile = plan.tails[turn];
    return turn < plan.header->long_tails;
}

template <class Sink>
KILN_KERNEL(InLocalMemory::THREADS, 2)
reduce_wide(KILN_ARGUMENTS(kiln_gpu_backward_args) a) {
    take_turn();
    const Groups block(InLocalMemory::THREADS, InLocalMemory::THREADS);
    kiln_tile tile;
    for (uint32_t turn = blockIdx.x;
         a.finishing ? find_long_tail(a.plan, turn, &tile) : find_tile(a.plan, turn, &tile);
         turn += gridDim.x) {
        if (tile.dim <= a.plan.widest_narrow)
            continue;
        const kiln_table_view *table = &a.tables[tile.table];
        const kiln_pair *pairs = a.plan.pairs + tile.first;
        const int pieces = a.finishing ? count_pieces(a.plan, tile) : 0;
        for (uint32_t begin = a.finishing ? tile.count - 1 : 0, end;
             begin < tile.count && pairs[begin].row < table->rows; begin = end) {
            const Run run = {table, a.plan.now, block.columns(tile.dim), pairs[begin].row, tile.first + begin,
                             true};
            Sink::expect(a, run);
            end = 1 + team_last_where(begin, tile.count, [&](int i) { return pairs[i].row == run.row; });
            float4 *partial = a.finishing ? nullptr : partial_for(a.plan, tile, begin, end);
            Part<InLocalMemory::QUADS> sum;
#pragma unroll 1
            for (int quad = 0; quad < InLocalMemory::quads(run.columns); quad++) {
                const Columns columns = {tile.dim, block.lanes, run.columns.of_quad(quad)};
                const Part<1> one =
                    a.finishing ? sum_pieces<1>(a.plan, tile, columns, 0, pieces)
                                : Gradient<1>(a, columns, run.now->limit).sum(begin, end - begin, [&](int i) {
                                      return term_of(a.plan, pairs[i]);
                                  });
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
