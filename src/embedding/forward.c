// The public calls that read the tables.
#include "cache/training/hooks.h"
#include "embedding/batch.h"

// Below this, passing between streams costs as much as it saves.
enum { FEWEST_IDS_TO_OVERLAP = 1 << 16 };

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
static kiln_status require_reading(const kiln_embedding *e, const kiln_batch *batch, const char *name,
                                   kiln_array written, kiln_workspace workspace) {
    KILN_TRY(kiln_require_batch_arrays(e, batch));
    KILN_TRY(kiln_require_writable(e, batch, name, written));
    const size_t bytes = kiln_forward_bytes(e, batch);
    if (bytes == 0)
        return KILN_OK;
    KILN_TRY(kiln_require_workspace(e->device, workspace, bytes));
    KILN_TRY(kiln_require_writable(e, batch, "workspace", kiln_workspace_array(workspace)));
    return kiln_require_disjoint(name, written, "workspace", kiln_workspace_array(workspace));
}

static kiln_status begin_reading(kiln_embedding *e, const kiln_batch *batch, kiln_workspace workspace,
                                 bool is_forward, kiln_lookups *lookups, kiln_stream stream) {
    if (kiln_forward_bytes(e, batch) == 0)
        return KILN_OK;
    kiln_arena arena = kiln_arena_over(workspace.data);
    kiln_slice_start *starts = kiln_take_starts(e, batch, &arena);
    int32_t *slots = take_slots(e, batch, &arena);
    lookups->starts = starts;
    lookups->slots = slots;
    KILN_TRY(kiln_cache_begin_reading(e, batch, is_forward, slots, stream));
    return kiln_write_starts(e, batch, starts, stream);
}

static kiln_status require_forward(const kiln_embedding *e, const kiln_batch *batch, const kiln_plan *shape,
                                   kiln_array *output, kiln_workspace workspace) {
    KILN_TRY(kiln_require_array(e->device, "output", *output, KILN_REAL_TYPES, shape->output_count));
    output->count = shape->output_count;
    return require_reading(e, batch, "output", *output, workspace);
}

static kiln_status run_forward(kiln_embedding *e, const kiln_batch *batch, kiln_lookups lookups,
                               kiln_array output, kiln_workspace workspace, kiln_stream stream) {
    KILN_TRY(begin_reading(e, batch, workspace, true, &lookups, stream));
    KILN_TRY(e->backend->forward(e, &lookups, output, stream));
    return kiln_cache_end_use(e, stream);
}

kiln_status kiln_embedding_forward(kiln_embedding *e, const kiln_batch *batch, kiln_array output,
                                   kiln_workspace workspace, kiln_stream stream) {
    kiln_lookups lookups;
    kiln_plan shape;
    KILN_TRY(kiln_measure_batch(e, batch, &lookups, &shape));
    KILN_TRY(require_forward(e, batch, &shape, &output, workspace));
    KILN_TRY(run_forward(e, batch, lookups, output, workspace, stream));
    return kiln_fault_log_poll(e->device, e->faults);
}

// Makes `waiting` wait for what `ahead` has been given so far.
static kiln_status order_streams(const kiln_embedding *e, kiln_stream ahead, kiln_stream waiting) {
    if (ahead == waiting)
        return KILN_OK;
    KILN_TRY(e->device->runtime->record_event(e->device->index, e->planning_event, ahead));
    return e->device->runtime->await_event(e->device->index, e->planning_event, waiting);
}

kiln_status kiln_embedding_forward_and_plan(kiln_embedding *e, const kiln_batch *batch, kiln_array output,
                                            kiln_workspace workspace, kiln_plan *plan, kiln_stream stream) {
    kiln_lookups lookups;
    kiln_plan made;
    KILN_REQUIRE(plan, "plan is null");
    *plan = (kiln_plan){0};
    KILN_TRY(kiln_measure_batch(e, batch, &lookups, &made));
    const size_t plan_bytes = kiln_plan_bytes(e, batch, &made);
    KILN_TRY(kiln_require_workspace(e->device, workspace, plan_bytes + kiln_forward_bytes(e, batch)));
    const kiln_workspace for_forward = {(char *)workspace.data + plan_bytes, workspace.bytes - plan_bytes};
    KILN_TRY(require_forward(e, batch, &made, &output, for_forward));
    KILN_TRY(kiln_require_disjoint("output", output, "workspace", kiln_workspace_array(workspace)));

    kiln_lookups planned = lookups;
    planned.faults = (kiln_fault_log){0}; // Forward reports them.
    planned.is_beside_forward = e->planning_event && made.ids >= FEWEST_IDS_TO_OVERLAP;
    KILN_TRY(
        kiln_settle_plan(e, batch, (kiln_workspace){workspace.data, plan_bytes}, &planned, &made, stream));
    const kiln_stream planning = planned.is_beside_forward ? e->planning_stream : stream;
    KILN_TRY(order_streams(e, stream, planning));
    KILN_TRY(e->backend->plan(e, &planned, &made, planning));
    const kiln_status status = run_forward(e, batch, lookups, output, for_forward, stream);
    KILN_TRY(order_streams(e, planning, stream));
    KILN_TRY(status);
    *plan = made;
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
    KILN_TRY(require_reading(e, batch, "weights_gradient", result, workspace));
    KILN_TRY(begin_reading(e, batch, workspace, false, &lookups, stream));
    KILN_TRY(e->backend->weights_gradient(e, &lookups, gradient, result.data, stream));
    KILN_TRY(kiln_cache_end_use(e, stream));
    return kiln_fault_log_poll(e->device, e->faults);
}
