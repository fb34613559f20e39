// The FP8 rowwise batched matrix product, and the quantiser that feeds it. See docs/gemm.md.
#ifndef KILN_GEMM_H
#define KILN_GEMM_H

#include <kiln/runtime.h>

typedef enum {
    KILN_ACCURATE_SUMS, // The running sum is kept in fp32.
    KILN_FAST_SUMS,     // Tensor cores may keep it in their own shorter format, whose error grows with k.
} kiln_gemm_sums;

// y[b][i][j] = x_scale[b][i] * (w_scale[b][j] * dot(x[b][i], w[b][j])) + bias[b][j], rounded once.
typedef struct {
    int64_t batches, m, n, k; // each from 0 to 2^31 - 1
    kiln_array x;             // [batches][m][k], e4m3 or e5m2
    kiln_array w;             // [batches][n][k], e4m3
    kiln_array x_scale;       // [batches][m], f32
    kiln_array w_scale;       // [batches][n], f32
    kiln_array bias;          // [batches][n], f32 or bf16; optional
    kiln_array y;             // [batches][m][n], bf16; may not overlap the others
    kiln_gemm_sums sums;
} kiln_gemm;

// Needs no workspace. On Hopper it is fastest when k is a multiple of 16 and x and w are 16-byte aligned.
KILN_API kiln_status kiln_fp8_gemm(kiln_device *device, const kiln_gemm *gemm, kiln_stream stream);

// Scales each row so that its largest magnitude becomes the format's: input ~ output * scale.
typedef struct {
    int64_t rows, columns;
    kiln_array input;  // [rows][columns], f32, f16 or bf16
    kiln_array bound;  // one f32, read on the device: larger magnitudes saturate; optional
    kiln_array output; // [rows][columns], e4m3 or e5m2
    kiln_array scale;  // [rows], f32
} kiln_quantization;

KILN_API kiln_status kiln_fp8_quantize_rows(kiln_device *device, const kiln_quantization *quantization,
                                            kiln_stream stream);

#endif
