// The kernels of each back end. Their arguments have been checked, and the output is not empty.
#pragma once

#include "runtime/device.h"

#include <kiln/gemm.h>

typedef void kiln_gemm_cpu_kernel(const kiln_device *device, const kiln_gemm *gemm);
typedef void kiln_quantize_cpu_kernel(const kiln_device *device, const kiln_quantization *quantization);

// The portable kernel's tiles, as rows by columns of y.
typedef enum {
    KILN_PORTABLE_16X32,
    KILN_PORTABLE_64X64,
    KILN_PORTABLE_128X128,
    KILN_PORTABLE_TILES
} kiln_portable_tile;

KILN_EXTERN kiln_status kiln_gemm_portable(const kiln_device *device, const kiln_gemm *gemm,
                                           kiln_portable_tile tile, kiln_stream stream);
KILN_EXTERN kiln_status kiln_quantize_gpu(const kiln_device *device, const kiln_quantization *quantization,
                                          kiln_stream stream);
