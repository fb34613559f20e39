// The second step of a plan: checks the ids and pairs each with the place of its gradient. A table that
// fits one tile is sorted here and now; for the others, this counts the digits that the passes need.
#include "embedding/gpu/bags.cuh"
#include "embedding/gpu/radix.cuh"

using namespace kiln;

namespace {

// Threads write consecutive stretches and read interleaved ones; this spreads both over the banks.
KILN_DEVICE int swizzled(int i) {
    return i ^ (i / SORT_ITEMS % SORT_ITEMS);
}

// For pairs [first, first + count) of a table, notes each one's position among the ids as its `row`, and its
// source. A thread takes consecutive pairs, so it searches once and then mostly steps from bag to bag.
KILN_DEVICE void trace_pairs(const kiln_gpu_plan_args &a, int table, uint32_t first, int count, int depth,
                             kiln_pair *traced) {
    const kiln_lookups &lookups = a.lookups;
    const int first_slice = lookups.map.first_of_table[table] * lookups.ranks;
    const int end_slice = lookups.map.first_of_table[table + 1] * lookups.ranks;
    const int end = min(count, (int)(threadIdx.x + 1) * depth);
    for (int i = threadIdx.x * depth; i < end;) {
        const kiln_sorted_slice *sorted = a.plan.slices + last_where(first_slice, end_slice, [&](int s) {
                                              return a.plan.slices[s].pair <= first + i;
                                          });
        const uint32_t ids = sorted[1].pair - sorted->pair, skipped = first + i - sorted->pair;
        const int stop = i + (int)min((uint32_t)(end - i), ids - skipped);
        uint32_t position = sorted->id + skipped;
        if (lookups.pooling == KILN_UNPOOLED) {
            for (; i < stop; i++, position++)
                traced[swizzled(i)] = {position, position};
            continue;
        }
        const kiln_slice slice = kiln_slice_of(&lookups, sorted->feature, sorted->rank);
        const uint32_t first_bag = (uint32_t)slice.first_bag, end_bag = first_bag + (uint32_t)slice.bags;
        const uint32_t first_source = (uint32_t)(slice.first_output / lookups.unit),
                       stride = (uint32_t)slice.output_stride / lookups.unit;
        uint32_t bag = first_bag + (uint32_t)((float)skipped / (float)ids * (float)slice.bags);
        for (; i < stop; bag++) {
            bag = bag_holding(lookups, position, first_bag, end_bag, min(bag, end_bag - 1));
            for (const uint32_t bag_end = (uint32_t)offset_at(lookups, bag + 1);
                 i < stop && position < bag_end; i++, position++)
                traced[swizzled(i)] = {position, first_source + (bag - first_bag) * stride};
        }
    }
}

// Replaces each traced position by the row that its id names.
KILN_DEVICE void read_ids(const kiln_gpu_plan_args &a, uint32_t rows, const kiln_pair *traced,
                          SortTile &tile) {
    const kiln_lookups &lookups = a.lookups;
    bool suspect = false;
    tile.load([&](int i) {
        const kiln_pair trace = traced[swizzled(i)];
        const uint64_t id = kiln_integer_at(lookups.ids, trace.row);
        suspect |= id + 1 > rows;
        return kiln_pair{id < rows ? (uint32_t)id : rows, a.plan.terms ? trace.row : trace.source};
    });
    if (a.plan.terms)
#pragma unroll 4
        for (int i = threadIdx.x; i < tile.count; i += BLOCK) {
            const kiln_pair trace = traced[swizzled(i)];
            a.plan.terms[trace.row] = {trace.source, lookups.weights ? lookups.weights[trace.row] : 1};
        }
    if (__syncthreads_or(suspect))
        for (int i = threadIdx.x; i < tile.count; i += BLOCK) {
            const uint32_t position = traced[swizzled(i)].row;
            check_id(lookups, position, kiln_integer_at(lookups.ids, position), rows);
        }
}

KILN_DEVICE void sort_in_place(SortTile &tile, SortMemory &memory, Digits digits) {
    for (int pass = 0; pass < digits.passes; pass++) {
        uint32_t start[] = {tile.rank(memory, digits, pass)}, total[1];
        block_prefix_sums(start, total);
        tile.reorder(memory, digits, pass, start[0]);
        __syncthreads();
        tile.load([&](int i) { return memory.pairs[i]; });
    }
}

KILN_DEVICE void count_digits(SortTile &tile, SortMemory &memory, Digits digits, kiln_sort_totals *totals) {
    for (int pass = 0; pass < digits.passes; pass++)
        memory.counts[pass][threadIdx.x] = 0;
    __syncthreads();
    for (int pass = 0; pass < digits.passes; pass++)
        tile.each([&](int item, int i) {
            if (i < tile.count)
                atomicAdd(&memory.counts[pass][digits.of(tile.items[item].row, pass)], 1u);
        });
    __syncthreads();
    for (int pass = 0; pass < digits.passes; pass++)
        if (const uint32_t count = memory.counts[pass][threadIdx.x])
            atomicAdd(&totals->digits[pass][threadIdx.x], count);
}

KILN_KERNEL(BLOCK, 4) make_pairs(KILN_ARGUMENTS(kiln_gpu_plan_args) a) {
    __shared__ SortMemory memory;
    take_turn();
    const kiln_table_start *starts = a.plan.tables;
    const uint32_t tiles = starts[a.lookups.table_count].sort_tile;
    const bool bad_offsets =
        __syncthreads_or((int)threadIdx.x < a.checkers && a.plan.header->verdicts[threadIdx.x]);
    if (grid_thread() == 0)
        a.plan.header->bad_offsets = bad_offsets;
    if (bad_offsets)
        return;

    for (uint32_t index = blockIdx.x; index < tiles; index += gridDim.x) {
        const int table =
            team_last_where(0, a.lookups.table_count, [&](int t) { return starts[t].sort_tile <= index; });
        const kiln_table_start start = starts[table];
        const uint32_t rows = a.lookups.tables[table].rows, end = starts[table + 1].pair;
        const uint32_t nth = index - start.sort_tile, first = start.pair + nth * SORT_TILE;
        SortTile tile(min(end - first, (uint32_t)SORT_TILE));
        trace_pairs(a, table, first, tile.count, tile.depth, memory.pairs);
        __syncthreads();
        read_ids(a, rows, memory.pairs, tile);

        const Digits digits(rows);
        const bool fits = end - start.pair <= SORT_TILE;
        if (fits) {
            sort_in_place(tile, memory, digits);
        } else {
            count_digits(tile, memory, digits, &a.plan.totals[start.pass_tile / 2]);
            for (int pass = 0; pass < digits.passes; pass++)
                digits_of_tile(a.plan, start.pass_tile + nth, pass)[threadIdx.x] = 0;
        }
        kiln_pair *pairs = buffer_with(a.plan, fits ? 0 : digits.passes) + first;
        tile.each([&](int item, int i) {
            if (i < tile.count)
                pairs[i] = tile.items[item];
        });
        __syncthreads();
    }
}

} // namespace

kiln_status kiln_gpu_make_pairs(const kiln_device *device, const kiln_gpu_plan_args *args,
                                kiln_stream stream) {
    return launch(device, make_pairs,
                  early_grid(args->lookups.ids.count / SORT_TILE + args->lookups.table_count), *args, stream);
}
