// The method that every benchmark shares; docs/performance.md describes it.
#pragma once

#include "harness/gpu_tools.h"
#include "runtime/device.h"

typedef struct {
    kiln_device *device;
    kiln_stream stream;
    int runs;
    double bytes_per_microsecond; // of a large copy, counting reads and writes
} bench;

// Prints the last error and exits unless the status is KILN_OK.
void bench_require(kiln_status status);

// Opens the GPU if there is one and `on_cpu` is false, measures its copy rate, and prints both.
bench bench_open(bool on_cpu);

// Device memory, which the caller releases.
kiln_array bench_array(const bench *b, kiln_dtype dtype, int64_t count);

// The median microseconds of `b->runs` runs, after three warm-ups.
double bench_time(const bench *b, gpu_job *job, void *context);
