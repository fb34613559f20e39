// The product in fp32 arithmetic, for any GPU, shape and address.
//
// A block widens a stretch of its rows of x and w into shared memory, while the next stretch is on its way
// to registers. Each thread makes 8 by 8 sums; small tiles keep all threads busy by slicing k among lanes.
#include "gemm/formulas.h"
#include "gemm/kernels.h"
#include "runtime/gpu/kernel.cuh"

namespace kiln {
namespace {

constexpr int THREADS = 256, OWN = 8;

// DEPTH elements of k, from ROWS rows of one operand.
template <int ROWS, int DEPTH>
struct Stretch {
    static constexpr int ROW_WORDS = DEPTH / 4, ROWS_AT_ONCE = THREADS / ROW_WORDS;
    uint32_t words[ROWS / ROWS_AT_ONCE];

    // What lies outside the matrix reads as zeros.
    KILN_DEVICE void fetch(const uint8_t *first_row, int64_t rows, int64_t k, int64_t start) {
        const bool aligned = ((uintptr_t)first_row | k) % 4 == 0;
        const int64_t column = start + threadIdx.x % ROW_WORDS * 4;
        int row = threadIdx.x / ROW_WORDS;
#pragma unroll
        for (uint32_t &word : words) {
            const uint8_t *bytes = first_row + row * k + column;
            word = 0;
            if (aligned) {
                if (row < rows && column < k)
                    word = *reinterpret_cast<const uint32_t *>(bytes);
            } else {
#pragma unroll
                for (int i = 0; i < 4; i++)
                    word |= row < rows && column + i < k ? uint32_t{bytes[i]} << 8 * i : 0;
            }
            row += ROWS_AT_ONCE;
        }
    }

    template <int STRIDE>
    KILN_DEVICE void widen(kiln_dtype dtype, float4 (&to)[ROWS][STRIDE]) const {
        int row = threadIdx.x / ROW_WORDS;
#pragma unroll
        for (const uint32_t word : words) {
            const auto element = [&](int i) {
                return f16_to_float(kiln_fp8_to_f16(uint8_t(word >> 8 * i), dtype));
            };
            to[row][threadIdx.x % ROW_WORDS] = {element(0), element(1), element(2), element(3)};
            row += ROWS_AT_ONCE;
        }
    }
};

// Only the smallest tile fits the registers of two blocks, and it waits for memory the most.
template <int M, int N, int DEPTH>
KILN_KERNEL(THREADS, M == 16 ? 2 : 1)
portable_gemm(KILN_ARGUMENTS(kiln_gemm) gemm) {
    constexpr int DOWN = M / OWN, ACROSS = N / OWN, SLICES = THREADS / (DOWN * ACROSS);
    constexpr int STRIDE = DEPTH / 4 + SLICES % 8; // Padded so that eight lanes' loads cover all banks.
    __shared__ float4 x_wide[M][STRIDE], w_wide[N][STRIDE];
    const int slice = threadIdx.x % SLICES, across = threadIdx.x / SLICES % ACROSS,
              down = threadIdx.x / SLICES / ACROSS;
    const int64_t tiles_m = kiln_ceil_div(gemm.m, M), per_batch = tiles_m * kiln_ceil_div(gemm.n, N);

    for (int64_t tile = blockIdx.x; tile < gemm.batches * per_batch; tile += gridDim.x) {
        const int64_t batch = tile / per_batch, top = tile % per_batch % tiles_m * M,
                      left = tile % per_batch / tiles_m * N;
        const uint8_t *x_rows = static_cast<const uint8_t *>(gemm.x.data) + (batch * gemm.m + top) * gemm.k;
        const uint8_t *w_rows = static_cast<const uint8_t *>(gemm.w.data) + (batch * gemm.n + left) * gemm.k;
        Stretch<M, DEPTH> x_next = {};
        Stretch<N, DEPTH> w_next = {};
        float sums[OWN][OWN] = {};
        // The first turn only fetches.
        for (int64_t start = -DEPTH; start < gemm.k; start += DEPTH) {
            __syncthreads();
            x_next.widen(gemm.x.dtype, x_wide);
            w_next.widen(KILN_E4M3, w_wide);
            __syncthreads();
            x_next.fetch(x_rows, gemm.m - top, gemm.k, start + DEPTH);
            w_next.fetch(w_rows, gemm.n - left, gemm.k, start + DEPTH);
#pragma unroll 1
            for (int quad = slice; start >= 0 && quad < DEPTH / 4; quad += SLICES) {
                float4 x[OWN];
#pragma unroll
                for (int i = 0; i < OWN; i++)
                    x[i] = x_wide[down + i * DOWN][quad];
#pragma unroll
                for (int j = 0; j < OWN; j++) {
                    const float4 w = w_wide[across + j * ACROSS][quad];
#pragma unroll
                    for (int i = 0; i < OWN; i++)
                        sums[i][j] = sums[i][j] + x[i].x * w.x + x[i].y * w.y + x[i].z * w.z + x[i].w * w.w;
                }
            }
        }

        // Rows of sums pass through shared memory, so that one short loop scales and stores them.
        float(*finished)[N] = reinterpret_cast<float(*)[N]>(w_wide);
#pragma unroll
        for (int i = 0; i < OWN; i++) {
            __syncthreads();
#pragma unroll
            for (int j = 0; j < OWN; j++) {
                const float sum = group_sum(sums[i][j], SLICES);
                if (slice == 0)
                    finished[down][across + j * ACROSS] = sum;
            }
            __syncthreads();
#pragma unroll 1
            for (int at = threadIdx.x; at < DOWN * N; at += THREADS) {
                const int64_t row = top + i * DOWN + at / N, column = left + at % N;
                if (row < gemm.m && column < gemm.n)
                    kiln_gemm_store_f16_dot(&gemm, batch, row, column, finished[at / N][at % N]);
            }
        }
    }
}

template <int M, int N, int DEPTH>
kiln_status run(const kiln_device *device, const kiln_gemm &gemm, kiln_stream stream) {
    const int64_t tiles = gemm.batches * kiln_ceil_div(gemm.m, M) * kiln_ceil_div(gemm.n, N);
    return launch(device, portable_gemm<M, N, DEPTH>, {tiles, THREADS}, gemm, stream);
}

} // namespace
} // namespace kiln

kiln_status kiln_gemm_portable(const kiln_device *device, const kiln_gemm *gemm, kiln_portable_tile tile,
                               kiln_stream stream) {
    switch (tile) {
    case KILN_PORTABLE_16X32: return kiln::run<16, 32, 256>(device, *gemm, stream);
    case KILN_PORTABLE_64X64: return kiln::run<64, 64, 64>(device, *gemm, stream);
    default: return kiln::run<128, 128, 32>(device, *gemm, stream);
    }
}
