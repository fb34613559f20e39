#include "binary/layout.h"

#include "binary/tensor.h"

// The first tensor that has a preference decides, so the output is written in order.
static bool belongs_inside(const kiln_loop *loop, const kiln_loop *other) {
    for (int slot = 0; slot < KILN_SLOTS; slot++)
        if (kiln_is_closer(loop, other, slot) || kiln_is_closer(other, loop, slot))
            return kiln_is_closer(loop, other, slot);
    return false;
}

static void insert_loop(kiln_layout *layout, const kiln_loop *loop) {
    int at = layout->depth++;
    for (; at > 0 && belongs_inside(loop, &layout->loops[at - 1]); at--)
        layout->loops[at] = layout->loops[at - 1];
    layout->loops[at] = *loop;
}

static bool continues(const kiln_loop *inner, const kiln_loop *outer) {
    for (int slot = 0; slot < KILN_SLOTS; slot++)
        if (outer->strides[slot] != inner->strides[slot] * inner->size)
            return false;
    return true;
}

static void fuse_loops(kiln_layout *layout) {
    int kept = 0;
    for (int i = 0; i < layout->depth; i++) {
        if (kept && continues(&layout->loops[kept - 1], &layout->loops[i]))
            layout->loops[kept - 1].size *= layout->loops[i].size;
        else
            layout->loops[kept++] = layout->loops[i];
    }
    layout->depth = kept;
}

// The loop along which the first transposed tensor lies, or 0 if there is none.
static int crossing_loop(const kiln_layout *layout) {
    int closest = 0;
    for (int slot = 0; slot < KILN_SLOTS && !closest; slot++)
        for (int i = 1; i < layout->depth; i++)
            if (kiln_is_closer(&layout->loops[i], &layout->loops[closest], slot))
                closest = i;
    return closest;
}

void kiln_promote_loop(kiln_layout *layout, int loop) {
    const kiln_loop promoted = layout->loops[loop];
    for (; loop > 1; loop--)
        layout->loops[loop] = layout->loops[loop - 1];
    layout->loops[1] = promoted;
}

int kiln_longest_loop(const kiln_layout *layout, int first) {
    int longest = first;
    for (int i = first + 1; i < layout->depth; i++)
        if (layout->loops[i].size > layout->loops[longest].size)
            longest = i;
    return longest;
}

void kiln_lay_out(const kiln_shape *shape, const kiln_tensor *const tensors[KILN_SLOTS],
                  kiln_layout *layout) {
    for (int slot = 0; slot < KILN_SLOTS; slot++)
        layout->data[slot] = tensors[slot] ? kiln_first_element(tensors[slot]) : NULL;
    layout->depth = 0;
    for (int dim = shape->dims - 1; dim >= 0; dim--) {
        kiln_loop loop = {shape->sizes[dim]};
        for (int slot = 0; slot < KILN_SLOTS; slot++)
            loop.strides[slot] = tensors[slot] ? kiln_stride_in(tensors[slot], shape, dim) : 0;
        if (loop.size > 1)
            insert_loop(layout, &loop);
    }
    fuse_loops(layout);

    const int crossing = crossing_loop(layout);
    layout->crossed = crossing > 0;
    if (layout->crossed)
        kiln_promote_loop(layout, crossing);
    while (layout->depth < 2)
        layout->loops[layout->depth++] = (kiln_loop){1};
}
