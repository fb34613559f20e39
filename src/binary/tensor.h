// Checks on shapes and tensors, and their descriptions for messages.
#pragma once

#include "runtime/base.h"

#include <kiln/binary.h>

typedef struct {
    char text[448];
} kiln_description;

kiln_description kiln_describe_shape(const kiln_shape *shape);
kiln_description kiln_describe_tensor(const kiln_tensor *tensor);

// The rest take shapes that have passed this check.
kiln_status kiln_require_shape(const char *name, const kiln_shape *shape);
int64_t kiln_element_count(const kiln_shape *shape);
bool kiln_same_shape(const kiln_shape *a, const kiln_shape *b);
bool kiln_broadcasts_to(const kiln_shape *shape, const kiln_shape *target);

// Requires one of `types`, and every element inside storage that the device can reach.
kiln_status kiln_require_tensor(const kiln_device *device, const char *name, const kiln_tensor *tensor,
                                unsigned types);

static inline char *kiln_first_element(const kiln_tensor *tensor) {
    return (char *)tensor->storage.data + tensor->offset * (int64_t)kiln_dtype_size(tensor->storage.dtype);
}

// The tensor's stride along a dimension of a shape that it broadcasts to.
static inline int64_t kiln_stride_in(const kiln_tensor *tensor, const kiln_shape *target, int dim) {
    const int own = dim - (target->dims - tensor->shape.dims);
    return own >= 0 && tensor->shape.sizes[own] > 1 ? tensor->strides[own] : 0;
}
