// The last step of a plan: the radix passes of every table that spans several tiles, in one launch.
//
// Blocks draw tickets, by pass and then by tile, and wait only for lower tickets. Those are held by blocks
// that are already running, so a grid of any size makes progress. Tables never wait for each other.
#include "embedding/gpu/radix.cuh"

using namespace kiln;

namespace {

// A tile publishes its own count of a digit plus one, and later the count up to and including itself
// with this flag. Zero means that it has published nothing yet.
constexpr uint32_t INCLUSIVE = 1u << 31;

// The count of this thread's digit in the table's `tiles` earlier tiles. Tiles start together, so most have
// only their own count; reading many at once shortens the walk back.
KILN_DEVICE uint32_t count_earlier(const volatile uint32_t *own, int tiles) {
    constexpr int WINDOW = 16, STRIDE = KILN_MAX_PASSES * RADIX;
    uint32_t sum = 0;
    for (int done = 0; done < tiles;) {
        uint32_t seen[WINDOW];
#pragma unroll
        for (int i = 0; i < WINDOW; i++)
            seen[i] = done + i < tiles ? own[-(int64_t)(done + i + 1) * STRIDE] : INCLUSIVE;
        bool usable = true;
#pragma unroll
        for (int i = 0; i < WINDOW; i++) {
            usable &= seen[i] != 0;
            if (usable) {
                usable = seen[i] < INCLUSIVE;
                sum += usable ? seen[i] - 1 : seen[i] - INCLUSIVE;
                done = usable ? done + 1 : tiles;
            }
        }
    }
    return sum;
}

// Another block wrote it during this launch, so it must not come from this multiprocessor's cache.
KILN_DEVICE kiln_pair read_fresh(const kiln_pair *pair) {
    typedef uint64_t __attribute__((may_alias)) Word;
    const uint64_t bits = *reinterpret_cast<const volatile Word *>(pair);
    return {(uint32_t)bits, (uint32_t)(bits >> 32)};
}

KILN_DEVICE void sort_tile(const kiln_gpu_plan_args &a, int pass, uint32_t index) {
    __shared__ SortMemory memory;
    __shared__ uint32_t shift_of_digit[RADIX];
    const kiln_table_start *starts = a.plan.tables;
    const int table =
        team_last_where(0, a.lookups.table_count, [&](int t) { return starts[t].pass_tile <= index; });
    const kiln_table_start start = starts[table], end = starts[table + 1];
    const Digits digits(a.lookups.tables[table].rows);
    if (pass >= digits.passes)
        return;
    kiln_sort_totals *totals = &a.plan.totals[start.pass_tile / 2];
    const uint32_t in_table = totals->digits[pass][threadIdx.x];
    if (pass > 0 && threadIdx.x == 0) {
        const volatile uint32_t *finished = &totals->finished_tiles[pass - 1];
        while (*finished < end.pass_tile - start.pass_tile) {
        }
        __threadfence();
    }
    __syncthreads();

    const uint32_t nth = index - start.pass_tile, first = start.pair + nth * SORT_TILE;
    const kiln_pair *from = buffer_with(a.plan, digits.passes - pass) + first;
    SortTile tile(min(end.pair - first, (uint32_t)SORT_TILE));
    tile.load([&](int i) { return read_fresh(from + i); });
    const uint32_t in_tile = tile.rank(memory, digits, pass);
    volatile uint32_t *published = digits_of_tile(a.plan, index, pass) + threadIdx.x;
    *published = in_tile + 1;

    uint32_t below[] = {in_tile, in_table}, unused[2];
    block_prefix_sums(below, unused);
    tile.reorder(memory, digits, pass, below[0]);
    if (in_table > 0) {
        const uint32_t earlier = count_earlier(published, (int)nth);
        *published = INCLUSIVE | (earlier + in_tile);
        shift_of_digit[threadIdx.x] = start.pair + below[1] + earlier - below[0];
    }
    __syncthreads();

    kiln_pair *to = buffer_with(a.plan, digits.passes - pass - 1);
#pragma unroll 8
    for (int i = threadIdx.x; i < tile.count; i += BLOCK) {
        const kiln_pair pair = memory.pairs[i];
        to[shift_of_digit[digits.of(pair.row, pass)] + i] = pair;
    }
    __syncthreads();
    if (pass + 1 < digits.passes && threadIdx.x == 0) {
        __threadfence();
        atomicAdd(&totals->finished_tiles[pass], 1u);
    }
}

KILN_KERNEL(BLOCK, 4) sort_passes(KILN_ARGUMENTS(kiln_gpu_plan_args) a) {
    __shared__ uint32_t drawn;
    take_turn();
    const uint32_t tiles = a.plan.tables[a.lookups.table_count].pass_tile;
    if (a.plan.header->bad_offsets || blockIdx.x >= tiles * a.passes)
        return;
    for (;;) {
        if (threadIdx.x == 0)
            drawn = atomicAdd(&a.plan.header->tickets, 1u);
        __syncthreads();
        const uint32_t ticket = drawn;
        __syncthreads();
        if (ticket >= tiles * a.passes)
            return;
        sort_tile(a, (int)(ticket / tiles), ticket % tiles);
    }
}

} // namespace

kiln_status kiln_gpu_sort_passes(const kiln_device *device, const kiln_gpu_plan_args *args,
                                 kiln_stream stream) {
    const int64_t ids = args->lookups.ids.count;
    const int64_t tiles =
        ids > SORT_TILE ? kiln_min(2 * (ids / SORT_TILE), ids / SORT_TILE + args->lookups.table_count) : 0;
    return launch(device, sort_passes,
                  early_grid(kiln_min(tiles, 4 * (int64_t)device->properties.multiprocessors)), *args,
                  stream);
}
