// A row spread over a group of lanes, four consecutive columns (a quad) at a time.
#pragma once

#include "embedding/gpu/collective.cuh"

namespace kiln {

// Lane l holds quads l, l + lanes, l + 2 * lanes, ..., so that each access is coalesced.
struct Columns {
    int dim, lanes;
    int first; // this lane's first column

    KILN_DEVICE int of_quad(int quad) const {
        return first + quad * 4 * lanes;
    }
    // Past the row's end, a lane reads the first quad again, which is cheaper than not reading.
    KILN_DEVICE int to_read(int quad) const {
        return of_quad(quad) < dim ? of_quad(quad) : 0;
    }
};

// The block as groups of `lanes` threads, which is a power of two.
struct Groups {
    int lanes, count, index, lane;

    KILN_DEVICE explicit Groups(int lanes, int threads = BLOCK) : lanes(lanes) {
        const int bits = __ffs(lanes) - 1;
        count = threads >> bits;
        index = threadIdx.x >> bits;
        lane = threadIdx.x & (lanes - 1);
    }
    KILN_DEVICE Columns columns(int dim, int from = 0) const {
        return {dim, lanes, from + 4 * lane};
    }
};

// A lane's part of a row, as floats.
template <int QUADS>
struct Part {
    float values[4 * QUADS];

    KILN_DEVICE float &operator[](int i) {
        return values[i];
    }
    KILN_DEVICE float operator[](int i) const {
        return values[i];
    }
    KILN_DEVICE float4 quad(int q) const {
        return make_float4(values[4 * q], values[4 * q + 1], values[4 * q + 2], values[4 * q + 3]);
    }
    KILN_DEVICE void set(int q, float4 quad) {
        values[4 * q] = quad.x, values[4 * q + 1] = quad.y, values[4 * q + 2] = quad.z,
                   values[4 * q + 3] = quad.w;
    }
    KILN_DEVICE void scale(float factor) {
#pragma unroll
        for (float &value : values)
            value *= factor;
    }
    KILN_DEVICE void add(int q, float4 quad, float scale = 1) {
        const float4 old = this->quad(q);
        set(q, make_float4(fmaf(scale, quad.x, old.x), fmaf(scale, quad.y, old.y), fmaf(scale, quad.z, old.z),
                           fmaf(scale, quad.w, old.w)));
    }
};

// ---- Elements and quads in memory. A constant `dtype` folds away.

KILN_DEVICE int size_of(kiln_dtype dtype) {
    return dtype == KILN_F32 ? 4 : 2;
}

KILN_DEVICE float widen(uint16_t bits, kiln_dtype dtype) {
    return dtype == KILN_F16 ? f16_to_float(bits) : kiln_bf16_to_float(bits);
}

KILN_DEVICE float4 widen(float4 quad, kiln_dtype) {
    return quad;
}

KILN_DEVICE float4 widen(uint2 quad, kiln_dtype dtype) {
    if (dtype == KILN_F16)
        return make_float4(f16_to_float((uint16_t)quad.x), f16_to_float(quad.x >> 16),
                           f16_to_float((uint16_t)quad.y), f16_to_float(quad.y >> 16));
    return make_float4(kiln_float_of(quad.x << 16), kiln_float_of(quad.x & 0xffff0000),
                       kiln_float_of(quad.y << 16), kiln_float_of(quad.y & 0xffff0000));
}

KILN_DEVICE uint32_t narrow(float low, float high, kiln_dtype dtype) {
    return dtype == KILN_F16 ? pack_f16(low, high) : pack_bf16(low, high);
}

// A quad as it is stored, so that a load in flight takes no more registers than it must.
template <kiln_dtype DTYPE>
struct Stored {
    using Quad = uint2;
};
template <>
struct Stored<KILN_F32> {
    using Quad = float4;
};

KILN_DEVICE float load_element(const void *row, kiln_dtype dtype, int64_t column) {
    return dtype == KILN_F32 ? static_cast<const float *>(row)[column]
                             : widen(static_cast<const uint16_t *>(row)[column], dtype);
}

KILN_DEVICE void store_element(void *row, kiln_dtype dtype, int64_t column, float value) {
    if (dtype == KILN_F32)
        static_cast<float *>(row)[column] = value;
    else
        static_cast<uint16_t *>(row)[column] = (uint16_t)narrow(value, 0, dtype);
}

// Columns past `dim` read as zero and are not written. Unless `in_quads`, each element is moved alone.
KILN_DEVICE float4 load_quad(const void *row, kiln_dtype dtype, int column, int dim, bool in_quads) {
    if (!in_quads) {
        const auto element = [&](const auto *elements, int i) {
            return column + i < dim ? elements[column + i] : 0;
        };
        if (dtype == KILN_F32) {
            const float *floats = static_cast<const float *>(row);
            return make_float4(element(floats, 0), element(floats, 1), element(floats, 2),
                               element(floats, 3));
        }
        const uint16_t *halves = static_cast<const uint16_t *>(row);
        return widen(make_uint2(element(halves, 0) | (uint32_t)element(halves, 1) << 16,
                                element(halves, 2) | (uint32_t)element(halves, 3) << 16),
                     dtype);
    }
    if (column >= dim)
        return make_float4(0, 0, 0, 0);
    if (dtype == KILN_F32)
        return *reinterpret_cast<const float4 *>(static_cast<const float *>(row) + column);
    return widen(*reinterpret_cast<const uint2 *>(static_cast<const uint16_t *>(row) + column), dtype);
}

// No kernel reads what it stores, so the stores leave L2 to the rows and gradients that are read again.
KILN_DEVICE void store_quad(void *row, kiln_dtype dtype, int column, int dim, bool in_quads, float4 quad) {
    if (column >= dim)
        return;
    if (!in_quads) {
        const float elements[] = {quad.x, quad.y, quad.z, quad.w};
#pragma unroll
        for (int i = 0; i < 4; i++)
            if (column + i < dim)
                store_element(row, dtype, column + i, elements[i]);
    } else if (dtype == KILN_F32) {
        store_last(reinterpret_cast<float4 *>(static_cast<float *>(row) + column), quad);
    } else {
        store_last(reinterpret_cast<uint2 *>(static_cast<uint16_t *>(row) + column),
                   make_uint2(narrow(quad.x, quad.y, dtype), narrow(quad.z, quad.w, dtype)));
    }
}

template <int QUADS>
KILN_DEVICE void store_part(void *row, kiln_dtype dtype, Columns columns, bool in_quads,
                            const Part<QUADS> &part) {
    if (dtype == KILN_F32)
#pragma unroll
        for (int q = 0; q < QUADS; q++)
            store_quad(row, KILN_F32, columns.of_quad(q), columns.dim, in_quads, part.quad(q));
    else
#pragma unroll
        for (int q = 0; q < QUADS; q++)
            store_quad(row, dtype == KILN_F16 ? KILN_F16 : KILN_BF16, columns.of_quad(q), columns.dim,
                       in_quads, part.quad(q));
}

KILN_DEVICE bool is_in_quads(const void *row, kiln_dtype dtype, int dim) {
    return dim % 4 == 0 && ((uintptr_t)row & (4 * size_of(dtype) - 1)) == 0;
}

// Calls load(i) for the first `count` of first, first + 1, ..., at most MOST, and only then use(i, loaded)
// for each, last first. Nesting, unlike a loop with conditions, spends nothing on the rows that are not
// there.
template <int MOST, class Load, class Use>
KILN_DEVICE void with_loads_in_flight(int first, int count, Load load, Use use) {
    const auto loaded = load(first);
    if constexpr (MOST > 1)
        if (count > 1)
            with_loads_in_flight<MOST - 1>(first + 1, count - 1, load, use);
    use(first, loaded);
}

template <class Quad, int QUADS>
struct Loaded {
    Quad quads[QUADS];
};

} // namespace kiln
