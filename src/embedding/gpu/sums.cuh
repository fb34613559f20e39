// Adding up gradient rows and partial sums, with several loads in flight.
#pragma once

#include "embedding/gpu/row.cuh"

namespace kiln {

#ifndef SUM_UNROLL
#    define SUM_UNROLL 4
#endif
constexpr int ROWS_IN_FLIGHT = SUM_UNROLL;

KILN_DEVICE float4 clipped(float4 v, float limit) {
    return make_float4(kiln_clip(v.x, limit), kiln_clip(v.y, limit), kiln_clip(v.z, limit),
                       kiln_clip(v.w, limit));
}

KILN_DEVICE kiln_term term_of(const kiln_gpu_plan &plan, kiln_pair pair) {
    return plan.terms ? plan.terms[pair.source] : kiln_term{pair.source, 1};
}

template <class Quad, int QUADS, class Terms>
KILN_DEVICE void add_aligned(Part<QUADS> &sum, const kiln_gpu_backward_args &a, Columns columns, float limit,
                             int count, Terms term_at) {
    const Quad *gradient = static_cast<const Quad *>(a.gradient.data) + columns.first / 4;
    const uint32_t quads_per_unit = a.unit / 4;
#pragma unroll 1
    for (int done = 0; done < count; done += ROWS_IN_FLIGHT) {
        Quad loaded[ROWS_IN_FLIGHT][QUADS];
#pragma unroll
        for (int k = 0; k < ROWS_IN_FLIGHT; k++) {
            const Quad *row = gradient + (uint64_t)term_at(min(done + k, count - 1)).source * quads_per_unit;
#pragma unroll
            for (int q = 0; q < QUADS; q++)
                loaded[k][q] =
                    done + k < count && columns.of_quad(q) < columns.dim ? row[q * columns.lanes] : Quad{};
        }
#pragma unroll
        for (int k = 0; k < ROWS_IN_FLIGHT && done + k < count; k++) {
            const float scale = term_at(done + k).scale;
            Part<QUADS> row;
#pragma unroll
            for (int q = 0; q < QUADS; q++)
                row.set(q, widen(loaded[k][q], a.gradient.dtype));
            if (limit != 0)
#pragma unroll
                for (int q = 0; q < QUADS; q++)
                    row.set(q, clipped(row.quad(q), limit));
#pragma unroll
            for (int q = 0; q < QUADS; q++)
                sum.add(q, row.quad(q), scale);
        }
    }
}

// Adds the gradient rows of term_at(0) to term_at(count - 1), in that order.
template <int QUADS, class Terms>
KILN_DEVICE void add_gradients(Part<QUADS> &sum, const kiln_gpu_backward_args &a, Columns columns,
                               float limit, int count, Terms term_at) {
    if (a.gradient_in_quads && columns.dim % 4 == 0) {
        if (a.gradient.dtype == KILN_F32)
            add_aligned<float4>(sum, a, columns, limit, count, term_at);
        else
            add_aligned<uint2>(sum, a, columns, limit, count, term_at);
        return;
    }
#pragma unroll 1
    for (int i = 0; i < count; i++) {
        const kiln_term term = term_at(i);
        const char *row = static_cast<const char *>(a.gradient.data) +
                          (uint64_t)term.source * (a.unit * size_of(a.gradient.dtype));
        Part<QUADS> loaded;
        if (a.gradient.dtype == KILN_F32)
#pragma unroll
            for (int q = 0; q < QUADS; q++)
                loaded.set(q, load_quad(row, KILN_F32, columns.of_quad(q), columns.dim, false));
        else
#pragma unroll
            for (int q = 0; q < QUADS; q++)
                loaded.set(q, load_quad(row, a.gradient.dtype, columns.of_quad(q), columns.dim, false));
#pragma unroll
        for (int q = 0; q < QUADS; q++)
            sum.add(q, limit != 0 ? clipped(loaded.quad(q), limit) : loaded.quad(q), term.scale);
    }
}

// ---- Partial sums. A table's lie in tile order, head then tail, each padded to whole quads.

KILN_DEVICE int padded_quads(int dim) {
    return (dim + 3) / 4;
}

KILN_DEVICE float4 *partial_at(const kiln_gpu_plan &plan, uint32_t head, int nth, int dim) {
    return reinterpret_cast<float4 *>(plan.partials) + head + (int64_t)nth * padded_quads(dim);
}

// Adds pieces first, first + stride, ... below `end` of a run whose piece 0 is the tail after `head`, and
// whose other pieces are the heads of the tiles that follow.
template <int QUADS>
KILN_DEVICE void add_partials(Part<QUADS> &sum, const kiln_gpu_plan &plan, uint32_t head, Columns columns,
                              int first, int end, int stride) {
#pragma unroll 1
    for (; first < end; first += ROWS_IN_FLIGHT * stride) {
        float4 loaded[ROWS_IN_FLIGHT][QUADS];
#pragma unroll
        for (int k = 0; k < ROWS_IN_FLIGHT; k++) {
            const int piece = first + k * stride;
#pragma unroll
            for (int q = 0; q < QUADS; q++)
                loaded[k][q] = load_quad(partial_at(plan, head, max(2 * piece, 1), columns.dim), KILN_F32,
                                         columns.of_quad(q), piece < end ? columns.dim : 0, true);
        }
#pragma unroll
        for (int k = 0; k < ROWS_IN_FLIGHT; k++)
#pragma unroll
            for (int q = 0; q < QUADS; q++)
                sum.add(q, loaded[k][q]);
    }
}

} // namespace kiln
