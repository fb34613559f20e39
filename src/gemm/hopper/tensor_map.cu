// Tensor maps come from the driver, which is found at run time so that the library loads without one.
#include "gemm/hopper.h"
#include "runtime/gpu/api.cuh"

#include <cuda.h>

static_assert(sizeof(kiln_tensor_map) == sizeof(CUtensorMap));

using Encoder = decltype(&cuTensorMapEncodeTiled);

static Encoder find_encoder() {
    constexpr unsigned since_version = 12000;
    void *encoder = nullptr;
    (void)cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &encoder, since_version,
                                           cudaEnableDefault);
    return reinterpret_cast<Encoder>(encoder);
}

kiln_status kiln_map_matrices(const kiln_device *device, kiln_array array, int64_t batches, int64_t rows,
                              int64_t columns, int box_rows, bool read_ahead, kiln_tensor_map *map) {
    static const Encoder encoder = find_encoder();
    if (!encoder)
        return kiln_fail(KILN_DEVICE_ERROR, "the driver has no cuTensorMapEncodeTiled");
    const size_t element = kiln_dtype_size(array.dtype);
    const cuuint64_t sizes[] = {cuuint64_t(columns), cuuint64_t(rows), cuuint64_t(batches)};
    const cuuint64_t strides[] = {columns * element, rows * columns * element};
    const cuuint32_t box[] = {cuuint32_t(128 / element), cuuint32_t(box_rows), 1}, dense[] = {1, 1, 1};
    const auto encode = [&] {
        return encoder(reinterpret_cast<CUtensorMap *>(map),
                       element == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_UINT16, 3,
                       array.data, sizes, strides, box, dense, CU_TENSOR_MAP_INTERLEAVE_NONE,
                       CU_TENSOR_MAP_SWIZZLE_128B,
                       read_ahead ? CU_TENSOR_MAP_L2_PROMOTION_L2_256B : CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                       CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    };
    const kiln::OnDevice current(device->index);
    CUresult result = encode();
    if (result == CUDA_ERROR_INVALID_CONTEXT) { // A thread has none until it has used the GPU.
        KILN_TRY(kiln::status_of(cudaSetDevice(device->index), "select the GPU"));
        result = encode();
    }
    return result == CUDA_SUCCESS
               ? KILN_OK
               : kiln_fail(KILN_DEVICE_ERROR, "cannot make a tensor map: driver error %d", result);
}
