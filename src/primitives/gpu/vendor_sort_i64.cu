#include "primitives/gpu/vendor_sort.cuh"

kiln_status kiln_sort_i64_by_vendor(const kiln_device *device, const kiln_sort *sort, void *scratch,
                                    size_t *scratch_bytes, kiln_stream stream) {
    return kiln::sort_by_vendor<int64_t>(device, sort, scratch, scratch_bytes, stream);
}
