// What a generated forward file includes: it picks the kernel for a batch.
#pragma once

#include "embedding/gpu/by_id.cuh"
#include "embedding/gpu/pool.cuh"

namespace kiln {

template <kiln_dtype DTYPE>
kiln_status forward(const kiln_device *device, const kiln_gpu_forward_args &a, kiln_stream stream) {
    if (a.lookups.pooling == KILN_UNPOOLED)
        return launch(device, gather<DTYPE>, grid_by_id(a), a, stream);
    const kiln_grid grid = early_grid(kiln_max(a.split.tiles, 1));
    if (!a.all_in_quads || a.lookups.weights || a.lookups.slots)
        return launch(device, pool<DTYPE, AnyBatch>, grid, a, stream);
    if (a.lookups.ids.dtype == KILN_I64)
        return launch(device, pool<DTYPE, PlainBatch<int64_t>>, grid, a, stream);
    return launch(device, pool<DTYPE, PlainBatch<int32_t>>, grid, a, stream);
}

template <kiln_dtype DTYPE>
kiln_status weights_gradient(const kiln_device *device, const kiln_gpu_forward_args &a, kiln_stream stream) {
    return launch(device, dot_with_gradient<DTYPE>, grid_by_id(a), a, stream);
}

} // namespace kiln
