// Three steps that FBGEMM 1.6 took on an H100, replayed from its saved inputs and outputs.
#include "embedding/fixture.h"
#include "harness/npz.h"

#include <math.h>
#include <stdio.h>

enum { TABLE_COUNT = 3, STEPS = 3 };

// A negative `number` is left out of the name.
static kiln_array saved(test *t, const char *optimizer, const char *name, int number) {
    char path[96];
    snprintf(path, sizeof path, number < 0 ? "%s/%s" : "%s/%s%d", optimizer, name, number);
    return npz_array(t, "data/fbgemm_h100_outputs.npz", path);
}

static void compare(test *t, const char *name, kiln_array ours, const float *theirs) {
    const float *values = test_fetch(t, ours);
    for (int64_t i = 0; i < ours.count; i++)
        CHECK(fabsf(values[i] - theirs[i]) <= 4e-6 * (1 + fabsf(theirs[i])),
              "%s[%" PRId64 "] is %.9g, but FBGEMM has %.9g", name, i, values[i], theirs[i]);
}

static void compare_tables(const fixture *f, int array, kiln_array theirs) {
    test *t = f->t;
    int64_t first = 0;
    for (int table = 0; table < TABLE_COUNT; first += array_of(&f->tables[table++], array).count)
        compare(t, array ? "state" : "weights", array_of(&f->tables[table], array),
                (float *)theirs.data + first);
    CHECK(first == theirs.count, "FBGEMM has %" PRId64 " values, not %" PRId64, theirs.count, first);
}

static const fixture *load_start(test *t, const char *optimizer) {
    const int64_t *rows = saved(t, optimizer, "rows", -1).data, *dims = saved(t, optimizer, "dims", -1).data;
    const model_spec spec = {TABLES({rows[0], dims[0]}, {rows[1], dims[1]}, {rows[2], dims[2]}),
                             .optimizer = optimizer};
    const fixture *f = fixture_create(t, &spec);
    const float *weights = saved(t, optimizer, "weights", 0).data;
    for (int table = 0; table < TABLE_COUNT; weights += f->tables[table++].weights.count)
        copy_to_array(t, f->tables[table].weights, weights);
    set_parameter(f, "lr", *(double *)saved(t, optimizer, "lr", -1).data);
    if (strcmp(optimizer, "sgd") != 0)
        set_parameter(f, "eps", *(double *)saved(t, optimizer, "eps", -1).data);
    return f;
}

static void replay(test *t, const char *optimizer) {
    const fixture *f = load_start(t, optimizer);
    for (int step = 1; step <= STEPS; step++) {
        set_context(t, "%s, step %d", optimizer, step);
        const kiln_array ids = saved(t, optimizer, "indices", step),
                         offsets = saved(t, optimizer, "offsets", step);
        const test_batch *b = upload_batch(
            f, (host_batch){ids.count, offsets.count - 1, ids.data, offsets.data}, (batch_types){0});
        copy_to_array(t, b->gradient, saved(t, optimizer, "grad", step).data);
        CHECK_OK(run_forward(f, b));
        CHECK_OK(run_backward(f, b));
        compare(t, "output", b->output, saved(t, optimizer, "output", step).data);
        compare_tables(f, 0, saved(t, optimizer, "weights", step));
    }
    for (int array = 1; array < array_count(f); array++)
        compare_tables(f, array, saved(t, optimizer, "state", array));
}

TEST(embedding_matches_fbgemm) {
    replay(t, "sgd");
    replay(t, "rowwise_adagrad");
    replay(t, "adam");
}
