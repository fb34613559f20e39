// The rowwise quantiser. A group of lanes, or a whole block, finds a row's largest magnitude and then
// converts the row. Its start stays in registers between the two; the rest of a very long row is read again.
#include "gemm/formulas.h"
#include "gemm/kernels.h"
#include "runtime/gpu/kernel.cuh"

namespace kiln {
namespace {

constexpr int MOST_THREADS = 1024, LEAST_THREADS = 128;
constexpr int PIECE_BYTES = 16, KEPT_PIECES = 4;

struct Arguments {
    kiln_quantization job;
    int row_threads; // a power of two; either at most a team, or the whole block
};

// COUNT elements, which move in one access.
template <class Element, int COUNT>
struct alignas(COUNT * sizeof(Element)) Piece {
    Element of[COUNT];
};

template <kiln_dtype DTYPE>
KILN_DEVICE float widen(uint32_t bits) {
    return DTYPE == KILN_F32   ? kiln_float_of(bits)
           : DTYPE == KILN_F16 ? f16_to_float(bits)
                               : kiln_bf16_to_float(bits);
}

KILN_DEVICE float row_maximum(float value, int row_threads) {
    __shared__ float of_team[MOST_THREADS / TEAM];
    for (int mask = 1; mask < row_threads && mask < TEAM; mask *= 2)
        value = fmaxf(value, shuffle_xor(value, mask));
    if (row_threads <= TEAM)
        return value;
    __syncthreads();
    if (team_lane() == 0)
        of_team[threadIdx.x / TEAM] = value;
    __syncthreads();
    for (int team = 0; team < row_threads / TEAM; team++)
        value = fmaxf(value, of_team[team]);
    return value;
}

template <kiln_dtype DTYPE, class Bits, int COUNT>
KILN_DEVICE float largest_of(Piece<Bits, COUNT> piece, float largest) {
#pragma unroll
    for (const Bits bits : piece.of)
        largest = fmaxf(largest, fabsf(widen<DTYPE>(bits)));
    return largest;
}

template <kiln_dtype DTYPE, class Bits, int COUNT>
KILN_DEVICE void convert(Piece<Bits, COUNT> piece, float multiplier, kiln_dtype format, uint8_t *to) {
    const auto pair = [&](int i) {
        return pack_fp8(widen<DTYPE>(piece.of[i]) * multiplier,
                        widen<DTYPE>(piece.of[(i + 1) % COUNT]) * multiplier, format);
    };
    if constexpr (COUNT == 1) {
        *to = uint8_t(pair(0));
    } else {
        Piece<uint32_t, COUNT / 4> bytes;
#pragma unroll
        for (int i = 0; i < COUNT / 4; i++)
            bytes.of[i] = pair(4 * i) | uint32_t{pair(4 * i + 2)} << 16;
        *reinterpret_cast<decltype(bytes) *>(to) = bytes;
    }
}

template <kiln_dtype DTYPE, class Bits, int COUNT>
KILN_KERNEL(MOST_THREADS, 1)
quantize_rows(KILN_ARGUMENTS(Arguments) a) {
    const kiln_quantization &job = a.job;
    const int lane = threadIdx.x % a.row_threads, block_rows = blockDim.x / a.row_threads;
    await_previous_kernel();
    let_next_kernel_start();
    for (int64_t first = (int64_t)blockIdx.x * block_rows; first < job.rows;
         first += (int64_t)gridDim.x * block_rows) {
        const int64_t row = first + threadIdx.x / a.row_threads,
                      pieces = row < job.rows ? job.columns / COUNT : 0;
        const auto *input = static_cast<const Piece<Bits, COUNT> *>(job.input.data) + row * pieces;
        uint8_t *output = static_cast<uint8_t *>(job.output.data) + row * pieces * COUNT;
        const int unkept = lane + KEPT_PIECES * a.row_threads;

        Piece<Bits, COUNT> kept[KEPT_PIECES] = {};
        float largest = 0;
#pragma unroll
        for (int turn = 0, i = lane; turn < KEPT_PIECES; turn++, i += a.row_threads)
            if (i < pieces)
                kept[turn] = input[i];
#pragma unroll 2
        for (int64_t i = unkept; i < pieces; i += a.row_threads)
            largest = largest_of<DTYPE>(input[i], largest);
#pragma unroll
        for (const auto piece : kept)
            largest = largest_of<DTYPE>(piece, largest);

        const float multiplier = kiln_row_multiplier(&job, row_maximum(largest, a.row_threads));
        if (lane == 0 && row < job.rows)
            static_cast<float *>(job.scale.data)[row] = 1 / multiplier;
#pragma unroll
        for (int turn = 0, i = lane; turn < KEPT_PIECES; turn++, i += a.row_threads)
            if (i < pieces)
                convert<DTYPE>(kept[turn], multiplier, job.output.dtype, output + i * COUNT);
#pragma unroll 2
        for (int64_t i = unkept; i < pieces; i += a.row_threads)
            convert<DTYPE>(input[i], multiplier, job.output.dtype, output + i * COUNT);
    }
}

template <kiln_dtype DTYPE, class Bits>
kiln_status run(const kiln_device *device, const kiln_quantization &job, kiln_stream stream) {
    constexpr int COUNT = PIECE_BYTES / sizeof(Bits);
    const bool aligned = job.columns % COUNT == 0 && (uintptr_t)job.input.data % PIECE_BYTES == 0 &&
                         (uintptr_t)job.output.data % COUNT == 0;
    const int64_t wanted = kiln_ceil_div(job.columns, (aligned ? COUNT : 1) * KEPT_PIECES);
    const int row_threads = 1 << kiln_bits_for(kiln_min(wanted, MOST_THREADS));
    const int threads = row_threads <= TEAM ? LEAST_THREADS : row_threads;
    const kiln_grid grid = {kiln_ceil_div(job.rows, threads / row_threads), threads, 0, true};
    return launch(device, aligned ? quantize_rows<DTYPE, Bits, COUNT> : quantize_rows<DTYPE, Bits, 1>, grid,
                  Arguments{job, row_threads}, stream);
}

} // namespace
} // namespace kiln

kiln_status kiln_quantize_gpu(const kiln_device *device, const kiln_quantization *quantization,
                              kiln_stream stream) {
    switch (quantization->input.dtype) {
    case KILN_F32: return kiln::run<KILN_F32, uint32_t>(device, *quantization, stream);
    case KILN_F16: return kiln::run<KILN_F16, uint16_t>(device, *quantization, stream);
    default: return kiln::run<KILN_BF16, uint16_t>(device, *quantization, stream);
    }
}
