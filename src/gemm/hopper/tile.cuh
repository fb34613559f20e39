// A tile's shape, its shared memory, and the order in which a block visits tiles.
#pragma once

#include "gemm/hopper/ptx.cuh"

namespace kiln::hopper {

using Arguments = kiln_hopper_arguments;

constexpr int STEP = KILN_HOPPER_STEP, SLAB = KILN_HOPPER_SLAB;
constexpr int FACTOR_LOADERS = GROUP - TEAM;

constexpr int at_most(int value, int limit) {
    return value < limit ? value : limit;
}

// Where a tile begins in y.
struct Place {
    int batch, row, column;
};

template <int M_, int N_>
struct Tile {
    static constexpr int M = M_, N = N_;
    static_assert(M % 16 == 0 && M <= 256 && (N == SLAB || N == 2 * SLAB));

    // Warpgroups that multiply, a slab each. One more loads.
    static constexpr int GROUPS = N / SLAB, THREADS = (GROUPS + 1) * GROUP;
    static constexpr int RESIDENT_BLOCKS = GROUPS == 1 && M <= 64 ? 2 : 1;
    // The loaders' registers go to the multipliers where an even share, 168, is too few.
    static constexpr bool MOVES_REGISTERS = GROUPS == 2 && M > 96;

    static constexpr int STORE_ROWS = M % 64 == 0 ? 64 : M % 32 == 0 ? 32 : 16;
    static constexpr int STORE_BUFFERS = at_most(M, 128) / STORE_ROWS; // per group

    struct Stage {
        uint8_t w[N][STEP], x[M][STEP];
    };
    using StoreBuffer = uint16_t[STORE_ROWS][SLAB];
    struct Factors {
        float x_scale[M], w_scale[N], bias[N];
        Place place; // Working it out takes four divisions, which the multipliers are spared.
    };

    // A multiprocessor has 228 KiB, and keeps 1 KiB for each block.
    static constexpr int SHARED_LIMIT = (228 / RESIDENT_BLOCKS - 1) << 10, MAX_STAGES = 12;
    static constexpr int BESIDE_STAGES = GROUPS * STORE_BUFFERS * sizeof(StoreBuffer) + sizeof(Factors) +
                                         2 * (MAX_STAGES + 1) * sizeof(Barrier);
    static constexpr int STAGES = at_most((SHARED_LIMIT - BESIDE_STAGES) / (int)sizeof(Stage), MAX_STAGES);

    // The swizzle repeats every 1024 bytes, and stages and buffers are multiples of that.
    struct Shared {
        StoreBuffer buffers[GROUPS][STORE_BUFFERS];
        Factors factors;
        Barrier full[STAGES], empty[STAGES], factors_full, factors_empty;
        union alignas(1024) {
            Stage stages[STAGES];
            float partial_sums[M][N + 4]; // when k is split; padded against bank conflicts
        };
    };
    static_assert(sizeof(Shared) <= SHARED_LIMIT);

    // A thread's part of a slab. Element 4 j + 2 h + i is row 8 j + 2 (lane % 4) + i of the tile, and
    // column 16 warp + 8 h + lane / 4 of the slab.
    using Sums = float[M / 2];
};

// A place in the ring of stages.
template <class T>
struct Cursor {
    int stage = 0;
    uint32_t parity = 0;

    KILN_DEVICE void advance() {
        if (++stage == T::STAGES) {
            stage = 0;
            parity ^= 1;
        }
    }
};

// This block's place along a dimension in which the cluster has this many.
KILN_DEVICE int rank_among(int blocks) {
    return blocks > 1 ? cluster_rank() : 0;
}

// The steps along k that this block sums. There is at least one.
struct Steps {
    int begin, end;

    KILN_DEVICE explicit Steps(const Arguments &a) : begin(0), end(a.steps) {
        if (a.cluster.k > 1) {
            begin = a.steps * cluster_rank() / a.cluster.k;
            end = a.steps * (cluster_rank() + 1) / a.cluster.k;
        }
    }
};

// Calls visit(place, parity) for each of this block's tiles; the parity alternates. Where tiles overlap,
// at the edges of y, both store the same bits.
template <class T, class Visit>
KILN_DEVICE void for_each_tile(const Arguments &a, Visit visit) {
    uint32_t parity = 0;
    for (uint32_t job = grid_cluster(); job < a.jobs; job += grid_clusters(), parity ^= 1) {
        const uint32_t per_batch = a.jobs_m * a.jobs_n, per_band = a.band * a.jobs_n;
        const uint32_t in_batch = job % per_batch, in_band = in_batch % per_band;
        const uint32_t band_top = in_batch / per_band * a.band, height = min(a.band, a.jobs_m - band_top);
        const int down = band_top + in_band % height;
        const int across = in_band / height * a.cluster.n + rank_among(a.cluster.n);
        visit(Place{int(job / per_batch), min(down * T::M, a.x.last_top), min(across * T::N, a.w.last_top)},
              parity);
    }
}

} // namespace kiln::hopper
