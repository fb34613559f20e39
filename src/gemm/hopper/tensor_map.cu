// Tensor maps come from the driver, which is found at run time so that the library loads without one.
#include "gemm/hopper.h"
#include "runtime/gpu/api.cuh"

#include <cuda.h>

static_assert(sizeof(kiln_tensor_map) == sizeof(CUtensorMap));

// Null if the driver lacks it.
template <class Function>
static Function *find_in_driver(const char *name) {
    constexpr unsigned since_version = 12000;
    void *function = nullptr;
    (void)cudaGetDriverEntryPointByVersion(name, &function, since_version, cudaEnableDefault);
    return reinterpret_cast<Function *>(function);
}

kiln_status kiln_map_matrices(const kiln_device *device, kiln_array array, int64_t batches, int64_t rows,
                              int64_t columns, int box_rows, bool read_ahead, kiln_tensor_map *map) {
    static const auto get_context = find_in_driver<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
    static const auto encode = find_in_driver<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");
    if (!get_context || !encode)
        return kiln_fail(KILN_DEVICE_ERROR, "the driver cannot make tensor maps");
    const kiln::OnDevice current(device->index);
    CUcontext context = nullptr;
    if (get_context(&context) != CUDA_SUCCESS || !context) // A thread has none until it has used the GPU.
        KILN_TRY(kiln::status_of(cudaSetDevice(device->index), "select the GPU"));

    const size_t element = kiln_dtype_size(array.dtype);
    const cuuint64_t sizes[] = {cuuint64_t(columns), cuuint64_t(rows), cuuint64_t(batches)};
    const cuuint64_t strides[] = {columns * element, rows * columns * element};
    const cuuint32_t box[] = {cuuint32_t(128 / element), cuuint32_t(box_rows), 1}, dense[] = {1, 1, 1};
    const auto type = element == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_UINT16;
    const auto fetch = read_ahead ? CU_TENSOR_MAP_L2_PROMOTION_L2_256B : CU_TENSOR_MAP_L2_PROMOTION_L2_128B;
    const CUresult result = encode(reinterpret_cast<CUtensorMap *>(map), type, 3, array.data, sizes, strides,
                                   box, dense, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                                   fetch, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    if (result != CUDA_SUCCESS)
        return kiln_fail(KILN_DEVICE_ERROR, "cannot make a tensor map: driver error %d", result);
    return KILN_OK;
}
