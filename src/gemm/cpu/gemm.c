// The product on the CPU. Both operands run along k, so vectors do too, and nothing is transposed.
//
// A thread takes a block of y. For each stretch of k it widens the block's rows of x once, into L2, and then
// a few rows of w at a time, into L1.
#include "gemm/formulas.h"
#include "gemm/kernels.h"
#include "runtime/vector.h"

#include <string.h>

enum {
    // Sums that stay in registers, of which AVX-512 has 32 and the others 16.
    STRIP_M = 4,
    STRIP_N = KILN_LANES == 16 ? 6 : 3,
    // These three take 190 KiB of a thread's stack.
    BLOCK_M = 64,
    BLOCK_N = 192,
    STRETCH = 512,
    LINE = 64, // bytes widened at once
    PREFETCH_ROWS = STRIP_N,
    PRODUCTS_PER_THREAD = 1 << 18,
};

typedef struct {
    _Alignas(64) float of[STRETCH + 16]; // The extra cache line spreads rows over the cache's sets.
} wide_row;

KILN_INLINE void widen_line(const uint8_t *bytes, kiln_dtype dtype, float *to) {
    uint16_t halves[LINE];
#pragma omp simd
    for (int i = 0; i < LINE; i++)
        halves[i] = kiln_fp8_to_f16(bytes[i], dtype);
#pragma GCC unroll 4
    for (int i = 0; i < LINE; i += KILN_LANES)
        *(kiln_floats *)(to + i) = kiln_load_floats(halves, KILN_F16, i);
}

// Pads each row with zeros, to a whole line. Hardware does not see that the following rows come next.
KILN_INLINE void widen_rows(const uint8_t *bytes, kiln_dtype dtype, int64_t stride, int rows, int length,
                            wide_row *to) {
    const int whole = length / LINE * LINE;
    for (int row = 0; row < rows; row++, bytes += stride) {
        for (int i = 0; i < whole; i += LINE) {
            __builtin_prefetch(bytes + i + PREFETCH_ROWS * stride);
            widen_line(bytes + i, dtype, to[row].of + i);
        }
        if (whole < length) {
            uint8_t tail[LINE] = {0};
            memcpy(tail, bytes + whole, length - whole);
            widen_line(tail, dtype, to[row].of + whole);
        }
    }
}

KILN_INLINE float sum_of_lanes(kiln_floats floats) {
    typedef float quad __attribute__((vector_size(16)));
    const union {
        kiln_floats all;
        quad quads[KILN_LANES / 4];
    } parts = {floats};
    quad sum = parts.quads[0];
#pragma GCC unroll 4
    for (int i = 1; i < KILN_LANES / 4; i++)
        sum += parts.quads[i];
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

// `rows` is a constant, so that the loops unroll.
KILN_INLINE void multiply_strip(const wide_row *x, int rows, const wide_row *w, int length,
                                float (*sums)[BLOCK_N], int left) {
    kiln_floats dots[STRIP_M][STRIP_N] = {0};
    for (int k = 0; k < length; k += KILN_LANES) {
#pragma GCC unroll 8
        for (int i = 0; i < rows; i++)
#pragma GCC unroll 8
            for (int j = 0; j < STRIP_N; j++)
                dots[i][j] += *(const kiln_floats *)(x[i].of + k) * *(const kiln_floats *)(w[j].of + k);
    }
#pragma GCC unroll 8
    for (int i = 0; i < rows; i++)
#pragma GCC unroll 8
        for (int j = 0; j < STRIP_N; j++)
            sums[i][left + j] += sum_of_lanes(dots[i][j]);
}

static void multiply_block(const kiln_gemm *gemm, int64_t batch, int64_t top, int64_t left) {
    const int rows = (int)kiln_min(BLOCK_M, gemm->m - top), columns = (int)kiln_min(BLOCK_N, gemm->n - left);
    wide_row x[BLOCK_M], w[STRIP_N];
    float sums[BLOCK_M][BLOCK_N];
    memset(sums, 0, rows * sizeof *sums);
    for (int64_t start = 0; start < gemm->k; start += STRETCH) {
        const int length = (int)kiln_min(STRETCH, gemm->k - start);
        const uint8_t *x_bytes = (const uint8_t *)gemm->x.data + (batch * gemm->m + top) * gemm->k + start;
        const uint8_t *w_bytes = (const uint8_t *)gemm->w.data + (batch * gemm->n + left) * gemm->k + start;
        if (gemm->x.dtype == KILN_E5M2)
            widen_rows(x_bytes, KILN_E5M2, gemm->k, rows, length, x);
        else
            widen_rows(x_bytes, KILN_E4M3, gemm->k, rows, length, x);
        for (int j = 0; j < columns; j += STRIP_N) {
            const int strip = (int)kiln_min(STRIP_N, columns - j);
            widen_rows(w_bytes + j * gemm->k, KILN_E4M3, gemm->k, strip, length, w);
            memset(w + strip, 0, (STRIP_N - strip) * sizeof *w);
            int i = 0;
            for (; i + STRIP_M <= rows; i += STRIP_M)
                multiply_strip(x + i, STRIP_M, w, length, sums + i, j);
            for (; i < rows; i++)
                multiply_strip(x + i, 1, w, length, sums + i, j);
        }
    }
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < columns; j++)
            kiln_gemm_store_f16_dot(gemm, batch, top + i, left + j, sums[i][j]);
}

void KILN_ISA_NAME(kiln_gemm_cpu)(const kiln_device *device, const kiln_gemm *gemm) {
    const int64_t blocks_m = kiln_ceil_div(gemm->m, BLOCK_M),
                  per_batch = blocks_m * kiln_ceil_div(gemm->n, BLOCK_N);
    const int64_t blocks = gemm->batches * per_batch, outputs = gemm->batches * gemm->m * gemm->n;
    const int threads =
        (int)kiln_min(blocks, kiln_threads_for(device, outputs, PRODUCTS_PER_THREAD / (gemm->k + 1) + 1));
#pragma omp parallel for num_threads(threads) schedule(guided)
    for (int64_t block = 0; block < blocks; block++)
        multiply_block(gemm, block / per_batch, block % blocks_m * BLOCK_M,
                       block % per_batch / blocks_m * BLOCK_N);
}
