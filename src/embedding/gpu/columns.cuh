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
    KILN_DEVICE int of(int element) const {
        return of_quad(element / 4) + element % 4;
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
template <bool IS_F32>
struct Stored {
    using Quad = float4;
};
template <>
struct Stored<false> {
    using Quad = uint2;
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
        const auto element = [&](int i) {
            return column + i < dim ? load_element(row, dtype, column + i) : 0.0f;
        };
        return make_float4(element(0), element(1), element(2), element(3));
    }
    if (column >= dim)
        return make_float4(0, 0, 0, 0);
    if (dtype == KILN_F32)
        return *reinterpret_cast<const float4 *>(static_cast<const float *>(row) + column);
    return widen(*reinterpret_cast<const uint2 *>(static_cast<const uint16_t *>(row) + column), dtype);
}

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
        *reinterpret_cast<float4 *>(static_cast<float *>(row) + column) = quad;
    } else {
        *reinterpret_cast<uint2 *>(static_cast<uint16_t *>(row) + column) =
            make_uint2(narrow(quad.x, quad.y, dtype), narrow(quad.z, quad.w, dtype));
    }
}

KILN_DEVICE bool is_in_quads(const void *row, kiln_dtype dtype, int dim) {
    return dim % 4 == 0 && ((uintptr_t)row & (4 * size_of(dtype) - 1)) == 0;
}

// Adds up the parts of all the block's groups, in a fixed order. Group 0 gets the result.
template <int QUADS>
KILN_DEVICE void sum_over_groups(Part<QUADS> &part, const Groups &groups, int groups_in_use) {
    __shared__ float4 exchange[BLOCK];
#pragma unroll
    for (int q = 0; q < QUADS; q++) {
        exchange[threadIdx.x] = part.quad(q);
        __syncthreads();
#pragma unroll 4
        for (int other = 1; groups.index == 0 && other < groups_in_use; other++)
            part.add(q, exchange[other * groups.lanes + groups.lane]);
        __syncthreads();
    }
}

} // namespace kiln
