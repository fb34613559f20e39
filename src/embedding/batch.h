// Turns what callers pass into checked lookups, and lays out their workspace.
#pragma once

#include "embedding/backend.h"

// Fills in `lookups`, but for `starts`, and the shape of their plan. It reads only counts and sizes.
kiln_status kiln_measure_batch(const kiln_embedding *embedding, const kiln_batch *batch,
                               kiln_lookups *lookups, kiln_plan *shape);
kiln_status kiln_measure_list(const kiln_embedding *embedding, const kiln_row_gradients *list,
                              kiln_lookups *lookups, kiln_plan *shape);

kiln_status kiln_require_batch_arrays(const kiln_embedding *embedding, const kiln_batch *batch);

// Refuses an array that a call will write if it overlaps the batch or a table.
kiln_status kiln_require_writable(const kiln_embedding *embedding, const kiln_batch *batch, const char *name,
                                  kiln_array array);

// The room that a batch of variable sizes needs for its slices' starts; NULL for any other.
kiln_slice_start *kiln_take_starts(const kiln_embedding *embedding, const kiln_batch *batch,
                                   kiln_arena *arena);
kiln_status kiln_write_starts(const kiln_embedding *embedding, const kiln_batch *batch,
                              kiln_slice_start *starts, kiln_stream stream);

size_t kiln_forward_bytes(const kiln_embedding *embedding, const kiln_batch *batch);
size_t kiln_plan_bytes(const kiln_embedding *embedding, const kiln_batch *batch, const kiln_plan *shape);

// Checks the batch's arrays and gives the plan its workspace. It starts to write that, so it is the last
// check.
kiln_status kiln_settle_plan(const kiln_embedding *embedding, const kiln_batch *batch,
                             kiln_workspace workspace, kiln_lookups *lookups, kiln_plan *plan,
                             kiln_stream stream);

// Requires exactly the output's shape.
kiln_status kiln_require_gradient(const kiln_embedding *embedding, const kiln_plan *shape,
                                  kiln_array gradient);
