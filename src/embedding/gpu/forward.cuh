// What a generated forward file includes: it picks the kernel for a batch.
#pragma once

#include "embedding/gpu/by_id.cuh"
#include "embedding/gpu/even_bags.cuh"
#include "embedding/gpu/pool.cuh"

namespace kiln {

template <kiln_dtype DTYPE>
kiln_status forward(const kiln_device *device, const kiln_gpu_forward_args &a, kiln_stream stream) {
    if (a.lookups.pooling == KILN_UNPOOLED)
        return launch(device, gather<DTYPE>, grid_by_id(a), a, stream);
    if (a.split.bag_length > 0)
        return launch_even<DTYPE>(device, a, stream);
    return launch(device, a.all_in_quads ? pool<DTYPE, true> : pool<DTYPE, false>, early_grid(a.split.tiles),
                  a, stream);
}

template <kiln_dtype DTYPE>
kiln_status weights_gradient(const kiln_device *device, const kiln_gpu_forward_args &a, kiln_stream stream) {
    return launch(device, dot_with_gradient<DTYPE>, grid_by_id(a), a, stream);
}

} // namespace kiln
