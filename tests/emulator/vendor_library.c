// The CPU's sort and scan stand in for the vendor's, which are not Kiln's to test.
#include "primitives/cumsum.h"
#include "primitives/sort.h"

kiln_status kiln_cumsum_by_vendor(const kiln_device *device, const kiln_cumsum *sum, void *scratch,
                                  size_t *scratch_bytes, kiln_stream stream) {
    if (scratch)
        kiln_cumsum_on_cpu(device, sum);
    else
        *scratch_bytes = 1;
    return KILN_OK;
}

kiln_status kiln_sort_i32_by_vendor(const kiln_device *device, const kiln_sort *sort, void *scratch,
                                    size_t *scratch_bytes, kiln_stream stream) {
    return kiln_sort_on_cpu(device, sort, scratch, scratch_bytes, stream);
}

kiln_status kiln_sort_i64_by_vendor(const kiln_device *device, const kiln_sort *sort, void *scratch,
                                    size_t *scratch_bytes, kiln_stream stream) {
    return kiln_sort_on_cpu(device, sort, scratch, scratch_bytes, stream);
}
