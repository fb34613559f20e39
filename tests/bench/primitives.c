// Times the prefix sums and the sort.
#include "bench/timing.h"
#include "harness/values.h"

#include <inttypes.h>
#include <kiln/primitives.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const bench *b;
    int64_t rows;
    int bits;
    kiln_array input, output, values, sorted_values, workspace;
} job;

static kiln_workspace workspace_of(const job *j) {
    return (kiln_workspace){j->workspace.data, j->workspace.count};
}

static kiln_status cumsum(void *context) {
    const job *j = context;
    return kiln_asynchronous_batched_complete_cumsum(j->b->device, j->rows, j->input, j->output,
                                                     workspace_of(j), j->b->stream);
}

static kiln_status sort(void *context) {
    const job *j = context;
    return kiln_sort_pairs(j->b->device, j->input, j->values, j->output, j->sorted_values, 0, j->bits,
                           workspace_of(j), j->b->stream);
}

static kiln_array random_array(const bench *b, kiln_dtype dtype, int64_t count) {
    const kiln_array array = bench_array(b, dtype, count);
    uint64_t *bits = NULL;
    bench_require(kiln_allocate(b->device, KILN_HOST_MEMORY, count * sizeof *bits, (void **)&bits));
    rng random = {1};
    for (int64_t i = 0; i < count; i++)
        bits[i] = random_bits(&random);
    bench_require(kiln_copy(b->device, array.data, bits, count * kiln_dtype_size(dtype), b->stream));
    bench_require(kiln_synchronize(b->device, b->stream));
    kiln_release(b->device, KILN_HOST_MEMORY, bits);
    return array;
}

static double time_and_release(gpu_job *run, job j) {
    const double microseconds = bench_time(j.b, run, &j);
    const kiln_array arrays[] = {j.input, j.output, j.values, j.sorted_values, j.workspace};
    for (int i = 0; i < KILN_COUNT_OF(arrays); i++)
        kiln_release(j.b->device, KILN_DEVICE_MEMORY, arrays[i].data);
    return microseconds;
}

static double time_cumsum(const bench *b, kiln_dtype dtype, int64_t rows, int64_t length) {
    size_t bytes = 0;
    bench_require(kiln_cumsum_workspace_bytes(b->device, rows * length, &bytes));
    return time_and_release(cumsum, (job){b, .rows = rows, .input = random_array(b, dtype, rows * length),
                                          .output = bench_array(b, dtype, rows * (length + 1)),
                                          .workspace = bench_array(b, KILN_U8, (int64_t)bytes)});
}

static double time_sort(const bench *b, kiln_dtype dtype, int64_t count, int bits) {
    size_t bytes = 0;
    bench_require(kiln_sort_pairs_workspace_bytes(b->device, count, dtype, KILN_I32, &bytes));
    return time_and_release(sort, (job){b, .bits = bits, .input = random_array(b, dtype, count),
                                        .output = bench_array(b, dtype, count),
                                        .values = random_array(b, KILN_I32, count),
                                        .sorted_values = bench_array(b, KILN_I32, count),
                                        .workspace = bench_array(b, KILN_U8, (int64_t)bytes)});
}

int main(int argc, char **argv) {
    const bool on_cpu = argc == 2 && strcmp(argv[1], "--cpu") == 0;
    if (argc > 1 && !on_cpu) {
        puts("Usage: bench_primitives [--cpu]");
        return strcmp(argv[1], "--help") != 0;
    }
    const bench b = bench_open(on_cpu);
    const int64_t shapes[][2] = {{1, 1000},     {1, 13312},    {1, 32768},   {1, 65536},   {1, 212992},
                                 {1, 1000000},  {1, 2000000},  {1, 1 << 21}, {1, 1 << 24}, {26, 8192},
                                 {1000, 10000}, {100000, 100}, {1000000, 8}};
    printf("%-21s %9s %9s\n", "complete cumsum", "i32", "i64");
    for (int i = 0; i < KILN_COUNT_OF(shapes); i++)
        printf("%8" PRId64 " x %-10" PRId64 " %9.1f %9.1f\n", shapes[i][0], shapes[i][1],
               time_cumsum(&b, KILN_I32, shapes[i][0], shapes[i][1]),
               time_cumsum(&b, KILN_I64, shapes[i][0], shapes[i][1]));
    const int64_t counts[] = {1000, 13312, 212992, 1 << 22};
    printf("%-21s %9s %9s\n", "sort on 24 bits", "i32", "i64");
    for (int i = 0; i < KILN_COUNT_OF(counts); i++)
        printf("%21" PRId64 " %9.1f %9.1f\n", counts[i], time_sort(&b, KILN_I32, counts[i], 24),
               time_sort(&b, KILN_I64, counts[i], 24));
    return 0;
}
