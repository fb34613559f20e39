// The loops that visit every element of a call's tensors: as few as possible, in the order of memory.
#pragma once

#include "binary/constants.h"

typedef struct {
    int64_t size;
    int64_t strides[KILN_SLOTS]; // in elements
} kiln_loop;

typedef struct {
    int depth;                      // At least 2; spare loops have size 1.
    kiln_loop loops[KILN_MAX_DIMS]; // The innermost is first.
    bool crossed;                   // Some tensor is transposed: it lies along loop 1, not loop 0.
    char *data[KILN_SLOTS];         // NULL where there is no tensor
} kiln_layout;

// Each of `tensors` is NULL or broadcasts to `shape`, which is not empty.
void kiln_lay_out(const kiln_shape *shape, const kiln_tensor *const tensors[KILN_SLOTS], kiln_layout *layout);

// Makes a loop the second, and keeps the order of the others.
void kiln_promote_loop(kiln_layout *layout, int loop);

// The longest loop from `first` on.
int kiln_longest_loop(const kiln_layout *layout, int first);

// Whether a tensor's elements lie closer together along the other loop.
static inline bool kiln_is_closer(const kiln_loop *other, const kiln_loop *loop, int slot) {
    return other->strides[slot] &&
           __builtin_llabs(other->strides[slot]) < __builtin_llabs(loop->strides[slot]);
}
