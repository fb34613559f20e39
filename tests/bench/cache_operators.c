// The cache's operators on the ids of four workloads, beside FBGEMM 1.6.0's recorded times on an H100.
#include "bench/cache.h"

#include <kiln/cache.h>
#include <stdio.h>
#include <stdlib.h>

enum { SETS = 65536, SLOTS = SETS * KILN_CACHE_WAYS, MOST_ARRAYS = 16 };

typedef enum {
    LINEARIZE,
    FROM_ROW_IDX,
    LOOKUP,
    FUSED,
    DIRECT_MAPPED,
    UNIQUE,
    UNIQUE_IN_FULL,
    OPERATORS
} operator_kind;

static const char *const headings[OPERATORS] = {
    "linearize", "from_row_idx", "lookup", "both in one", "direct-mapped", "unique", "+counts, inverse"};

static const struct {
    const char *workload;
    double times[OPERATORS]; // 0 where there is none
} peers[] = {
    {"small-batch", {6.0, 4.6, 31, 6.0 + 31, 5.3, 52}},
    {"onehot", {6.5, 5.5, 49, 6.5 + 49, 6.3, 69}},
    {"dlrm", {17.7, 16.3, 275, 17.7 + 275, 20, 128}},
    {"hot", {24.5, 37, 662, 24.5 + 662, 40, 179}},
};

typedef struct {
    const bench *b;
    operator_kind kind;
    kiln_key_space space;
    kiln_cache_batch batch;
    int64_t total_rows;
    kiln_array features, keys, state, locations;
    kiln_unique_keys unique;
    kiln_workspace workspace;
    void *owned[MOST_ARRAYS];
    int owned_count;
} job;

static kiln_status run(void *context) {
    const job *j = context;
    const kiln_device *device = j->b->device;
    const kiln_stream stream = j->b->stream;
    const kiln_array none = {0};
    const kiln_unique_keys only_keys = {j->unique.keys, j->unique.length};
    switch (j->kind) {
    case LINEARIZE: return kiln_linearize_cache_indices(device, j->space, &j->batch, j->keys, stream);
    case FROM_ROW_IDX:
        return kiln_linearize_cache_indices_from_row_idx(device, j->space, j->features, j->batch.ids, j->keys,
                                                         stream);
    case LOOKUP:
        return kiln_lxu_cache_lookup(device, j->keys, j->state, j->total_rows, j->locations, none, stream);
    case FUSED:
        return kiln_linearize_and_lookup(device, j->space, &j->batch, j->state, j->locations, none, stream);
    case DIRECT_MAPPED:
        return kiln_direct_mapped_lxu_cache_lookup(device, j->keys, j->state, j->total_rows, j->locations,
                                                   none, stream);
    default:
        return kiln_get_unique_indices(device, j->keys, j->total_rows,
                                       j->kind == UNIQUE ? &only_keys : &j->unique, j->workspace, stream);
    }
}

static kiln_array own(job *j, kiln_dtype dtype, int64_t count) {
    const kiln_array array = bench_array(j->b, dtype, count);
    j->owned[j->owned_count++] = array.data;
    return array;
}

static int64_t *host_integers(int64_t count) {
    int64_t *values = calloc(count, sizeof *values);
    if (!values)
        abort();
    return values;
}

// Frees `values`.
static kiln_array upload(job *j, int64_t *values, int64_t count) {
    const kiln_array array = own(j, KILN_I64, count);
    bench_require(kiln_copy(j->b->device, array.data, values, count * sizeof *values, j->b->stream));
    bench_require(kiln_synchronize(j->b->device, j->b->stream));
    free(values);
    return array;
}

// The state is filled at random, so nearly every lookup misses.
static job make_job(const bench *b, const workload *load) {
    job j = {b};
    const drawn_batch drawn = draw_batch(load, 1);
    const int64_t count = drawn.id_count;
    int64_t *starts = host_integers(load->tables + 1), *features = host_integers(count),
            *state = host_integers(SLOTS);
    for (int table = 0; table < load->tables; table++) {
        starts[table + 1] = starts[table] + nth_of(&load->rows, table);
        for (int64_t i = drawn.offsets[table * load->batch]; i < drawn.offsets[(table + 1) * load->batch];
             i++)
            features[i] = table;
    }
    j.total_rows = starts[load->tables];
    rng random = {2};
    for (int slot = 0; slot < SLOTS; slot++)
        state[slot] = random_below(&random, j.total_rows);

    j.space.starts = upload(&j, starts, load->tables + 1);
    j.batch.ids = upload(&j, drawn.ids, count);
    j.batch.offsets = upload(&j, drawn.offsets, load->tables * load->batch + 1);
    j.features = upload(&j, features, count);
    j.state = upload(&j, state, SLOTS);
    j.keys = own(&j, KILN_I64, count);
    j.locations = own(&j, KILN_I32, count);
    j.unique.keys = own(&j, KILN_I64, count);
    j.unique.length = own(&j, KILN_I32, 1);
    j.unique.counts = own(&j, KILN_I32, count);
    j.unique.inverse = own(&j, KILN_I32, count);
    bench_require(kiln_unique_workspace_bytes(b->device, count, j.total_rows, &j.workspace.bytes));
    j.workspace.data = own(&j, KILN_U8, (int64_t)j.workspace.bytes).data;
    return j;
}

void time_cache_operators(const bench *b) {
    const bool has_peer = b->device->properties.architecture == 90;
    printf("\n%-12s%9s", "workload", "ids");
    for (int kind = 0; kind < OPERATORS; kind++)
        printf("%18s", headings[kind]);
    puts(has_peer ? "  (times as fast as FBGEMM on an H100)" : "");
    for (int row = 0; row < KILN_COUNT_OF(peers); row++) {
        workload load = {.batch = 8192, .skew = 1.05};
        configure_workload(&load, peers[row].workload);
        job j = make_job(b, &load);
        printf("%-12s%9lld", peers[row].workload, (long long)j.keys.count);
        for (j.kind = 0; j.kind < OPERATORS; j.kind++) {
            const double time = bench_time(b, run, &j), peer = peers[row].times[j.kind];
            if (has_peer && peer > 0)
                printf("%10.1f (%4.2fx)", time, peer / time);
            else
                printf("%18.1f", time);
        }
        putchar('\n');
        for (int i = 0; i < j.owned_count; i++)
            kiln_release(b->device, KILN_DEVICE_MEMORY, j.owned[i]);
    }
}
