#include "bench/timing.h"

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { WARM_UPS = 3, MAX_RUNS = 101 };

void bench_require(kiln_status status) {
    if (status == KILN_OK)
        return;
    fprintf(stderr, "error: %s\n", kiln_last_error());
    exit(1);
}

kiln_array bench_array(const bench *b, kiln_dtype dtype, int64_t count) {
    kiln_array array = {NULL, count, dtype};
    bench_require(kiln_allocate(b->device, KILN_DEVICE_MEMORY, count * kiln_dtype_size(dtype), &array.data));
    return array;
}

static double time_once(const bench *b, gpu_job *job, void *context) {
    double microseconds = 0;
    if (b->device->kind == KILN_GPU) {
        bench_require(gpu_time(b->stream, job, context, &microseconds));
        return microseconds;
    }
    const double start = omp_get_wtime();
    bench_require(job(context));
    return 1e6 * (omp_get_wtime() - start);
}

static int compare_times(const void *a, const void *b) {
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

double bench_time(const bench *b, gpu_job *job, void *context) {
    double times[MAX_RUNS];
    const int runs = (int)kiln_max(1, kiln_min(b->runs, MAX_RUNS));
    for (int run = 0; run < WARM_UPS; run++)
        time_once(b, job, context);
    for (int run = 0; run < runs; run++)
        times[run] = time_once(b, job, context);
    qsort(times, runs, sizeof *times, compare_times);
    return times[runs / 2];
}

typedef struct {
    const bench *b;
    kiln_array halves;
} copy_job;

static kiln_status copy_half(void *context) {
    const copy_job *job = context;
    const size_t half = job->halves.count / 2;
    return kiln_copy(job->b->device, (char *)job->halves.data + half, job->halves.data, half, job->b->stream);
}

bench bench_open(bool on_cpu) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    const bool on_gpu = !on_cpu && kiln_gpu_count() > 0;
    bench b = {.runs = 15};
    bench_require(kiln_device_open(on_gpu ? KILN_GPU : KILN_CPU, 0, &b.device));
    bench_require(kiln_stream_create(b.device, &b.stream));

    copy_job job = {&b, bench_array(&b, KILN_U8, INT64_C(1) << (on_gpu ? 32 : 28))};
    bench_require(kiln_fill(b.device, job.halves.data, 1, job.halves.count, b.stream));
    b.bytes_per_microsecond = (double)job.halves.count / bench_time(&b, copy_half, &job);
    kiln_release(b.device, KILN_DEVICE_MEMORY, job.halves.data);
    printf("%s; a copy moves %.0f GB/s; times are in microseconds\n", kiln_device_name(b.device),
           b.bytes_per_microsecond / 1e3);
    return b;
}
