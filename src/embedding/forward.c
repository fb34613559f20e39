// The public calls that read the tables.
#include "cache/training/hooks.h"
#include "embedding/batch.h"

static int32_t *take_slots(const kiln_embedding *e, const kiln_batch *batch, kiln_arena *arena) {
    return e->cache ? kiln_arena_take(arena, batch->ids.count, sizeof(int32_t)) : NULL;
}

size_t kiln_forward_bytes(const kiln_embedding *e, const kiln_batch *batch) {
    kiln_arena arena = kiln_arena_over(NULL);
    kiln_take_starts(e, batch, &arena);
    take_slots(e, batch, &arena);
    return batch->sizes || e->cache ? arena.bytes : 0;
}

// Checks what both calls share. `written` is the array that the call writes.
static kiln_status prepare(kiln_embedding *e, const kiln_batch *batch, const char *name, kiln_array written,
                           kiln_workspace workspace, bool is_forward, kiln_lookups *lookups,
                           kiln_stream stream) {
    KILN_TRY(kiln_require_batch_arrays(e, batch));
    KILN_TRY(kiln_require_writable(e, batch, name, written));
    const size_t bytes = kiln_forward_bytes(e, batch);
    if (bytes == 0)
        return KILN_OK;
    KILN_TRY(kiln_require_workspace(e->device, workspace, bytes));
    KILN_TRY(kiln_require_writable(e, batch, "workspace", kiln_workspace_array(workspace)));
    KILN_TRY(kiln_require_disjoint(name, written, "workspace", kiln_workspace_array(workspace)));
    kiln_arena arena = kiln_arena_over(workspace.data);
    kiln_slice_start *starts = kiln_take_starts(e, batch, &arena);
    int32_t *slots = take_slots(e, batch, &arena);
    lookups->starts = starts;
    lookups->slots = slots;
    KILN_TRY(kiln_cache_begin_reading(e, batch, is_forward, slots, stream));
    return kiln_write_starts(e, batch, starts, stream);
}

kiln_status kiln_embedding_forward(kiln_embedding *e, const kiln_batch *batch, kiln_array output,
                                   kiln_workspace workspace, kiln_stream stream) {
    kiln_lookups lookups;
    kiln_plan shape;
    KILN_TRY(kiln_measure_batch(e, batch, &lookups, &shape));
    KILN_TRY(kiln_require_array(e->device, "output", output, KILN_REAL_TYPES, shape.output_count));
    output.count = shape.output_count;
    KILN_TRY(prepare(e, batch, "output", output, workspace, true, &lookups, stream));
    KILN_TRY(e->backend->forward(e, &lookups, output, stream));
    KILN_TRY(kiln_cache_end_use(e, stream));
    return kiln_fault_log_poll(e->device, e->faults);
}

kiln_status kiln_embedding_weights_gradient(kiln_embedding *e, const kiln_batch *batch, kiln_array gradient,
                                            kiln_array result, kiln_workspace workspace, kiln_stream stream) {
    kiln_lookups lookups;
    kiln_plan shape;
    KILN_TRY(kiln_measure_batch(e, batch, &lookups, &shape));
    KILN_REQUIRE(e->pooling != KILN_UNPOOLED, "weights have a gradient only with sum or mean pooling");
    KILN_TRY(kiln_require_gradient(e, &shape, gradient));
    KILN_TRY(kiln_require_array(e->device, "weights_gradient", result, KILN_TYPE(KILN_F32), shape.ids));
    result.count = shape.ids;
    KILN_TRY(kiln_require_disjoint("weights_gradient", result, "gradient", gradient));
    if (kiln_forward_bytes(e, batch) > 0)
        KILN_TRY(kiln_require_disjoint("workspace", kiln_workspace_array(workspace), "gradient", gradient));
    KILN_TRY(prepare(e, batch, "weights_gradient", result, workspace, false, &lookups, stream));
    KILN_TRY(e->backend->weights_gradient(e, &lookups, gradient, result.data, stream));
    KILN_TRY(kiln_cache_end_use(e, stream));
    return kiln_fault_log_poll(e->device, e->faults);
}
