// The vendor's radix sort. Each key type has a file of its own, so that the two compile side by side.
#pragma once

#include "primitives/sort.h"
#include "runtime/gpu/api.cuh"

#ifdef __HIP__
#    include <iostream> // rocPRIM 5 uses it without including it.
#    include <rocprim/device/device_radix_sort.hpp>
#else
#    define NVTX_DISABLE
#    include <cub/device/device_radix_sort.cuh>
#endif

namespace kiln {

template <class Key, class Value>
auto call_vendor_sort(const kiln_sort &sort, void *scratch, size_t &scratch_bytes, NativeStream stream) {
    const auto *keys = static_cast<const Key *>(sort.keys);
    const auto *values = static_cast<const Value *>(sort.values);
    auto *sorted_keys = static_cast<Key *>(sort.sorted_keys);
    auto *sorted_values = static_cast<Value *>(sort.sorted_values);
#ifdef __HIP__
    return rocprim::radix_sort_pairs(scratch, scratch_bytes, keys, sorted_keys, values, sorted_values,
                                     (uint32_t)sort.count, sort.begin_bit, sort.end_bit, stream);
#else
    return cub::DeviceRadixSort::SortPairs(scratch, scratch_bytes, keys, sorted_keys, values, sorted_values,
                                           (uint32_t)sort.count, sort.begin_bit, sort.end_bit, stream);
#endif
}

template <class Key>
kiln_status sort_by_vendor(const kiln_device *device, const kiln_sort *sort, void *scratch,
                           size_t *scratch_bytes, kiln_stream stream) {
#ifdef __HIP__
    // For such a range, rocPRIM's merge makes its mask by shifting a key by its whole width.
    KILN_REQUIRE(sort->begin_bit == 0 || sort->end_bit < 8 * (int)sizeof(Key),
                 "begin_bit is %d, but rocPRIM needs 0 when the sign bit is sorted too", sort->begin_bit);
#endif
    const OnDevice current(device->index);
    const auto call = sort->wide_values ? call_vendor_sort<Key, uint64_t> : call_vendor_sort<Key, uint32_t>;
    return status_of(call(*sort, scratch, *scratch_bytes, NativeStream(stream)), "sort");
}

} // namespace kiln
