// One stable radix pass over a tile of pairs that a block holds in registers.
#pragma once

#include "embedding/gpu/collective.cuh"

namespace kiln {

constexpr int SORT_TILE = KILN_SORT_TILE, RADIX = KILN_RADIX, SORT_ITEMS = SORT_TILE / BLOCK;
static_assert(RADIX == BLOCK, "each thread looks after one digit");

// A table's rows are sorted by their own bits only, shared evenly among the passes.
struct Digits {
    int passes, bits;

    KILN_DEVICE explicit Digits(uint32_t rows)
        : passes(kiln_sort_passes(rows)), bits((kiln_sort_bits(rows) + passes - 1) / passes) {}
    KILN_DEVICE uint32_t of(uint32_t row, int pass) const {
        return row >> (pass * bits) & ((1u << bits) - 1);
    }
};

struct SortMemory {
    kiln_pair pairs[SORT_TILE];
    uint32_t counts[TEAMS][RADIX];
};

// Each team holds a consecutive share of the tile, a lane to a pair. Spare items sort last.
struct SortTile {
    static constexpr uint32_t SPARE = UINT32_MAX;
    kiln_pair items[SORT_ITEMS];
    uint32_t ranks[SORT_ITEMS / 2]; // 16 bits each
    int count, depth;

    KILN_DEVICE explicit SortTile(int count) : count(count), depth((count + BLOCK - 1) / BLOCK) {}

    // Calls visit(item, its place in the tile).
    template <class Visit>
    KILN_DEVICE void each(Visit visit) {
        const int first = threadIdx.x / TEAM * depth * TEAM + team_lane();
#pragma unroll
        for (int item = 0; item < SORT_ITEMS; item++)
            if (item < depth)
                visit(item, first + item * TEAM);
    }

    template <class Read>
    KILN_DEVICE void load(Read read) {
        each([&](int item, int i) { items[item] = i < count ? read(i) : kiln_pair{SPARE, 0}; });
    }

    // Ranks each item among its team's items of the same digit. Returns the tile's count of this
    // thread's digit.
    KILN_DEVICE uint32_t rank(SortMemory &memory, Digits digits, int pass) {
        uint32_t *counts = memory.counts[threadIdx.x / TEAM];
        for (int digit = team_lane(); digit < RADIX; digit += TEAM)
            counts[digit] = 0;
        each([&](int item, int) {
            const uint32_t digit = digits.of(items[item].row, pass), peers = lanes_with_same_byte(digit);
            const uint32_t earlier = __popc(peers & ((1u << team_lane()) - 1));
            sync_team();
            const uint32_t rank = counts[digit] + earlier;
            sync_team();
            if (peers >> team_lane() == 1)
                counts[digit] = rank + 1;
            ranks[item / 2] = item % 2 ? ranks[item / 2] | rank << 16 : rank;
        });
        __syncthreads();
        uint32_t total = 0;
        for (int team = 0; team < TEAMS; team++)
            total += memory.counts[team][threadIdx.x];
        return total;
    }

    // Writes the items to shared memory in order. `start` is where this thread's digit begins.
    KILN_DEVICE void reorder(SortMemory &memory, Digits digits, int pass, uint32_t start) {
        for (int team = 0; team < TEAMS; team++) {
            const uint32_t in_team = memory.counts[team][threadIdx.x];
            memory.counts[team][threadIdx.x] = start;
            start += in_team;
        }
        __syncthreads();
        each([&](int item, int) {
            const uint32_t rank = ranks[item / 2] >> item % 2 * 16 & 0xffff;
            memory.pairs[memory.counts[threadIdx.x / TEAM][digits.of(items[item].row, pass)] + rank] =
                items[item];
        });
    }

    static KILN_DEVICE uint32_t lanes_with_same_byte(uint32_t byte) {
        uint32_t peers = ~0u;
#pragma unroll
        for (int bit = 0; bit < 8; bit++) {
            const bool set = byte >> bit & 1;
            const uint32_t votes = ballot(set);
            peers &= set ? votes : ~votes;
        }
        return peers;
    }
};

// Passes alternate between the two buffers, and every table ends in plan.pairs.
KILN_DEVICE kiln_pair *buffer_with(const kiln_gpu_plan &plan, int passes_left) {
    return passes_left % 2 ? plan.spare_pairs : plan.pairs;
}

KILN_DEVICE uint32_t *digits_of_tile(const kiln_gpu_plan &plan, uint32_t pass_tile, int pass) {
    return plan.tile_digits + ((size_t)pass_tile * KILN_MAX_PASSES + pass) * RADIX;
}

} // namespace kiln
