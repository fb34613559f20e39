// What tests and benchmarks need from a GPU beyond Kiln's own interface.
#pragma once

#include "runtime/base.h"

typedef kiln_status gpu_job(void *context);

// Captures what `job` puts on the stream. The status is KILN_NO_DEVICE where graphs do not exist.
KILN_EXTERN kiln_status gpu_graph_capture(kiln_stream stream, gpu_job *job, void *context, void **graph);
KILN_EXTERN kiln_status gpu_graph_replay(void *graph, kiln_stream stream);
KILN_EXTERN void gpu_graph_destroy(void *graph);

// Keeps the stream busy for a while with `blocks` blocks of 1024 threads.
KILN_EXTERN kiln_status gpu_spin(kiln_stream stream, int microseconds, int blocks);

// Times one run of `job` between events, with a cold L2 and the host's time hidden behind a spin.
KILN_EXTERN kiln_status gpu_time(kiln_stream stream, gpu_job *job, void *context, double *microseconds);
