// The CPU kernels that read tables: pooling, gathering and the gradient of the weights.
#pragma once

#include "embedding/cpu/tile.h"
#include "embedding/cpu_batch.h"
#include "embedding/cpu_kernels.h"

#include <string.h>

// On Zen 5, dlrm's forward took 28 ms with 4 KB in flight, 22 ms with 16 KB and no less with 32 KB.
enum { KILN_LOOKUP_BYTES_AHEAD = 16384, KILN_BAGS_AHEAD = 8 };

// A span's ids and table, copied where the compiler can see that stores to the output leave them alone.
typedef struct {
    kiln_array ids;
    int64_t last_id;
    const char *weights;
    int64_t row_bytes;
    uint32_t rows;
    int ahead;
} kiln_reader;

KILN_INLINE kiln_reader kiln_reader_of(const kiln_cpu_span *span, kiln_dtype dtype) {
    const kiln_feature *feature = span->feature;
    const int64_t end = kiln_bag_start(span->lookups, span->slice.first_bag + span->slice.bags);
    const int64_t row_bytes = (int64_t)feature->dim * kiln_real_bytes(dtype);
    return (kiln_reader){span->lookups->ids, end - 1,
                         feature->weights,   row_bytes,
                         feature->rows,      kiln_rows_ahead(row_bytes, KILN_LOOKUP_BYTES_AHEAD)};
}

KILN_INLINE uintptr_t kiln_row_ahead(kiln_reader reader, int64_t at) {
    const uint64_t id = kiln_integer_at(reader.ids, kiln_min(at + reader.ahead, reader.last_id));
    return (uintptr_t)reader.weights + id * reader.row_bytes;
}

// Asks for the rows that come too early for a loop that starts at id number `first` to prefetch.
static void kiln_prefetch_first_rows(const kiln_cpu_span *span, kiln_dtype dtype, int64_t first) {
    const kiln_reader reader = kiln_reader_of(span, dtype);
    for (int64_t at = first; at < first + reader.ahead && at <= reader.last_id; at++)
        kiln_prefetch_row(kiln_row_ahead(reader, at - reader.ahead), reader.row_bytes);
}

KILN_INLINE char *kiln_output_of_bag(const kiln_cpu_span *span, int64_t bag) {
    const int64_t first =
        span->slice.first_output + (bag - span->slice.first_bag) * span->slice.output_stride;
    return (char *)span->output.data + first * kiln_real_bytes(span->output.dtype);
}

KILN_INLINE void kiln_store_sums(void *to, kiln_dtype dtype, kiln_tiling tiling, const kiln_floats *sums,
                                 bool stream) {
    if (dtype == KILN_F32)
        kiln_store_tile(to, KILN_F32, tiling, sums, stream);
    else if (dtype == KILN_F16)
        kiln_store_tile(to, KILN_F16, tiling, sums, stream);
    else
        kiln_store_tile(to, KILN_BF16, tiling, sums, stream);
}

// Returns whether it met an id that is an error. A call in the loop would push the sums out of registers.
KILN_INLINE bool kiln_pool_tiles(const kiln_cpu_span *span, kiln_dtype dtype, kiln_tiling tiling) {
    const kiln_reader reader = kiln_reader_of(span, dtype);
    const kiln_array offsets = span->lookups->offsets;
    const float *factors = span->lookups->weights;
    const bool mean = span->lookups->pooling == KILN_MEAN;
    const kiln_dtype output_dtype = span->output.dtype;
    const int64_t output_size = kiln_real_bytes(output_dtype),
                  stride = span->slice.output_stride * output_size;
    char *output = kiln_output_of_bag(span, span->begin);
    const bool stream =
        span->stream && kiln_can_stream((uintptr_t)output | stride | tiling.dim * output_size |
                                        (int64_t)tiling.vectors * KILN_LANES * output_size);
    bool faulty = false;
    for (int64_t bag = span->begin, last = span->end - 1; bag <= last; bag++, output += stride) {
        const int64_t begin = kiln_integer_at(offsets, bag), end = kiln_integer_at(offsets, bag + 1);
        if (!stream)
            kiln_prefetch_row((uintptr_t)output + KILN_BAGS_AHEAD * stride, tiling.dim * output_size);
        int column = 0;
        do {
            const int64_t skip = (int64_t)column * kiln_real_bytes(dtype);
            int64_t count = end - begin;
            kiln_floats sums[KILN_TILE_VECTORS];
            KILN_EACH_VECTOR (v, tiling)
                sums[v] = (kiln_floats){0};
            for (int64_t at = begin; at < end; at++) {
                kiln_prefetch_tile(kiln_row_ahead(reader, at) + skip, dtype, tiling);
                const int64_t id = kiln_integer_at(reader.ids, at);
                if (__builtin_expect(!kiln_is_row(id, reader.rows), 0)) {
                    faulty |= id != KILN_PADDING;
                    count--;
                    continue;
                }
                const char *tile = reader.weights + id * reader.row_bytes + skip;
                const float factor = factors ? factors[at] : 1;
                KILN_EACH_VECTOR (v, tiling)
                    sums[v] = kiln_add_scaled(sums[v], factor, kiln_load_tile(tile, dtype, tiling, v));
            }
            if (mean && count > 1)
                KILN_EACH_VECTOR (v, tiling)
                    sums[v] /= (float)count;
            kiln_store_sums(output + column * output_size, output_dtype, tiling, sums, stream);
        } while ((column = kiln_next_tile(tiling, column)));
    }
    kiln_end_stream(stream);
    return faulty;
}

KILN_INLINE void kiln_pool(const kiln_cpu_span *span, kiln_dtype dtype) {
    const kiln_lookups *lookups = span->lookups;
    bool faulty = false;
    kiln_prefetch_first_rows(span, dtype, kiln_bag_start(lookups, span->begin));
    KILN_WITH_TILING(span->feature->dim, faulty = kiln_pool_tiles(span, dtype, tiling));
    for (int64_t at = kiln_bag_start(lookups, span->begin); faulty && at < kiln_bag_start(lookups, span->end);
         at++) {
        const int64_t id = kiln_integer_at(lookups->ids, at);
        if (!kiln_is_row(id, span->feature->rows))
            kiln_report_unless_padding(lookups, at, id);
    }
}

KILN_INLINE void kiln_gather(const kiln_cpu_span *span, kiln_dtype dtype) {
    const kiln_reader reader = kiln_reader_of(span, dtype);
    const kiln_array output = span->output;
    const int dim = span->feature->dim;
    const int64_t output_bytes = (int64_t)dim * kiln_real_bytes(output.dtype);
    const bool stream = span->stream && kiln_can_stream((uintptr_t)output.data | output_bytes);
    kiln_prefetch_first_rows(span, dtype, span->begin);
    for (int64_t at = span->begin, end = span->end; at < end; at++) {
        kiln_prefetch_row(kiln_row_ahead(reader, at), reader.row_bytes);
        const int64_t id = kiln_integer_at(reader.ids, at);
        char *to = (char *)output.data + at * output_bytes;
        if (kiln_is_row(id, reader.rows)) {
            kiln_convert_row(reader.weights + id * reader.row_bytes, dtype, to, output.dtype, dim, stream);
        } else {
            kiln_report_unless_padding(span->lookups, at, id);
            memset(to, 0, output_bytes);
        }
    }
    kiln_end_stream(stream);
}

KILN_INLINE float kiln_dot(const char *a, kiln_dtype a_dtype, const char *b, kiln_dtype b_dtype, int dim) {
    kiln_floats products = {0};
    int64_t column = 0;
    for (; column + KILN_LANES <= dim; column += KILN_LANES)
        products += kiln_load_floats(a, a_dtype, column) * kiln_load_floats(b, b_dtype, column);
    if (column < dim)
        products += kiln_load_few(a + column * kiln_real_bytes(a_dtype), a_dtype, dim - (int)column) *
                    kiln_load_few(b + column * kiln_real_bytes(b_dtype), b_dtype, dim - (int)column);
    return kiln_add_lanes((const float *)&products);
}

KILN_INLINE void kiln_weights_gradient(const kiln_cpu_span *span, kiln_dtype dtype) {
    const kiln_lookups *lookups = span->lookups;
    const kiln_reader reader = kiln_reader_of(span, dtype);
    const int64_t gradient_size = kiln_real_bytes(span->output.dtype);
    kiln_prefetch_first_rows(span, dtype, kiln_bag_start(lookups, span->begin));
    for (int64_t bag = span->begin; bag < span->end; bag++) {
        const char *gradient = kiln_output_of_bag(span, bag);
        kiln_prefetch_row((uintptr_t)gradient + KILN_BAGS_AHEAD * span->slice.output_stride * gradient_size,
                          span->feature->dim * gradient_size);
        const float divisor =
            lookups->pooling == KILN_MEAN ? kiln_mean_divisor(lookups, bag, reader.rows) : 1;
        for (int64_t at = kiln_bag_start(lookups, bag), end = kiln_bag_start(lookups, bag + 1); at < end;
             at++) {
            kiln_prefetch_row(kiln_row_ahead(reader, at), reader.row_bytes);
            const int64_t id = kiln_integer_at(reader.ids, at);
            float dot = 0;
            if (kiln_is_row(id, reader.rows))
                dot = kiln_dot(reader.weights + id * reader.row_bytes, dtype, gradient, span->output.dtype,
                               span->feature->dim);
            else
                kiln_report_unless_padding(lookups, at, id);
            span->weights_gradient[at] = dot / divisor;
        }
    }
}
