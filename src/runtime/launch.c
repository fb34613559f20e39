#include "runtime/device.h"

int64_t kiln_capped_blocks(const kiln_grid *grid, int64_t grid_cap) {
    // HIP refuses 2^32 threads, and CUDA 2^31 blocks.
    int64_t most = kiln_min(UINT32_MAX / grid->threads, INT32_MAX);
    if (grid_cap > 0)
        most = kiln_min(most, grid_cap);
    const int64_t cluster = kiln_max(grid->cluster_blocks, 1);
    return kiln_min(grid->blocks, kiln_max(most / cluster, 1) * cluster);
}

kiln_status kiln_launch(const kiln_device *device, const void *kernel, kiln_grid grid, const void *arguments,
                        kiln_stream stream) {
    if (grid.blocks <= 0)
        return KILN_OK;
    grid.blocks = kiln_capped_blocks(&grid, device->grid_cap);
    grid.early &= device->properties.architecture >= 90; // Older GPUs keep kernels strictly in order.
    return device->runtime->launch(device->index, kernel, &grid, arguments, stream);
}
