// The public calls that plan, sum gradients and update the tables.
#include "embedding/batch.h"

kiln_status kiln_embedding_measure(const kiln_embedding *e, const kiln_batch *batch,
                                   kiln_batch_needs *needs) {
    kiln_lookups lookups;
    kiln_plan shape;
    KILN_REQUIRE(needs, "needs is null");
    KILN_TRY(kiln_measure_batch(e, batch, &lookups, &shape));
    *needs = (kiln_batch_needs){shape.output_count, kiln_forward_bytes(e, batch),
                                kiln_plan_bytes(e, batch, &shape)};
    return KILN_OK;
}

static kiln_status run(const kiln_backward_job *job) {
    KILN_TRY(job->embedding->backend->backward(job));
    return kiln_fault_log_poll(job->embedding->device, job->embedding->faults);
}

static kiln_status require_optimizer(const kiln_embedding *e) {
    KILN_REQUIRE(e->optimizer,
                 "this handle was created without an optimizer, so it cannot update its tables");
    return KILN_OK;
}

kiln_status kiln_embedding_backward(kiln_embedding *e, const kiln_batch *batch, kiln_array gradient,
                                    kiln_workspace workspace, kiln_stream stream) {
    kiln_lookups lookups;
    kiln_backward_job job = {.embedding = e, .unplanned = &lookups, .gradient = gradient, .stream = stream};
    KILN_TRY(kiln_measure_batch(e, batch, &lookups, &job.plan));
    KILN_TRY(require_optimizer(e));
    KILN_TRY(kiln_require_gradient(e, &job.plan, gradient));
    KILN_TRY(kiln_require_disjoint("workspace", kiln_workspace_array(workspace), "gradient", gradient));
    KILN_TRY(kiln_settle_plan(e, batch, workspace, &lookups, &job.plan, stream));
    return run(&job);
}

kiln_status kiln_embedding_plan(kiln_embedding *e, const kiln_batch *batch, kiln_workspace workspace,
                                kiln_plan *plan, kiln_stream stream) {
    kiln_lookups lookups;
    kiln_plan made;
    KILN_REQUIRE(plan, "plan is null");
    *plan = (kiln_plan){0};
    KILN_TRY(kiln_measure_batch(e, batch, &lookups, &made));
    KILN_TRY(kiln_settle_plan(e, batch, workspace, &lookups, &made, stream));
    KILN_TRY(e->backend->plan(e, &lookups, &made, stream));
    *plan = made;
    return kiln_fault_log_poll(e->device, e->faults);
}

static kiln_status job_from_plan(kiln_embedding *e, const kiln_plan *plan, kiln_array gradient,
                                 kiln_stream stream, kiln_backward_job *job) {
    KILN_REQUIRE(e && plan, "%s is null", e ? "plan" : "embedding");
    KILN_REQUIRE(plan->owner == e->identity, "plan %s",
                 plan->owner ? "was made by another handle" : "has not been made");
    KILN_TRY(kiln_require_gradient(e, plan, gradient));
    KILN_TRY(kiln_require_disjoint("the plan's workspace", kiln_workspace_array(plan->workspace), "gradient",
                                   gradient));
    *job = (kiln_backward_job){.embedding = e, .plan = *plan, .gradient = gradient, .stream = stream};
    return KILN_OK;
}

kiln_status kiln_embedding_backward_planned(kiln_embedding *e, const kiln_plan *plan, kiln_array gradient,
                                            kiln_stream stream) {
    kiln_backward_job job;
    KILN_TRY(job_from_plan(e, plan, gradient, stream, &job));
    KILN_TRY(require_optimizer(e));
    return run(&job);
}

static kiln_status require_result(const kiln_backward_job *job, const char *name, kiln_array result) {
    KILN_TRY(kiln_require_disjoint(name, result, "gradient", job->gradient));
    KILN_TRY(kiln_require_disjoint(name, result, "the plan's workspace",
                                   kiln_workspace_array(job->plan.workspace)));
    return kiln_require_outside_tables(job->embedding, name, result);
}

kiln_status kiln_embedding_dense_gradient(kiln_embedding *e, const kiln_plan *plan, kiln_array gradient,
                                          kiln_array dense, kiln_stream stream) {
    kiln_backward_job job;
    KILN_TRY(job_from_plan(e, plan, gradient, stream, &job));
    KILN_TRY(kiln_require_array(e->device, "dense", dense, KILN_REAL_TYPES, e->total_weights));
    KILN_TRY(require_result(&job, "dense", dense));
    KILN_TRY(kiln_fill(e->device, dense.data, 0, e->total_weights * kiln_dtype_size(dense.dtype), stream));
    job.destination = KILN_TO_DENSE;
    job.dense = dense;
    return run(&job);
}

// Requires room for what the list's counters say.
static kiln_status require_list(const kiln_embedding *e, const kiln_row_gradients *list,
                                kiln_lookups *lookups, kiln_plan *shape) {
    KILN_TRY(kiln_measure_list(e, list, lookups, shape));
    KILN_TRY(kiln_require_array(e->device, "list.ids", list->ids, KILN_TYPE(KILN_I64), list->reserved));
    KILN_TRY(
        kiln_require_array(e->device, "list.offsets", list->offsets, KILN_TYPE(KILN_I64), shape->slices + 1));
    KILN_TRY(
        kiln_require_array(e->device, "list.sums", list->sums, KILN_TYPE(KILN_F32), shape->output_count));
    KILN_TRY(kiln_require_disjoint("list.ids", list->ids, "list.offsets", list->offsets));
    KILN_TRY(kiln_require_disjoint("list.sums", list->sums, "list.offsets", list->offsets));
    return kiln_require_disjoint("list.sums", list->sums, "list.ids", list->ids);
}

kiln_status kiln_embedding_gradient(kiln_embedding *e, const kiln_plan *plan, kiln_array gradient,
                                    kiln_row_gradients *list, kiln_stream stream) {
    kiln_backward_job job;
    kiln_lookups lookups;
    kiln_plan shape;
    KILN_TRY(job_from_plan(e, plan, gradient, stream, &job));
    KILN_TRY(kiln_measure_list(e, list, &lookups, &shape));
    kiln_row_gradients longer = *list;
    longer.batches++;
    longer.reserved += kiln_min(plan->ids, e->total_rows);
    KILN_TRY(require_list(e, &longer, &lookups, &shape));
    KILN_TRY(require_result(&job, "list.ids", list->ids));
    KILN_TRY(require_result(&job, "list.offsets", list->offsets));
    KILN_TRY(require_result(&job, "list.sums", list->sums));
    job.destination = KILN_TO_LIST;
    job.list = *list;
    KILN_TRY(e->backend->backward(&job));
    *list = longer;
    return kiln_fault_log_poll(e->device, e->faults);
}

kiln_status kiln_embedding_measure_apply(const kiln_embedding *e, const kiln_row_gradients *list,
                                         size_t *bytes) {
    kiln_lookups lookups;
    kiln_plan shape;
    KILN_REQUIRE(bytes, "bytes is null");
    KILN_TRY(kiln_measure_list(e, list, &lookups, &shape));
    *bytes = kiln_plan_bytes(e, &(kiln_batch){0}, &shape);
    return KILN_OK;
}

kiln_status kiln_embedding_apply(kiln_embedding *e, const kiln_row_gradients *list, kiln_workspace workspace,
                                 kiln_stream stream) {
    kiln_lookups lookups;
    kiln_backward_job job = {
        .embedding = e, .unplanned = &lookups, .already_unscaled = true, .stream = stream};
    KILN_TRY(require_list(e, list, &lookups, &job.plan));
    KILN_TRY(require_optimizer(e));
    KILN_REQUIRE(list->batches > 0, "list.batches is 0, so there is nothing to apply");
    job.gradient = (kiln_array){list->sums.data, job.plan.output_count, KILN_F32};
    KILN_TRY(kiln_require_outside_tables(e, "list.sums", job.gradient));
    KILN_TRY(kiln_require_disjoint("workspace", kiln_workspace_array(workspace), "list.sums", job.gradient));
    KILN_TRY(kiln_settle_plan(e, &(kiln_batch){lookups.ids, lookups.offsets}, workspace, &lookups, &job.plan,
                              stream));
    return run(&job);
}
