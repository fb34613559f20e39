#include "binary/tensor.h"

#include "runtime/array.h"

#include <inttypes.h>
#include <stdio.h>

static kiln_description describe_list(const int64_t *items, int count) {
    kiln_description list = {"["};
    size_t length = 1;
    for (int i = 0; i < count; i++)
        length +=
            snprintf(list.text + length, sizeof list.text - length, "%s%" PRId64, i ? ", " : "", items[i]);
    list.text[length] = ']';
    return list;
}

kiln_description kiln_describe_shape(const kiln_shape *shape) {
    return describe_list(shape->sizes, shape->dims);
}

kiln_description kiln_describe_tensor(const kiln_tensor *tensor) {
    kiln_description all;
    snprintf(all.text, sizeof all.text, "shape %.180s, strides %.180s, offset %" PRId64 " from %p",
             kiln_describe_shape(&tensor->shape).text,
             describe_list(tensor->strides, tensor->shape.dims).text, tensor->offset, tensor->storage.data);
    return all;
}

kiln_status kiln_require_shape(const char *name, const kiln_shape *shape) {
    KILN_REQUIRE(shape->dims >= 0 && shape->dims <= KILN_MAX_DIMS,
                 "%s has %d dimensions; the range is 0 to %d", name, shape->dims, KILN_MAX_DIMS);
    int64_t count = 1;
    for (int dim = 0; dim < shape->dims; dim++) {
        KILN_REQUIRE(shape->sizes[dim] >= 0, "%s has shape %s, with a negative size", name,
                     kiln_describe_shape(shape).text);
        KILN_REQUIRE(!__builtin_mul_overflow(count, kiln_max(shape->sizes[dim], 1), &count) &&
                         count <= KILN_MAX_ELEMENTS,
                     "%s has shape %s; the limit is 2^48 elements", name, kiln_describe_shape(shape).text);
    }
    return KILN_OK;
}

int64_t kiln_element_count(const kiln_shape *shape) {
    int64_t count = 1;
    for (int dim = 0; dim < shape->dims; dim++)
        count *= shape->sizes[dim];
    return count;
}

// Shapes line up at their last dimension, and have size 1 before their first.
static int64_t size_from_end(const kiln_shape *shape, int back) {
    return back < shape->dims ? shape->sizes[shape->dims - 1 - back] : 1;
}

bool kiln_same_shape(const kiln_shape *a, const kiln_shape *b) {
    bool same = a->dims == b->dims;
    for (int dim = 0; same && dim < a->dims; dim++)
        same = a->sizes[dim] == b->sizes[dim];
    return same;
}

bool kiln_broadcasts_to(const kiln_shape *shape, const kiln_shape *target) {
    bool fits = shape->dims <= target->dims;
    for (int back = 0; fits && back < shape->dims; back++)
        fits = size_from_end(shape, back) == 1 || size_from_end(shape, back) == size_from_end(target, back);
    return fits;
}

kiln_status kiln_broadcast_shape(const kiln_shape *a, const kiln_shape *b, kiln_shape *result) {
    KILN_REQUIRE(a && b && result, "%s is null", !a ? "a" : !b ? "b" : "result");
    KILN_TRY(kiln_require_shape("a", a));
    KILN_TRY(kiln_require_shape("b", b));
    kiln_shape both = {(int)kiln_max(a->dims, b->dims)};
    for (int back = 0; back < both.dims; back++)
        both.sizes[both.dims - 1 - back] = size_from_end(size_from_end(a, back) == 1 ? b : a, back);
    KILN_REQUIRE(kiln_broadcasts_to(b, &both), "a has shape %s and b has shape %s, which do not broadcast",
                 kiln_describe_shape(a).text, kiln_describe_shape(b).text);
    KILN_TRY(kiln_require_shape("the result", &both));
    *result = both;
    return KILN_OK;
}

kiln_tensor kiln_dense_tensor(kiln_array storage, kiln_shape shape) {
    kiln_tensor tensor = {.storage = storage, .shape = shape};
    uint64_t stride = 1; // It wraps for a shape that every call refuses.
    for (int dim = shape.dims <= KILN_MAX_DIMS ? shape.dims : 0; dim > 0; dim--) {
        tensor.strides[dim - 1] = (int64_t)stride;
        stride *= shape.sizes[dim - 1];
    }
    return tensor;
}

static bool stays_in_storage(const kiln_tensor *tensor) {
    int64_t lowest = tensor->offset, highest = tensor->offset;
    for (int dim = 0; dim < tensor->shape.dims; dim++) {
        int64_t reach = 0, *end = tensor->strides[dim] < 0 ? &lowest : &highest;
        if (__builtin_mul_overflow(tensor->shape.sizes[dim] - 1, tensor->strides[dim], &reach) ||
            __builtin_add_overflow(*end, reach, end))
            return false;
    }
    return lowest >= 0 && highest < tensor->storage.count;
}

kiln_status kiln_require_tensor(const kiln_device *device, const char *name, const kiln_tensor *tensor,
                                unsigned types) {
    KILN_TRY(kiln_require_array(device, name, tensor->storage, types, 0));
    KILN_TRY(kiln_require_shape(name, &tensor->shape));
    KILN_REQUIRE(kiln_element_count(&tensor->shape) == 0 || stays_in_storage(tensor),
                 "%s (%s) reaches outside its storage of %" PRId64 " elements", name,
                 kiln_describe_tensor(tensor).text, tensor->storage.count);
    return KILN_OK;
}
