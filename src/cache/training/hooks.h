// What the embedding's host code calls on behalf of cached tables.
#pragma once

#include "embedding/gpu/plan.h"

// Lays the cache out in the caller's memory and points the host's table views at it. Waits.
kiln_status kiln_cache_create(kiln_embedding *embedding, const kiln_embedding_config *config);
void kiln_cache_destroy(kiln_embedding *embedding);

// Orders the stream after the last call that used the tables, and finds each id's slot. Forward `fetches` the
// rows that no prefetch has.
kiln_status kiln_cache_begin_reading(kiln_embedding *embedding, const kiln_batch *batch, bool fetches,
                                     int32_t *slots, kiln_stream stream);

// The same for an update, with the slots of a plan's pairs in plan->per_pair. Only this one needs a cache;
// the others do nothing without.
kiln_status kiln_cache_begin_update(kiln_embedding *embedding, const kiln_gpu_plan *plan, int64_t ids,
                                    kiln_stream stream);

// Follows the kernels that used those slots.
kiln_status kiln_cache_end_use(kiln_embedding *embedding, kiln_stream stream);
