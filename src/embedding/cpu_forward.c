// Shares forward and the weights' gradient between threads. No sum is split, so any split gives the same
// bits.
#include "embedding/cpu_backend.h"
#include "embedding/cpu_batch.h"
#include "embedding/cpu_kernels.h"

#include <string.h>

// A last-level cache's size. Streaming onehot's 109 MB took 7.5 against 10.9 ms, and narrow's 26 MB gained
// nothing.
enum { STREAMED_BYTES = 32 << 20 };

// Work is counted in ids and, when pooled, bags: reading a row and writing one cost about the same.
static int64_t work_before(const kiln_lookups *lookups, int64_t bag) {
    const int64_t ids = kiln_bag_start(lookups, bag) - kiln_bag_start(lookups, 0);
    return lookups->pooling == KILN_UNPOOLED ? ids : ids + bag;
}

// The first bag, or id when unpooled, that has this much work before it.
static int64_t item_after(const kiln_lookups *lookups, int64_t work) {
    if (lookups->pooling == KILN_UNPOOLED)
        return kiln_bag_start(lookups, 0) + work;
    int64_t low = 0, high = lookups->bags;
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        if (work_before(lookups, middle) < work)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static kiln_slice slice_at(const kiln_lookups *lookups, int index) {
    return kiln_slice_of(lookups, index / lookups->ranks, index % lookups->ranks);
}

static int64_t end_of(const kiln_lookups *lookups, kiln_slice slice) {
    const int64_t bag = slice.first_bag + slice.bags;
    return lookups->pooling == KILN_UNPOOLED ? kiln_bag_start(lookups, bag) : bag;
}

static int slice_holding(const kiln_lookups *lookups, int64_t item) {
    int low = 0, high = lookups->map.count * lookups->ranks - 1;
    while (low < high) {
        const int middle = (low + high) / 2;
        if (end_of(lookups, slice_at(lookups, middle)) <= item)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void run_items(kiln_cpu_lookup *kernel, kiln_cpu_span span, int64_t begin, int64_t end) {
    const kiln_lookups *lookups = span.lookups;
    span.begin = begin;
    for (int index = slice_holding(lookups, begin); span.begin < end; index++) {
        span.feature = &lookups->map.features[index / lookups->ranks];
        span.slice = slice_at(lookups, index);
        span.end = kiln_min(end, end_of(lookups, span.slice));
        if (span.begin < span.end)
            kernel(&span);
        span.begin = span.end;
    }
}

static void run_batch(const kiln_embedding *e, kiln_cpu_lookup *kernel, kiln_cpu_span span) {
    const kiln_lookups *lookups = span.lookups;
    const int64_t work = work_before(lookups, lookups->bags);
    const int threads = kiln_threads_for(e->device, kiln_cpu_shares(work, e->total_dim / e->map.count), 1);
    const int tasks = threads > 1 ? threads * KILN_TASKS_PER_THREAD : 1;
#pragma omp parallel for schedule(dynamic) num_threads(threads) if (threads > 1)
    for (int task = 0; task < tasks; task++)
        run_items(kernel, span, item_after(lookups, work * task / tasks),
                  item_after(lookups, work * (task + 1) / tasks));
}

// Zeroes the results of the ids that no bag holds.
static void clear_spare(const kiln_lookups *lookups, void *results, size_t bytes_per_id) {
    const int64_t first = kiln_bag_start(lookups, 0), end = kiln_bag_start(lookups, lookups->bags);
    if (first > 0)
        memset(results, 0, first * bytes_per_id);
    if (end < lookups->ids.count)
        memset((char *)results + end * bytes_per_id, 0, (lookups->ids.count - end) * bytes_per_id);
}

kiln_status kiln_cpu_forward(const kiln_embedding *e, const kiln_lookups *lookups, kiln_array output,
                             kiln_stream stream) {
    if (!kiln_cpu_offsets_are_good(e, lookups))
        return KILN_OK;
    const kiln_cpu_kernels *kernels = kiln_cpu_kernels_for(e->device, e->dtype);
    const bool pooled = lookups->pooling != KILN_UNPOOLED;
    if (!pooled)
        clear_spare(lookups, output.data, e->widest * kiln_dtype_size(output.dtype));
    const bool stream_output = output.count * kiln_dtype_size(output.dtype) >= STREAMED_BYTES;
    run_batch(e, pooled ? kernels->pool : kernels->gather,
              (kiln_cpu_span){lookups, .output = output, .stream = stream_output});
    return KILN_OK;
}

kiln_status kiln_cpu_weights_gradient(const kiln_embedding *e, const kiln_lookups *lookups,
                                      kiln_array gradient, float *result, kiln_stream stream) {
    if (!kiln_cpu_offsets_are_good(e, lookups))
        return KILN_OK;
    clear_spare(lookups, result, sizeof *result);
    run_batch(e, kiln_cpu_kernels_for(e->device, e->dtype)->weights_gradient,
              (kiln_cpu_span){lookups, .output = gradient, .weights_gradient = result});
    return KILN_OK;
}
