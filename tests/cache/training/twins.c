#include "cache/training/twins.h"

#include "harness/gpu_tools.h"

typedef struct {
    kiln_device *device;
    kiln_stream stream;
} owned_stream;

static void destroy_stream(void *object) {
    const owned_stream *owned = object;
    kiln_synchronize(owned->device, owned->stream);
    kiln_stream_destroy(owned->device, owned->stream);
}

static void move_to_device(const fixture *f, kiln_table *table) {
    for (int array = 0; array < array_count(f); array++) {
        kiln_array *moved = array == 0 ? &table->weights : &table->state[array - 1];
        const int shift = (int)((uintptr_t)moved->data % 64 / kiln_dtype_size(moved->dtype));
        *moved = test_array_in(f->t, KILN_DEVICE_MEMORY, moved->dtype, moved->count, moved->data, shift);
    }
}

twins twins_create(test *t, model_spec spec, kiln_cache_config cache, placement places) {
    const rng before = t->random; // The fixtures draw their misalignment from it.
    spec.memory = KILN_DEVICE_MEMORY;
    twins pair = {.plain = fixture_create(t, &spec)};
    t->random = before;
    spec.memory = KILN_HOST_MEMORY;
    fixture *f = pair.cached = fixture_allocate(t, &spec);
    for (int table = 0; table < spec.table_count; table++) {
        const int64_t place = places == MIXED_PLACES ? random_below(&t->random, 4) : 0;
        f->tables[table].cached = places == ALL_CACHED || table == spec.table_count - 1 || place >= 2;
        if (!f->tables[table].cached && place == 0)
            move_to_device(f, &f->tables[table]);
    }
    f->config.cache = cache;
    size_t bytes = 0;
    CHECK_OK(kiln_embedding_measure_cache(t->device, &f->config, &bytes));
    f->config.cache.memory = fixture_workspace(f, bytes);
    fixture_open(f);

    owned_stream *side = test_memory(t, 1, sizeof *side);
    CHECK_OK(kiln_stream_create(side->device = t->device, &side->stream));
    test_defer(t, destroy_stream, side);
    pair.side = side->stream;
    return pair;
}

test_batch *batch_of_rows(const fixture *f, int64_t first, int64_t count) {
    int64_t *ids = test_memory(f->t, count, sizeof *ids),
            *offsets = test_memory(f->t, count + 1, sizeof *offsets);
    for (int64_t i = 0; i < count; i++) {
        ids[i] = first + i;
        offsets[i + 1] = i + 1;
    }
    return upload_batch(f, (host_batch){.ids = ids, .id_count = count, .offsets = offsets, .bags = count},
                        (batch_types){0});
}

void prefetch(const twins *pair, const test_batch *b) {
    test *t = pair->cached->t;
    CHECK_OK(kiln_embedding_prefetch(pair->cached->embedding, &b->batch, pair->side));
}

void expect_same_array(test *t, const char *name, kiln_array found, const void *expected) {
    const size_t size = kiln_dtype_size(found.dtype);
    const char *bytes = test_fetch(t, found);
    for (int64_t i = 0; i < found.count; i++)
        CHECK(memcmp(bytes + i * size, (const char *)expected + i * size, size) == 0,
              "%s[%" PRId64 "] is %.9g with the cache, and %.9g without", name, i,
              value_at(bytes, found.dtype, i), value_at(expected, found.dtype, i));
}

void expect_same_output(const twins *pair, const test_batch *b) {
    test *t = pair->cached->t;
    CHECK_OK(run_forward(pair->plain, b));
    const void *expected = test_fetch(t, b->output);
    CHECK_OK(kiln_fill(t->device, b->output.data, 0xff, b->output.count * kiln_dtype_size(b->output.dtype),
                       t->stream));
    CHECK_OK(run_forward(pair->cached, b));
    expect_same_array(t, "output", b->output, expected);
}

void update_both(const twins *pair, test_batch *b, route way) {
    test *t = pair->cached->t;
    CHECK_OK(run_update(pair->cached, b, way));
    CHECK_OK(run_update(pair->plain, b, way));
}

void expect_same_tables(const twins *pair) {
    test *t = pair->cached->t;
    CHECK_OK(kiln_embedding_flush(pair->cached->embedding, t->stream));
    const snapshot expected = take_snapshot(pair->plain);
    verify_same_bits(pair->cached, &expected);
}

kiln_cache_statistics statistics_of(const twins *pair) {
    test *t = pair->cached->t;
    kiln_cache_statistics statistics;
    CHECK_OK(kiln_embedding_cache_statistics(pair->cached->embedding, &statistics, t->stream));
    return statistics;
}

void delay(test *t, kiln_stream stream, int microseconds) {
    if (t->device->properties.architecture > 0)
        CHECK_OK(gpu_spin(stream, microseconds, 1));
}
