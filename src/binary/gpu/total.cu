// The second kernel of a reduction, which adds up the sums of the first one's blocks.
#include "binary/gpu/arguments.h"
#include "binary/gpu/block_sum.cuh"

namespace {

constexpr int THREADS = 1024;

KILN_KERNEL(THREADS, 1) add_partial_sums(KILN_ARGUMENTS(kiln_total_arguments) a) {
    kiln::await_previous_kernel();
    double sum = 0;
#pragma unroll 4
    for (int i = (int)threadIdx.x; i < a.count; i += THREADS)
        sum += a.partial_sums[i];
    sum = kiln::block_sum<THREADS>(sum);
    if (threadIdx.x == 0)
        kiln_store_total(a.total, a.dtype, sum / a.divisor);
}

} // namespace

kiln_status kiln_add_partial_sums(const kiln_device *device, const kiln_total_arguments *arguments,
                                  kiln_stream stream) {
    kiln_grid grid = {1, THREADS};
    grid.early = arguments->count > 0;
    return kiln::launch(device, add_partial_sums, grid, *arguments, stream);
}
