// Elements of 32 or 64 bits. CPU loops are inlined once for each width, so that `wide` is a constant.
#pragma once

#include "runtime/base.h"

KILN_INLINE uint64_t element_at(const void *data, int64_t i, bool wide) {
    return wide ? ((const uint64_t *)data)[i] : ((const uint32_t *)data)[i];
}

KILN_INLINE void set_element(void *data, int64_t i, bool wide, uint64_t value) {
    if (wide)
        ((uint64_t *)data)[i] = value;
    else
        ((uint32_t *)data)[i] = (uint32_t)value;
}

// Where part `part` begins, when `count` elements are cut into `parts`.
KILN_INLINE int64_t part_begin(int64_t count, int part, int parts) {
    return count * part / parts;
}
