// The CPU's entries of kiln_embedding_backend.
#pragma once

#include "embedding/backend.h"

void kiln_cpu_measure_plan(const kiln_embedding *embedding, const kiln_plan *shape, kiln_arena *arena);
kiln_status kiln_cpu_make_plan(const kiln_embedding *embedding, const kiln_lookups *lookups,
                               const kiln_plan *plan, kiln_stream stream);
kiln_status kiln_cpu_backward(const kiln_backward_job *job);
kiln_status kiln_cpu_forward(const kiln_embedding *embedding, const kiln_lookups *lookups, kiln_array output,
                             kiln_stream stream);
kiln_status kiln_cpu_weights_gradient(const kiln_embedding *embedding, const kiln_lookups *lookups,
                                      kiln_array gradient, float *result, kiln_stream stream);
