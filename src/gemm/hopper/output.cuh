// From a tile's sums to y.
#pragma once

#include "gemm/formulas.h"
#include "gemm/hopper/tile.cuh"

namespace kiln::hopper {

KILN_DEVICE uint16_t *y_at(const kiln_gemm &gemm, int batch, int row, int column) {
    return static_cast<uint16_t *>(gemm.y.data) + (batch * gemm.m + row) * gemm.n + column;
}

// The 128-byte swizzle moves 16-byte pieces within their row.
KILN_DEVICE int swizzled_column(int row, int column) {
    return column ^ row % 8 * 8;
}

// The first of the two columns of a slab that a thread holds; the other is 8 further.
KILN_DEVICE int own_column() {
    return threadIdx.x % GROUP / TEAM * 16 + team_lane() / 4;
}

// Scales and rounds 16 rows of a slab.
KILN_DEVICE void finish_rows(const float *sums, const float *x_scale, const float (&w_scale)[2],
                             const float (&bias)[2], uint32_t (&pairs)[4]) {
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const float2 scale = reinterpret_cast<const float2 *>(x_scale)[i / 2 * 4 + team_lane() % 4];
        pairs[i] = pack_bf16(kiln_gemm_output(sums[2 * i], scale.x, w_scale[i % 2], bias[i % 2]),
                             kiln_gemm_output(sums[2 * i + 1], scale.y, w_scale[i % 2], bias[i % 2]));
    }
}

// Writes them to a buffer, the right way round.
KILN_DEVICE void buffer_rows(const uint32_t (&pairs)[4], uint16_t (*rows)[SLAB]) {
    const int lane = team_lane();
    const int row = lane / 16 * 8 + lane % 8, column = threadIdx.x % GROUP / TEAM * 16 + lane / 8 % 2 * 8;
    store_transposed(&rows[row][swizzled_column(row, column)], pairs);
}

// What store_box does, for a y that the copy engine cannot address.
template <class T>
KILN_DEVICE void store_unaligned(const kiln_gemm &gemm, Box box, const typename T::StoreBuffer &buffer) {
    const int column = threadIdx.x % SLAB, rows = min(T::STORE_ROWS, (int)gemm.m - box.row);
    if (box.column + column < gemm.n)
#pragma unroll 2
        for (int row = threadIdx.x % GROUP / SLAB; row < rows; row += GROUP / SLAB)
            *y_at(gemm, box.batch, box.row + row, box.column + column) =
                buffer[row][swizzled_column(row, column)];
}

// The last stores drain while the group multiplies its next tile.
template <class T>
KILN_DEVICE void store_tile(const Arguments &a, typename T::Shared &shared, int group,
                            const typename T::Sums &sums) {
    const Place place = shared.factors.place;
    const bool leads = threadIdx.x % GROUP == 0;
    const int own = group * SLAB + own_column();
    const float w_scale[] = {shared.factors.w_scale[own], shared.factors.w_scale[own + 8]};
    const float bias[] = {shared.factors.bias[own], shared.factors.bias[own + 8]};
#pragma unroll
    for (int turn = 0, top = 0; top < T::M; turn++, top += T::STORE_ROWS) {
        uint32_t pairs[T::STORE_ROWS / 16][4];
#pragma unroll
        for (int row = 0; row < T::STORE_ROWS; row += 16)
            finish_rows(&sums[(top + row) / 2], &shared.factors.x_scale[top + row], w_scale, bias,
                        pairs[row / 16]);

        auto &buffer = shared.buffers[group][turn % T::STORE_BUFFERS];
        if (turn == 0 || turn >= T::STORE_BUFFERS) {
            if (leads)
                turn == 0 ? await_stores<0>() : await_stores<T::STORE_BUFFERS - 1>();
            sync_threads(1 + group, GROUP);
        }
#pragma unroll
        for (int row = 0; row < T::STORE_ROWS; row += 16)
            buffer_rows(pairs[row / 16], &buffer[row]);
        hand_over_to_copies();
        sync_threads(1 + group, GROUP);

        const Box box = {place.column + group * SLAB, place.row + top, place.batch};
        if (!a.y_is_aligned)
            store_unaligned<T>(a.gemm, box, buffer);
        else if (leads)
            store_box(a.y, box, buffer, l2_policy(a.y_exceeds_l2));
    }
}

// Four sums over the cluster's blocks, in the order of their ranks, with all the loads in flight at once.
KILN_DEVICE float4 sum_over_blocks(const float *partial, int blocks) {
    float4 parts[KILN_MAX_CLUSTER] = {}, sum = {};
#pragma unroll
    for (int rank = 0; rank < KILN_MAX_CLUSTER; rank++)
        if (rank < blocks)
            parts[rank] = load_from_block(partial, rank);
#pragma unroll
    for (const float4 part : parts)
        sum = {sum.x + part.x, sum.y + part.y, sum.z + part.z, sum.w + part.w};
    return sum;
}

// Each block of the cluster adds up and stores a share of the tile. The partial sums take the place of the
// stages, so the loaders wait at the same two cluster barriers.
template <class T>
KILN_DEVICE void store_split_tile(const Arguments &a, typename T::Shared &shared, int group,
                                  const typename T::Sums &sums) {
    constexpr int THREADS = T::GROUPS * GROUP, ROW_QUADS = T::N / 4;
    sync_threads(1 + T::GROUPS, THREADS);
#pragma unroll
    for (int i = 0; i < T::M / 2; i++)
        shared.partial_sums[i / 4 * 8 + team_lane() % 4 * 2 + i % 2]
                           [group * SLAB + own_column() + i / 2 % 2 * 8] = sums[i];
    publish_shared_memory();
    sync_cluster();

    const Place place = shared.factors.place;
    const auto &factors = shared.factors;
    const int quads = min(T::M, (int)a.gemm.m) * ROW_QUADS, columns = (int)a.gemm.n - place.column;
    // Teams take turns by block first, so that even a few rows are spread over the cluster.
    const int first = (threadIdx.x / TEAM * a.cluster.k + cluster_rank()) * TEAM + team_lane();
#pragma unroll 1
    for (int quad = first; quad < quads; quad += a.cluster.k * THREADS) {
        const int row = quad / ROW_QUADS, column = quad % ROW_QUADS * 4;
        const float4 sum = sum_over_blocks(&shared.partial_sums[row][column], a.cluster.k);
        const auto output = [&](float dot, int i) {
            return kiln_gemm_output(dot, factors.x_scale[row], factors.w_scale[column + i],
                                    factors.bias[column + i]);
        };
        const uint2 four = {pack_bf16(output(sum.x, 0), output(sum.y, 1)),
                            pack_bf16(output(sum.z, 2), output(sum.w, 3))};
        uint16_t *y = y_at(a.gemm, place.batch, place.row + row, place.column + column);
        if (a.y_is_aligned && column < columns)
            *reinterpret_cast<uint2 *>(y) = four;
        else
            for (int i = 0; i < 4 && column + i < columns; i++)
                y[i] = uint16_t((i < 2 ? four.x : four.y) >> i % 2 * 16);
    }
    hand_over_to_copies();
    sync_cluster();
}

} // namespace kiln::hopper
