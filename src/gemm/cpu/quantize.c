// The rowwise quantiser on the CPU. Each of its two passes widens a stretch of the row at a time.
#include "gemm/formulas.h"
#include "gemm/kernels.h"
#include "runtime/vector.h"

enum { STRETCH = 4096, ELEMENTS_PER_THREAD = 1 << 15 };

static const float *widen(kiln_array input, int64_t start, int length, float *buffer) {
    if (input.dtype == KILN_F32)
        return (const float *)input.data + start;
    const uint16_t *halves = (const uint16_t *)input.data + start;
    int i = 0;
    for (; i + KILN_LANES <= length; i += KILN_LANES)
        *(kiln_floats *)(buffer + i) = kiln_load_floats(halves, input.dtype, i);
    for (; i < length; i++)
        buffer[i] = input.dtype == KILN_F16 ? kiln_f16_to_float(halves[i]) : kiln_bf16_to_float(halves[i]);
    return buffer;
}

// Magnitudes are ordered as their bits are, and a maximum of integers vectorises. NaN is passed over.
static float largest_of(const float *values, int length, float so_far) {
    int32_t largest = (int32_t)kiln_bits_of(so_far);
#pragma omp simd reduction(max : largest)
    for (int i = 0; i < length; i++) {
        const int32_t bits = (int32_t)(kiln_bits_of(values[i]) & 0x7fffffff),
                      magnitude = bits & -(bits <= 0x7f800000);
        largest = magnitude > largest ? magnitude : largest;
    }
    return kiln_float_of(largest);
}

KILN_INLINE void narrow(const float *values, int length, float multiplier, kiln_dtype format, uint8_t *to) {
#pragma omp simd
    for (int i = 0; i < length; i++)
        to[i] = kiln_float_to_fp8(values[i] * multiplier, format);
}

static void quantize_row(const kiln_quantization *job, int64_t row) {
    const int64_t begin = row * job->columns, end = begin + job->columns;
    float buffer[STRETCH], largest = 0;
    for (int64_t start = begin; start < end; start += STRETCH) {
        const int length = (int)kiln_min(STRETCH, end - start);
        largest = largest_of(widen(job->input, start, length, buffer), length, largest);
    }
    const float multiplier = kiln_row_multiplier(job, largest);
    ((float *)job->scale.data)[row] = 1 / multiplier;
    for (int64_t start = begin; start < end; start += STRETCH) {
        const int length = (int)kiln_min(STRETCH, end - start);
        const float *values = widen(job->input, start, length, buffer);
        if (job->output.dtype == KILN_E5M2)
            narrow(values, length, multiplier, KILN_E5M2, (uint8_t *)job->output.data + start);
        else
            narrow(values, length, multiplier, KILN_E4M3, (uint8_t *)job->output.data + start);
    }
}

void KILN_ISA_NAME(kiln_quantize_cpu)(const kiln_device *device, const kiln_quantization *quantization) {
    const int64_t rows = quantization->rows;
    const int threads =
        (int)kiln_min(rows, kiln_threads_for(device, rows * quantization->columns, ELEMENTS_PER_THREAD));
#pragma omp parallel for num_threads(threads) schedule(static)
    for (int64_t row = 0; row < rows; row++)
        quantize_row(quantization, row);
}
