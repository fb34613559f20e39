// The vendor's single-pass prefix sum.
#include "primitives/cumsum.h"
#include "runtime/gpu/api.cuh"

#ifdef __HIP__
#    include <iostream> // rocPRIM 5 uses it without including it.
#    include <rocprim/device/device_scan.hpp>
#else
#    define NVTX_DISABLE
#    include <cub/device/device_scan.cuh>
#endif

using kiln::NativeStream;

template <class T>
static kiln_status scan(const kiln_device *device, const kiln_cumsum &sum, void *scratch,
                        size_t &scratch_bytes, NativeStream stream) {
    const auto *input = static_cast<const T *>(sum.input);
    auto *output = static_cast<T *>(sum.output);
    if (scratch && sum.zeros)
        KILN_TRY(device->runtime->fill(device->index, output++, 0, sizeof(T), stream));
    const kiln::OnDevice current(device->index);
#ifdef __HIP__
    const auto error = rocprim::inclusive_scan(scratch, scratch_bytes, input, output, (size_t)sum.length,
                                               rocprim::plus<T>(), stream);
#else
    const auto error =
        cub::DeviceScan::InclusiveSum(scratch, scratch_bytes, input, output, sum.length, stream);
#endif
    return kiln::status_of(error, "take a prefix sum");
}

kiln_status kiln_cumsum_by_vendor(const kiln_device *device, const kiln_cumsum *sum, void *scratch,
                                  size_t *scratch_bytes, kiln_stream stream) {
    return (sum->wide ? scan<uint64_t> : scan<uint32_t>)(device, *sum, scratch, *scratch_bytes,
                                                         NativeStream(stream));
}
