// Backward for rows that fit in registers.
//
// A block takes a tile of sorted pairs. Its lane groups first sum equal pieces of the long runs into shared
// memory, so that skew cannot unbalance them. Then each takes a run: it sums what is left, adds the pieces
// and delivers the row. A run that crosses tiles leaves partial sums instead, for a second, short kernel.
#pragma once

#include "embedding/gpu/tiles.cuh"

namespace kiln {

using NarrowPart = Part<InRegisters::QUADS>;

// A tile's work, as lists in shared memory. Their order depends on timing, but no sum's order does.
struct Agenda {
    static constexpr int PAIRS = KILN_LARGEST_STAGED_TILE, PIECE_LANES = 2 * BLOCK, SHORTEST_PIECE = 8;
    struct Entry {
        uint32_t begin : 10, length : 11, first_piece : 11;
    };

    kiln_term terms[PAIRS];
    uint32_t heads[PAIRS / TEAM + 1]; // a bit where each run begins, and where the tile ends
    Entry runs[PAIRS]; // long ones from the front and short ones from the back, so teams get alike
    uint16_t pieces[PAIRS / SHORTEST_PIECE];
    float4 piece_sums[InRegisters::QUADS][PIECE_LANES];
    int long_runs, short_runs, piece_count;

    // The power of two that lets the sums of a whole tile's pieces fit.
    static KILN_DEVICE int piece_bits(const Tile &tile, const Groups &groups) {
        return 32 -
               __clz(max(SHORTEST_PIECE, (tile.count * groups.lanes + PIECE_LANES - 1) / PIECE_LANES) - 1);
    }

    KILN_DEVICE void read(const kiln_gpu_backward_args &a, const Tile &tile) {
        const kiln_pair *pairs = a.plan.pairs + tile.first;
        if (threadIdx.x == 0)
            long_runs = short_runs = piece_count = 0;
#pragma unroll 2
        for (int i = threadIdx.x; i - team_lane() <= tile.count; i += BLOCK) {
            bool is_head = i == tile.count;
            if (i < tile.count) {
                is_head = i == 0 || pairs[i].row != pairs[i - 1].row;
                terms[i] = term_of(a.plan, pairs[i]);
            }
            const uint32_t votes = ballot(is_head);
            if (team_lane() == 0)
                heads[i / TEAM] = votes;
        }
    }

    KILN_DEVICE void list_runs(const kiln_gpu_backward_args &a, const Tile &tile, int piece_bits) {
#pragma unroll 1
        for (int begin = threadIdx.x; begin < tile.count; begin += BLOCK) {
            int word = begin / TEAM;
            uint32_t later = heads[word] >> team_lane();
            if (later % 2 == 0 || a.plan.pairs[tile.first + begin].row == tile.rows)
                continue;
            for (later = (later - 1) << team_lane(); later == 0;)
                later = heads[++word];
            const int length = word * TEAM + __ffs(later) - 1 - begin, whole_pieces = length >> piece_bits;
            const int first_piece = whole_pieces ? atomicAdd(&piece_count, whole_pieces) : 0;
#pragma unroll 1
            for (int piece = 0; piece < whole_pieces; piece++)
                pieces[first_piece + piece] = (uint16_t)(begin + (piece << piece_bits));
            const int place =
                length > ROWS_IN_FLIGHT ? atomicAdd(&long_runs, 1) : PAIRS - 1 - atomicAdd(&short_runs, 1);
            runs[place] = {(uint32_t)begin, (uint32_t)length, (uint32_t)first_piece};
        }
    }

    KILN_DEVICE Entry run(int i) const {
        return runs[i < long_runs ? i : PAIRS - 1 - (i - long_runs)];
    }
};

template <class Sink>
KILN_DEVICE void work_through(const kiln_gpu_backward_args &a, const Tile &tile, Crossings crossings,
                              Agenda &agenda, const kiln_table_view *table, const kiln_step *now) {
    const Groups groups(kiln_row_lanes(tile.dim, 4 * InRegisters::QUADS));
    const Columns columns = groups.columns(tile.dim);
    const int piece_bits = Agenda::piece_bits(tile, groups);
    agenda.list_runs(a, tile, piece_bits);
    __syncthreads();

    // Pieces have negative numbers. They share the loop with runs so that its body is compiled once.
    const int run_count = agenda.long_runs + agenda.short_runs;
    const int first_round = -agenda.piece_count & -groups.count;
#pragma unroll 1
    for (int round = first_round; round < run_count; round += groups.count) {
        if (round == 0 && first_round < 0)
            __syncthreads();
        const int task = round + groups.index;
        Run run = {table, now, columns};
        Agenda::Entry entry = {};
        int begin = 0, count = 0;
        if (task < 0 && ~task < agenda.piece_count) {
            begin = agenda.pieces[~task];
            count = 1 << piece_bits;
        } else if (task >= 0 && task < run_count) {
            entry = agenda.run(task);
            count = entry.length & ((1 << piece_bits) - 1);
            begin = entry.begin + entry.length - count;
            run.pair = tile.first + entry.begin;
            run.row = a.plan.pairs[run.pair].row;
            run.is_real = true;
            Sink::expect(a, run);
        }
        NarrowPart sum = {};
        add_gradients(sum, a, columns, now->limit, count, [&](int i) { return agenda.terms[begin + i]; });

        if (round < 0) {
            for (int q = 0; count > 0 && q < InRegisters::QUADS; q++)
                agenda.piece_sums[q][~task * groups.lanes + groups.lane] = sum.quad(q);
            continue;
        }
#pragma unroll 2
        for (int piece = 0; piece < (int)entry.length >> piece_bits; piece++)
            for (int q = 0; q < InRegisters::QUADS; q++)
                sum.add(q, agenda.piece_sums[q][(entry.first_piece + piece) * groups.lanes + groups.lane]);
        float4 *partial = crossings.partial_for(a.plan, tile, entry.begin, entry.begin + entry.length);
        if (run.is_real && partial) {
            for (int q = 0; q < InRegisters::QUADS; q++)
                store_quad(partial, KILN_F32, columns.of_quad(q), columns.dim, true, sum.quad(q));
            run.is_real = false;
        }
        if (groups.lanes > TEAM || ballot(run.is_real))
            Sink::template deliver<InRegisters>(a, run, sum);
    }
}

#ifndef UPDATE_BLOCKS
#    define UPDATE_BLOCKS 3
#endif
template <class Sink>
KILN_KERNEL(BLOCK, UPDATE_BLOCKS)
reduce_narrow(KILN_ARGUMENTS(kiln_gpu_backward_args) a) {
    __shared__ Agenda agenda;
    __shared__ kiln_table_view table;
    __shared__ kiln_step now;
    take_turn();
    const uint32_t tiles = update_tiles(a);
    for (uint32_t index = blockIdx.x; index < tiles; index += gridDim.x) {
        const Tile tile(a, index);
        if (tile.dim > KILN_WIDEST_IN_REGISTERS)
            continue;
        const Crossings crossings(a, index, tile);
        stage(&now, a.plan.now);
        stage(&table, &a.tables[tile.table]);
        agenda.read(a, tile);
        __syncthreads();
        work_through<Sink>(a, tile, crossings, agenda, &table, &now);
        __syncthreads();
    }
}

template <class Sink>
KILN_KERNEL(BLOCK, 3)
finish_narrow(KILN_ARGUMENTS(kiln_gpu_backward_args) a) {
    take_turn();
    const uint32_t tiles = update_tiles(a);
    for (uint32_t index = blockIdx.x; index < tiles; index += gridDim.x) {
        const kiln_tile_edges tail = a.plan.edges[index];
        const kiln_table_view *table = &a.tables[tail.table];
        if (!tail.has_tail || table->dim > KILN_WIDEST_IN_REGISTERS)
            continue;
        const Groups groups(kiln_row_lanes(table->dim, 4 * InRegisters::QUADS));
        const Run run = {table,         a.plan.now,     groups.columns(table->dim),
                         tail.last_row, tail.last_pair, groups.index == 0};
        Sink::expect(a, run);
        const int pieces = count_pieces(a, index, tail);
        NarrowPart sum = {};
        add_partials(sum, a.plan, tail.partial, run.columns, groups.index, pieces, groups.count);
        sum_over_groups(sum, groups, min(pieces, groups.count));
        if (groups.lanes > TEAM || threadIdx.x < TEAM)
            Sink::template deliver<InRegisters>(a, run, sum);
    }
}

} // namespace kiln
